"""Features as numbers, fold by fold."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.learn.splits import Splits
from eml.predictors.arrays import Bools, Floats, Ints

_FOLDS = 5
_PRIOR_ROWS = 5  # how strongly a rare label's mean is drawn to the overall mean


class Fold(NamedTuple):
    x: Floats
    y: NDArray[Any]
    held_x: Floats
    held_y: NDArray[Any]

    def filled(self) -> Self:
        """With the training rows' median in each gap."""
        if not (np.isnan(self.x).any() or np.isnan(self.held_x).any()):
            return self
        medians = pd.DataFrame(self.x).median().fillna(0).to_numpy()
        x, held_x = (np.where(np.isnan(part), medians, part) for part in (self.x, self.held_x))
        return self._replace(x=x, held_x=held_x)


class Candidates(NamedTuple):
    names: list[str]
    x: Floats  # a label stands as a code from 0
    is_label: Bools
    y: NDArray[Any]
    splits: Splits

    @classmethod
    def of(cls, table: pd.DataFrame, y: NDArray[Any], splits: Splits) -> Self:
        is_label = np.array([dtype.kind not in "biufmM" for dtype in table.dtypes])
        x = np.empty(table.shape, order="F")
        for position, (_, column) in enumerate(table.items()):
            if is_label[position]:
                x[:, position] = pd.factorize(column, use_na_sentinel=False)[0]
            else:
                x[:, position] = pd.to_numeric(column).astype(float).mask(column.isna())
        x[np.isinf(x)] = np.nan
        return cls(list(map(str, table.columns)), x, is_label, y, splits)

    def folds(self) -> Iterator[Fold]:
        return (self.fold(train, held) for train, held in self.splits)

    def fold(self, train: Ints, held: Ints) -> Fold:
        """A label becomes its mean target over other training rows, never the row's own."""
        x, held_x, y = self.x[train], self.x[held], self.y[train]
        level = y if y.dtype.kind in "biuf" else pd.factorize(y)[0]
        level = level - level.mean()
        for position in np.flatnonzero(self.is_label):
            codes = x[:, position].astype(int)
            held_x[:, position] = _means(codes, level, held_x[:, position].astype(int))
            for own in np.arange(len(y)) % _FOLDS == np.arange(_FOLDS)[:, None]:
                x[own, position] = _means(codes[~own], level[~own], codes[own])
        return Fold(x, y, held_x, self.y[held])


def _means(codes: Ints, level: Floats, asked: Ints) -> Floats:
    size = asked.max(initial=0) + 1
    totals = np.bincount(codes, level, size)
    return (totals / (np.bincount(codes, minlength=size) + _PRIOR_ROWS))[asked]
