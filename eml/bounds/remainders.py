"""How far layers stray from an affine function on each of many small cells.

A forward pass carries each value as centre + slopes · u ± remainder, for u in the unit cube. A
curve or a product gives way to a line or a plane, and adds an error of its own. A backward pass
weighs those errors by their effect on each output, so that paths of opposite sign cancel. The
result falls with the square of a cell's width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval, refuse_stage
from eml.bounds.lagrangian import Layer
from eml.bounds.lines import chord_slope, intercept
from eml.predictors import Activation, Affine, Product
from eml.predictors.arrays import Floats, Ints, batch_product, picking

_VALUES_AT_ONCE = 1 << 15  # cells times neurons: few enough to stay in the cache
_MOST_OUTPUTS = 8  # that repay a backward pass


class _Linearised(NamedTuple):
    """Output j is a constant, plus gain[j] times input source[j] for each term, ± error[j]."""

    terms: list[tuple[Ints | None, Floats]]  # no source stands for the same position
    error: Floats


def remainders(layers: Sequence[Layer], centres: Floats, reaches: Floats) -> Floats:
    """For each cell and output. Cell i is centres[i] + Σ u[a] reaches[a, i]; NaN if undefined."""
    step = max(_VALUES_AT_ONCE // max(layer.n_outputs for layer in layers), 16)
    parts = [slice(first, first + step) for first in range(0, len(centres), step)]
    with np.errstate(all="ignore"):
        return np.vstack([_remainders(layers, centres[own], reaches[:, own]) for own in parts])


def _remainders(layers: Sequence[Layer], centre: Floats, slopes: Floats) -> Floats:
    remainder, linearised = np.zeros_like(centre), []
    for layer in layers:
        if isinstance(layer, Affine):
            centre, slopes = layer(centre), batch_product(slopes, layer.matrix.T)
            remainder = remainder @ abs(layer.matrix.T)
            continue
        radius = np.abs(slopes).sum(axis=0) + remainder
        centre, own = _linearise(layer, centre, radius)
        terms = [(slice(None) if at is None else at, gain) for at, gain in own.terms]
        slopes = np.sum([slopes[..., at] * gain for at, gain in terms], axis=0)
        remainder = sum((remainder[:, at] * np.abs(gain) for at, gain in terms), own.error)
        linearised.append(own)
    if len(linearised) < 2 or remainder.shape[1] > _MOST_OUTPUTS:
        return remainder
    weight, total = np.eye(remainder.shape[1])[:, None], np.zeros(remainder.shape[::-1])
    for layer in reversed(layers):
        if not linearised:
            break
        if isinstance(layer, Affine):
            weight = batch_product(weight, layer.matrix)
            continue
        own = linearised.pop()
        total += (np.abs(weight) * own.error).sum(axis=2)
        parts = [(at, weight * gain) for at, gain in own.terms]
        weight = np.sum(
            [w if at is None else batch_product(w, picking(at, layer.n_inputs)) for at, w in parts],
            axis=0,
        )
    return total.T


def _linearise(
    layer: Activation | Product, centre: Floats, radius: Floats
) -> tuple[Floats, _Linearised]:
    """The outputs' centres, and the layer as a linear map on these ranges."""
    match layer:
        case Activation():
            centre, gain, error = centre.copy(), np.ones_like(centre), np.zeros_like(centre)
            for curve, j in layer.groups():
                span = Interval(centre[:, j], centre[:, j]).widened(radius[:, j])
                chord = gain[:, j] = np.where(span.width > 0, chord_slope(curve, span), 0.0)
                high, low = (intercept(curve, chord, span, sign)[0] for sign in (1, -1))
                centre[:, j] = chord * centre[:, j] + (high + low) / 2
                error[:, j] = (high - low) / 2
            return centre, _Linearised([(None, gain)], error)
        case Product():
            left, right, paired = layer.left, layer.right, layer.right >= 0
            gains = np.where(paired, centre[:, right], 1.0), paired * centre[:, left]
            error = paired * radius[:, left] * radius[:, right]
            return layer(centre), _Linearised([(left, gains[0]), (right, gains[1])], error)
        case _:
            refuse_stage(layer)
