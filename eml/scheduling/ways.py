"""The ways to run each job: every mode, kind of machine and setting that the rules allow it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import Problem
from eml.scheduling.rules import ranks
from eml.scheduling.units import allowance

MOST_WAYS = 2_000_000


class Ways(NamedTuple):
    """A row a way, sorted by job."""

    job: Ints
    mode: Ints  # a row of `Problem.table`
    kind: Ints
    setting: Ints  # (ways, choices): a position in each choice's values
    rows: pd.DataFrame

    def take(self, kept: Bools) -> "Ways":
        if kept.all():
            return self
        return Ways(
            job=self.job[kept],
            mode=self.mode[kept],
            kind=self.kind[kept],
            setting=self.setting[kept],
            rows=self.rows[kept].reset_index(drop=True),
        )


def count(problem: Problem) -> int:
    """The number of ways before the choices multiply it."""
    return len(_placements(problem)[0])


def ways_of(problem: Problem, axes: Sequence[Ints] | None = None) -> Ways:
    """`axes` holds, for each choice, the positions of the values to try; by default all."""
    mode, kind = _placements(problem)
    job = mode if problem.modes is None else problem.modes.job[mode]
    placement, setting = _settings(problem, job, axes)
    job, mode, kind = job[placement], mode[placement], kind[placement]
    chosen = {c.name: c.values[setting[:, k]] for k, c in enumerate(problem.choices)}
    rows = problem.given_rows(job, kind, chosen, mode)
    ways = Ways(job=job, mode=mode, kind=kind, setting=setting, rows=rows)
    ways = _supported(problem, _suited(problem, ways))
    return _fitting(problem, ways._replace(rows=problem.with_predictions(ways.rows)))


def held(problem: Problem, rows: pd.DataFrame) -> Ints:
    """(rows, exclusive columns): a number for each operator or tool, and -1 for none."""
    numbered, taken = np.empty((len(rows), len(problem.exclusive)), np.int64), 0
    for k, name in enumerate(problem.exclusive):
        code, values = pd.factorize(as_text(rows[name]))
        numbered[:, k] = np.where(code < 0, -1, code + taken)
        taken += len(values)
    return numbered


def as_text(column: pd.Series) -> pd.Series:
    """Labels as they would be typed, so that 4, 4.0 and " 4" are one. Blanks stay blank."""
    code, values = pd.factorize(column)
    texts = np.array([*(label_text(value).strip() or None for value in values.tolist()), None])
    return pd.Series(texts[code], column.index, object)


def _placements(problem: Problem) -> tuple[Ints, Ints]:
    """Each pair of a mode and a kind of machine that it may run on."""
    machines, n_modes = problem.machines, len(problem.table)
    every = np.arange(1 if machines is None else len(machines.attributes))
    if problem.allowed is None or machines is None:
        _check_size(n_modes * len(every))
        return np.repeat(np.arange(n_modes), len(every)), np.tile(every, n_modes)
    kinds = {
        allowed: every if allowed is None else np.unique(machines.kind[list(allowed)])
        for allowed in set(problem.allowed)
    }
    lists = [kinds[allowed] for allowed in problem.allowed]
    sizes = np.array(list(map(len, lists)))
    _check_size(int(sizes.sum()))
    return np.repeat(np.arange(n_modes), sizes), np.concatenate(lists)


def _settings(problem: Problem, job: Ints, axes: Sequence[Ints] | None) -> tuple[Ints, Ints]:
    """Each placement with each of its settings. A job's own value is its only one."""
    placement, setting = np.arange(len(job)), np.zeros((len(job), 0), np.int64)
    tried = [np.arange(len(choice.values)) for choice in problem.choices] if axes is None else axes
    for k, (choice, axis) in enumerate(zip(problem.choices, tried, strict=True)):
        axis = axis if choice.offered is None else axis[choice.offered[axis]]
        own = np.full(len(job), -1) if choice.pinned is None else choice.pinned[job]
        counts = np.where(own[placement] < 0, len(axis), 1)
        pinned_later = any(later.pinned is not None for later in problem.choices[k + 1 :])
        _check_size(
            int(counts.sum()) * (1 if pinned_later else math.prod(map(len, tried[k + 1 :])))
        )
        placement, setting = np.repeat(placement, counts), np.repeat(setting, counts, axis=0)
        value = np.where(own[placement] < 0, axis[ranks(counts)], own[placement])
        setting = np.column_stack([setting, value])
    return placement, setting


