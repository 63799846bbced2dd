"""Job shops and flexible shops: tabu search from blends of good schedules."""

from types import SimpleNamespace

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Ints
from eml.scheduling.core.decoding import ints
from eml.scheduling.core.instance import Plan
from eml.scheduling.core.timing import timed
from eml.scheduling.makespan.arcs import arcs_of
from eml.scheduling.makespan.compiled import SHOPS
from eml.scheduling.makespan.graph import MachineShop, ShopGraph
from eml.scheduling.makespan.population import Member, evolve
from eml.scheduling.makespan.positions import durations_by_position, most_positions
from eml.scheduling.makespan.records import Record
from eml.scheduling.makespan.tabu import PAIRS, Shifts, TabuMemory
from eml.scheduling.rules import ranks
from eml.scheduling.state import SearchState

_STEPS_A_JOB = 50  # in one walk
_WORK_WEIGHTS = 0.3, 2.0  # each walk draws one, as a shop that is short of machine time needs more


def search(state: SearchState, budget: Budget) -> None:
    evolve(state, budget, SHOPS, ShopLandscape)


class ShopLandscape:
    """A mode on a group of like machines becomes a mode on each of them."""

    def __init__(self, state: SearchState) -> None:
        self.instance = instance = state.instance
        problem, group = instance.problem, instance.modes.group
        copies = np.diff(instance.first_machine)[group]
        self.source = np.repeat(np.arange(len(group)), copies)
        self.first_copy = np.cumsum(copies) - copies
        setup, machines = problem.setup, np.concatenate(instance.groups)
        self.shop = MachineShop(
            arcs=arcs_of(problem.jobs.precedences, instance.lag, instance.release),
            first_mode=np.append(self.first_copy, len(self.source))[instance.first_mode],
            job=ints(instance.modes.job[self.source]),
            machine=instance.first_machine[group[self.source]] + ranks(copies),
            duration=ints(durations_by_position(state)[self.source]),
            family=ints([] if setup is None else setup.family),
            table=ints([] if setup is None else setup.table_of[machines]),
            changeover=ints(instance.changeover),
        )
        self.places = most_positions(instance)
        self.moves_a_walk = _STEPS_A_JOB * instance.n_jobs

    def walker(self, kernels: SimpleNamespace, seed: int) -> "TabuWalker":
        return TabuWalker(self, kernels, seed)

    def modes_in(self, plan: Plan) -> Ints:
        place_in_group = plan.machine - self.instance.first_machine[plan.modes.group]
        return self.first_copy[self.instance.locate(plan.modes)] + place_in_group

    def plan_of(self, member: Member) -> Plan:
        instance, table = self.instance, self.shop.duration
        modes, machine = (
            instance.modes.take(self.source[member.mode]),
            self.shop.machine[member.mode],
        )
        if instance.problem.derived:
            if table.shape[1] < np.bincount(machine).max():
                return timed(instance, modes, np.argsort(member.end))
            by_machine, position = np.lexsort((member.end, machine)), np.empty_like(machine)
            position[by_machine] = ranks(np.bincount(machine))
            modes = modes._replace(duration=table[member.mode, position])
        return Plan(modes=modes, machine=machine, start=member.end - modes.duration, end=member.end)


class TabuWalker:
    def __init__(self, landscape: ShopLandscape, kernels: SimpleNamespace, seed: int) -> None:
        self.shop, self.kernel = landscape.shop, kernels.tabu_steps
        self.rng = np.random.default_rng(seed)
        n, n_machines = landscape.instance.n_jobs, landscape.instance.first_machine[-1]
        self.graph = ShopGraph(
            order=np.zeros(n, np.uint32),
            mode=np.zeros(n, np.int64),
            rank=np.zeros(n + 1, np.int64),
            sequence=np.zeros((n_machines, landscape.places + 2), np.uint32),
            jobs_on=np.zeros(n_machines, np.int64),
            place=np.zeros(n + 1, np.int64),
            length=np.zeros(n + 1, np.int64),
            neighbour=np.zeros((2, n + 1), np.uint32),
            gap=np.zeros((2, n + 1), np.int64),
            ready=np.zeros((2, n + 1), np.int64),
            done=np.zeros((2, n + 1), np.int64),
            marked=np.zeros(n + 1, bool),
            spare=np.zeros(n, np.uint32),
        )
        self.memory = TabuMemory(
            pair=np.zeros(PAIRS, np.int64),
            mode=np.zeros(len(self.shop.machine), np.int64),
            step=np.zeros(1, np.int64),
            seed=np.array([seed]),
            work_weight=0.0,
        )
        self.shifts = Shifts._make(np.zeros((3, 2, n + 1), np.int64))

    def begin(self, order: Ints, mode: Ints) -> None:
        self.graph.order[:], self.graph.mode[:] = order, mode
        weight = np.exp(self.rng.uniform(*np.log(_WORK_WEIGHTS)))
        self.memory = self.memory._replace(work_weight=float(weight))

    def advance(self, record: Record, moves: int, progress: float) -> None:
        self.kernel(self.shop, self.graph, self.memory, self.shifts, record, moves)
