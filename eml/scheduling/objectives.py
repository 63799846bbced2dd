"""What a schedule can minimise. An objective is a weighted sum of these terms.

Each term stands here twice: as a record for NumPy, and as a line of `tally` for the compiled
search. `exact.terms` states it for CP-SAT. An algorithm that has not declared a term in
`portfolio` never sees it. Values are in ticks, or counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints

if TYPE_CHECKING:
    from eml.scheduling.core.instance import Instance, Plan

NEVER = 1 << 60  # later than any time


class Targets(NamedTuple):
    """What each job's end is measured against. Dates are rounded so that no term is understated."""

    weight: Floats
    since: Ints
    due: Ints  # NEVER if it has none
    due_up: Ints  # the due date rounded up


Measure = Callable[["Instance", "Plan"], float]
ByEnd = Callable[[Targets, Any, Any], Any]  # of some jobs, and their ends


@dataclass(frozen=True)
class Term:
    """`by_end` gives each job's part, where its end alone settles that.

    Bounds rely on such a part being linear on either side of the due date.
    """

    label: str
    of_plan: Measure
    typical_change: Measure  # what one move does to it, which sets the annealers' temperatures
    by_end: ByEnd | None = None
    is_count: bool = False
    uses_due_dates: bool = False
    is_regular: bool = True  # it never gains from a later end


def _summed(label: str, by_end: ByEnd, is_count: bool = False, **traits: bool) -> Term:
    def of_plan(instance: "Instance", plan: "Plan") -> float:
        return float(by_end(instance.targets, slice(None), instance.completions(plan.end)).sum())

    def typical_change(instance: "Instance", plan: "Plan") -> float:
        ticks = 0.5 if is_count else max(np.median(plan.modes.duration), 1.0)
        weight = instance.targets.weight
        return float(ticks * weight.sum() / max(np.count_nonzero(weight), 1))

    return Term(label, of_plan, typical_change, by_end, is_count=is_count, **traits)


def _flow(targets: Targets, job: Any, end: Any) -> Any:
    return targets.weight[job] * (end - targets.since[job])


def _tardiness(targets: Targets, job: Any, end: Any) -> Any:
    return targets.weight[job] * np.maximum(end - targets.due[job], 0)


def _late(targets: Targets, job: Any, end: Any) -> Any:
    return targets.weight[job] * (end > targets.due[job])


def _earliness(targets: Targets, job: Any, end: Any) -> Any:
    due = targets.due_up[job]
    return targets.weight[job] * (due < NEVER) * np.maximum(due - end, 0)


TERMS = {
    "flow": _summed("Weighted flow time", _flow),
    "makespan": Term(
        label="Makespan",
        of_plan=lambda instance, plan: float(plan.end.max()),
        typical_change=lambda instance, plan: max(plan.end.max() / len(plan.end), 1.0) / 4,
    ),
    "tardiness": _summed("Weighted tardiness", _tardiness, uses_due_dates=True),
    "late": _summed("Weighted number late", _late, uses_due_dates=True, is_count=True),
    "earliness": _summed("Weighted earliness", _earliness, uses_due_dates=True, is_regular=False),
    "setup": Term(
        label="Changeover time",
        of_plan=lambda instance, plan: float(instance.changeovers(plan).sum()),
        typical_change=lambda instance, plan: float(instance.changeover.mean()) / 2,
    ),
    "cost": Term(
        label="Cost",
        of_plan=lambda instance, plan: float(plan.modes.expense.sum()),
        typical_change=lambda instance, plan: float(plan.modes.expense.mean()) / 10,
    ),
}
FLOW, MAKESPAN, TARDINESS, LATE, EARLINESS, SETUP, COST = range(len(TERMS))


def tally(
    terms: Floats, targets: Targets, job: int, end: int, changeover: int, expense: float
) -> None:
    """Add one job's part to each term."""
    weight, due, due_up = targets.weight[job], targets.due[job], targets.due_up[job]
    terms[FLOW] += weight * (end - targets.since[job])
    terms[MAKESPAN] = max(terms[MAKESPAN], float(end))
    terms[TARDINESS] += delay_cost(weight, end, due)
    terms[LATE] += weight * (end > due)
    terms[EARLINESS] += weight * (due < NEVER) * max(due_up - end, 0)
    terms[SETUP] += changeover
    terms[COST] += expense


def delay_cost(weight: float, end: float, reference: float) -> float:
    """Flow time and tardiness have this one form, for kernels that take no other term."""
    return weight * max(end - reference, 0)
