"""The user's own columns: numbers as they are, and categories as their effects on the time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from eml.files.columns import numbers, require_column
from eml.learn.forecasting.choosing import is_mistyped
from eml.learn.forecasting.inputs import as_labels, learnable_numbers
from eml.predictors.arrays import Floats, Ints

_PRIOR_ROWS = 3  # how strongly a rare label's effect is drawn to zero
_MOST_PAIRS = 6
_STRETCHES = 10
_FEW_VALUES = 12
_ROWS_EXAMINED = 20_000


@dataclass(frozen=True)
class Covariates:
    """A label's effect is the mean score of its rows, less what earlier categories explain.

    Pairs of categories, such as where from and where to, have effects too. A new label has none.
    """

    medians: dict[str, float]  # of each number; it fills the gaps
    gaps: list[str]  # numbers that the log sometimes left empty
    categories: list[str]
    texts: list[str]  # categories that are read as typed
    effects: list[dict[str, tuple[float, float]]]  # of each term: a label's effect and its rows

    @classmethod
    def choose(cls, table: pd.DataFrame, scores: Floats, categories: Sequence[str]) -> Self:
        """Tell the table's numbers from its categories. The effects are left for `learned`."""
        texts = [n for n, c in table.items() if c.dtype.kind == "O" and not is_mistyped(c)]
        labels = [n for n in table if n in (*texts, *categories) or _is_code(table[n], scores)]
        values = {n: learnable_numbers(table, n) for n in table if n not in labels}
        medians = {name: float(np.nanmedian(column)) for name, column in values.items()}
        gaps = [name for name, column in values.items() if np.isnan(column).any()]
        return cls(medians, gaps, labels, texts, [])

    @property
    def names(self) -> list[str]:
        return [*self.medians, *self.categories]

    def numbers(self, table: pd.DataFrame) -> dict[str, Floats]:
        columns = {}
        for name, median in self.medians.items():
            values = numbers(table, require_column(table, name, "The table"), missing=True)
            columns[name] = np.where(np.isnan(values), median, values)
            if name in self.gaps:
                columns[f"missing.{name}"] = 1.0 * np.isnan(values)
        return columns

    def learned(self, table: pd.DataFrame, scores: Floats) -> tuple[Self, dict[str, Floats]]:
        """With these rows' effects; and the rows' own columns, each from the other rows' scores."""
        terms = [pd.factorize(keys) for keys in self._keys(table)]
        codes = [code for code, _ in terms]
        effects = [
            dict(zip(labels, zip(effect.tolist(), rows.tolist(), strict=True), strict=True))
            for (_, labels), (effect, rows) in zip(terms, _effects(codes, scores), strict=True)
        ]
        return replace(self, effects=effects), self._named(_left_out_effects(codes, scores))

    def effect_columns(self, table: pd.DataFrame) -> dict[str, Floats]:
        found = []
        for keys, known in zip(self._keys(table), self.effects, strict=True):
            codes, labels = pd.factorize(keys)
            found.append(np.array([known.get(label, (0, 0)) for label in labels], float)[codes].T)
        return self._named(found)

    def _terms(self) -> list[tuple[str, ...]]:
        pairs = list(combinations(self.categories, 2))[:_MOST_PAIRS]
        return [*((name,) for name in self.categories), *pairs]

    def _keys(self, table: pd.DataFrame) -> list[pd.Series]:
        labels = {
            name: as_labels(table[require_column(table, name, "The table")]).fillna("")
            for name in self.categories
        }
        return [
            labels[term[0]] + "\x1f" + labels[term[1]] if term[1:] else labels[term[0]]
            for term in self._terms()
        ]

    def _named(self, found: list[Floats]) -> dict[str, Floats]:
        columns = {"effect": np.sum([effect for effect, _ in found], axis=0)} if found else {}
        for term, (effect, rows) in zip(self._terms(), found, strict=True):
            columns[f"effect.{'.'.join(term)}"] = effect
            if len(term) == 2:  # a rare pair's effect says less
                columns[f"rarity.{'.'.join(term)}"] = 1 / np.sqrt(1 + rows)
        return columns


def _effects(
    codes: list[Ints], scores: Floats, used: Floats | None = None
) -> list[tuple[Floats, Floats]]:
    """For each term, each label's effect and its number of rows, among the rows `used`."""
    used = np.ones(len(scores)) if used is None else used
    rest, found = scores - np.average(scores, weights=used), []
    for code in codes:
        rows = np.bincount(code, used).astype(float)
        effect = np.bincount(code, used * rest) / (rows + _PRIOR_ROWS)
        rest = rest - effect[code]
        found.append((effect, rows))
    return found


def _left_out_effects(codes: list[Ints], scores: Floats) -> list[Floats]:
    """For each term, (2, rows) of effects and counts that the row's own stretch has no part in."""
    stretch = np.arange(len(scores)) * _STRETCHES // len(scores)
    found = np.empty((len(codes), 2, len(scores)))
    for held in stretch == np.arange(_STRETCHES)[:, None]:
        for term, table in enumerate(_effects(codes, scores, 1.0 * ~held)):
            found[term][:, held] = np.array(table)[:, codes[term][held]]
    return list(found)


def _is_code(column: pd.Series, scores: Floats) -> bool:
    """Whether whole numbers only name things, as zones do: neighbouring values then differ."""
    if column.dtype.kind not in "iuf" or (column.dropna() % 1).any():
        return False
    every = slice(None, None, 1 + len(column) // _ROWS_EXAMINED)
    codes, scores = pd.factorize(column.iloc[every], True, False)[0], scores[every]
    if codes.max() < _FEW_VALUES:
        return False

    def unexplained(codes: Ints) -> float:
        return float(np.var(scores - _left_out_effects([codes], scores)[0][0]))

    pooled = unexplained(codes // 3)
    return pooled - unexplained(codes) > max(0.002, 0.1 * (scores.var() - pooled))
