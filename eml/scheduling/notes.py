"""What the reader of a schedule should know about how far to trust it."""

from collections.abc import Iterator
from dataclasses import replace

from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN, TABULATED
from eml.scheduling.makespan.compiled import PROJECTS, SHOPS
from eml.scheduling.result import Schedule


def annotated(result: Schedule) -> Schedule:
    notes = (*result.notes, *_doubts(result), *result.problem.notes)
    # What floats leave of a difference that is zero would read as a figure.
    objective = result.objective
    if result.problem.penalty is None and not any(result.measures[n] for n in result.problem.terms):
        objective = 0.0
    bound = result.bound if objective and abs(result.bound) > 1e-9 * abs(objective) else 0.0
    return replace(result, objective=objective, bound=bound, notes=tuple(dict.fromkeys(notes)))


def _doubts(result: Schedule) -> Iterator[str]:
    problem, table = result.problem, result.table
    if result.status != "optimal" and any(
        k.is_compiling for k in (GENERAL, TABULATED, PLAIN, SHOPS, PROJECTS)
    ):
        yield (
            "The search was still being compiled, as it is once after installing. That goes on in "
            "the background, and the next run may find a much better plan."
        )
    calendar, busy = problem.jobs.calendar, (table["end"] - table["start"]).sum()
    if calendar and problem.jobs.unit_is_assumed and busy < 0.02 * _span(result):
        yield (
            "The durations were taken as seconds, and are then very short beside the time between "
            "the dates. If they are minutes or hours, say so (--unit)."
        )
    if (runtime := problem.runtime) is None:
        return
    yield from runtime.notes
    if runtime.is_poor:
        yield (
            f"The model is poor: on runs of the log its errors sum to {runtime.error:.0%} of their "
            "time. The times, the gain and the status hold only for its predictions."
        )
    rows = result.timeline.inputs
    if vanished := int((problem.predict(rows) <= 0).sum()):
        yield (
            f"The model predicts no positive duration for {vanished} of the jobs as scheduled; "
            "each was given the shortest step of time."
        )
    for model, what in ((runtime, "durations"), *((m, n) for n, m in problem.predicted.items())):
        for name, seen in model.seen.items():
            if name in rows and rows[name].dtype.kind in "iuf" and not _are_words(seen.values):
                outside = int(((rows[name] < seen.low) | (rows[name] > seen.high)).sum())
                if outside:
                    yield (
                        f"{name} lies outside the log's range ({seen.low:g} to {seen.high:g}) for "
                        f"{outside} of the jobs, so their {what} are extrapolated."
                    )


def _span(result: Schedule) -> float:
    jobs = result.problem.jobs
    ends = (dates[dates < float("inf")] for dates in (jobs.release, jobs.due, jobs.deadline))
    return max(dates.max(initial=0.0) for dates in ends)


def _are_words(values: tuple[str | float, ...] | None) -> bool:
    return bool(values and isinstance(values[0], str))
