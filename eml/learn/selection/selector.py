"""Feature selection as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from eml.errors import EmlError
from eml.files.columns import require_column
from eml.learn.forecasting.dataset import Splits
from eml.learn.selection.folds import Candidates
from eml.learn.selection.methods import SelectionSettings, run
from eml.learn.selection.models import Subset
from eml.learn.splits import make_splits
from eml.predictors.arrays import Bools


class FeatureSelector(SelectorMixin, BaseEstimator):
    """Keep the features that predict held-out rows best.

    `estimator` judges the subsets; by default, gradient boosting on bins that are made once.
    `keep` counts the `pinned` features (names or positions) too; by default it is the fewest
    whose error is within noise of the least. `method` is fast, backward, forward, exhaustive,
    grouped (at `threshold`), rfe, univariate or importance. `cv` is a number of folds, a splitter
    or a list of splits. A DataFrame may hold text and gaps.

    After `fit`, `support_` marks the chosen columns and `selection_` holds the evidence.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        keep: int | None = None,
        method: str = "fast",
        pinned: Sequence[str | int] = (),
        threshold: float = 0.8,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.keep = keep
        self.method = method
        self.pinned = pinned
        self.threshold = threshold
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, times: Any = None) -> Self:
        """No split parts the rows of one of `groups`, or trains on later `times` than it tests."""
        settings = SelectionSettings(
            self.method, self.keep, self.threshold, self.estimator, self.scoring, self.n_jobs
        )
        table, y = self._checked(X, y)
        words, splits = self._splits(table, y, groups, times)
        selection = run(Candidates.of(table, y, splits), settings, self._pinned(table))
        self.selection_ = replace(selection, split=words)
        self.support_ = np.isin(selection.correlations.columns, selection.features)
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns. A DataFrame with text stays a DataFrame."""
        if not isinstance(X, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in X.dtypes):
            return super().transform(X)
        support = self.get_support()
        return validate_data(self, X, skip_check_array=True, reset=False).loc[:, support]

    def _checked(self, X: Any, y: Any) -> tuple[pd.DataFrame, Any]:
        if isinstance(X, pd.DataFrame) and X.shape[1]:
            table, y = validate_data(self, X, y, skip_check_array=True)
            table, y = table.infer_objects(), column_or_1d(y, warn=True)
            check_consistent_length(table, y)
        else:
            x, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
            table = pd.DataFrame(x).add_prefix("x")
        if self.estimator is None or not is_classifier(self.estimator):
            y = pd.to_numeric(y, errors="coerce").astype(float)
            if not np.isfinite(y).all():
                raise EmlError(
                    f"Row {np.isfinite(y).argmin() + 1} of y is not a finite number. Remove such "
                    "rows, or give a classifier as the estimator if y holds classes."
                )
        return table, y

    def _splits(self, table: pd.DataFrame, y: Any, groups: Any, times: Any) -> tuple[str, Splits]:
        if self.cv is None or isinstance(self.cv, Integral):
            folds = None if self.cv is None else int(self.cv)
            return make_splits(len(y), groups, times, folds, self.random_state)
        if times is not None:
            raise EmlError("A splitter does not see `times`. Give `cv` as a number of folds.")
        return "the given splits", list(check_cv(self.cv).split(table, y, groups))

    def _pinned(self, table: pd.DataFrame) -> Subset:
        positions = set()
        for pin in [self.pinned] if isinstance(self.pinned, str) else self.pinned:
            if isinstance(pin, str):
                pin = table.columns.get_loc(require_column(table, pin, "X"))
            if not 0 <= pin < table.shape[1]:
                raise EmlError(f"Cannot pin column {pin}. Use 0 to {table.shape[1] - 1}.")
            positions.add(int(pin))
        return tuple(sorted(positions))

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
