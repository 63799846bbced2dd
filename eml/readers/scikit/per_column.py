"""Transformers that treat each column on its own: scalers, imputers and functions."""

import copy
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from eml.predictors import Curve, Impute
from eml.predictors.arrays import Floats, Ints
from eml.predictors.features import is_missing
from eml.readers.columns import Frame, Warp, by_column
from eml.readers.layers import clip
from eml.readers.links import SAMPLE_POINTS, power, recognise
from eml.readers.scikit.calls import opaque, transform_array
from eml.readers.signals import Signal, join
from eml.readers.thresholds import REACH


def rescaled(
    frame: Frame, minus: Any = None, over: Any = None, times: Any = None, plus: Any = None
) -> Frame:
    """(x - minus) / over * times + plus, rounded operation by operation as the scalers do."""
    width = len(frame.columns)
    shift, divisor, factor, offset = (
        np.broadcast_to(np.asarray(idle if given is None else given, float), width)
        for given, idle in ((minus, 0), (over, 1), (times, 1), (plus, 0))
    )
    signal = (frame.signal - shift) * (factor / divisor) + offset
    if (factor <= 0).any():
        return frame.mixed(signal)
    spread = divisor / factor
    centre = shift - offset * spread
    _note_scales(frame, centre, spread)

    def apply(i: Ints, x: Floats) -> Floats:
        return (x - shift[i]) / divisor[i] * factor[i] + offset[i]

    def bracket(i: Ints, y: Floats) -> tuple[Floats, Floats]:
        stretched = np.clip(y, -REACH, REACH) * spread[i]
        slack = 1e-15 * (np.abs(stretched) + np.abs(centre[i]))
        return stretched + centre[i] - slack, stretched + centre[i] + slack

    return frame.warped(Warp(apply, bracket), signal)


def _note_scales(frame: Frame, centre: Floats, spread: Floats) -> None:
    scales = frame.inputs.scales
    for i, column in enumerate(frame.columns):
        if column.lookup is None and frame.is_category(i):
            scales.centre[column.row], scales.spread[column.row] = centre[i], spread[i]


def _clipped(frame: Frame, low: float, high: float) -> Frame:
    return frame.warped(Warp(lambda _, x: np.clip(x, low, high)), clip(frame.signal, low, high))


def _standard(step: Any, frame: Frame) -> Frame:
    return rescaled(frame, step.mean_ if step.with_mean else None, step.scale_)


def _robust(step: Any, frame: Frame) -> Frame:
    return rescaled(frame, step.center_, step.scale_)


def _min_max(step: Any, frame: Frame) -> Frame:
    frame = rescaled(frame, times=step.scale_, plus=step.min_)
    return _clipped(frame, *step.feature_range) if step.clip else frame


def _max_abs(step: Any, frame: Frame) -> Frame:
    frame = rescaled(frame, over=step.scale_)
    return _clipped(frame, -1.0, 1.0) if getattr(step, "clip", False) else frame


def _imputer(step: Any, frame: Frame) -> Frame | None:
    if not is_missing(step.missing_values):
        return None
    fills = step.statistics_.tolist()
    numbers = np.array([x if isinstance(x, Real) else np.nan for x in fills], float)
    warp = Warp(lambda i, x: np.where(np.isnan(x), numbers[i], x), fills=fills)
    filled = frame.warped(warp, frame.signal.through(Impute(numbers)))
    if not step.keep_empty_features:
        filled = filled.pick([i for i, fill in enumerate(fills) if not is_missing(fill)])
    if step.indicator_ is None or not len(step.indicator_.features_):
        return filled
    watched = frame.pick(step.indicator_.features_)
    one, zero = (watched.signal.through(Impute(np.full(watched.signal.size, x))) for x in (1, 0))
    return frame.beside([filled, watched.mixed(one - zero)])


