"""A model with few discrete free inputs is a table: one tuple for each of their combinations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Table
from eml.encoders.signal import ColumnSignal, origin_of, quantize, unit_for
from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

_POINTS_AT_ONCE = 1024


def combinations(builder: Builder, inputs: Forms, width: int) -> Floats:
    """How many combinations of values each row's free inputs have; infinite if not discrete."""
    row, column = _free_columns(builder, inputs, width)
    sizes = np.where(builder.integer[column], (builder.upper - builder.lower + 1)[column], np.inf)
    counts = np.ones(len(inputs) // width)
    with np.errstate(over="ignore"):
        np.multiply.at(counts, row, sizes)
    return counts


def tabulate(
    builder: Builder,
    inputs: Forms,
    width: int,
    predict: Callable[[Ints, Floats], Floats],
    allowed: float,
) -> tuple[ColumnSignal, Interval]:
    """The outputs and their bounds. `predict` takes the row of each point, and the points."""
    n_rows = len(inputs) // width
    row, column = _free_columns(builder, inputs, width)
    columns = np.split(column, np.searchsorted(row, np.arange(1, n_rows)))
    mesh = cache(_mesh)
    grids = [mesh(tuple(builder.lower[own]), tuple(builder.upper[own])) for own in columns]
    counts = np.array([len(grid) for grid in grids])
    starts = np.cumsum(counts) - counts

    outputs = np.concatenate(
        [
            _finite_predictions(predict, own, points)
            for own, points in _points(inputs, width, columns, grids)
        ]
    )

    exact = Interval(np.minimum.reduceat(outputs, starts), np.maximum.reduceat(outputs, starts))
    origin = origin_of(exact) * builder.abilities.is_milp
    rises = outputs - np.repeat(origin, counts, axis=0)
    if builder.abilities.is_milp:  # each output of each row has its own scale
        unit = unit_for(exact.shifted(-origin).magnitude)
        levels = rises / np.repeat(unit, counts, axis=0)
    else:
        levels, shared = quantize(builder, rises, allowed)
        unit = np.full(origin.shape, shared)
    span = Interval(np.minimum.reduceat(levels, starts), np.maximum.reduceat(levels, starts))

    def looked_up(at: Floats) -> Floats:
        found = [
            np.abs(grid - at[own]).sum(axis=1).argmin()
            for grid, own in zip(grids, columns, strict=True)
        ]
        return levels[starts + found].ravel()

    output = builder.columns("tabulated", span.flat(), looked_up).reshape(n_rows, -1)
    # In a MILP, rows on the same variables, such as scenarios, share one binary a tuple.
    sharing, own_levels = defaultdict(list), np.split(levels, starts[1:])
    for i in np.flatnonzero(counts > 1).tolist():
        sharing[columns[i].tobytes() if builder.abilities.is_milp else i].append(i)
    for rows in sharing.values():
        tuples = np.hstack([grids[rows[0]], *(own_levels[i] for i in rows)])
        builder.structured.append(Table(np.append(columns[rows[0]], output[rows]), tuples))
    error = np.maximum.reduceat(np.abs(levels * np.repeat(unit, counts, axis=0) - rises), starts)
    return ColumnSignal(
        Forms.of(output.ravel()) * unit.ravel() + origin.ravel(), error.ravel()
    ), exact


def _points(
    inputs: Forms, width: int, columns: list[Ints], grids: list[Floats]
) -> Iterator[tuple[Ints, Floats]]:
    """The inputs at every tuple and the row of each, in blocks that stay in the cache."""
    order = np.argsort(inputs.row, kind="stable")
    terms = np.split(order, np.searchsorted(inputs.row[order], width * np.arange(1, len(grids))))
    block, first, size = [], 0, 0
    for i, (own, grid, offset) in enumerate(
        zip(terms, grids, inputs.offset.reshape(-1, width), strict=True)
    ):
        weights = np.zeros((grid.shape[1], width))
        place = np.searchsorted(columns[i], inputs.column[own]), inputs.row[own] % width
        np.add.at(weights, place, inputs.coefficient[own])
        block.append(offset + grid @ weights)
        if (size := size + len(grid)) >= _POINTS_AT_ONCE or i + 1 == len(grids):
            yield np.repeat(np.arange(first, i + 1), list(map(len, block))), np.vstack(block)
            block, first, size = [], i + 1, 0


def _finite_predictions(
    predict: Callable[[Ints, Floats], Floats], rows: Ints, points: Floats
) -> Floats:
    outputs = predict(rows, points)
    if not np.isfinite(outputs).all():
        bad = points[np.flatnonzero(~np.isfinite(outputs).all(axis=1))[0]]
        raise EmlError(
            f"The model has no finite prediction at {bad.tolist()}. "
            "Fill in missing inputs, or narrow the bounds."
        )
    return outputs


def _free_columns(builder: Builder, inputs: Forms, width: int) -> tuple[Ints, Ints]:
    """Distinct (row, column) pairs, in order."""
    stride = builder.n_columns + 1
    return np.divmod(np.unique(inputs.row // width * stride + inputs.column), stride)


def _mesh(lower: tuple[float, ...], upper: tuple[float, ...]) -> Floats:
    shape = [int(high - low) + 1 for low, high in zip(lower, upper, strict=True)]
    steps = np.indices(shape).reshape(len(shape), int(np.prod(shape)))
    return steps.T + np.array(lower, float)
