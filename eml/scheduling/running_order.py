"""A plan reduced to who waits for whom, so that it can be timed and scored on any durations.

Arrays of times are (jobs, scenarios). It is plain data, and needs neither the model nor the tables.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.rules import closed_before
from eml.scheduling.timeline import later

_NOISE = 1e-11  # of a time, from adding floats


@dataclass(frozen=True, eq=False)
class RunningOrder:
    """Each array has an entry a job, but `earlier`, `later` and `gap` have one for each wait."""

    order: Ints
    earlier: Ints
    later: Ints
    gap: Floats
    previous: Ints  # on its machine
    changeover: Floats
    earliest: Floats
    started: Floats  # NaN unless the job was running
    planned: Floats  # the time that it is to work
    calendar: Ints  # a place in `closed`
    closed: tuple[Floats, ...]  # each has a row of starts and one of ends
    resumable: bool
    group: Ints  # its order, among orders of several operations
    since: Floats
    due: Floats
    deadline: Floats
    weight: Floats
    price: Floats
    setup: float
    terms: Mapping[str, float]
    machines: int = 0  # if not 0, each job takes the first of this many to come free

    @property
    def elapsed(self) -> Floats:
        """How long each job had run when the plan was made."""
        return np.nan_to_num(self.earliest - self.started)

    def times(self, durations: Floats) -> tuple[Floats, Floats]:
        """Starts and ends. A running job's duration counts from when it started."""
        count = durations.shape[1]
        start, end = np.repeat(self.earliest[:, None], count, 1).astype(float), 0.0 * durations
        free, scenarios = np.full((self.machines, count), -np.inf), np.arange(count)
        waits: list[list[tuple[int, float]]] = [[] for _ in self.order]
        pairs = zip(self.earlier.tolist(), self.gap.tolist(), strict=True)
        for job, wait in zip(self.later.tolist(), pairs, strict=True):
            waits[job].append(wait)
        running = (~np.isnan(self.started)).tolist()
        for job in self.order.tolist():
            ready = start[job]
            for earlier, gap in waits[job]:
                np.maximum(ready, end[earlier] + gap, out=ready)
            if self.changeover[job]:
                changed = self._after(job, end[self.previous[job]], self.changeover[job])
                np.maximum(ready, changed, out=ready)
            if self.machines:
                machine = free.argmin(axis=0)
                np.maximum(ready, free[machine, scenarios], out=ready)
            if running[job]:
                ready[:] = self.started[job]
            if self.closed and self.planned[job] > 0:
                start[job], end[job] = self._when_open(job, ready, durations[job])
            else:
                end[job] = ready + durations[job]
            if self.machines:
                free[machine, scenarios] = end[job]
        return start, end

    def _when_open(self, job: int, start: Floats, lasts: Floats) -> tuple[Floats, Floats]:
        """A job that cannot pause starts once its planned length fits, and then runs to its end."""
        closes, opens = self.closed[self.calendar[job]]
        needs, next_close = 0.0 if self.resumable else self.planned[job], np.append(closes, np.inf)
        while np.isnan(self.started[job]):
            window = np.searchsorted(opens, start, "right")
            stop = start + needs
            blocked = (start >= next_close[window]) | later(stop, next_close[window])
            if not blocked.any():
                break
            start = np.where(blocked, opens[window.clip(max=len(opens) - 1)], start)
        return start, self._after(job, start, lasts) if self.resumable else start + lasts

    def _after(self, job: int, start: Floats, lasts: Floats) -> Floats:
        """When the job's machine has been open that long."""
        if not self.closed:
            return start + lasts
        closes, opens = self.closed[self.calendar[job]]
        paused = np.append(0.0, np.cumsum(opens - closes))
        worked = start - closed_before(start, closes, opens) + lasts
        passed = np.searchsorted(closes - paused[:-1], worked - _NOISE * np.abs(worked))
        return np.maximum(worked + paused[passed], start)

    def measures(self, end: Floats, durations: Floats) -> dict[str, Floats]:
        """Each term of an objective, in each scenario."""
        last = np.full((self.group.max() + 1, end.shape[1]), -np.inf)
        np.maximum.at(last, self.group, end)
        done, dated = last[self.group], np.isfinite(self.due)
        due, weight = self.due[dated, None], self.weight[dated]
        return {
            "flow": self.weight @ np.maximum(done - self.since[:, None], 0),
            "makespan": end.max(axis=0),
            "tardiness": weight @ np.maximum(done[dated] - due, 0),
            "late": weight @ later(done[dated], due),
            "earliness": weight @ np.maximum(due - done[dated], 0),
            "setup": np.full(end.shape[1], self.setup),
            "cost": self.price @ np.maximum(durations - self.elapsed[:, None], 0),
        }

    def objective(self, end: Floats, durations: Floats) -> Floats:
        measures = self.measures(end, durations)
        return np.sum([weight * measures[name] for name, weight in self.terms.items()], axis=0)

    def objective_on(self, durations: Floats) -> Floats:
        return self.objective(self.times(durations)[1], durations)

    def misses_deadline(self, end: Floats) -> Bools:
        return later(end, self.deadline[:, None])
