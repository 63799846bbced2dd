"""Valid inequalities between the inputs, the outputs and the ReLUs' binaries of a network."""

from typing import NamedTuple

import numpy as np

from eml.bounds.hull import Planes
from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import rescaled
from eml.encoders.relu import SWITCH
from eml.encoders.signal import ColumnSignal, held, measure
from eml.predictors.arrays import Floats, Ints


class Enclosure(NamedTuple):
    """Planes around stages[first:last], each set with the rows of the batch that it holds for.

    `owners` has the row of each ReLU's binary, in the order of their columns.
    """

    first: int
    last: int
    planes: list[tuple[Ints, Planes]]
    owners: Ints


def enclosed(
    builder: Builder,
    enclosure: Enclosure,
    x: ColumnSignal,
    y: ColumnSignal,
    before: Interval,
    after: Interval,
) -> None:
    d, k = before.lower.shape[1], after.lower.shape[1]
    x = rescaled(builder, x, before.flat(), np.ones(len(x.error), bool))
    spread = np.maximum(after.width.ravel(), 1e-9 * after.magnitude.max())
    y = held(builder, "enclosed", y, after.flat(), np.maximum(1e-4 * spread, y.error))
    for rows, planes in enclosure.planes:
        terms = [
            _products(planes.sides, y, rows[:, None] * k + np.arange(k)),
            _products(-planes.slopes, x, rows[:, None] * d + np.arange(d)),
        ]
        if planes.switches is not None:
            own = np.array([np.flatnonzero(enclosure.owners == row) for row in rows])
            switches = ColumnSignal.exact(Forms.of(builder.named(SWITCH)))
            terms.append(_products(-planes.switches, switches, own))
        constant = Forms.constant(-np.tile(planes.limits, len(rows)))
        error = np.sum([term.error for term in terms], axis=0)
        total = ColumnSignal(sum((term.forms for term in terms), constant), error)
        reach = np.tile(np.abs(planes.sides) @ after.width[rows[0]], len(rows))
        excess = measure(builder, total, Interval(-reach, reach), 1e-3 * reach)
        limit = (excess.error + 1e-7 * reach) / excess.unit * excess.ratio
        builder.rows("enclosing_plane", excess.forms, upper=limit)


def _products(weights: Floats, signal: ColumnSignal, entries: Ints) -> ColumnSignal:
    """weights @ signal[own], for each row `own` of the entries in turn."""
    row, plane, entry = np.nonzero(np.broadcast_to(weights, (len(entries), *weights.shape)))
    terms, weight = signal[entries[row, entry]], weights[plane, entry]
    target, size = row * len(weights) + plane, len(entries) * len(weights)
    error = np.bincount(target, terms.error * np.abs(weight), size)
    return ColumnSignal((terms.forms * weight).summed(target, size), error.astype(float))
