"""A log made ready to learn from: its usable runs, their features, and honest splits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.tables import Source
from eml.learn.forecasting.choosing import Choice, Names, choose_columns, choose_target, is_mistyped
from eml.learn.forecasting.history import REFERENCE
from eml.learn.forecasting.inputs import Memory, Seen, as_labels, encoded, learnable_numbers
from eml.predictors import Feature
from eml.predictors.arrays import Floats, Ints

Splits = list[tuple[Ints, Ints]]  # pairs of training and held-out rows

FEWEST_RUNS = 5
ENOUGH_HELD_OUT = 800  # configurations
_MOSTLY_DATED = 0.8  # with this share of submission times, the runs that lack one are skipped
_FOLDS = 5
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
    choice: Choice
    skipped: dict[str, int]
    by_time: bool
    memory: Memory | None
    anchored: bool  # whether a runtime is learned as a share of its reference
    stale: pd.DataFrame | None  # `inputs`, with some rows' histories cut short

    def features(self, rows: Ints) -> tuple[Feature, ...]:
        """Labels are ordered by their mean over `rows`, so that one split parts fast from slow."""
        level = pd.Series(np.log(self.y[rows] / self.reference[rows]))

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
        """What must stay on one side of a split, numbered in random order."""
        count = self.configurations.max() + 1
        units = self.configurations if count >= _FEWEST_TO_HOLD_OUT else np.arange(len(self.y))
        return np.random.default_rng(0).permutation(units.max() + 1)[units]

    def part(self, rows: Ints) -> "Dataset":
        stale = None if self.stale is None else self.stale.iloc[rows]
        return replace(self, inputs=self.inputs.iloc[rows], y=self.y[rows], stale=stale)

    def splits(self, enough: float = ENOUGH_HELD_OUT) -> tuple[str, Splits]:
        """What is held out, in words, and the splits.

        Without times, one fifth follows another until about `enough` configurations are held out.
        """
        rows = np.arange(len(self.y))
        if self.by_time:
            train, test = np.split(rows, [int(0.8 * len(rows))])
            fresh = test[~np.isin(self.configurations[test], self.configurations[train])]
            if 2 * len(fresh) >= len(test):
                return "the last 20% by time", [(train, fresh)]
        count = self.units.max() + 1
        fifths = min(_FOLDS, max(1, round(_FOLDS * enough / count)))
        folds = [self.units % _FOLDS == fold for fold in range(fifths)]
        unit = "configurations" if count == self.configurations.max() + 1 else "runs"
        words = {1: f"20% of the {unit}", _FOLDS: f"each fifth of the {unit} in turn"}.get(
            fifths, f"{fifths} fifths of the {unit} in turn"
        )
        return words, [(rows[~held], rows[held]) for held in folds]


def prepare(
    log: Source,
    target: str | None = None,
    features: Names | None = None,
    *,
    seconds: float = math.inf,
) -> Dataset:
    """The usable runs of a log, or as many of them as can be learned from in `seconds`."""
    table = logs.read_jobs(log).reset_index(drop=True)
    target, names = choose_target(table, target), logs.roles(table)
    facts = logs.outcomes(table, names)
    y = facts["runtime"].to_numpy() if target is None else learnable_numbers(table, target)
    rows, skipped = _usable(facts, y)
    submit = facts["submit"].to_numpy()[rows]
    if by_time := bool(np.ptp(submit) > 0):  # not so if any is missing
        rows = rows[np.argsort(submit, kind="stable")]
    remembers = bool(by_time and "user" in names and facts["end"].notna().any())
    choice = choose_columns(table.iloc[rows], target, y[rows], features, remembers)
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
        y=y[rows],
        seen={name: seen[name] for name in inputs},
        choice=choice,
        skipped=skipped,
        by_time=by_time,
        memory=memory,
        anchored=memory is not None and memory.target is None and "requested_time" in names,
        stale=stale,
    )


def _usable(facts: pd.DataFrame, y: Floats) -> tuple[Ints, dict[str, int]]:
    """Runs that held a machine to their end, failed and timed-out ones among them."""
    ended, dated = facts["state"].isin(logs.RAN_TO_END).to_numpy(), facts["submit"].notna()
    skipped = facts["state"][~ended].value_counts().to_dict()
    usable = ended.copy()
    needs = {"without a positive duration": y > 0}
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
    return np.flatnonzero(usable), skipped


def _affordable(rows: Ints, by_time: bool, seconds: float) -> Ints:
    """The latest rows, or a random sample of them."""
    count = int(min(len(rows), max(_FEWEST_IN_A_HURRY, _RUNS_A_SECOND * seconds)))
    return rows[-count:] if by_time else np.sort(np.random.default_rng(0).permutation(rows)[:count])


def _typed(table: pd.DataFrame, name: str, is_label: bool) -> pd.Series:
    column = table[name]
    if is_label or (column.dtype.kind not in "iuf" and not is_mistyped(column)):
        return as_labels(column)
    return pd.Series(learnable_numbers(table, name), table.index)
