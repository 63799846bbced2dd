"""From a table of jobs to the columns that a duration model takes."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import column_key, find_column, label_text, numbers, require_column
from eml.learn.forecasting.history import CIRCLES, History
from eml.learn.forecasting.names import refuse_near_misses
from eml.predictors import Feature
from eml.predictors.arrays import Floats, Ints
from eml.predictors.features import UNKNOWN

_LISTED_VALUES = 64
_STALE_SHARE = 0.15
_LARGEST = 1e30  # trees learn in float32

log = logging.getLogger("eml")


class Seen(NamedTuple):
    """What a log held of one input: its values if they are few, and their range."""

    values: tuple[str | float, ...] | None
    low: float
    high: float
    integer: bool
    gaps: bool = False  # whether a job may leave it empty

    @classmethod
    def of(cls, column: pd.Series, gaps: bool) -> "Seen":
        gaps, values = gaps or bool(column.isna().any()), sorted(column.dropna().unique().tolist())
        if column.dtype.kind != "f":
            return cls(tuple(values), 0, len(values) - 1, True, gaps)
        if integer := all(map(float.is_integer, values)):
            values = list(map(int, values))
        listed = tuple(values) if len(values) <= _LISTED_VALUES else None
        return cls(listed, values[0], values[-1], integer, gaps)


@dataclass(frozen=True, eq=False)
class Memory:
    """A log's jobs, and how to line up another table with them."""

    history: History
    columns: dict[str, str]  # the log's name for each standard column that history goes by
    target: str | None  # None where it is the runtime
    usual: float
    origin: int | None  # the date from which an SWF log counts its seconds

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        facts: pd.DataFrame,
        y: Floats,
        target: str | None,
        features: list[str],
    ) -> "Memory":
        names = logs.roles(table)
        columns = {role: names[role] for role in CIRCLES["twin"] if names.get(role) in features}
        history = History.of(_with_circles(facts, table, columns), y)
        own = None if target == names.get("runtime") else target
        return cls(
            history, columns, own, float(np.quantile(y[y > 0], 0.9)), table.attrs.get("origin")
        )

    def describe_own(self, rows: Ints) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Features of some of the log's jobs: as at their submission, and with a few made stale.

        Plans are often made long before jobs run, so a model must also learn from an older past.
        """
        jobs, rng = self.history.part(rows), np.random.default_rng(0)
        fresh = self.history.describe(jobs, jobs.submit, self.usual)
        lag = np.ptp(jobs.submit) * 10 ** rng.uniform(-3, -0.5, len(rows))
        aged = np.flatnonzero(rng.random(len(rows)) < _STALE_SHARE)
        older = self.history.describe(jobs.part(aged), (jobs.submit - lag)[aged], self.usual)
        stale = {name: column.copy() for name, column in fresh.items()}
        for name, column in stale.items():
            column[aged] = older[name]
        return fresh, stale

    def describe(
        self, jobs: pd.DataFrame, at: ArrayLike | None, since: pd.DataFrame | None
    ) -> dict[str, Floats]:
        known = self.history
        if since is not None:
            known = known.extended(self._history_of(since, known))
        asked = self._history_of(jobs, known)
        known_by = np.broadcast_to(np.inf if at is None else np.array(at, float), len(jobs))
        return known.extended(asked).describe(asked, known_by + self._shift(jobs), self.usual)

    def _shift(self, table: pd.DataFrame) -> float:
        origin = table.attrs.get("origin")
        return 0.0 if origin is None or self.origin is None else origin - self.origin

    def _history_of(self, table: pd.DataFrame, known: History) -> History:
        find_feature(table, self.columns["user"], "The jobs table")
        facts = logs.outcomes(table, logs.roles(table))
        facts[["submit", "end"]] += self._shift(table)
        undated = facts["submit"].isna()  # taken as submitted just after all that is known
        now = np.fmax(known.last_moment, facts[["submit", "end"]][~undated].max(axis=None))
        facts.loc[undated, ["submit", "end"]] = now + 1, np.nan
        value = facts["runtime"].to_numpy(float)
        if self.target is not None:
            name = find_column(table, self.target)
            value = numbers(table, name, missing=True) if name else np.full(len(table), np.nan)
        return History.of(_with_circles(facts, table, self.columns), value)


def _with_circles(
    facts: pd.DataFrame, table: pd.DataFrame, columns: dict[str, str]
) -> pd.DataFrame:
    """Outcomes, with the columns that tell which jobs are alike; empty where the table has none."""
    facts = facts.assign(**dict.fromkeys(columns, np.nan))
    for role, name in columns.items():
        if (found := optional_feature(table, name)) is not None:
            is_time = role == "requested_time"
            facts[role] = numbers(table, found, missing=True) if is_time else table[found].array
    return facts


def optional_feature(table: pd.DataFrame, name: str) -> str | None:
    """A column by its own name, or by another name that logs give it."""
    if (found := find_column(table, name)) is not None:
        return found
    role = next((role for role, keys in logs.ALIASES.items() if column_key(name) in keys), None)
    return None if role is None else logs.roles(table).get(role)


def find_feature(table: pd.DataFrame, name: str, owner: str) -> str:
    """As `optional_feature`, but a missing column is an error that names the table's `owner`."""
    return optional_feature(table, name) or require_column(table, name, owner)


def as_labels(column: pd.Series) -> pd.Series:
    codes, labels = pd.factorize(column)
    texts = np.array([*(label_text(x).strip() for x in labels.tolist()), np.nan], object)
    return pd.Series(texts[codes], column.index, object)


def learnable_numbers(table: pd.DataFrame, name: str) -> Floats:
    """A column as numbers, with NaN in its gaps."""
    values = numbers(table, name, missing=True)
    if (np.abs(values) > _LARGEST).any():
        raise EmlError(f"Column {name!r} has values beyond {_LARGEST:g}. Give it in larger units.")
    return values


def checked_column(
    jobs: pd.DataFrame, name: str, feature: Feature, seen: Seen, *, pools: bool, spelt: bool
) -> pd.Series:
    """A column as the feature's kind of value. What the model cannot take is an error.

    A model that `pools` has a forecast for new labels. `spelt` refuses a near miss of a known one.
    """
    if feature.labels is None:
        return pd.Series(numbers(jobs, name, missing=seen.gaps), jobs.index)
    column = as_labels(jobs[name])
    if not seen.gaps and (blank := column.isna().to_numpy()).any():
        raise EmlError(f"Row {blank.argmax() + 1} of column {name!r} is empty. Fill it in.")
    if not (new := feature.encode(column.to_numpy()) == UNKNOWN).any():
        return column
    if spelt:
        refuse_near_misses(name, column[new].unique(), feature.labels)
    if pools:
        log.warning(
            "%d job(s) have a new %r, such as %r. Their forecast is pooled over the log's, with "
            "wider quantiles.",
            new.sum(),
            name,
            column[new].iloc[0],
        )
        return column
    # To trees, a new label's code would mean the fastest; an empty cell means the commonest.
    log.warning("%d job(s) have a new %r, so they are forecast without it.", new.sum(), name)
    return column.mask(new)


def encoded(features: tuple[Feature, ...], inputs: pd.DataFrame) -> Floats:
    """The numbers that a predictor's stages take, each distinct label looked up once."""
    x = np.empty((len(inputs), len(features)))
    for position, feature in enumerate(features):
        column = inputs[feature.name]
        if feature.labels is not None:
            codes, labels = pd.factorize(column.to_numpy(object))
            column = np.append(feature.encode(labels), np.nan)[codes]
        x[:, position] = column
    return x
