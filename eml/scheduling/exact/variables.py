"""The CP-SAT model under the user's own names, for constraints of their own."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.arrays import Bools
from eml.scheduling.exact.intervals import IntervalModel
from eml.scheduling.ways import as_text


class ScheduleVariables:
    """What `constrain` is called with. `model` is the `CpModel`.

    `start`, `end` and `interval` hold each job's variables under its name. They count whole ticks
    from the first release, so compare them with `at(time)` and `ticks(duration)`.
    """

    def __init__(self, shop: IntervalModel) -> None:
        self._shop, self._instance = shop, shop.instance
        self._rows = shop.instance.rows(shop.instance.modes)
        names = shop.instance.problem.jobs.names
        self.model = shop.model
        self.start, self.end = _ByJob(names, shop.start), _ByJob(names, shop.end)
        self.interval, self._job = _ByJob(names, shop.span), _ByJob(names, range(len(names)))

    def ticks(self, duration: float) -> int:
        """A duration in the user's unit, rounded up."""
        return int(self._instance.tick.up(duration))

    def at(self, time: Any) -> int:
        """A moment, as a number in the user's unit or as a date, rounded up."""
        calendar = self._instance.problem.jobs.calendar
        if not isinstance(time, Real):
            if calendar is None:
                raise EmlError(f"The jobs have no dates, so give {time!r} as a number.")
            time = (pd.Timestamp(time) - calendar.origin).total_seconds() / calendar.seconds
        return self.ticks(float(time)) - self._instance.origin

    def on(self, job: Any, machine: Any) -> Any:
        """A literal: the job runs on this machine."""
        instance = self._instance
        if (machines := instance.problem.machines) is None:
            raise EmlError("A constraint names a machine, but there are none. Give `machines`.")
        named = machines.named(machine, "A constraint")
        return self._literal(
            job, np.isin(np.concatenate(instance.groups), named)[instance.modes.group]
        )

    def takes(self, job: Any, column: str, value: Any) -> Any:
        """A literal: the job runs with this value of a chosen column, or of a mode's column."""
        if column not in self._rows:
            raise EmlError(f"A constraint names the column {column!r}, which the jobs do not have.")
        return self._literal(
            job, (as_text(self._rows[column]) == label_text(value).strip()).to_numpy()
        )

    def mode(self, job: Any, number: int) -> Any:
        """A literal: the job runs in this one of its modes, counted from 1."""
        if (modes := self._instance.problem.modes) is None:
            raise EmlError("A constraint names a mode, but there are none. Give `modes`.")
        return self._literal(job, modes.number[self._instance.modes.entry] == number)

    def _literal(self, job: Any, wanted: Bools) -> Any:
        return self._shop.any_of([k for k in self._instance.modes_of(self._job[job]) if wanted[k]])


class _ByJob(dict[Any, Any]):
    def __init__(self, names: Sequence[Any], values: Sequence[Any]) -> None:
        super().__init__(zip(names, values, strict=True))

    def __missing__(self, name: Any) -> Any:
        raise EmlError(f"A constraint names the job {name!r}, which is not among the jobs.")
