"""Projects, in one mode or several: annealing of job lists from blends of good schedules."""

import heapq
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Ints
from eml.scheduling.core.decoding import floats, ints
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.resources import needs_of
from eml.scheduling.makespan.arcs import arcs_of
from eml.scheduling.makespan.compiled import PROJECTS
from eml.scheduling.makespan.justifying import PackedProject, Steps, TwoWayList
from eml.scheduling.makespan.population import Member, evolve
from eml.scheduling.makespan.records import Record
from eml.scheduling.makespan.relaxation import mode_prices
from eml.scheduling.state import SearchState

_TRIALS_A_JOB = 200  # in one walk
_HOT, _COLD = 0.045, 0.015  # of a typical duration
_COOLER_WITH_MODES = 0.6
_GUIDE = 4.0  # the weight of the modes' prices beside the makespan, which is flat in most changes
_WORD = 63  # bits


def search(state: SearchState, budget: Budget) -> None:
    evolve(state, budget, PROJECTS, ProjectLandscape)


class ProjectLandscape:
    """A group of like machines is one more resource. They are told apart only in the plan."""

    def __init__(self, state: SearchState) -> None:
        self.instance = instance = state.instance
        modes, prices = instance.modes, mode_prices(state)
        flexible = np.flatnonzero(np.diff(instance.first_mode) > 1)
        choice = (modes.spend - instance.least(modes.spend)[modes.job]).mean(axis=0)
        unit = 2.0 ** np.frexp(choice)[1]  # a power of two divides without rounding
        self.multiplier = floats(_GUIDE * prices.spend * unit)
        need, size, guard = _packed(instance)
        self.project = PackedProject(
            arcs=arcs_of(instance.problem.jobs.precedences, instance.lag, instance.release),
            release=ints(instance.release),
            first_mode=ints(instance.first_mode),
            duration=ints(modes.duration),
            need=need,
            size=size,
            guard=guard,
            spend=floats(modes.spend / unit),
            budget=floats(instance.budget / unit),
            work=floats(_GUIDE * prices.time),
            flexible=flexible,
            typical=max(float(state.best.plan.modes.duration.mean()), 1.0),
        )
        self.moves_a_walk = _TRIALS_A_JOB * instance.n_jobs

    def walker(self, kernels: SimpleNamespace, seed: int) -> "ListWalker":
        return ListWalker(self, kernels, seed)

    def modes_in(self, plan: Plan) -> Ints:
        return self.instance.locate(plan.modes)

    def plan_of(self, member: Member) -> Plan:
        instance, modes = self.instance, self.instance.modes.take(member.mode)
        start, machine = member.end - modes.duration, modes.group.copy()
        if _has_single_machines(instance):
            free = [[(0, m) for m in range(*own)] for own in pairwise(instance.first_machine)]
            for job in np.argsort(start):
                machine[job] = free[modes.group[job]][0][1]
                heapq.heapreplace(free[modes.group[job]], (member.end[job], machine[job]))
        return Plan(modes=modes, machine=machine, start=start, end=member.end)


def _has_single_machines(instance: Instance) -> bool:
    """Whether there are machines that run one job at a time."""
    return bool(instance.groups) and "shared" not in instance.rules


def _packed(instance: Instance) -> tuple[Ints, Ints, Ints]:
    """The needs, sizes and guards of `PackedProject`."""
    needs, group = needs_of(instance), instance.modes.group
    mode = np.repeat(np.arange(len(group)), np.diff(needs.first_need))
    resource, amount, sizes = needs.resource, needs.amount, needs.size
    if _has_single_machines(instance):
        mode = np.append(mode, np.arange(len(group)))
        resource, amount = np.append(resource, len(sizes) + group), np.append(amount, 0 * group + 1)
        sizes = np.append(sizes, np.diff(instance.first_machine))
    size, guard, word, shift, used = [0], [0], [], [], 0
    for most in sizes.tolist():
        if used + most.bit_length() >= _WORD:
            size, guard, used = [*size, 0], [*guard, 0], 0
        word.append(len(size) - 1)
        shift.append(used)
        size[-1] |= most << used
        guard[-1] |= 1 << (used + most.bit_length())
        used += most.bit_length() + 1
    need = np.zeros((len(size), len(group)), np.int64)
    # No need may pass its size, or the decoder would look for room for ever.
    fields = np.minimum(amount, sizes[resource]) << ints(shift)[resource]
    np.add.at(need, (ints(word)[resource], mode), fields)
    return need, ints(size) | ints(guard), ints(guard)


class ListWalker:
    def __init__(self, landscape: ProjectLandscape, kernels: SimpleNamespace, seed: int) -> None:
        self.project, self.kernel = landscape.project, kernels.anneal_list
        n = landscape.instance.n_jobs
        room = 2 * n + 2  # a job's start and its end may each split a step
        self.steps = Steps(
            time=np.zeros(room, np.int64),
            following=np.zeros(room, np.uint32),
            free=np.zeros((len(self.project.size), room), np.int64),
            ending=np.zeros(room, np.int64),
        )
        self.jobs = TwoWayList(
            order=np.zeros(n, np.uint32),
            rank=np.zeros(n, np.int64),
            mode=np.zeros(n, np.int64),
            side=np.zeros(1, np.int64),
            trial=np.zeros(n, np.uint32),
            end=np.zeros(n + 1, np.int64),
            end_step=np.zeros(n + 1, np.uint32),
            spent=np.zeros(len(self.project.budget)),
            multiplier=landscape.multiplier.copy(),
            seed=np.array([seed]),
        )

    def begin(self, order: Ints, mode: Ints) -> None:
        """Jobs come in order of their ends, and so are first decoded backwards."""
        self.jobs.order[:], self.jobs.mode[:], self.jobs.side[0] = order[::-1], mode, 1

    def advance(self, record: Record, moves: int, progress: float) -> None:
        temperature = self.project.typical * _HOT * (_COLD / _HOT) ** progress
        temperature *= _COOLER_WITH_MODES if len(self.project.flexible) else 1.0
        self.kernel(self.project, self.steps, self.jobs, record, moves, temperature)
