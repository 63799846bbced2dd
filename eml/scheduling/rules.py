"""The rules that come in tables of their own, as plain data: modes, closed times, changeovers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

MOST_WINDOWS = 200_000  # of one machine, with the repeats written out


def _one_kind() -> Ints:
    return np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class ModeTable:
    """A row for each way to run a job, sorted by job. It holds the job's own columns too."""

    table: pd.DataFrame
    job: Ints
    number: Ints  # from 1, among the job's rows
    columns: tuple[str, ...]  # those that the modes set


@dataclass(frozen=True, eq=False)
class Closed:
    """Times at which machines do no work. Each comes again after its `every`, which may be inf."""

    start: Floats
    end: Floats
    every: Floats
    machine: Ints  # -1 for all
    first: Ints = field(default_factory=_one_kind)  # a machine of each kind; `Problem` sets it

    @property
    def moments(self) -> Floats:
        """The numbers of which every start and end is a sum."""
        return np.concatenate([self.start, self.end, self.every[np.isfinite(self.every)]])

    def windows(self, kind: int, until: float) -> tuple[Floats, Floats]:
        """The starts and ends for a kind of machine, merged and in order, at least to `until`.

        The kind -1 has only those that all machines have.
        """
        own = np.flatnonzero(np.isin(self.machine, (-1, self.first[kind] if kind >= 0 else -1)))
        repeats = np.maximum((until - self.start[own]) / self.every[own], 0) // 1 + 1
        if repeats.sum() > MOST_WINDOWS:
            raise EmlError(
                f"The closed times repeat {repeats.sum():,.0f} times within the schedule, and the "
                f"limit is {MOST_WINDOWS:,}. Check the unit of `every`, and --unit."
            )
        row, turn = np.repeat(own, repeats.astype(int)), ranks(repeats.astype(int))
        shift = turn * np.where(np.isfinite(self.every[row]), self.every[row], 0.0)
        return merged(self.start[row] + shift, self.end[row] + shift)

    def calendars(self, n_machines: int) -> Ints:
        """A number for each machine, the same where the closed times are."""
        own: dict[int, set[tuple[float, ...]]] = {}
        for machine, *times in zip(self.machine, self.start, self.end, self.every, strict=True):
            if machine >= 0:
                own.setdefault(machine, set()).add(tuple(times))
        numbers: dict[frozenset[tuple[float, ...]], int] = {}
        label = np.zeros(n_machines, np.int64)
        for machine, rows in own.items():
            label[machine] = numbers.setdefault(frozenset(rows), len(numbers) + 1)
        return label


@dataclass(frozen=True, eq=False)
class Changeovers:
    """The time that a machine needs between a job of one family and a job of another."""

    column: str  # the jobs' column that names the families
    family: Ints  # (jobs,)
    tables: Floats  # (distinct tables, from, to)
    table_of: Ints  # (machines,)
    first: Ints = field(default_factory=_one_kind)  # a machine of each kind; `Problem` sets it

    @cached_property
    def times(self) -> Floats:
        """(kinds, from, to)"""
        if len(self.tables) == 1:
            return np.broadcast_to(self.tables, (len(self.first), *self.tables.shape[1:]))
        return self.tables[self.table_of[self.first]]


@dataclass(frozen=True, eq=False)
class Hint:
    """A plan to start from, a row a job. It may break rules; what it leaves open is -1 or NaN."""

    machine: Ints
    mode: Ints
    setting: Ints  # (jobs, choices)
    start: Floats


def ranks(counts: Ints) -> Ints:
    """0 to count - 1 for each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def closed_before(moments: Floats, starts: Floats, ends: Floats) -> Floats:
    """How much time has been closed by each moment, given merged windows."""
    if not len(starts):
        return np.zeros(len(moments))
    so_far = np.repeat(np.append(0.0, np.cumsum(ends - starts)), 2)[1:-1]
    return np.interp(moments, np.column_stack([starts, ends]).ravel(), so_far)


def merged(start: NDArray[Any], end: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Intervals in order, with those that touch or overlap joined."""
    if not len(start):
        return start, end
    order = np.argsort(start, kind="stable")
    start, end = start[order], np.maximum.accumulate(end[order])
    apart = start[1:] > end[:-1]
    return start[np.append(True, apart)], end[np.append(apart, True)]
