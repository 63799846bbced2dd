"""Transformers that treat each column on its own: scalers, imputers, powers and bins."""

import copy
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from eml.predictors import LEAF, Curve, Impute
from eml.predictors.arrays import Floats, Ints
from eml.predictors.features import is_missing
from eml.readers.columns import Frame, Warp, by_column
from eml.readers.forests import SourceForest, spread_over
from eml.readers.layers import clip, relu
from eml.readers.links import power
from eml.readers.scikit.calls import opaque, transform_array
from eml.readers.signals import Signal, join
from eml.readers.thresholds import REACH, below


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
    note_scales(frame, centre, spread)

    def apply(i: Ints, x: Floats) -> Floats:
        if not frame.sparse:
            return (x - shift[i]) / divisor[i] * factor[i] + offset[i]
        # A sparse matrix is multiplied by the reciprocal, and keeps an entry that underflows.
        y = x * (1 / divisor[i]) * factor[i]
        return np.where(y == 0, np.sign(x) * np.finfo(float).smallest_subnormal, y)

    def bracket(i: Ints, y: Floats) -> tuple[Floats, Floats]:
        stretched = np.clip(y, -REACH, REACH) * spread[i]
        slack = 1e-15 * (np.abs(stretched) + np.abs(centre[i]))
        return stretched + centre[i] - slack, stretched + centre[i] + slack

    return frame.warped(Warp(apply, bracket), signal)


def note_scales(frame: Frame, centre: Floats, spread: Floats) -> None:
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


def _monotone(step: Any, frame: Frame, signal: Signal, least: float = -REACH) -> Frame:
    """Trees see through such a step, by running it. Other models take its signal."""
    width = len(frame.columns)
    apply = by_column(lambda table: transform_array(step, table), np.arange(width), width)
    return frame.warped(Warp(apply, least=least), signal)


def _quantiles(step: Any, frame: Frame) -> Frame:
    return _monotone(step, frame, opaque(step, frame, [column.needs for column in frame.columns]))


def _power(step: Any, frame: Frame) -> Frame:
    bare = copy.copy(step)
    bare.standardize = False  # its scaler would refuse the overflows that a wide search meets
    is_box_cox = step.method == "box-cox"
    curve, least = (_box_cox, 1 / REACH) if is_box_cox else (_yeo_johnson, -REACH)
    signal = join([curve(frame.signal.take([i]), e) for i, e in enumerate(step.lambdas_)])
    frame = _monotone(bare, frame, signal, least)
    return _standard(step._scaler, frame) if step.standardize else frame


def _box_cox(x: Signal, exponent: float) -> Signal:
    return (power(x, exponent) - 1.0) / exponent if abs(exponent) > 1e-8 else x.curved(Curve.LOG)


def _yeo_johnson(x: Signal, exponent: float) -> Signal:
    above = relu(x)
    return _box_cox(above + 1.0, exponent) - _box_cox(above - x + 1.0, 2 - exponent)


def _bins(step: Any, frame: Frame) -> Frame:
    edges = [below(each[1:-1]) for each in step.bin_edges_]  # a value on an edge is past it
    passed, counts = _passed(frame, edges, tie_left=False), [len(each) for each in edges]
    each_column = [
        passed.take(p) for p in np.split(passed.positions(), np.cumsum(counts[:-1], dtype=int))
    ]
    if step.encode == "ordinal":
        return _monotone(step, frame, join([p.linear(np.ones((1, p.size))) for p in each_column]))
    # A value lies in a bin if it is past the edge before it and not past the edge after it.
    always, never = Signal.of([1.0]), Signal.of([0.0])
    signal = join([join([always, past]) - join([past, never]) for past in each_column])
    needs = [c.needs for c, n in zip(frame.columns, counts, strict=True) for _ in range(n + 1)]
    return replace(frame.computed(signal, needs), sparse=step.encode == "onehot")


def _binarizer(step: Any, frame: Frame) -> Frame:
    edges = [np.array([step.threshold], float)] * len(frame.columns)
    return _monotone(step, frame, _passed(frame, edges, tie_left=True))


def _passed(frame: Frame, edges: list[Floats], tie_left: bool) -> Signal:
    """Whether a column is above each of its edges: one stump an edge."""
    feature = np.repeat(np.arange(len(edges)), [len(each) for each in edges])
    count = len(feature)
    if not count:
        return Signal.of(np.zeros(0))
    stumps = SourceForest.of(
        np.full(count, 3),
        np.tile([1, LEAF, LEAF], count),
        np.tile([2, LEAF, LEAF], count),
        feature.repeat(3),
        threshold=np.concatenate(edges).repeat(3),
        missing_left=np.ones(3 * count, bool),
        tie_left=np.full(3 * count, tie_left),
        value=spread_over(count, np.arange(count).repeat(3), np.tile([0.0, 0.0, 1.0], count)),
        base=np.zeros(count),
    )
    return stumps.on(frame)


READERS: dict[str, Callable[[Any, Frame], Frame | None]] = {
    "StandardScaler": _standard,
    "RobustScaler": _robust,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "SimpleImputer": _imputer,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantiles,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _bins,
}
