"""Layers with one varying input, traced as a polyline within a proven error.

Approximating each neuron lets every later layer amplify its error. Along one input, affine
arithmetic instead bounds the whole function on each piece, by centre + slope * u ± remainder for
u in [-1, 1]. The remainder falls with the square of the piece's width. So a fine grid proves the
error, and the polyline keeps only as many of its points as the function's own bends need.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval, refuse_stage
from eml.bounds.lines import chord_slope, intercept
from eml.predictors import Activation, Affine, evaluate
from eml.predictors.arrays import Floats, Ints

_MOST_VALUES = 30_000_000  # pieces times neurons
_MOST_PARTS = 8  # that a piece is split into at once


class Polyline(NamedTuple):
    entry: int  # the input that varies
    knots: Floats
    values: Floats  # (knots, outputs)
    error: Floats  # one an output

    @property
    def steepest(self) -> Floats:
        runs = np.maximum(np.diff(self.knots), 1e-300)[:, None]
        return np.abs(np.diff(self.values, axis=0) / runs).max(axis=0)


def trace(
    layers: Sequence[Affine | Activation], box: Interval, tolerance: float
) -> Polyline | None:
    """None if the layers are undefined somewhere, or the tolerance takes too fine a grid."""
    entry = int(box.width.argmax())
    most = _MOST_VALUES // max(sum(layer.n_outputs for layer in layers), 100)
    pieces, knots, proven = box.at(np.array([entry])), [box.upper[[entry]]], np.zeros(1)
    while len(pieces.lower):
        if (most := most - len(pieces.lower)) < 0:
            return None
        error = 2 * _remainders(layers, box, entry, pieces)
        excess = np.nan_to_num(error.max(axis=1) / (tolerance / 2), nan=np.inf, posinf=np.inf)
        knots.append(pieces.lower[excess <= 1])
        proven = np.maximum(proven, error[excess <= 1].max(axis=0, initial=0))
        parts = np.ceil(np.clip(np.sqrt(excess[excess > 1]), 2, _MOST_PARTS)).astype(np.int64)
        pieces = pieces.at(excess > 1).divided(parts)
    grid = np.sort(np.concatenate(knots))
    values = evaluate(layers, _points(box, entry, grid))
    kept, missed = _thinned(grid, values, tolerance - np.max(proven))
    return Polyline(entry=entry, knots=grid[kept], values=values[kept], error=proven + missed)


def _points(box: Interval, entry: int, positions: Floats) -> Floats:
    points = np.tile(box.lower, (len(positions), 1))
    points[:, entry] = positions
    return points


def _remainders(
    layers: Sequence[Affine | Activation], box: Interval, entry: int, pieces: Interval
) -> Floats:
    """How far each output strays from some line, on each piece."""
    centre = _points(box, entry, pieces.lower + pieces.width / 2)
    slope, remainder = np.zeros((2, *centre.shape))
    slope[:, entry] = pieces.width / 2
    with np.errstate(all="ignore"):
        for layer in layers:
            match layer:
                case Affine():
                    centre, slope = layer(centre), slope @ layer.weights.T
                    remainder = remainder @ np.abs(layer.weights.T)
                case Activation():
                    for curve, j in layer.groups():
                        span = Interval(centre[:, j], centre[:, j])
                        span = span.widened(np.abs(slope[:, j]) + remainder[:, j])
                        chord = chord_slope(curve, span)
                        high, low = (intercept(curve, chord, span, sign)[0] for sign in (1, -1))
                        centre[:, j] = chord * centre[:, j] + (high + low) / 2
                        slope[:, j] *= chord
                        remainder[:, j] = np.abs(chord) * remainder[:, j] + (high - low) / 2
                case _:
                    refuse_stage(layer)
    return remainder


def _thinned(grid: Floats, values: Floats, allowed: float) -> tuple[Ints, Floats]:
    """Few points whose chords pass all the others within `allowed`, and how closely they do."""
    kept = np.array([0, len(grid) - 1])
    while True:
        chords = np.column_stack([np.interp(grid, grid[kept], own[kept]) for own in values.T])
        misses = np.abs(chords - values)
        worst = misses.max(axis=1)
        most = np.repeat(np.maximum.reduceat(worst, kept[:-1]), np.diff(kept))
        if not len(added := np.flatnonzero((worst[:-1] == most) & (most > allowed))):
            return kept, misses.max(axis=0)
        kept = np.union1d(kept, added)
