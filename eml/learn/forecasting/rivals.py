"""The stock regressors and quantile methods that a leaderboard compares."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import AdaBoostRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from eml.errors import import_extra
from eml.learn.forecasting.learners import Examples
from eml.predictors.arrays import Floats

TRANSFORMS = ("none", "log", "box-cox", "yeo-johnson")
_RESAMPLES = 20
# Each rival that needs a further package, with its module and the extra that has it.
_OPTIONAL = {
    "LightGBM": ("lightgbm", "lightgbm"),
    "quantile forest": ("quantile_forest", "leaderboard"),
}


class _BoundedPower(PowerTransformer):
    """On a column that is nearly constant, the likeliest power is so extreme that it overflows."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.lambdas_: Floats = super().fit(X).lambdas_.clip(-2, 2)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).transform(X)


class Rival(NamedTuple):
    estimator: Any
    most_rows: int  # the slower ones learn from a sample
    scaled: bool = False  # whether it needs scaled numbers and one-hot categories


def missing() -> dict[str, str]:
    """The rivals that are not installed, each with the command that installs it."""
    return {
        name: f'pip install ".[{extra}]"'
        for name, (module, extra) in _OPTIONAL.items()
        if find_spec(module) is None
    }


def rivals(rows: int) -> dict[str, Rival]:
    """LightGBM is among them if it is installed."""
    leaf = int(np.clip(rows // 500, 2, 20))
    ada = AdaBoostRegressor(DecisionTreeRegressor(max_depth=8), n_estimators=25, random_state=0)
    found = {
        "elastic net": Rival(ElasticNet(0.01), 50_000, True),
        "nearest neighbours": Rival(
            KNeighborsRegressor(min(5, rows), weights="distance"), 20_000, True
        ),
        "SVR": Rival(SVR(C=3.0, epsilon=0.05), 3000, True),
        "random forest": Rival(
            RandomForestRegressor(50, max_features=0.5, min_samples_leaf=leaf // 2, random_state=0),
            10_000,
        ),
        "gradient boosting": Rival(_boosting(rows), 50_000),
        "AdaBoost": Rival(ada, 4000),
    }
    if "LightGBM" not in missing():
        regressor = import_extra("lightgbm", "lightgbm").LGBMRegressor
        settings = {"min_child_samples": leaf, "n_jobs": 1, "verbose": -1, "random_state": 0}
        found["LightGBM"] = Rival(regressor(**settings), 50_000)
    return found


def _boosting(rows: int, **settings: Any) -> Any:
    leaf = int(np.clip(rows // 100, 2, 20))
    return HistGradientBoostingRegressor(
        min_samples_leaf=leaf, early_stopping=False, random_state=0, **settings
    )


def sample(examples: Examples, most: int) -> Examples:
    rows = np.random.default_rng(0).permutation(len(examples.y))[:most]
    return examples._replace(x=examples.x[rows], y=examples.y[rows])


def mean_forecast(rival: Rival, transform: str, examples: Examples, x: Floats) -> Floats:
    """Train with the transform on the target, and on the numbers where their scale matters."""
    taught = sample(examples, rival.most_rows)
    target = make_pipeline(_transformer(transform, positive=True), StandardScaler())
    y = target.fit_transform(taught.y[:, None])[:, 0]
    steps = [_scaler(transform, taught, x)] if rival.scaled else []
    model = make_pipeline(*steps, clone(rival.estimator)).fit(taught.x, y)
    # Outside the range that it has seen, a power transform may have no inverse.
    forecast = target.inverse_transform(model.predict(x).clip(y.min(), y.max())[:, None])[:, 0]
    return np.fmin(forecast, taught.y.max())


def filled(examples: Examples, x: Floats) -> tuple[Examples, Floats]:
    """Both sets with gaps filled, which most stock models need."""
    imputer = SimpleImputer(strategy="constant", fill_value=-1.0, keep_empty_features=True)
    return examples._replace(x=imputer.fit_transform(examples.x)), imputer.transform(x)


def _transformer(transform: str, positive: bool) -> Any:
    if transform == "none":
        return FunctionTransformer()
    if transform == "log":
        return FunctionTransformer(
            *((np.log, np.exp) if positive else (np.arcsinh, np.sinh)), check_inverse=False
        )
    return _BoundedPower(transform if positive else "yeo-johnson", standardize=False)


def _scaler(transform: str, taught: Examples, x: Floats) -> Any:
    """Columns that reach zero or below take the transform's signed counterpart."""
    labelled = np.array([feature.labels is not None for feature in taught.features])
    numeric = ~labelled & (np.ptp(taught.x, axis=0) > 0)
    positive = (taught.x > 0).all(axis=0) & (x > 0).all(axis=0)
    parts = [
        (
            str(sign),
            make_pipeline(_transformer(transform, sign), StandardScaler()),
            numeric & (positive == sign),
        )
        for sign in (True, False)
    ]
    labels = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    return ColumnTransformer([*parts, ("labels", labels, labelled)])


def quantile_forest(examples: Examples, x: Floats, levels: Floats) -> Floats:
    taught = sample(examples, 20_000)
    regressor = import_extra("quantile_forest", "leaderboard").RandomForestQuantileRegressor
    forest = regressor(min_samples_leaf=5, max_features=0.33, random_state=0)
    return forest.fit(taught.x, taught.y).predict(x, levels.tolist())


def quantile_boosting(examples: Examples, x: Floats, levels: Floats) -> Floats:
    """One model a level, so their answers are sorted to keep them from crossing."""
    taught = sample(examples, 20_000)
    models = (
        _boosting(len(taught.y), loss="quantile", quantile=level, max_leaf_nodes=15)
        for level in levels
    )
    logarithms = [model.fit(taught.x, np.log(taught.y)).predict(x) for model in models]
    return np.exp(np.sort(np.column_stack(logarithms), axis=1))


def bootstrap(examples: Examples, x: Floats, levels: Floats) -> Floats:
    """Models of resampled logs, each with its errors on the runs that its sample missed.

    The models' disagreement alone would be the uncertainty of the mean, not that of a run.
    """
    taught, rng = sample(examples, 5000), np.random.default_rng(0)
    y, draws = np.log(taught.y), []
    for _ in range(_RESAMPLES):
        rows = rng.integers(len(y), size=len(y))
        model = _boosting(len(y), max_iter=25, learning_rate=0.25, max_leaf_nodes=15)
        model.fit(taught.x[rows], y[rows])
        errors = np.delete(y - model.predict(taught.x), rows)
        draws.append(
            model.predict(x)[:, None] + rng.choice(errors if len(errors) else [0.0], (len(x), 20))
        )
    return np.exp(np.quantile(np.hstack(draws), levels, axis=1).T)


QUANTILE_METHODS: dict[str, Callable[[Examples, Floats, Floats], Floats]] = {
    "quantile forest": quantile_forest,
    "quantile boosting": quantile_boosting,
    "bootstrap": bootstrap,
}
