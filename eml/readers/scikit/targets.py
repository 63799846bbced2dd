"""Undo the transformer of a TransformedTargetRegressor."""

from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Curve
from eml.readers.layers import relu
from eml.readers.links import SAMPLE_POINTS, power, recognise
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.known import check_parameters
from eml.readers.scikit.steps import transforms
from eml.readers.signals import Signal, join
from eml.readers.tabular import rows_of


def invert(step: Any, y: Signal) -> Signal:
    check_parameters(step)
    if is_a(step, "Pipeline"):
        for _, part in step.steps[::-1]:
            y = invert(part, y) if transforms(part) else y
        return y
    if is_a(step, "PowerTransformer"):
        y = invert(step._scaler, y) if step.standardize else y
        undo = _box_cox if step.method == "box-cox" else _yeo_johnson
        return join([undo(y.take([i]), exponent) for i, exponent in enumerate(step.lambdas_)])
    if is_a(step, "StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"):
        stride = 2.0**200  # so large that subtracting the offset loses no digits
        origin, far = rows_of(step.inverse_transform(np.outer([0, stride], np.ones(y.size))), 2)
        return y * ((far - origin) / stride) + origin
    points = np.tile(SAMPLE_POINTS[:, None], y.size)
    formulas = [
        recognise(values) for values in rows_of(step.inverse_transform(points), len(points)).T
    ]
    parts = [formula(y.take([i])) for i, formula in enumerate(formulas) if formula]
    if len(parts) < y.size:
        raise UnsupportedError(
            f"eml cannot read the target's {type(step).__name__}: its inverse is not a curve that "
            "eml knows. Use a scaler, log, log1p, sqrt or PowerTransformer; or embed `regressor_`, "
            "which has the same optimum if the transformer is increasing."
        )
    return join(parts)


def _box_cox(y: Signal, exponent: float) -> Signal:
    return y.curved(Curve.EXP) if abs(exponent) < 1e-8 else power(y * exponent + 1.0, 1 / exponent)


def _yeo_johnson(y: Signal, exponent: float) -> Signal:
    # With a ReLU for each branch, the weights' signs show the search that the whole is monotone.
    return _box_cox(relu(y), exponent) - _box_cox(relu(y * -1.0), 2 - exponent)
