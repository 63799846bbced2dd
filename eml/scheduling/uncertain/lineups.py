"""Carry out a list of jobs under any durations, and search for the list that does best."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.shop import ints, shop_of
from eml.scheduling.uncertain.kernels import DRAWS, KERNELS, Batch, Lineup, Scratch

_HOT, _COLD = 0.1, 1e-3  # of what a job adds to the score
_STAGES = 30
_MOVES_A_PAIR = 10  # of jobs, for a cooling from full heat
_CALL_SECONDS = 0.02


def batch_of(instance: Instance, durations: Floats | Ints, pinned: bool = False) -> Batch:
    """The instance with these (jobs, scenarios) durations in ticks, scored by the mean."""
    shop = shop_of(instance)
    return Batch(
        release=shop.release.astype(float),
        reference=shop.reference.astype(float),
        weight=shop.weight,
        durations=np.array(durations, float, order="C"),
        first_predecessor=shop.first_predecessor,
        predecessor=shop.predecessor,
        machines=int(instance.sizes[0]),
        makespan=instance.makespan,
        pinned=pinned,
        worst=durations.shape[1],
        spread=np.zeros(0),
    )


def tail_size(scenarios: int, level: float) -> int:
    return max(1, math.ceil(scenarios * (1 - level) - 1e-9))


def carry_out(batch: Batch, plan: Lineup) -> tuple[Floats, Ints]:
    """Each job's end and machine in each scenario, as (jobs, scenarios)."""
    end, machine = np.zeros(batch.durations.shape), np.zeros(batch.durations.shape, np.int64)
    scenario = np.arange(batch.durations.shape[1])
    free = np.zeros((batch.machines, len(scenario)))
    for job in plan.order.tolist():
        taken = machine[job] = plan.machine[job] if batch.pinned else free.argmin(axis=0)
        waits = batch.predecessor[batch.first_predecessor[job] : batch.first_predecessor[job + 1]]
        ready = end[waits].max(axis=0, initial=batch.release[job])
        end[job] = np.maximum(free[taken, scenario], ready) + batch.durations[job]
        free[taken, scenario] = end[job]
    return end, machine


def costs(batch: Batch, plan: Lineup) -> Floats:
    """The objective in each scenario."""
    end, _ = carry_out(batch, plan)
    if batch.makespan:
        return end.max(axis=0)
    return batch.weight @ np.maximum(end - batch.reference[:, None], 0.0)


def lineup_of(batch: Batch, order: Ints) -> Lineup:
    """The order, on the machines that come free first under the mean durations."""
    mean = batch._replace(durations=batch.durations.mean(axis=1, keepdims=True), pinned=False)
    return Lineup(ints(order), ints(carry_out(mean, Lineup(order, order))[1][:, 0]))


def by_start(batch: Batch, plan: Lineup) -> Lineup:
    """The plan listed by planned start, as a schedule is read. Many lists give the same times."""
    mean = batch._replace(durations=batch.durations.mean(axis=1, keepdims=True))
    start = (carry_out(mean, plan)[0] - mean.durations)[:, 0].astype(np.float32)  # less noise
    return plan._replace(order=plan.order[np.argsort(start[plan.order], kind="stable")])


class Annealing:
    """One search from a given lineup. It waits for the compiled kernel."""

    def __init__(self, batch: Batch, plan: Lineup, seed: int) -> None:
        self.batch, self.rng = batch, np.random.default_rng(seed)
        (n_jobs, count), machines = batch.durations.shape, batch.machines
        floats = map(np.zeros, ((machines, count), (n_jobs, count), count, machines))
        self.scratch = Scratch._make([*floats, np.zeros(n_jobs, np.int64)])
        self.current, self.trial, self.best = (Lineup(*map(ints, plan)) for _ in range(3))
        self.score = self._moves(0, 0.0)

    def cool(self, moves: int) -> "Annealing":
        """A set number of moves, so that one seed gives one result."""
        return self._run((stage / _STAGES, moves // _STAGES, moves) for stage in range(_STAGES + 1))

    def cool_for(self, seconds: float, most: int, stopped: Callable[[], bool]) -> "Annealing":
        """Cool over the seconds or over `most` moves, whichever end first."""

        def stages() -> Iterator[tuple[float, int, float]]:
            began, moves, made = time.monotonic(), 1, 0
            while (called := time.monotonic()) < began + seconds and made < most and not stopped():
                progress = max((called - began) / seconds, made / most)
                yield progress, moves, min(moves * seconds / _CALL_SECONDS, most)
                made += moves
                pace = _CALL_SECONDS / max(time.monotonic() - called, 1e-6)
                moves = max(4, min(int(moves * min(pace, 8)), most // _STAGES))

        return self._run(stages())

    def _run(self, stages: Iterable[tuple[float, int, float]]) -> "Annealing":
        """A stage is its progress from 0 to 1, its moves, and the moves of the whole run."""
        n_jobs = len(self.best.order)
        for progress, moves, total in stages:
            # Stay cooler when there are too few moves to mend what heat would break.
            heat = min(total / (_MOVES_A_PAIR * n_jobs**2), 1.0) * self.score / n_jobs
            self.score = self._moves(moves, heat * _HOT * (_COLD / _HOT) ** progress)
        return self

    def _moves(self, count: int, temperature: float) -> float:
        kernels, draws = KERNELS.compiled(), self.rng.random((count, DRAWS))
        assert kernels is not None
        plans = self.current, self.trial, self.best
        return float(kernels.anneal(self.batch, self.scratch, *plans, float(temperature), draws))
