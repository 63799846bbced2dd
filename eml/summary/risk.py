"""Monte Carlo over the summary schedule: when it may finish, and at what cost.

A run stretches each phase by a factor, and follows the delay against the plan forward in time.
Within a phase the delay grows with the stretch. A tie passes on what its slack cannot absorb.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats
from eml.summary.clock import as_times, read_time
from eml.summary.network import Network
from eml.summary.uncertainty import (
    DEFAULT_SPREAD,
    Evidence,
    Uncertainty,
    correlated_scores,
    duration_factors,
    triangular,
)

_RUNS, _FEWEST_RUNS = 10_000, 200
_CELLS, _MOST_CELLS = 5_000_000, 100_000_000  # runs × the size of the summary
_INSTANT = 1e-6  # of a day


@dataclass(frozen=True, repr=False)
class Risk:
    """Times are Timestamps, or day numbers for a plan that has no dates."""

    runs: pd.DataFrame  # `finish`, and `cost` where the plan has costs
    phases: pd.DataFrame  # p50_finish, p80_finish and basis, for each row of the summary
    planned_finish: Any
    planned_cost: float | None

    def finish(self, level: float) -> Any:
        """The time by which this share of the runs is done."""
        return self.runs["finish"].quantile(level, interpolation="higher")

    def cost(self, level: float) -> float:
        return float(self._costs().quantile(level, interpolation="higher"))

    @property
    def p50(self) -> Any:
        return self.finish(0.5)

    @property
    def p80(self) -> Any:
        return self.finish(0.8)

    def confidence(self, date: Any = None, budget: float | None = None) -> float:
        """The share of runs that meet the date, the budget, or both."""
        return float(self.meets(date, budget).mean())

    def meets(self, date: Any = None, budget: float | None = None) -> Bools:
        """Whether each run does. A date with no time of day counts to its end."""
        met = np.ones(len(self.runs), bool)
        if date is not None:
            dated = isinstance(self.planned_finish, pd.Timestamp)
            limit = as_times(read_time(date, dated, "date"), dated)
            finish = self.runs["finish"]
            if dated and limit == limit.floor("D"):
                finish = finish.dt.floor("D")
            met &= finish <= limit
        if budget is not None:
            met &= self._costs() <= budget + 1e-12 * abs(budget)
        return np.asarray(met)

    def _costs(self) -> pd.Series:
        if self.planned_cost is None:
            raise EmlError("The plan has no costs to hold against a budget. Add a `cost` column.")
        return self.runs["cost"]

    def __repr__(self) -> str:
        return f"Risk(planned {self.planned_finish}, P50 {self.p50}, P80 {self.p80})"


def simulate(network: Network, evidence: Evidence, given: Uncertainty) -> Risk:
    phases, dated = network.phases, network.dated
    status = -np.inf
    if given.status_date is not None:
        status = read_time(given.status_date, dated, "status date")
    shape, rng = (len(phases), _runs(network, given.runs)), np.random.default_rng(given.seed)
    scores = correlated_scores(shape, given.correlation, rng)
    factors, basis = duration_factors(phases, evidence, given, scores)
    finishes = phases["finish"].to_numpy()[:, None] + finish_delays(network, factors, status)
    runs = pd.DataFrame({"finish": as_times(np.nanmax(finishes, axis=0), dated)})
    if costed := phases["cost"].any():
        spread = next(s for s in (given.cost_spread, given.spread, DEFAULT_SPREAD) if s is not None)
        prices = triangular(np.array(spread), correlated_scores(shape, given.correlation, rng))
        growth = prices * (1 + given.time_share * (factors - 1)) - 1
        runs["cost"] = phases["cost"].sum() + _unspent(phases, status) @ growth
    p50, p80 = (as_times(days, dated) for days in np.quantile(finishes, [0.5, 0.8], axis=1))
    return Risk(
        runs,
        pd.DataFrame({"p50_finish": p50, "p80_finish": p80, "basis": basis}),
        as_times(phases["finish"].max(), dated),
        float(phases["cost"].sum()) if costed else None,
    )


def finish_delays(network: Network, factors: Floats, status: float = -np.inf) -> Floats:
    """(phases, runs): by how many days each phase ends later than planned, or earlier."""
    phases, ties = network.phases, network.ties[network.ties["arrives"] > status]
    source, target, slack = (ties[name].tolist() for name in ("source", "target", "slack"))
    reached = np.maximum(phases["start"].to_numpy(), status)  # how far each delay is worked out
    delays = np.zeros_like(factors)
    under_way: dict[int, Floats] = {}
    # A phase may start early only if a link, and not some date, is what holds its start.
    opening = ties["arrives"].to_numpy() <= phases["start"].to_numpy()[target] + _INSTANT
    delays[ties.loc[opening & (ties["slack"] <= _INSTANT), "target"]] = -np.inf

    def advance(phase: int, time: float) -> Floats:
        if time > reached[phase]:
            delays[phase] += (factors[phase] - 1) * (time - reached[phase])
            reached[phase] = time
        return delays[phase]

    # Events of one instant keep the order of their links, so a delay passes through milestones.
    times = ties[["leaves", "arrives"]].to_numpy().ravel()
    for event in np.argsort(times, kind="stable").tolist():
        tie, arrives = divmod(event, 2)
        if arrives:
            delay = advance(target[tie], times[event])
            np.maximum(delay, under_way.pop(tie), out=delay)
            np.maximum(delay, status - times[event], out=delay)
        else:
            delay = advance(source[tie], times[event])
            under_way[tie] = np.where(delay > -np.inf, delay, 0.0) - slack[tie]
    for phase, finish in enumerate(phases["finish"]):
        advance(phase, finish)
    return delays


def _runs(network: Network, asked: int | None) -> int:
    size = len(network.phases) + len(network.ties) // 10
    if asked is None:
        return int(np.clip(_CELLS // size, _FEWEST_RUNS, _RUNS))
    if asked * size > _MOST_CELLS:
        raise EmlError(f"This summary allows {_MOST_CELLS // size:,} runs. Ask for no more.")
    return asked


def _unspent(phases: pd.DataFrame, status: float) -> Floats:
    """Each phase's cost after the status date, if it is spent evenly."""
    days = (phases["finish"] - phases["start"]).clip(lower=_INSTANT)
    return (phases["cost"] * ((phases["finish"] - status) / days).clip(0, 1).fillna(1)).to_numpy()
