"""The models that judge a subset of features. Each prepares a fold once, and scores it often."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from eml.learn.selection.folds import Fold
from eml.learn.selection.kernels import KERNELS, BoostedRows, GrowingTree
from eml.predictors.arrays import Floats

Subset = tuple[int, ...]  # positions of features, ascending

_ROUNDS, _RATE = 50, 0.2
_MANY_ROWS = 3000  # from here on, trees are deeper and bins finer
_MOST_ROWS = 200_000  # to train on; more would not change the choice


class Model(Protocol):
    def prepare(self, fold: Fold) -> Any: ...

    def error(self, folds: list[Any], subset: Subset) -> float: ...


class Binned(NamedTuple):
    bins: NDArray[np.uint8]  # the training rows, then the held-out rows
    target: Floats  # standardised
    scale: float
    training: int


class _Boosted(NamedTuple):
    misses: Floats  # of the held-out rows
    gains: Floats


class Booster:
    """Gradient boosting on bins that all subsets share. Its error is the held-out RMSE."""

    def prepare(self, fold: Fold) -> Binned:
        every = slice(None, None, math.ceil(len(fold.y) / _MOST_ROWS))
        x, y = fold.x[every], fold.y[every]
        bins = np.empty((len(x) + len(fold.held_x), x.shape[1]), np.uint8)
        for feature, (column, held) in enumerate(zip(x.T, fold.held_x.T, strict=True)):
            bins[:, feature] = _binned(column, np.append(column, held), _bin_count(len(y)))
        scale = float(y.std()) or 1.0
        return Binned(bins, (np.append(y, fold.held_y) - y.mean()) / scale, scale, len(y))

    def error(self, folds: list[Binned], subset: Subset) -> float:
        misses = np.concatenate([_boosted(fold, subset).misses for fold in folds])
        return float(np.sqrt(np.mean(misses**2)))

    def gains(self, folds: list[Binned], subset: Subset) -> Floats:
        """How much the trees owe to each feature of a subset."""
        return np.sum([_boosted(fold, subset).gains for fold in folds], axis=0)


def _bin_count(rows: int) -> int:
    return 32 if rows < _MANY_ROWS else 64


def _binned(training: Floats, values: Floats, count: int) -> NDArray[np.intp]:
    """Bin 0 holds what is missing. The others hold one value each, or equally many rows."""
    known = np.sort(training[~np.isnan(training)])
    edges = np.unique(known)[:-1]
    if len(edges) > count - 2:
        edges = np.unique(known[np.arange(1, count - 1) * len(known) // (count - 1)])
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def _boosted(fold: Binned, subset: Subset) -> _Boosted:
    kernels, training = KERNELS.wait(), fold.training
    assert kernels is not None  # there is no deadline to miss
    rows = BoostedRows.of(fold.bins.take(subset, axis=1), fold.target, training)
    tree = GrowingTree.empty(8 if training < _MANY_ROWS else 16, len(subset), _bin_count(training))
    kernels.boost(rows, tree, _ROUNDS, _RATE, min(5, 1 + training // 50))
    return _Boosted(fold.scale * rows.residual[training:], tree.gain)


@dataclass(frozen=True)
class Estimator:
    """Any scikit-learn estimator. Its error is the RMSE, the error rate, or minus `scoring`."""

    estimator: Any
    scoring: Any = None

    def prepare(self, fold: Fold) -> Fold:
        from sklearn.utils import get_tags

        return fold if get_tags(self.estimator).input_tags.allow_nan else fold.filled()

    def error(self, folds: list[Fold], subset: Subset) -> float:
        from sklearn.base import clone, is_classifier
        from sklearn.metrics import check_scoring

        fitted = [
            (clone(self.estimator).fit(f.x[:, subset], f.y), f.held_x[:, subset], f.held_y)
            for f in folds
        ]
        if self.scoring is not None:
            scorer = check_scoring(self.estimator, self.scoring)
            return -float(np.mean([scorer(*trial) for trial in fitted]))
        predicted = np.concatenate([np.ravel(model.predict(x)) for model, x, _ in fitted])
        actual = np.concatenate([fold.held_y for fold in folds])
        if is_classifier(self.estimator):
            return float(np.mean(predicted != actual))
        return float(np.sqrt(np.mean((predicted - actual) ** 2)))
