"""Runs one search: an opening on one thread, then dives on all of them until the proof is done."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from eml.anytime import Frontier, run_all
from eml.predictors import Stage
from eml.predictors.arrays import Floats
from eml.search.networks import styles
from eml.search.networks.bounding import cutoff
from eml.search.networks.climber import Climber
from eml.search.networks.dive import SHARED
from eml.search.networks.diver import KERNELS, DiveRunner
from eml.search.networks.inputs import allowed_values
from eml.search.networks.levels import Levels
from eml.search.networks.network import MEMORY, NODES_A_THREAD, UnitNetwork, bound_of, prepare
from eml.search.networks.nodes import node_bytes, records
from eml.search.points import interval_bound
from eml.search.query import Query, Question, Result, Status
from eml.search.wide import is_wide, search_wide

DEEPEST = 96  # nodes in one thread's stack
CLIMB_FIRST_ABOVE = 200  # units; a smaller root is quicker than a climb, and may settle all
INTERPRETED_UNITS = 46  # a larger network would wait for the kernels
GAP_USED = 0.999  # so that rounding cannot put a closed search outside the gap
RESOLUTION = 1e-7  # of a typical output
# Effort is counted in rough processor cycles, so that without a deadline one thread repeats itself.
SHORTEST_DIVE, LONGEST_DIVE = 4e6, 4e8
FEWEST_DIVES = 25  # within a time limit, so that levels begin when they should
TRIAL_AFTER = 1e8


def search_network(stages: Sequence[Stage], query: Query) -> Result | None:
    """Maximise the one output of a network. None for stages or a domain of another kind."""
    allowed = allowed_values(query)
    if not all(map(len, allowed.values())):
        return Result(None, -np.inf, -np.inf, "infeasible")
    question = Question.plain(stages, query)
    if is_wide(question) and (result := search_wide(question)):
        return result
    with np.errstate(all="ignore"):
        if (network := prepare(stages, query, allowed)) is None:
            return search_wide(question)
        first = _while_compiling(question) if network.units > INTERPRETED_UNITS else None
        if first is not None and (query.is_settled_by(first) or not query.budget.left):
            return first
        result = _NetworkSearch(network, query).run()
        return result if first is None else query.judged(first.combined(result))


def _while_compiling(question: Question) -> Result | None:
    """With a cold cache the search for wide networks goes first, since it needs no compiler."""
    budget = question.query.budget
    if KERNELS.is_loaded or KERNELS.ready(budget) or not KERNELS.is_compiling:
        return None
    question = replace(question, query=replace(question.query, within=budget))
    work = partial(search_wide, question, may_be_smooth=True)
    return run_all([work], budget, poll=lambda: budget.stop() if KERNELS.is_loaded else None)[0]


def _bytes_of(region: Floats) -> int:
    return region.nbytes + 256  # with the array's header and its entry in the queue


class _NetworkSearch:
    """Only workers search. The calling thread waits, so it can honour a deadline or Ctrl-C."""

    def __init__(self, network: UnitNetwork, query: Query) -> None:
        self.network, self.query, self.budget = network, query, query.budget
        self.seconds = self.budget.left
        self.signals = records(1, SHARED)
        self.shared = shared = self.signals[0]
        # A target prunes from the start, so no simplex need run at every node for a first point.
        shared.value = -np.inf if query.target is None else -np.finfo(float).max
        shared.target = np.inf if query.target is None else query.target
        shared.floor = -np.inf if query.target is None else np.nextafter(query.target, -np.inf)
        shared.relative_gap = GAP_USED * min(query.relative_gap, 1.0)
        shared.absolute_gap = GAP_USED * query.absolute_gap
        shared.resolution = RESOLUTION * network.typical_output()
        self.style = styles.favourite(network)
        self.style.adopt(shared)
        self.frontier = Frontier(bound_of, _bytes_of, on_idle=partial(setattr, shared, "idle"))
        self.frontier.add([network.whole_region()])
        self.levels = Levels(self.frontier, self.budget)
        self.climber = Climber(network, shared, self.budget, query.enough)
        fitting = MEMORY // node_bytes(network.units)
        self.threads = max(1, min(query.threads, fitting // NODES_A_THREAD))
        self.depth = int(np.clip(fitting // self.threads // 4, NODES_A_THREAD - 1, DEEPEST))
        self.divers: list[DiveRunner] = []

    def run(self) -> Result:
        if self.seconds < np.inf:
            _ = self._interval_bound  # now, since at the deadline there is no time for it
        run_all([self._open], self.budget, cancel=self._stop)
        if not self._is_over():
            divers = [*self.divers, *(self._new_diver() for _ in range(1, self.threads))]
            tasks = [partial(self._work, diver, np.inf) for diver in divers]
            run_all(tasks, self.budget, cancel=self._stop)
        return self._result()

    @cached_property
    def _interval_bound(self) -> float:
        return interval_bound(self.network.layers, self.query)

    def _stop(self) -> None:
        self.shared.stop = True
        self.budget.stop()
        self.frontier.close()

    def _is_over(self) -> bool:
        """A kernel or a climb sets `stop` when it reaches the target."""
        if self.shared.stop or not self.budget.left:
            self._stop()
        return self.frontier.finished

    def _new_diver(self) -> DiveRunner:
        self.divers.append(DiveRunner(self.network, self.signals, self.depth, self.budget))
        return self.divers[-1]

    def _effort(self) -> int:
        return sum(diver.tally.effort for diver in self.divers)

    @np.errstate(all="ignore")  # infinite bounds are in order
    def _open(self) -> None:
        """Settle small problems without more threads, and settle the style of the others."""
        diver = self._new_diver()
        may_miss_root = self.seconds < np.inf and not KERNELS.is_loaded
        if self.network.units > CLIMB_FIRST_ABOVE or may_miss_root:
            self.climber.climb_if_due(0)
        with_trial = styles.needs_trial(self.network)
        self._work(diver, TRIAL_AFTER if with_trial else SHORTEST_DIVE)
        goal, bound = cutoff(self.shared), self.frontier.bound()
        if with_trial and not self._is_over() and 0 < bound - goal < np.inf:
            winner = styles.trial(self.network, diver, self.shared, goal, bound) or self.style
            self._collect(diver)
            if winner != self.style and not self.shared.stop:
                whole = self.network.whole_region()
                whole[1, -1] = bound
                self.frontier.restart(whole)
            winner.adopt(self.shared)

    @np.errstate(all="ignore")
    def _work(self, diver: DiveRunner, until: float) -> None:
        while self._effort() < until and not self._is_over():
            if (region := self.frontier.take()) is None:
                return
            parts = self.levels.split(region, cutoff(self.shared)) or self._dive(diver, region)
            self.frontier.replace(parts)
            if not self._is_over():
                self.climber.climb_if_due(self._effort())

    def _dive(self, diver: DiveRunner, region: Floats) -> list[Floats]:
        """The root is one node, since a climb should follow. Later dives grow with the search."""
        if bound_of(region) < cutoff(self.shared):
            return []
        spent = self._effort()
        effort = min(max(spent / 2, SHORTEST_DIVE), LONGEST_DIVE) if spent else 0
        if spent and self.seconds < np.inf and (elapsed := self.seconds - self.budget.left) > 0:
            effort = min(effort, spent / len(self.divers) / elapsed * self.seconds / FEWEST_DIVES)
        parts = diver.dive(region, effort)
        self._collect(diver)
        return parts

    def _collect(self, diver: DiveRunner) -> None:
        if (columns := diver.new_best()) is not None:
            self.climber.offer(columns)

    def _result(self) -> Result:
        query, x, value = self.query, self.climber.best.point, self.climber.best.value
        tallies = [diver.tally for diver in self.divers]
        still_open, pruned = self.frontier.bound(), cutoff(self.shared)
        if still_open > pruned:
            still_open = min(still_open, self._interval_bound)
        bound = float(max(value, still_open, pruned, *(tally.ceiling for tally in tallies)))
        # A finished search is exact up to rounding, even where that is more than the gap.
        finished = still_open <= pruned and not any(tally.stuck for tally in tallies)
        status: Status
        if x is None:
            status = "infeasible" if bound == -np.inf else "unknown"
        elif (finished and query.target is None) or bound - value <= query.tolerance(value):
            status = "optimal"
        else:
            status = "feasible"
        return Result(x, value, bound, status, int(sum(tally.nodes for tally in tallies)))
