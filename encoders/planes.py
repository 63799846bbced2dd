"""Valid inequalities between the inputs and the outputs of a run of stages."""

from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import rescaled
from eml.encoders.signal import Signal, held, measure
from eml.predictors.arrays import Floats, Ints


class Planes(NamedTuple):
    """sides @ y - slopes @ x <= limits."""

    sides: Floats
    slopes: Floats
    limits: Floats


class Enclosure(NamedTuple):
    """Planes for some rows of a batch, around stages[first:last]."""

    first: int
    last: int
    planes: list[tuple[Ints, Planes]]


def enclosed(
    builder: Builder, enclosure: Enclosure, x: Signal, y: Signal, before: Interval, after: Interval
) -> None:
    d, k = before.lower.shape[1], after.lower.shape[1]
    x = rescaled(builder, x, before.flat(), np.ones(len(x.error), bool))
    spread = np.maximum(after.width.ravel(), 1e-9 * after.magnitude.max())
    y = held(builder, "enclosed", y, after.flat(), np.maximum(1e-4 * spread, y.error))
    for rows, planes in enclosure.planes:
        count = len(planes.limits)
        total = Signal.exact(Forms.constant(-np.tile(planes.limits, len(rows))))
        for signal, weights, width in ((y, planes.sides, k), (x, -planes.slopes, d)):
            row, plane, entry = np.nonzero(np.broadcast_to(weights, (len(rows), count, width)))
            terms, weight = signal[rows[row] * width + entry], weights[plane, entry]
            target, size = row * count + plane, len(total.error)
            total = Signal(
                total.forms + (terms.forms * weight).summed(target, size),
                total.error + np.bincount(target, terms.error * np.abs(weight), size),
            )
        reach = np.tile(np.abs(planes.sides) @ after.width[rows[0]], len(rows))
        excess = measure(builder, total, Interval(-reach, reach), 1e-3 * reach)
        limit = (excess.error + 1e-7 * reach) / excess.unit * excess.ratio
        builder.rows("enclosing_plane", excess.forms, upper=limit)