def _monotone(
    step: Any, frame: Frame, signal: Signal | None = None, least: float = -REACH
) -> Frame:
    """Trees see through such a step. Without a signal, other models need its columns constant."""
    width = len(frame.columns)
    apply = by_column(lambda table: transform_array(step, table), np.arange(width), width)
    signal = signal or opaque(step, frame, width, per_column=True)
    return frame.warped(Warp(apply, least=least), signal)


def _power(step: Any, frame: Frame) -> Frame:
    bare = copy.copy(step)
    bare.standardize = False  # its scaler would refuse the overflows that a wide search meets
    if step.method == "box-cox":
        parts = [_box_cox(frame.signal.take([i]), e) for i, e in enumerate(step.lambdas_)]
        frame = _monotone(bare, frame, join(parts), least=1 / REACH)
    else:
        frame = _monotone(bare, frame)
    return _standard(step._scaler, frame) if step.standardize else frame


def _box_cox(x: Signal, exponent: float) -> Signal:
    return (power(x, exponent) - 1.0) / exponent if abs(exponent) > 1e-8 else x.curved(Curve.LOG)


def _bins(step: Any, frame: Frame) -> Frame | None:
    return _monotone(step, frame) if step.encode == "ordinal" else None


def _function(step: Any, frame: Frame) -> Frame | None:
    """A user's function, judged by its values: a choice of columns, or one curve a column."""
    if step.func is None:
        return frame
    width, rng = len(frame.columns), np.random.default_rng(0)
    ordered = np.tile(SAMPLE_POINTS[:, None], width)
    order = rng.permuted(np.tile(np.arange(len(ordered))[:, None], width), axis=0)
    try:
        values, shuffled = (
            transform_array(step, ordered),
            transform_array(step, SAMPLE_POINTS[order]),
        )
        alone = transform_array(step, ordered[-9:-7])
    except Exception:  # it wants something other than numbers, which only the user can supply
        return None
    if not np.allclose(alone, values[-9:-7], rtol=1e-12, atol=0, equal_nan=True):
        return None  # rows affect each other
    if _fills_gaps(step, width):
        return None
    columns = {SAMPLE_POINTS[order[:, i]].tobytes(): i for i in range(width)}
    copies = [columns.get(column.tobytes()) for column in shuffled.T]
    if None not in copies:
        return frame.pick(copies)
    if values.shape != ordered.shape:
        return None
    expected = np.take_along_axis(values, order, axis=0)
    if not np.allclose(shuffled, expected, rtol=1e-12, atol=0, equal_nan=True):
        return None
    return _curves(step, frame, values)


def _curves(step: Any, frame: Frame, values: Floats) -> Frame | None:
    run = opaque(step, frame, values.shape[1], per_column=True)
    formulas = {key: recognise(np.frombuffer(key)) for key in {v.tobytes() for v in values.T}}
    each = [formulas[column.tobytes()] for column in values.T]
    signal = join([f(frame.signal.take([i])) if f else run.take([i]) for i, f in enumerate(each)])
    floored = np.where(np.isnan(values), -np.inf, values)
    if (floored[1:] >= floored[:-1]).all():
        return _monotone(step, frame, signal)
    columns = [
        c._replace(base=signal, row=i, warps=(), lookup=None) for i, c in enumerate(frame.columns)
    ]
    return replace(frame, signal=signal, columns=columns)


def _fills_gaps(step: Any, width: int) -> bool:
    try:
        return not np.isnan(transform_array(step, np.full((1, width), np.nan))).all()
    except ValueError:
        return False


READERS: dict[str, Callable[[Any, Frame], Frame | None]] = {
    "StandardScaler": _standard,
    "RobustScaler": _robust,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "SimpleImputer": _imputer,
    "PowerTransformer": _power,
    "QuantileTransformer": _monotone,
    "Binarizer": _monotone,
    "KBinsDiscretizer": _bins,
    "FunctionTransformer": _function,
}
