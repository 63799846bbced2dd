"""Smooth layers on a few inputs as a convex mix of their values at the corners of one cell.

Each axis has weights on its knots, of which only two neighbours may be positive. The points of the
grid have weights that add up to those along every axis. The relaxation is the convex hull of the
grid's graph, and the binaries are logarithmic in the knots of each axis.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.surface import Surface
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import rescaled
from eml.encoders.piecewise import interpolating_weights
from eml.encoders.signal import ColumnSignal, held


def on_grid(
    builder: Builder, surface: Surface, signal: ColumnSignal, box: Interval
) -> tuple[ColumnSignal, Interval]:
    """The outputs and their bounds, for exact inputs. The surface has one box a row."""
    (n_rows, n_points, k), sizes = surface.values.shape, list(map(len, surface.shares))
    entries = (np.arange(n_rows)[:, None] * box.lower.shape[1] + surface.axes).ravel()
    ends = box.flat().at(entries)
    arguments = rescaled(builder, signal[entries], ends, np.ones(len(entries), bool), weight=1.0)
    owner = np.repeat(np.arange(len(entries)), np.tile(sizes, n_rows))
    knots = ends.lower[owner] + ends.width[owner] * np.tile(np.concatenate(surface.shares), n_rows)
    marginal = interpolating_weights(builder, arguments.forms, knots, owner)

    within_row = np.indices(sizes).reshape(len(sizes), -1).T + np.cumsum([0, *sizes[:-1]])
    knot = (np.arange(n_rows)[:, None, None] * sum(sizes) + within_row).reshape(-1, len(sizes))
    weight = builder.shares(
        "grid_weight", len(knot), lambda at: at[marginal][knot].prod(axis=1), binary=False
    )
    sums = Forms(knot.ravel(), np.repeat(weight, len(sizes)), np.ones(knot.size), 0 * knots)
    builder.rows("grid_weights", sums - Forms.of(marginal), 0, 0)

    least, most = surface.values.min(axis=1), surface.values.max(axis=1)
    row, point, output = np.nonzero(rises := surface.values - least[:, None])
    terms = row * k + output, weight[row * n_points + point], rises[row, point, output]
    error, span = surface.error.ravel(), Interval(least, most).widened(surface.error)
    outputs = ColumnSignal(Forms(*terms, least.ravel()), error)
    return held(builder, "curve", outputs, span.flat(), error), span
