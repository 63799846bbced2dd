"""Hold-out splits that keep the future, and each group, away from training."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Ints

Splits = list[tuple[Ints, Ints]]  # pairs of training and held-out rows

FEWEST_ROWS = 5
FOLDS = 5
ENOUGH_ROWS, _ENOUGH_GROUPS = 2000, 20  # held out, for no further split to be needed


def last_fifth(rows: int) -> tuple[Ints, Ints]:
    """The training and the held-out rows of a log in order of time."""
    train, held = np.split(np.arange(rows), [int(0.8 * rows)])
    return train, held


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
    count = min(folds or FOLDS, units.max() + 1)
    fold_of = np.random.default_rng(seed).permutation(units.max() + 1)[units] % count
    if times is None:
        words = f"1 in {count} of the {'rows' if groups is None else 'groups'}"
        masks = [(fold_of != fold, fold_of == fold) for fold in range(count)]
    else:
        words = "later rows" if groups is None else "later rows of other groups"
        masks = _later(_ranks(times, rows, "times"), units, fold_of, folds or FOLDS)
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
