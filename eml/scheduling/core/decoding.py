"""An instance as the general decoder's arrays, and the plans that come of its solutions."""

from typing import Any

import numpy as np

from eml.anytime import Budget, Kernels
from eml.predictors.arrays import Floats, Ints
from eml.predictors.compiled import Program
from eml.scheduling.core.closures import calendars_of
from eml.scheduling.core.contexts import Contexts
from eml.scheduling.core.instance import Instance, Plan, distinct
from eml.scheduling.core.kernels import decoder
from eml.scheduling.core.kernels.annealer import Goal, Scope, ScoreSheet
from eml.scheduling.core.kernels.compiled import GENERAL, TABULATED
from eml.scheduling.core.kernels.moves import DRAWS, Links, Menu
from eml.scheduling.core.kernels.predictions import Memo
from eml.scheduling.core.kernels.profiles import Needs, Profiles
from eml.scheduling.core.kernels.records import (
    NONE,
    Guide,
    JobArrays,
    ListedPlan,
    Occupancy,
    Plant,
    Sharing,
    Shop,
)
from eml.scheduling.core.resources import needs_of
from eml.scheduling.objectives import TERMS

_REACH = 48  # places in the list, at least, over which a job looks back for a gap
_SECONDS_A_SLOT = 3e-5  # that the interpreter takes to try a job in one place
_BRIEF = 0.1  # seconds; a longer decoding waits for the compiled kernel, if it is in the cache
_INTERPRETED_SHARING = 60  # jobs; with more, none shares a machine until the kernel is compiled
_BREACH = 0.1  # of a typical duration: the least that breaking a rule counts as


def ints(values: object) -> Ints:
    """A writable, contiguous copy: any other array would be a new type to compile for."""
    return np.array(values, np.int64, order="C")


def floats(values: object) -> Floats:
    return np.array(values, float, order="C")


def links_of(instance: Instance) -> Links:
    earlier, later = instance.problem.jobs.precedences.T
    return Links(ints(np.searchsorted(later, np.arange(instance.n_jobs + 1))), ints(earlier))


def menu_of(instance: Instance) -> Menu:
    modes = instance.modes
    number = modes.entry - instance.problem.first_mode[modes.job]
    return Menu(ints(instance.first_mode), ints(distinct(modes.group, number, *modes.setting.T)[1]))


def kernels_for(instance: Instance) -> Kernels:
    return GENERAL if instance.problem.derived else TABULATED


