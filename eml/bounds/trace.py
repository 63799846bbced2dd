"""Layers with one varying input, traced as a polyline: exactly, or within a proven error.

ReLU layers are linear between their kinks, which are found a layer at a time.

Approximating each smooth neuron lets every later layer amplify its error. Along one input, the
whole function is instead bounded on each piece, by a line and a remainder. So a fine grid proves
the error, and the polyline keeps only as many of its points as the function's own bends need.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.lagrangian import Layer
from eml.bounds.remainders import remainders
from eml.predictors import Activation, Curve, Product, evaluate
from eml.predictors.arrays import Bools, Floats, Ints

_MOST_VALUES = 30_000_000  # pieces times neurons, at once
_ROWS_AT_ONCE = 64
_MOST_PARTS = 8  # that a piece is split into at once
_SAME_KINK = 1e-12  # of the input's range

Layers = Sequence[Layer]


class Polyline(NamedTuple):
    entry: int  # the input that varies
    knots: Floats
    values: Floats  # (knots, outputs)
    error: Floats  # one an output

    @property
    def steepest(self) -> Floats:
        runs = np.maximum(np.diff(self.knots), 1e-300)[:, None]
        return np.abs(np.diff(self.values, axis=0) / runs).max(axis=0)


class _Grid(NamedTuple):
    """Positions of the varying input, in order of row, then position."""

    row: Ints
    position: Floats

    def with_more(self, row: Ints, position: Floats) -> "_Grid":
        row, position = np.append(self.row, row), np.append(self.position, position)
        order = np.lexsort((position, row))
        return _Grid(row[order], position[order])

    def only(self, kept: Bools) -> "_Grid":
        return _Grid(self.row[kept], self.position[kept])

    @property
    def starts(self) -> Ints:
        """The points at which a piece begins: all but the last of each row."""
        return np.flatnonzero(np.diff(self.row) == 0)


def trace(layers: Layers, boxes: Interval, tolerance: float) -> list[Polyline] | None:
    """One for each box. None if the layers are undefined somewhere, or need too fine a grid."""
    lines: list[Polyline] = []
    at_once = _ROWS_AT_ONCE
    while len(lines) < len(boxes.lower):
        rows = slice(len(lines), len(lines) + at_once)
        if some := _trace_together(layers, boxes.at(rows), tolerance):
            lines += some
        elif at_once == 1 or len(boxes.lower) == 1:
            return None
        else:
            at_once = 1
    return lines


def _trace_together(layers: Layers, boxes: Interval, tolerance: float) -> list[Polyline] | None:
    grid = _kinks(layers, boxes)
    error = np.zeros((len(boxes.lower), layers[-1].n_outputs))
    if smooth := any(map(_is_smooth, layers)):
        if (refined := _refined(layers, boxes, grid, tolerance / 2)) is None:
            return None
        grid, error = refined
    values = evaluate(layers, _points(boxes, *grid))
    if smooth:
        kept, missed = _thinned(grid, values, tolerance - error.max(axis=1))
        grid, values, error = grid.only(kept), values[kept], error + missed
    ends = np.flatnonzero(np.diff(grid.row)) + 1
    entries = boxes.width.argmax(axis=1).tolist()
    return list(
        map(Polyline, entries, np.split(grid.position, ends), np.split(values, ends), error)
    )


def _is_smooth(layer: Layer) -> bool:
    curved = isinstance(layer, Activation) and bool((layer.curves > Curve.RELU).any())
    return curved or isinstance(layer, Product)


def _points(boxes: Interval, row: Ints, position: Floats) -> Floats:
    points = boxes.lower[row]
    points[np.arange(len(row)), boxes.width.argmax(axis=1)[row]] = position
    return points


def _kinks(layers: Layers, boxes: Interval) -> _Grid:
    """The ends of each box, and where a ReLU that no smooth curve precedes changes its sign."""
    rows = np.arange(len(boxes.lower))
    ends = Interval(*(end[rows, boxes.width.argmax(axis=1)] for end in boxes))
    grid, apart = _Grid(rows, ends.lower).with_more(rows, ends.upper), _SAME_KINK * ends.width
    for depth, layer in enumerate(layers):
        if _is_smooth(layer):
            break
        if not isinstance(layer, Activation):
            continue
        values = evaluate(layers[:depth], _points(boxes, *grid))[:, layer.curves == Curve.RELU]
        starts = grid.starts
        piece, neuron = np.nonzero(np.sign(values[starts]) * np.sign(values[starts + 1]) < 0)
        left = starts[piece]
        share = values[left, neuron] / (values[left, neuron] - values[left + 1, neuron])
        low, high, row = grid.position[left], grid.position[left + 1], grid.row[left]
        kink = low + share * (high - low)
        inside = np.minimum(kink - low, high - kink) > apart[row]
        distinct = np.unique(row[inside] + 1j * kink[inside])  # neurons may share a kink
        grid = grid.with_more(distinct.real.astype(np.int64), distinct.imag)
    return grid


def _refined(
    layers: Layers, boxes: Interval, grid: _Grid, allowed: float
) -> tuple[_Grid, Floats] | None:
    """A grid whose chords stray by `allowed` at most, and how far they do in each row."""
    most = _MOST_VALUES // max(sum(layer.n_outputs for layer in layers), 100)
    starts, proven = grid.starts, np.zeros((len(boxes.lower), layers[-1].n_outputs))
    row, pieces = grid.row[starts], Interval(grid.position[starts], grid.position[starts + 1])
    while len(row):
        if (most := most - len(row)) < 0:
            return None
        error = 2 * _remainders(layers, boxes, row, pieces)
        excess = np.nan_to_num(error.max(axis=1) / allowed, nan=np.inf, posinf=np.inf)
        np.maximum.at(proven, row[excess <= 1], error[excess <= 1])
        parts = np.ceil(np.clip(np.sqrt(excess[excess > 1]), 2, _MOST_PARTS)).astype(np.int64)
        row, pieces = np.repeat(row[excess > 1], parts), pieces.at(excess > 1).divided(parts)
        firsts = np.cumsum(parts) - parts
        grid = grid.with_more(np.delete(row, firsts), np.delete(pieces.lower, firsts))
    return grid, proven


def _remainders(layers: Layers, boxes: Interval, row: Ints, pieces: Interval) -> Floats:
    centres = _points(boxes, row, pieces.lower + pieces.width / 2)
    return remainders(layers, centres, ((boxes.width > 0)[row] * pieces.width[:, None] / 2)[None])


def _thinned(grid: _Grid, values: Floats, allowed: Floats) -> tuple[Bools, Floats]:
    """Few points whose chords pass all the others within `allowed`, and how closely they do."""
    first = np.diff(grid.row, prepend=-1) > 0
    kept, position = first | np.roll(first, -1), grid.position
    while True:
        knots, piece = np.flatnonzero(kept), np.cumsum(kept) - 1
        left, right = knots[piece], knots[piece + ~kept]
        share = (position - position[left]) / np.maximum(position[right] - position[left], 1e-300)
        misses = np.abs(values[left] + share[:, None] * (values[right] - values[left]) - values)
        worst = misses.max(axis=1)
        added = (worst == np.maximum.reduceat(worst, knots)[piece]) & (worst > allowed[grid.row])
        if not added.any():
            return kept, np.maximum.reduceat(misses, np.flatnonzero(first))
        kept |= added
