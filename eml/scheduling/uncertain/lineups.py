"""Carry out a list of jobs under any durations, and search for the list that does best."""

import math

import numpy as np

from eml.anytime import Budget, cooling
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.decoding import ints, links_of
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.kernels.moves import DRAWS
from eml.scheduling.uncertain.kernels import KERNELS, Batch, Lineup, Scratch

_HOT, _COLD = 0.1, 1e-3  # of what a job adds to the score
_MOVES_A_PAIR = 10  # of jobs, for a cooling from full heat


def batch_of(instance: Instance, durations: Floats | Ints, pinned: bool = False) -> Batch:
    """The instance with these (jobs, scenarios) durations in ticks, scored by the mean."""
    return Batch(
        release=instance.release.astype(float),
        reference=instance.reference.astype(float),
        weight=instance.targets.weight,
        durations=np.array(durations, float, order="C"),
        links=links_of(instance),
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
    first, predecessor = batch.links
    for job in plan.order.tolist():
        taken = machine[job] = plan.machine[job] if batch.pinned else free.argmin(axis=0)
        waits = predecessor[first[job] : first[job + 1]]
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


class LineupAnnealing:
    """One search from a given lineup. It waits for the compiled kernel."""

    def __init__(self, batch: Batch, plan: Lineup, seed: int) -> None:
        self.batch, self.rng = batch, np.random.default_rng(seed)
        (n_jobs, count), machines = batch.durations.shape, batch.machines
        self.scratch = Scratch(
            free=np.zeros((machines, count)),
            end=np.zeros((n_jobs, count)),
            cost=np.zeros(count),
            load=np.zeros(machines),
        )
        self.current, self.trial, self.best = (Lineup(*map(ints, plan)) for _ in range(3))
        self.score = self._moves(0, 0.0)

    def cool(self, moves: int, budget: Budget | None = None) -> "LineupAnnealing":
        """Over the moves or the budget. Without a budget, one seed gives one result."""
        n_jobs = len(self.best.order)
        for step in cooling(budget or Budget(), moves):
            heat = step.temperature(_HOT, _COLD, _MOVES_A_PAIR * n_jobs**2)
            self.score = self._moves(step.moves, heat * self.score / n_jobs)
        return self

    def _moves(self, count: int, temperature: float) -> float:
        kernels, draws = KERNELS.wait(), self.rng.random((count, DRAWS))
        assert kernels is not None
        plans = self.current, self.trial, self.best
        return float(kernels.anneal(self.batch, self.scratch, *plans, float(temperature), draws))
