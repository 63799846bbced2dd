"""scikit-learn's orderings of features, the best first."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_selection import RFE, f_classif, f_regression
from sklearn.inspection import permutation_importance
from sklearn.pipeline import Pipeline

from eml.errors import EmlError
from eml.learn.selection.folds import Candidates, Fold
from eml.learn.selection.models import Subset
from eml.predictors.arrays import Floats

_MOST_ROWS = 5000  # for the default estimator, which sorts the rows at every node


def ranking(method: str, examples: Candidates, estimator: Any, pinned: Subset) -> list[int]:
    """Ranks come from the first split's training rows."""
    fold = next(examples.folds()).filled()
    if method == "univariate":
        test = f_classif if estimator is not None and is_classifier(estimator) else f_regression
        with np.errstate(all="ignore"):  # a constant column scores 0
            return _best_first(np.nan_to_num(test(fold.x, fold.y)[0]))
    if estimator is None:
        estimator = GradientBoostingRegressor(
            n_estimators=50, learning_rate=0.2, max_features=0.5, random_state=0
        )
        every = slice(None, None, 1 + len(fold.y) // _MOST_ROWS)
        fold = fold._replace(x=fold.x[every], y=fold.y[every])
    if method == "rfe":
        return _eliminated(fold, estimator, pinned)
    fitted = clone(estimator).fit(fold.x, fold.y)
    if (weights := _own_importances(fitted)) is None:
        shuffled = permutation_importance(fitted, fold.held_x, fold.held_y, random_state=0)
        weights = shuffled.importances_mean
    return _best_first(weights)


def _eliminated(fold: Fold, estimator: Any, pinned: Subset) -> list[int]:
    if fold.x.shape[1] == 1:
        return [0]
    # RFE keeps columns in order, so pinned ones that stand first and never go are easy to find.
    order = np.argsort(~np.isin(np.arange(fold.x.shape[1]), pinned), kind="stable")

    def importances(fitted: Any) -> Floats:
        if (weights := _own_importances(fitted)) is None:
            raise EmlError(
                f"Recursive elimination needs coef_ or feature_importances_, which "
                f"{type(fitted).__name__} lacks. Use the method 'fast' or 'importance'."
            )
        return np.where(np.arange(len(weights)) < len(pinned), weights.max() * 2 + 1, weights)

    search = RFE(estimator, n_features_to_select=max(1, len(pinned)), importance_getter=importances)
    return order[_best_first(-search.fit(fold.x[:, order], fold.y).ranking_)].tolist()


def _own_importances(fitted: Any) -> Floats | None:
    last = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    weights = getattr(last, "feature_importances_", getattr(last, "coef_", None))
    if weights is None or np.shape(weights)[-1] != fitted.n_features_in_:
        return None
    return np.abs(np.atleast_2d(weights)).sum(axis=0).astype(float)


def _best_first(scores: Floats) -> list[int]:
    return np.argsort(-scores, kind="stable").tolist()
