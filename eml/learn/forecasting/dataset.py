"""A log made ready to learn from: its usable runs, their features, and honest splits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs, times
from eml.files.tables import Source
from eml.learn.forecasting.choosing import (
    ColumnChoice,
    Names,
    choose_columns,
    choose_target,
    is_mistyped,
)
from eml.learn.forecasting.history import REFERENCE
from eml.learn.forecasting.inputs import Memory, Seen, as_labels, encoded, learnable_numbers
from eml.learn.forecasting.names import names_jobs
from eml.learn.forecasting.workflows import tagged_names, with_process
from eml.learn.forecasting.zeros import true_zeros
from eml.learn.splits import FOLDS, Splits, last_fifth, make_splits
from eml.predictors import Feature
from eml.predictors.arrays import Bools, Floats, Ints

FEWEST_RUNS = 5
ENOUGH_HELD_OUT = 800  # configurations
_MOSTLY_DATED = 0.8  # with this share of submission times, the runs that lack one are skipped
_MOSTLY_KNOWN = 0.8  # a share of later runs
_STEADY = 0.25  # an error of medians by configuration, below which a user's history adds nothing
_ZERO = 1e-3  # stands for no time, as a share of the least positive duration
_FEWEST_TO_HOLD_OUT = 8  # configurations
_RUNS_A_SECOND = 2000  # that one slow core describes and learns from
_FEWEST_IN_A_HURRY = 1000  # runs


@dataclass(frozen=True, eq=False)
class Dataset:
    """Runs in order of submission, where the log tells it."""

    target: str
    inputs: pd.DataFrame
    y: Floats
    seen: dict[str, Seen]
    choice: ColumnChoice
    skipped: dict[str, int]
    by_time: bool
    memory: Memory | None
    anchored: bool  # whether a runtime is learned as a share of its reference
    stale: pd.DataFrame | None  # `inputs`, with some rows' histories cut short
    resolution: float  # the least positive duration
    in_seconds: bool  # whether the durations are known to be seconds

    def features(self, rows: Ints) -> tuple[Feature, ...]:
        """Labels are ordered by their mean over `rows`, so that one split parts fast from slow."""
        level = pd.Series(np.log(self.y[rows].clip(self.least_learned) / self.reference[rows]))

        def feature(name: str) -> Feature:
            if self.inputs[name].dtype.kind == "f":
                return Feature(name)
            means = level.groupby(self.inputs[name].to_numpy()[rows]).mean()
            means = means.reindex(self.seen[name].values).fillna(level.mean())
            labels = tuple(means.sort_values(kind="stable").index)
            return Feature(name, labels, strict=name not in self.choice.lenient)

        return tuple(map(feature, self.inputs.columns))

    def matrix(self, features: tuple[Feature, ...], rows: Ints, training: bool = False) -> Floats:
        inputs = self.stale if training and self.stale is not None else self.inputs
        return encoded(features, inputs.iloc[rows])

    @property
    def least_learned(self) -> float:
        """What a zero counts as to a learner, which an outlier of the logarithm would distract."""
        return self.resolution / 30

    @cached_property
    def is_categorical(self) -> bool:
        return all(dtype.kind != "f" for dtype in self.inputs.dtypes)

    @cached_property
    def recurs(self) -> bool:
        """Whether the jobs to come are likely those of the log, and not new configurations."""
        repeats = 2 * (self.configurations.max() + 1) <= len(self.y)
        return bool(repeats and (self.is_categorical or self.by_time))

    @cached_property
    def reference(self) -> Floats:
        return self.inputs[REFERENCE].to_numpy() if self.anchored else np.ones(len(self.y))

    @cached_property
    def configurations(self) -> Ints:
        """One number for all runs with the same inputs."""
        if self.memory is not None:
            return np.arange(len(self.y))
        groups = self.inputs.groupby(list(self.inputs.columns), dropna=False, sort=False)
        return groups.ngroup().to_numpy()

    @cached_property
    def units(self) -> Ints:
        """What must stay on one side of a split."""
        count = self.configurations.max() + 1
        return self.configurations if count >= _FEWEST_TO_HOLD_OUT else np.arange(len(self.y))

    def part(self, rows: Ints) -> "Dataset":
        stale = None if self.stale is None else self.stale.iloc[rows]
        return replace(self, inputs=self.inputs.iloc[rows], y=self.y[rows], stale=stale)

    def splits(self, enough: float = ENOUGH_HELD_OUT) -> tuple[str, Splits]:
        """What is held out, in words, and the splits.

        Without times, one fifth follows another until about `enough` configurations are held out.
        """
        if self.by_time and (later := self._later_runs()) is not None:
            return "the last 20% by time", [later]
        count = self.units.max() + 1
        fifths = min(FOLDS, max(1, round(FOLDS * enough / count)))
        unit = "configurations" if count == self.configurations.max() + 1 else "runs"
        words = {1: f"20% of the {unit}", FOLDS: f"each fifth of the {unit} in turn"}.get(
            fifths, f"{fifths} fifths of the {unit} in turn"
        )
        return words, make_splits(len(self.y), self.units, folds=FOLDS)[1][:fifths]

    def _later_runs(self) -> tuple[Ints, Ints] | None:
        """The split by time, unless the last runs mostly repeat earlier ones, or are other jobs.

        A workflow ends with steps that it has not run before, which its next run will not.
        """
        train, test = last_fifth(len(self.y))
        if self.memory is not None:
            return train, test
        fresh = test[~np.isin(self.configurations[test], self.configurations[train])]
        labels = [column for _, column in self.inputs.items() if column.dtype.kind != "f"]
        known = all(c.iloc[fresh].isin(c.iloc[train]).mean() >= _MOSTLY_KNOWN for c in labels)
        return (train, fresh) if 2 * len(fresh) >= len(test) and known else None


def prepare(
    log: Source,
    target: str | None = None,
    features: Names | None = None,
    *,
    seconds: float = math.inf,
    zeros: bool = True,
) -> Dataset:
    """The usable runs of a log, or as many of them as can be learned from in `seconds`.

    With `zeros`, runs that really took no time are among them.
    """
    table = logs.read_jobs(log).reset_index(drop=True)
    if tagged_names(table) is not None:
        table = with_process(table)
    target, names = choose_target(table, target), logs.roles(table)
    facts = logs.outcomes(table, names)
    y = facts["runtime"].to_numpy() if target is None else learnable_numbers(table, target)
    rows, skipped, by_time = _usable(facts, y > 0)
    remembers = bool(by_time and "user" in names and facts["end"].notna().any())
    open_ended, resolution = remembers or logs.is_native(table), float(y[rows].min())
    stand_in = np.where(y == 0, _ZERO * resolution, y)

    def columns(rows: Ints) -> ColumnChoice:
        runs = table.iloc[rows]
        return choose_columns(runs, target, stand_in[rows], features, remembers, open_ended)

    if zeros and not open_ended and (y == 0).any():
        ran = _usable(facts, y >= 0)[0]
        kept = y > 0
        kept[ran] |= true_zeros(table.iloc[ran], y[ran], columns(ran).features)
        rows, skipped, by_time = _usable(facts, kept)
    choice = columns(rows)
    if remembers and features is None and _are_steady(table.iloc[rows], y[rows], choice, names):
        remembers = False
        choice = columns(rows)
    inputs = pd.DataFrame(
        {n: _typed(table, n, n in choice.lenient) for n in choice.features}, table.index
    )
    seen = {name: Seen.of(inputs[name].iloc[rows], name in choice.optional) for name in inputs}
    if len(affordable := _affordable(rows, by_time, seconds)) < len(rows):
        skipped["for lack of time"] = len(rows) - len(affordable)
    rows, inputs = affordable, inputs.iloc[affordable]
    memory = stale = None
    if remembers and names["user"] in choice.features:
        dated = np.flatnonzero(facts["submit"].notna())
        memory = Memory.of(table.iloc[dated], facts.iloc[dated], y[dated], target, choice.features)
        past, stale_past = memory.describe_own(np.searchsorted(dated, rows))
        inputs = inputs.drop(columns=[names["user"], names.get("name")], errors="ignore")
        inputs, stale = inputs.assign(**past), inputs.assign(**stale_past)
        seen |= {name: Seen.of(inputs[name], gaps=False) for name in past}
    return Dataset(
        target=target or "duration",
        inputs=inputs,
        y=stand_in[rows],
        seen={name: seen[name] for name in inputs},
        choice=choice,
        skipped=skipped,
        by_time=by_time,
        memory=memory,
        anchored=memory is not None and memory.target is None and "requested_time" in names,
        stale=stale,
        resolution=resolution,
        in_seconds=(
            times.holds_dates(table[names["end"]])
            if target is None
            else times.in_seconds(table, target)
        ),
    )


def _are_steady(runs: pd.DataFrame, y: Floats, choice: ColumnChoice, names: dict[str, str]) -> bool:
    """Whether named jobs recur, and their earlier medians forecast them better than a last run."""
    labels = [n for n in choice.features if n != names["user"] and runs[n].dtype.kind == "O"]
    if not any(
        runs[name].nunique() > 1 and names_jobs(name, runs[name].nunique()) for name in labels
    ):
        return False
    same = runs.groupby(choice.features, dropna=False).ngroup().to_numpy()
    (train, test), durations = last_fifth(len(y)), pd.Series(y)
    median = durations[train].groupby(same[train]).median().reindex(same[test]).to_numpy()
    known = ~np.isnan(median)
    last = durations.groupby(same).shift().to_numpy()[test]
    error, rival = (np.abs(forecast - y[test])[known].sum() for forecast in (median, last))
    steady = error <= min(_STEADY * y[test][known].sum(), 1.2 * rival)
    return bool(known.mean() >= _MOSTLY_KNOWN and steady)


def _usable(facts: pd.DataFrame, timed: Bools) -> tuple[Ints, dict[str, int], bool]:
    """Runs that held a machine to their end, failed and timed-out ones among them.

    They are in order of submission, if the flag says so.
    """
    ended, dated = facts["state"].isin(logs.RAN_TO_END).to_numpy(), facts["submit"].notna()
    skipped = facts["state"][~ended].value_counts().to_dict()
    usable = ended.copy()
    needs = {"without a positive duration": timed}
    if dated.mean() >= _MOSTLY_DATED:
        needs["without a submission time"] = dated.to_numpy()
    for cause, met in needs.items():
        if lacking := int((usable & ~met).sum()):
            skipped[cause] = lacking
        usable &= met
    if usable.sum() < FEWEST_RUNS:
        raise EmlError(
            f"The log has {usable.sum()} finished run(s) with a positive duration. "
            f"Give at least {FEWEST_RUNS}."
        )
    rows = np.flatnonzero(usable)
    submit = facts["submit"].to_numpy()[rows]
    by_time = bool(np.ptp(submit) > 0)  # not so if any is missing
    return rows[np.argsort(submit, kind="stable")] if by_time else rows, skipped, by_time


def _affordable(rows: Ints, by_time: bool, seconds: float) -> Ints:
    """The latest rows, or a random sample of them."""
    count = int(min(len(rows), max(_FEWEST_IN_A_HURRY, _RUNS_A_SECOND * seconds)))
    return rows[-count:] if by_time else np.sort(np.random.default_rng(0).permutation(rows)[:count])


def _typed(table: pd.DataFrame, name: str, is_label: bool) -> pd.Series:
    column = table[name]
    if is_label or (column.dtype.kind not in "iuf" and not is_mistyped(column)):
        return as_labels(column)
    return pd.Series(learnable_numbers(table, name), table.index)