class Decoder:
    """Threads may share one, each with a state of its own."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.contexts = instance, Contexts(instance)
        plant, rules = _plant(instance), instance.rules
        overlapping = "beside" in rules and plant.shared
        self.shop = Shop(
            tasks=_tasks(instance),
            plant=plant,
            menu=menu_of(instance),
            group=ints(instance.modes.group),
            duration=ints(instance.modes.duration),
            needs=Needs._make(map(ints, needs_of(instance))),
            model=self.contexts.model,
            fills_gaps=not rules & {"position", "previous"},
            overlapping=overlapping,
            apart=False,
            reach=1 if overlapping else max(_REACH, 2 * len(plant.calendar)),
        )
        self.goal = _goal(instance)

    def new_state(self) -> tuple[Occupancy, ScoreSheet]:
        instance, needs = self.instance, self.shop.needs
        n_jobs, n_machines = instance.n_jobs, len(self.shop.plant.calendar)
        users = np.minimum(np.bincount(needs.resource, minlength=len(needs.size)), n_jobs)
        first_step = np.append(0, np.cumsum(2 * users + 4))
        state = Occupancy(
            last=np.zeros(n_machines, np.int64),
            previous=np.full(n_jobs, NONE),
            last_gap=np.zeros(n_machines, np.int64),
            previous_gap=np.full(n_jobs, NONE),
            total=np.zeros((n_machines, len(instance.problem.derived))),
            profiles=Profiles(
                first_step=first_step,
                past_step=np.zeros(len(users), np.int64),
                time=np.zeros(first_step[-1], np.int64),
                used=np.zeros(first_step[-1], np.int64),
            ),
            sharing=Sharing(
                since=np.zeros(n_machines, np.int64),
                left=np.zeros(n_jobs),
                rest=np.zeros(n_jobs),
                pace=np.zeros(n_jobs),
                projected=np.zeros(n_jobs, np.int64),
            ),
            memo=self.contexts.new_memo(),
        )
        scores = ScoreSheet(
            terms=np.zeros(len(TERMS)),
            spent=np.zeros(len(instance.budget)),
            marked=np.zeros(n_jobs, bool),
            completion=np.zeros(n_jobs, np.int64),
            records=np.full(3, np.inf),
        )
        return state, scores

    def plan_of(self, solution: ListedPlan) -> Plan:
        modes = self.instance.modes.take(solution.mode)._replace(duration=solution.work.copy())
        return Plan(modes, solution.machine.copy(), solution.start.copy(), solution.end.copy())

    def whole_scope(self, chooser: int = NONE) -> Scope:
        return Scope(
            low=0,
            first_moved=0,
            high=self.instance.n_jobs,
            clock=0,
            chooser=chooser,
            choosing=0.0,
            waiting=0.0,
            dragging=0.0,
            from_low=self.shop.overlapping or "machine_total" in self.instance.rules,
        )

    def interpretable(self, record: Any) -> Any:
        """The same data, as the interpreter is quickest with it.

        It reads a memoryview several times faster than an array, and NumPy runs a large model's
        stages hundreds of times faster than it runs their program.
        """
        if isinstance(record, np.ndarray):
            return record.data
        if isinstance(record, Program):
            return self.contexts.stages
        if isinstance(record, Memo) or not hasattr(record, "_fields"):
            return record
        return record._make(map(self.interpretable, record))

    def kernel_for(self, slots: int) -> Any:
        """The compiled annealer, if it is at hand or worth loading to try this many slots."""
        seconds = _SECONDS_A_SLOT * slots * (1 + 10 * self._asks_in_turn(self.shop))
        own = kernels_for(self.instance)
        kernels = own.pick(seconds, seconds, Budget()) if seconds < _BRIEF else own.ready(Budget())
        return None if kernels is None or kernels is own.interpreted else kernels.anneal

    def decoded(self, solution: ListedPlan, guide: Guide | None = None) -> Plan:
        """With a guide, each job takes the mode that the guide prices lowest at its turn."""
        n_jobs, shop = self.instance.n_jobs, self.shop
        scope = self.whole_scope(NONE if guide is None else decoder.EVERY)
        free = np.zeros(len(shop.group))
        guide = guide or Guide(
            work=free,
            outlay=free,
            aversion=1.0,
            urgency=np.zeros(n_jobs),
            lane=free[:0],
            overrun=0.0,
            lookahead=1,
            turn=free[:0],
        )
        tried = solution.mode if scope.chooser == NONE else guide.outlay < np.inf
        anneal = self.kernel_for(np.diff(shop.plant.first_machine)[shop.group[tried]].sum())
        if anneal is None and shop.overlapping and n_jobs > _INTERPRETED_SHARING:
            shop = self._apart(solution)
        if anneal is None and not self._asks_in_turn(shop):
            shop = shop._replace(model=shop.model._replace(evaluates=False))  # a batch is quicker
        state, scores = self.new_state()
        trial, spare = solution_of(*solution[:3]), solution_of(*solution[:3])
        # Totals and questions depend on the modes, so those are settled by a first pass.
        while True:
            if anneal is None:
                decoder.decode(
                    self.interpretable(shop),
                    self.interpretable(guide),
                    self.interpretable(state),
                    self.interpretable(solution),
                    first=0,
                    last=NONE,
                    clock=0,
                    chooser=scope.chooser,
                )
            else:
                draws = np.zeros((1, DRAWS))
                anneal(
                    shop, self.goal, guide, scope, state, scores, solution, trial, spare, 0.0, draws
                )
            chose = scope.chooser != NONE and "machine_total" in self.instance.rules
            if not (self.contexts.answer(state.memo) or chose):
                return self.plan_of(solution)
            scope, guide = scope._replace(chooser=NONE), guide._replace(lookahead=1)

    def _asks_in_turn(self, shop: Shop) -> bool:
        """Whether a job's inputs depend on the model's answers for the jobs before it."""
        return shop.overlapping or "start" in self.instance.rules

    def _apart(self, solution: ListedPlan) -> Shop:
        """Each job alone on its machine, which needs the model only once a job."""
        shop, order = self.shop, solution.order
        longest = -shop.duration[solution.mode] * shop.tasks.running
        order[:] = order[np.argsort(longest[order], kind="stable")]
        plant = shop.plant._replace(shared=False)
        return shop._replace(
            plant=plant, overlapping=False, apart=True, fills_gaps=False, reach=len(order)
        )


def solution_of(order: Ints, mode: Ints, wait: Ints | None = None) -> ListedPlan:
    blank = np.zeros((6, len(order)), np.int64)
    return ListedPlan(ints(order), ints(mode), blank[0] if wait is None else ints(wait), *blank[1:])


def _tasks(instance: Instance) -> JobArrays:
    problem, preferred = instance.problem, np.full(instance.n_jobs, NONE)
    if problem.hint is not None and instance.groups:
        place = np.argsort(np.concatenate(instance.groups))
        preferred = np.where(problem.hint.machine < 0, NONE, place[problem.hint.machine])
    return JobArrays(
        release=ints(instance.release),
        deadline=ints(instance.deadline),
        running=np.array(problem.jobs.running),
        family=ints([] if problem.setup is None else problem.setup.family),
        preferred=ints(preferred),
        links=links_of(instance),
        lag=ints(instance.lag),
    )


def _plant(instance: Instance) -> Plant:
    problem, closed = instance.problem, instance.closed
    first_machine = instance.first_machine if instance.groups else np.arange(2)
    kind = np.repeat(instance.kinds, np.diff(first_machine))
    setup = problem.setup
    return Plant(
        first_machine=ints(first_machine),
        calendar=ints(0 * kind if closed is None else closed.of_kind[kind]),
        table=ints(0 * kind if setup is None else setup.table_of[np.concatenate(instance.groups)]),
        changeover=instance.changeover,
        calendars=calendars_of([]) if closed is None else closed.calendars,
        shared=not instance.groups or "shared" in instance.rules,
        resumable=bool(problem.resumable),
    )


def _goal(instance: Instance) -> Goal:
    jobs, modes = instance.problem.jobs, instance.modes
    shortest = instance.least(modes.duration)
    return Goal(
        targets=instance.targets,
        final=ints(jobs.final[jobs.order] if "order_ends" in instance.rules else []),
        coefficient=floats([instance.coefficients.get(name, 0.0) for name in TERMS]),
        most=floats([instance.limits.get(name, np.inf) for name in TERMS]),
        price=floats(modes.price),
        penalty=floats(modes.penalty),
        rate=floats(modes.rate),
        amount=floats(modes.amount),
        budget=floats(instance.budget),
        bulk=float(shortest.sum() + 1),
        step=_BREACH * float(shortest.mean() + 1),
    )