def _check_size(size: int) -> None:
    if size > MOST_WAYS:
        raise EmlError(
            f"The jobs, machines and choices combine in {size:,} ways, and the limit is "
            f"{MOST_WAYS:,}. List fewer values for the choices, or schedule fewer jobs at once."
        )


def _lost(ways: Ways, kept: Bools) -> Iterator[int]:
    """The jobs that would have no way left."""
    return iter(() if kept.all() else np.setdiff1d(ways.job, ways.job[kept]).tolist())


def _suited(problem: Problem, ways: Ways) -> Ways:
    """Where a job and a machine both have a label, such as a site, it must be the same."""
    for name, labels in ({} if problem.machines is None else problem.machines.labels).items():
        own = as_text(problem.table[name]).to_numpy()[ways.mode]
        kept = pd.isna(own) | (own == as_text(pd.Series(labels)).to_numpy()[ways.kind])
        for job in _lost(ways, kept):
            raise EmlError(
                f"Job {problem.jobs.names[job]} has {own[ways.job == job][0]} as {name!r}, and "
                "none of the machines that it may use has. Correct it, or leave it blank to take "
                "the machine's."
            )
        ways = ways.take(kept)
    return ways


def _supported(problem: Problem, ways: Ways) -> Ways:
    """The ways that the log can speak for, and in which it agrees with the job's own values."""
    if problem.runtime is None:
        return ways
    for name in problem.followers:
        own, keys = ways.rows[name], ", ".join(problem.runtime.follows[name].columns.drop(name))
        kept = own.notna().to_numpy() | (name not in problem.columns)
        for job in _lost(ways, kept):
            raise EmlError(
                f"The log does not show what {name} would be for job {problem.jobs.names[job]} "
                "under these choices. Choose values seen together."
            )
        if name in problem.table:
            logged = problem.runtime.following(name, ways.rows)
            kept = kept & (logged.isna().to_numpy() | same_values(own, logged))
        for job in _lost(ways, kept):
            raise EmlError(
                f"Job {problem.jobs.names[job]} has {own[ways.job == job].iloc[0]} as {name!r}, "
                f"which in the log never goes with any {keys} that it may take. Correct it, or "
                "leave it blank to let it follow."
            )
        ways = ways.take(kept)
    return ways


def same_values(one: pd.Series, other: pd.Series) -> Bools:
    if one.dtype.kind in "iuf" and other.dtype.kind in "iuf":
        return np.isclose(one.to_numpy(float), other.to_numpy(float), rtol=1e-6, atol=0)
    return (as_text(one) == as_text(other)).to_numpy()


def _fitting(problem: Problem, ways: Ways) -> Ways:
    """The ways that fit their machine, and each capacity and total."""
    machines = problem.machines
    for name, sizes in ({} if machines is None else {**machines.room, **machines.capacity}).items():
        blank = None if machines and name in machines.capacity else 0.0
        need = numbers(ways.rows, name, blank=blank, least=0)
        ways = _within(problem, ways, name, need, sizes[ways.kind], "machine")
    for what, limits in (("capacity", problem.capacity), ("total", problem.total)):
        for name, limit in limits.items():
            need = numbers(ways.rows, name, least=0)
            ways = _within(problem, ways, name, need, np.full(len(need), limit), what)
    return ways


def _within(problem: Problem, ways: Ways, name: str, need: Floats, most: Floats, what: str) -> Ways:
    kept = need <= most * allowance(1.0, need)
    for job in _lost(ways, kept):
        own = ways.job == job
        if what == "machine":
            limit = f"no machine that it may use has more than {most[own].max():g}"
            remedy = "Add a larger machine"
        else:
            limit, remedy = f"the {what} is {most[0]:g}", f"Raise the {what}"
        raise EmlError(
            f"Job {problem.jobs.names[job]} needs {need[own].min():g} of {name!r}, but {limit}. "
            f"{remedy} or leave the job out."
        )
    return ways.take(kept)
