"""A FunctionTransformer, judged by the values that its function gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.readers.columns import Frame, Warp, by_column
from eml.readers.links import SAMPLE_POINTS, recognise
from eml.readers.scikit.calls import opaque, transform_array
from eml.readers.scikit.custom import compares_values
from eml.readers.signals import join


def read_function(step: Any, frame: Frame) -> Frame | None:
    """The result, if each of its columns is a copy or a function of one column."""
    if step.func is None:
        return frame
    width = len(frame.columns)
    try:
        if frame.sparse and _densifies(step, width):
            return replace(frame, sparse=False)
        found = _one_source_each(step, width)
    except Exception:  # it wants something other than numbers, which only the user can supply
        return None
    if found is None or _fills_gaps(step, width) or compares_values(step, width):
        return None
    return _curves(step, frame, *found)


def _densifies(step: Any, width: int) -> bool:
    from scipy.sparse import csr_matrix

    rows = np.resize(SAMPLE_POINTS, (len(SAMPLE_POINTS), width))
    result = step.transform(csr_matrix(rows))
    return isinstance(result, np.ndarray) and np.array_equal(result, rows)


def _one_source_each(step: Any, width: int) -> tuple[Ints, Floats] | None:
    """The column that each output follows when they are shuffled apart, and its sample values."""
    ordered = np.tile(SAMPLE_POINTS[:, None], width)
    ranks = np.tile(np.arange(len(ordered))[:, None], width)
    order = np.random.default_rng(0).permuted(ranks, axis=0)
    values, shuffled = transform_array(step, ordered), transform_array(step, SAMPLE_POINTS[order])
    if not _same(transform_array(step, ordered[-9:-7]), values[-9:-7]).all():
        return None  # rows affect each other
    if values.shape == order.shape and _same(np.take_along_axis(values, order, 0), shuffled).all():
        return np.arange(width), values
    pairs = zip(values.T, shuffled.T, strict=True)
    follows = np.array([_same(old[order], new[:, None]).all(axis=0) for old, new in pairs])
    return (follows.argmax(axis=1), values) if follows.any(axis=1).all() else None


def _same(a: Floats, b: Floats) -> Any:
    return np.isclose(a, b, rtol=1e-12, atol=0, equal_nan=True)


def _fills_gaps(step: Any, width: int) -> bool:
    try:
        return not np.isnan(transform_array(step, np.full((1, width), np.nan))).all()
    except ValueError:
        return False


def _curves(step: Any, frame: Frame, sources: Ints, values: Floats) -> Frame:
    """Known curves are encoded and others only run. Trees see through both, if all rise."""
    picked, is_copy = frame.pick(sources), (values == SAMPLE_POINTS[:, None]).all(axis=0)
    if is_copy.all():
        return picked
    run = opaque(step, frame, [column.needs for column in picked.columns])
    formulas = {key: recognise(np.frombuffer(key)) for key in {v.tobytes() for v in values.T}}
    each = [formulas[column.tobytes()] for column in values.T]
    signal = join([f(picked.signal.take([i])) if f else run.take([i]) for i, f in enumerate(each)])
    floored = np.where(np.isnan(values), -np.inf, values)
    if (floored[1:] >= floored[:-1]).all():
        apply = by_column(lambda table: transform_array(step, table), sources, len(frame.columns))
        result = picked.warped(Warp(apply), signal)
    else:
        result = picked.computed(signal, [column.needs for column in picked.columns])
    columns = zip(picked.columns, result.columns, is_copy, strict=True)
    return replace(result, columns=[old if copied else new for old, new, copied in columns])
