"""Runs one search: an opening on one thread, then dives on all of them until the proof is done."""

import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import cached_property, partial

import numpy as np

from eml.predictors import Stage
from eml.predictors.arrays import Floats
from eml.search.networks import styles
from eml.search.networks.bounding import cutoff
from eml.search.networks.dive import SHARED
from eml.search.networks.diver import Diver
from eml.search.networks.frontier import Frontier, bound_of
from eml.search.networks.incumbent import Incumbent
from eml.search.networks.inputs import allowed_values
from eml.search.networks.levels import Levels
from eml.search.networks.network import MEMORY, NODES_A_THREAD, Network, prepare
from eml.search.networks.nodes import node_bytes, records
from eml.search.points import interval_bound
from eml.search.query import Query, Result, Status

DEEPEST = 96  # nodes in one thread's stack
CLIMB_FIRST_ABOVE = 200  # units; a smaller root is quicker than a climb, and may settle all
GAP_USED = 0.999  # so that rounding cannot put a closed search outside the gap
RESOLUTION = 1e-7  # of a typical output
# Effort is counted in rough processor cycles, so that without a deadline one thread repeats itself.
SHORTEST_DIVE, LONGEST_DIVE = 4e6, 4e8
FEWEST_DIVES = 25  # within a time limit, so that levels begin when they should
TRIAL_AFTER = 1e8


def search_network(stages: Sequence[Stage], query: Query, lagrangian: bool = True) -> Result | None:
    """Maximise the one output of a network. None if the stages or their domain are of another kind.

    `lagrangian=False` bounds nodes by interval arithmetic alone, to measure what the rest buys.
    """
    allowed = allowed_values(query)
    if not all(map(len, allowed.values())):
        return Result(None, -np.inf, -np.inf, "infeasible")
    with np.errstate(all="ignore"):
        network = prepare(stages, query, allowed)
        return None if network is None else _Search(network, query, lagrangian).run()


class _Search:
    """Only workers search. The calling thread waits, so it can honour a deadline or Ctrl-C."""

    def __init__(self, network: Network, query: Query, lagrangian: bool) -> None:
        self.network, self.query, self.began = network, query, time.monotonic()
        self.signals = records(1, SHARED)
        self.shared = shared = self.signals[0]
        shared.value, shared.lagrangian = -np.inf, lagrangian
        shared.target = np.inf if query.target is None else query.target
        shared.floor = -np.inf if query.target is None else np.nextafter(query.target, -np.inf)
        shared.relative_gap = GAP_USED * min(query.relative_gap, 1.0)
        shared.absolute_gap = GAP_USED * query.absolute_gap
        shared.resolution = RESOLUTION * network.typical_output()
        self.style = styles.favourite(network)
        self.style.adopt(shared)
        self.frontier = Frontier(network.whole_region(), shared)
        self.levels = Levels(self.frontier, query.deadline)
        self.incumbent = Incumbent(network, shared, query.deadline)
        fitting = MEMORY // node_bytes(network.units)
        self.threads = max(1, min(query.threads, fitting // NODES_A_THREAD))
        self.depth = int(np.clip(fitting // self.threads // 4, NODES_A_THREAD - 1, DEEPEST))
        self.divers: list[Diver] = []

    def run(self) -> Result:
        quiet = partial(np.seterr, all="ignore")  # infinite bounds are in order
        with ThreadPoolExecutor(self.threads, "eml-search", quiet) as pool:
            try:
                jobs = [pool.submit(self._open)]
                if self.query.deadline < np.inf:
                    _ = self._interval_bound  # now, since at the deadline there is no time for it
                self._wait(jobs)
                if jobs[0].done() and not jobs[0].exception() and not self.frontier.finished():
                    divers = [*self.divers, *(self._new_diver() for _ in range(1, self.threads))]
                    jobs += [pool.submit(self._work, diver, np.inf) for diver in divers]
                    self._wait(jobs)
            finally:
                self.frontier.stop()
        for job in jobs:
            job.result()
        return self._result()

    @cached_property
    def _interval_bound(self) -> float:
        return interval_bound(self.network.layers, self.query)

    def _wait(self, jobs: list[Future[None]]) -> None:
        while (left := self.query.deadline - time.monotonic()) > 0:
            done, running = wait(jobs, min(left, 0.2), FIRST_EXCEPTION)
            if not running or any(job.exception() for job in done):
                return
        self.frontier.stop()

    def _new_diver(self) -> Diver:
        self.divers.append(Diver(self.network, self.signals, self.depth, self.query.deadline))
        return self.divers[-1]

    def _effort(self) -> int:
        return sum(diver.tally.effort for diver in self.divers)

    def _open(self) -> None:
        """Settle small problems without more threads, and settle the style of the others."""
        diver = self._new_diver()
        if self.network.units > CLIMB_FIRST_ABOVE:
            self.incumbent.climb_if_due(0)
        with_trial = self.shared.lagrangian and styles.needs_trial(self.network)
        self._work(diver, TRIAL_AFTER if with_trial else SHORTEST_DIVE)
        goal, bound = cutoff(self.shared), self.frontier.bound()
        if with_trial and not self.frontier.finished() and 0 < bound - goal < np.inf:
            winner = styles.trial(self.network, diver, self.shared, goal, bound) or self.style
            self._collect(diver)
            if winner != self.style and not self.shared.stop:
                whole = self.network.whole_region()
                whole[1, -1] = bound
                self.frontier.restart(whole)
            winner.adopt(self.shared)

    def _work(self, diver: Diver, until: float) -> None:
        while self._effort() < until and (region := self.frontier.take()) is not None:
            parts = self.levels.split(region, cutoff(self.shared)) or self._dive(diver, region)
            self.frontier.replace(parts)
            if not self.frontier.finished():
                self.incumbent.climb_if_due(self._effort())

    def _dive(self, diver: Diver, region: Floats) -> list[Floats]:
        """The root is one node, since a climb should follow. Later dives grow with the search."""
        if bound_of(region) < cutoff(self.shared):
            return []
        spent, elapsed = self._effort(), time.monotonic() - self.began
        effort = min(max(spent / 2, SHORTEST_DIVE), LONGEST_DIVE) if spent else 0
        if spent and elapsed:
            whole_limit = spent / len(self.divers) / elapsed * (self.query.deadline - self.began)
            effort = min(effort, whole_limit / FEWEST_DIVES)
        parts = diver.dive(region, effort)
        self._collect(diver)
        return parts

    def _collect(self, diver: Diver) -> None:
        if (columns := diver.new_best()) is not None:
            self.incumbent.offer(columns)

    def _result(self) -> Result:
        query, x, value = self.query, self.incumbent.x, self.incumbent.value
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
