"""Monte Carlo over the summary schedule: when it may finish, and at what cost.

A run stretches each phase by a factor, and follows the delay against the plan forward in time.
Within a phase the delay grows with the stretch. A tie passes on what its slack cannot absorb.
Going back from the phase that ends last, along the ties that held work up, gives its critical path.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats
from eml.summary.clock import as_times, read_time
from eml.summary.network import PhaseNetwork
from eml.summary.uncertainty import (
    ASSUMED,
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
    phases: pd.DataFrame  # by summary row: p50_finish, p80_finish, criticality, added_days, basis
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

    @property
    def assumption(self) -> str:
        """What P50 and P80 rest on that neither the user nor the plans gave, or ""."""
        assumed = self.phases["basis"] == ASSUMED
        if not assumed.any():
            return ""
        return ASSUMED + f" for {assumed.sum():,} of {len(assumed):,} phases" * (not assumed.all())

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


def simulate(network: PhaseNetwork, evidence: Evidence, given: Uncertainty) -> Risk:
    phases, dated = network.phases, network.dated
    status = -np.inf
    if given.status_date is not None:
        status = read_time(given.status_date, dated, "status date")
    shape, rng = (len(phases), _runs(network, given.runs)), np.random.default_rng(given.seed)
    scores = correlated_scores(shape, given.correlation, rng)
    factors, basis = duration_factors(phases, evidence, given, scores)
    steps: list[_Step] = []
    finishes = phases["finish"].to_numpy()[:, None] + finish_delays(network, factors, status, steps)
    critical = _critical_days(steps, finishes)
    runs = pd.DataFrame({"finish": as_times(np.nanmax(finishes, axis=0), dated)})
    if costed := phases["cost"].any():
        spread = next(s for s in (given.cost_spread, given.spread, DEFAULT_SPREAD) if s is not None)
        prices = triangular(np.array(spread), correlated_scores(shape, given.correlation, rng))
        growth = prices * (1 + given.time_share * (factors - 1)) - 1
        runs["cost"] = phases["cost"].sum() + _unspent(phases, status) @ growth
    p50, p80 = (as_times(days, dated) for days in np.quantile(finishes, [0.5, 0.8], axis=1))
    drivers = {
        "criticality": (critical > 0).mean(axis=1).round(3),
        "added_days": (critical * (factors - 1)).mean(axis=1).round(3),
    }
    return Risk(
        runs=runs,
        phases=pd.DataFrame({"p50_finish": p50, "p80_finish": p80, **drivers, "basis": basis}),
        planned_finish=as_times(phases["finish"].max(), dated),
        planned_cost=float(phases["cost"].sum()) if costed else None,
    )


class _Step(NamedTuple):
    """A phase works for some planned days, and then a tie may leave it or arrive."""

    phase: int
    days: float
    tie: int | None = None
    held: np.ndarray | None = None  # a bit a run: whether the arriving tie held the phase up


def finish_delays(
    network: PhaseNetwork,
    factors: Floats,
    status: float = -np.inf,
    steps: list[_Step] | None = None,
) -> Floats:
    """(phases, runs): by how many days each phase ends later than planned. `steps` gains how."""
    phases, ties = network.phases, network.ties[network.ties["arrives"] > status]
    source, target, slack = (ties[name].tolist() for name in ("source", "target", "slack"))
    reached = np.maximum(phases["start"].to_numpy(), status)  # how far each delay is worked out
    delays, steps = np.zeros_like(factors), [] if steps is None else steps
    under_way: dict[int, Floats] = {}
    # A phase may start early only if a link, and not some date, is what holds its start.
    opening = ties["arrives"].to_numpy() <= phases["start"].to_numpy()[target] + _INSTANT
    delays[ties.loc[opening & (ties["slack"] <= _INSTANT), "target"]] = -np.inf

    def advance(phase: int, time: float) -> float:
        if not (days := time - reached[phase]) > 0:
            return 0.0
        delays[phase] += (factors[phase] - 1) * days
        reached[phase] = time
        return days

    # Events of one instant keep the order of their links, so a delay passes through milestones.
    times = ties[["leaves", "arrives"]].to_numpy().ravel()
    for event in np.argsort(times, kind="stable").tolist():
        tie, arrives = divmod(event, 2)
        phase = target[tie] if arrives else source[tie]
        days, delay, held = advance(phase, times[event]), delays[phase], None
        if arrives:
            np.maximum(delay, status - times[event], out=delay)
            held = np.packbits(under_way[tie] >= delay)
            np.maximum(delay, under_way.pop(tie), out=delay)
        else:
            under_way[tie] = np.where(delay > -np.inf, delay, 0.0) - slack[tie]
        steps.append(_Step(phase=phase, days=days, tie=tie, held=held))
    for phase, finish in enumerate(phases["finish"]):
        steps.append(_Step(phase=phase, days=advance(phase, finish)))
    return delays


def _critical_days(steps: list[_Step], finishes: Floats) -> Floats:
    """(phases, runs): how many of each phase's planned days lie on the run's critical path."""
    # Of phases that end together, the later in the summary may wait for the earlier.
    last = len(finishes) - 1 - np.nanargmax(finishes[::-1], axis=0)
    on_path = np.arange(len(finishes))[:, None] == last
    critical = np.zeros_like(finishes)
    followed: dict[int | None, Bools] = {}
    for phase, days, tie, held in reversed(steps):
        if held is not None:
            followed[tie] = on_path[phase] & np.unpackbits(held, count=len(last)).view(bool)
            on_path[phase] &= ~followed[tie]
        elif tie is not None:
            on_path[phase] |= followed.pop(tie)
        critical[phase] += days * on_path[phase]
    return critical


def _runs(network: PhaseNetwork, asked: int | None) -> int:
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
