"""Layers with a few varying inputs, as their values on a grid, within a proven error.

On a cell, the layers lie within a remainder of some affine function. So any convex mix of the
cell's corners lies within twice that of the layers' value at the same mix of points. Unlike chords
on each neuron, that takes no more points for a wider or deeper model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.lagrangian import Layer
from eml.bounds.remainders import remainders
from eml.predictors import evaluate
from eml.predictors.arrays import Floats, Ints

_BINS, _PROBES = 16, 24  # along an axis, and in each of them, to see where the layers bend
_POINTS_AT_ONCE = 1 << 12


class Surface(NamedTuple):
    """One for each box. All share the places of their knots, as shares of each input's range."""

    axes: Ints  # the inputs that vary
    shares: list[Floats]  # for each axis
    values: Floats  # (boxes, points, outputs), with the last axis running fastest
    error: Floats  # (boxes, outputs)


class Surveyor:
    """Lays grids over some boxes, with more knots along the axes and stretches that bend more.

    Errors are planned in `scales`: the given unit, or else the spread of each output.
    """

    def __init__(self, layers: Sequence[Layer], boxes: Interval, unit: float | None) -> None:
        self.layers, self.boxes = layers, boxes
        self.axes = np.flatnonzero((boxes.width > 0).any(axis=0))
        self.scales = np.full(layers[-1].n_outputs, unit) if unit else self._spreads()
        self.density = np.array([self._density(axis) for axis in range(len(self.axes))])

    def expected_error(self, counts: Ints) -> float:
        """A guess, for so many cells along each axis."""
        return float(2 * (self.density.sum(axis=1) / counts).sum() ** 2)

    def counts_for(self, error: float, most_points: int) -> Ints:
        """Cells along each axis: enough for about that error, or as many as the points allow."""
        counts, need = np.ones(len(self.axes), np.int64), self.density.sum(axis=1)
        while self.expected_error(counts) > error:
            is_coarsest = np.arange(len(counts)) == (need / counts).argmax()
            more = counts + is_coarsest * (1 + counts // 32)
            if np.prod(more + 1) > most_points:
                break
            counts = more
        return counts

    def surface(self, counts: Ints) -> Surface:
        """Its error is not finite where the layers may be undefined."""
        passed = np.cumsum(np.pad(self.density, ((0, 0), (1, 0))), axis=1)
        shares = [
            np.interp(np.linspace(0, own[-1], count + 1), own, np.linspace(0, 1, _BINS + 1))
            for own, count in zip(passed, counts, strict=True)
        ]
        corners = _combined(shares)
        middles = _combined([(own[1:] + own[:-1]) / 2 for own in shares])
        halves = _combined([np.diff(own) / 2 for own in shares])
        values, errors = [], []
        for box in range(len(self.boxes.lower)):
            points = self._points(np.full(len(corners), box), corners)
            parts = np.split(points, range(_POINTS_AT_ONCE, len(points), _POINTS_AT_ONCE))
            values.append(np.vstack([evaluate(self.layers, part) for part in parts]))
            errors.append(2 * self._remainders(np.full(len(middles), box), middles, halves).max(0))
        return Surface(self.axes, shares, np.array(values), np.array(errors))

    def _spreads(self) -> Floats:
        rng, count = np.random.default_rng(0), _BINS * _PROBES
        box = rng.integers(len(self.boxes.lower), size=count)
        outputs = evaluate(self.layers, self._points(box, rng.random((count, len(self.axes)))))
        outputs = np.nan_to_num(outputs, posinf=0, neginf=0)
        return np.maximum(np.ptp(outputs, axis=0), 1e-6 * np.abs(outputs).max(axis=0) + 1e-300)

    def _density(self, axis: int) -> Floats:
        """The root of the remainder on each stretch of an axis, which the knots share out."""
        rng, count = np.random.default_rng(axis), _BINS * _PROBES
        middles, halves = rng.random((count, len(self.axes))), np.zeros((count, len(self.axes)))
        middles[:, axis], halves[:, axis] = (np.arange(count) // _PROBES + 0.5) / _BINS, 0.5 / _BINS
        found = self._remainders(rng.integers(len(self.boxes.lower), size=count), middles, halves)
        roots = np.sqrt(np.fmin(found / self.scales, 1e100).reshape(_BINS, -1).max(axis=1))
        return np.maximum(roots, max(roots.mean() / 2, 1e-100))

    def _points(self, box: Ints, shares: Floats) -> Floats:
        points = self.boxes.lower[box]
        points[:, self.axes] += shares * self.boxes.width[:, self.axes][box]
        return points

    def _remainders(self, box: Ints, middles: Floats, halves: Floats) -> Floats:
        centres = self._points(box, middles)
        reaches = np.zeros((len(self.axes), *centres.shape))
        for place, axis in enumerate(self.axes):
            reaches[place, :, axis] = halves[:, place] * self.boxes.width[box, axis]
        return remainders(self.layers, centres, reaches)


def _combined(values: Sequence[Floats]) -> Floats:
    return np.stack(np.meshgrid(*values, indexing="ij"), axis=-1).reshape(-1, len(values))
