"""A schedule's times and objectives in words, each with its unit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eml.files.times import UNITS, seconds_in
from eml.report.page import axis, number
from eml.scheduling import Schedule, objectives
from eml.scheduling.problem import terms_of

TERMS = {name: term.label for name, term in objectives.TERMS.items()}
_NO_UNIT = "time units"
_SMALLEST_SPAN = 3  # a larger unit is used once the schedule spans this many of it


@dataclass(frozen=True)
class Quantities:
    """Pages count time in the unit that suits the schedule's length, if the user's is known."""

    schedule: Schedule

    @property
    def objective_name(self) -> str:
        problem = self.schedule.problem
        terms = (name if w == 1 else f"{w:g} × {name}" for name, w in problem.terms.items())
        return TERMS.get(problem.objective, " + ".join(terms).capitalize())

    @cached_property
    def span(self) -> tuple[float, float]:
        table = self.schedule.table
        return float(table["start"].min()), float(table["end"].max())

    @cached_property
    def unit(self) -> str:
        if (own := self.schedule.problem.jobs.unit) is None:
            return _NO_UNIT
        seconds = (self.span[1] - self.span[0]) * seconds_in(own)
        larger = [u for u in ("s", "min", "h") if seconds >= _SMALLEST_SPAN * seconds_in(u)]
        return max([own, *larger], key=seconds_in)

    @cached_property
    def scale(self) -> float:
        """From the user's unit to the page's."""
        own = self.schedule.problem.jobs.unit
        return 1.0 if own is None else seconds_in(own) / seconds_in(self.unit)

    @property
    def unit_name(self) -> str:
        return UNITS.get(self.unit, self.unit)

    def length(self, time: float) -> str:
        return f"{number(_rounded(time * self.scale))} {self.unit}"

    def moments(self, times: ArrayLike) -> list[str]:
        """Dates if there are any: to the minute, unless the schedule is short."""
        calendar = self.schedule.problem.jobs.calendar
        if calendar is None:
            return [number(time * self.scale) for time in np.asarray(times, float).tolist()]
        layout = "%Y-%m-%d %H:%M" if self.unit in ("h", "d") else "%Y-%m-%d %H:%M:%S"
        return calendar.dates(times).strftime(layout).tolist()

    def moment(self, time: float) -> str:
        is_dated = self.schedule.problem.jobs.calendar is not None
        return self.moments([time])[0] if is_dated else self.length(time)

    def term_scale(self, term: str) -> tuple[float, str]:
        """What to multiply a term or a sum of terms by, and the unit that it then has."""
        problem = self.schedule.problem
        if term == "late":
            return 1.0, "orders" if problem.jobs.orders else "jobs"
        if term == "cost":
            own = UNITS.get(problem.jobs.unit or "", _NO_UNIT)
            factors = [f if isinstance(f, str) else f"{f:.4g}" for f in problem.price]
            return 1.0, " × ".join([*factors, own])
        is_time = terms_of(term).keys().isdisjoint({"late", "cost"})
        return (self.scale, self.unit) if is_time else (1.0, "points")

    def term(self, term: str, value: float) -> str:
        scale, unit = self.term_scale(term)
        return f"{number(_rounded(value * scale))} {unit}"

    def on_axis(self, times: ArrayLike) -> list[Any]:
        """Times as the charts take them: as dates, if the jobs came with dates."""
        calendar = self.schedule.problem.jobs.calendar
        if calendar is None:
            return (np.asarray(times, float) * self.scale).tolist()
        return np.datetime_as_string(calendar.dates(times).to_numpy()).tolist()

    def along_axis(self, lengths: ArrayLike) -> list[float]:
        calendar = self.schedule.problem.jobs.calendar
        per_unit = self.scale if calendar is None else 1000 * calendar.seconds  # in milliseconds
        return (np.asarray(lengths, float) * per_unit).tolist()

    def time_axis(self, until: float | None = None) -> dict[str, Any]:
        first, last = self.span[0], self.span[1] if until is None else until
        margin = 0.005 * (last - first) or 1.0
        shown = self.on_axis([first - margin, last + margin])
        if self.schedule.problem.jobs.calendar is None:
            return axis(self.unit_name, range=shown)
        return axis("", range=shown, type="date")


def _rounded(value: float) -> float:
    """Four digits tell a reader all that a forecast can."""
    return value if abs(value) >= 1000 else float(f"{value:.4g}")
