"""Features as numbers, and splits that keep the future and each group away from training."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from eml.errors import EmlError
from eml.learn.forecasting.dataset import Splits
from eml.predictors.arrays import Bools, Floats, Ints

FEWEST_ROWS = 5
_FOLDS = 5
ENOUGH_ROWS, _ENOUGH_GROUPS = 2000, 20  # held out, for no further split to be needed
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


class Examples(NamedTuple):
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


def make_splits(
    rows: int,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    folds: int | None = None,
    seed: int | None = 0,
) -> tuple[str, Splits]:
    """What is held out, in words, and pairs of training and held-out rows."""
    if rows < FEWEST_ROWS:
        raise EmlError(f"Selection got {rows} sample(s). Give at least {FEWEST_ROWS} rows.")
    if folds is not None and folds < 2:
        raise EmlError(f"cv must be at least 2, not {folds}.")
    units = np.arange(rows) if groups is None else _ranks(groups, rows, "groups")
    count = min(folds or _FOLDS, units.max() + 1)
    fold_of = np.random.default_rng(seed).permutation(units.max() + 1)[units] % count
    if times is None:
        words = f"1 in {count} of the {'rows' if groups is None else 'groups'}"
        masks = [(fold_of != fold, fold_of == fold) for fold in range(count)]
    else:
        words = "later rows" if groups is None else "later rows of other groups"
        masks = _later(_ranks(times, rows, "times"), units, fold_of, folds or _FOLDS)
    splits = [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if a.any() and b.any()]
    if not splits:
        raise EmlError(
            "No rows can be held out, because they share one group or one time. "
            "Give groups and times that vary, or none."
        )
    held = splits[0][1]
    if folds is None and len(held) > ENOUGH_ROWS and len(set(units[held])) > _ENOUGH_GROUPS:
        splits = splits[:1]
    return f"{words}, in {len(splits)} split(s)", splits


def _ranks(values: Any, rows: int, name: str) -> Ints:
    if np.shape(values) != (rows,):
        raise EmlError(f"`{name}` has shape {np.shape(values)}. Give one for each of {rows} rows.")
    ranks = pd.factorize(pd.Series(values), sort=True, use_na_sentinel=name == "times")[0]
    if ranks.min() < 0:
        raise EmlError(f"Row {ranks.argmin() + 1} has no time. Fill it in, or remove the row.")
    return ranks


def _later(times: Ints, units: Ints, fold_of: Ints, count: int) -> list[tuple[Bools, Bools]]:
    """Stretches of the later half, the last one first, each predicted from all before it."""
    starts = np.quantile(times, np.linspace(0.5, 1, count + 1)[:-1], method="higher")
    masks = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        past = times < start
        masks.append((past, ~past & (times < end) & ~np.isin(units, units[past])))
    late = times >= starts[0]
    if 2 * sum(held.sum() for _, held in masks) >= late.sum():
        return masks[::-1]
    # The groups span the whole log, so some must be taken out of the past.
    return [(~late & (fold_of != fold), late & (fold_of == fold)) for fold in range(count)]
