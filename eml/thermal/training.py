"""Train a platform from a table of observed efficiencies."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text, numbers, require_column
from eml.files.tables import Source, read_table
from eml.learn.active.designs import whole_number
from eml.learn.active.surrogates import fit_surrogate
from eml.predictors import Curve, Feature
from eml.predictors.arrays import Floats
from eml.thermal.models import INPUTS
from eml.thermal.platform import Layout, Platform

KINDS = "tanh", "relu", "linear", "tree"
_LEAST_ROWS = 5


def train_platform(
    observations: Source,
    layout: Layout | Mapping[Any, Iterable[Any]] | Source,
    model: Any = "tanh",
    size: int = 4,
    threshold: float = 0.97,
) -> Platform:
    """Fit one model a core to a table of `core`, the four inputs and `efficiency`.

    `layout` may be a platform's folder, or a table of `core` and `neighbours`. `model` is "tanh" or
    "relu" (a network with `size` hidden neurons), "linear", "tree" (a classifier of depth `size`),
    or a scikit-learn estimator. A classifier learns whether the efficiency reaches `threshold`.
    """
    if isinstance(model, str) and model not in KINDS:
        raise EmlError(f"There is no model {model!r}. Use one of: {', '.join(KINDS)}.")
    whole_number("`size`", size, 1)
    chip, table = _layout(layout), read_table(observations, text=("core",))
    X, y = np.column_stack([numbers(table, name) for name in INPUTS]), numbers(table, "efficiency")
    if (wrong := (X <= 0).any(axis=1)).any():
        raise EmlError(f"Row {wrong.argmax() + 1} has a CPI that is not positive. Correct it.")
    cores = chip.find(table[require_column(table, "core")], "the observations")
    counts = np.bincount(cores, minlength=len(chip))
    if counts.min() < _LEAST_ROWS:
        raise EmlError(
            f"Core {label_text(chip.cores[counts.argmin()])} has {counts.min()} observations. "
            f"Give each core at least {_LEAST_ROWS}."
        )
    by_core = np.split(np.argsort(cores, kind="stable"), np.cumsum(counts)[:-1])
    return Platform(chip, [_fit(model, size, threshold, X[rows], y[rows]) for rows in by_core])


def _layout(layout: Any) -> Layout:
    if isinstance(layout, str | PathLike) and Path(layout).is_dir():
        layout = Path(layout, "cores.csv")
    if isinstance(layout, str | PathLike | pd.DataFrame):
        return Layout.read(layout)
    return layout if isinstance(layout, Layout) else Layout(layout)


def _fit(model: Any, size: int, threshold: float, X: Floats, y: Floats) -> Any:
    if isinstance(model, str) and model != "tree":
        curve = Curve.TANH if model == "tanh" else Curve.RELU
        fitted = fit_surrogate(X, y, 0 if model == "linear" else size, curve=curve)
        return replace(fitted, features=tuple(map(Feature, INPUTS)))
    from sklearn.base import clone, is_classifier
    from sklearn.tree import DecisionTreeClassifier

    fresh = (
        DecisionTreeClassifier(max_depth=size, random_state=0) if model == "tree" else clone(model)
    )
    return fresh.fit(X, y >= threshold if is_classifier(fresh) else y)
