"""Restate each split of an ensemble as `variable <= boundary`, in the units of the inputs.

A split on a scaled input moves its threshold. A split on a set of categories that is not a range
gets a variable of its own, a *flag*, which is 1 for the categories in the set.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import LEAF, Affine, Impute, OneHot, Stage, Trees, evaluate
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.bisection import last_where
from eml.search.query import Query

MOST_CATEGORIES = 5000
CONSTANT, SEVERAL = -1, -2  # in place of the one input that a column depends on


class Flag(NamedTuple):
    """An input's values as runs: the greatest value of each, and whether it is in the set."""

    source: int
    run_high: Floats
    inside: Bools


class Splits(NamedTuple):
    """For each node of the trees. Flags are numbered after the inputs."""

    variable: Ints
    boundary: Floats  # infinite where the split always goes one way
    low_goes_left: Bools
    flags: list[Flag]


class _Columns(NamedTuple):
    """How each value at some stage comes from the inputs."""

    source: Ints
    coded: Bools  # it has been through a one-hot match, or is otherwise not a plain scaling
    steps: list[tuple[Floats, Floats]]  # otherwise: the scales and shifts, in order


def restate(front: Sequence[Stage], trees: Trees, query: Query) -> Splits | None:
    """None if a split tests several inputs at once, or the codes of too many values."""
    box = query.box
    columns = _trace(front, box.lower, box.lower < box.upper)
    is_split = trees.feature != LEAF
    column = np.maximum(trees.feature, 0)
    source = np.where(is_split, columns.source[column], CONSTANT)
    if (source == SEVERAL).any():
        return None
    splits = Splits(np.maximum(source, 0), trees.threshold.copy(), np.ones(len(source), bool), [])
    if (fixed := np.flatnonzero(is_split & (source == CONSTANT))).size:
        tested = evaluate(front, box.lower[None])[0, column[fixed]]
        left = (tested <= trees.threshold[fixed]) | (np.isnan(tested) & trees.missing_left[fixed])
        splits.boundary[fixed] = np.where(left, np.inf, -np.inf)
    is_coded = (source >= 0) & columns.coded[column]
    is_scaled = np.zeros(len(columns.source), bool)
    for scale, shift in columns.steps:
        is_scaled |= (scale != 1) | (shift != 0)
    if (scaled := np.flatnonzero((source >= 0) & ~is_coded & is_scaled[column])).size:
        _unscale(
            splits,
            scaled,
            [(a[column[scaled]], b[column[scaled]]) for a, b in columns.steps],
            query,
        )
    for j in np.unique(source[is_coded]).tolist():
        if (values := _values_of(j, query)) is None:
            return None
        nodes = np.flatnonzero(is_coded & (source == j))
        probes = np.tile(box.lower, (len(values), 1))
        probes[:, j] = values
        goes_left = evaluate(front, probes).T[column[nodes]] <= trees.threshold[nodes, None]
        _decode(splits, nodes, goes_left, j, values, len(box.lower))
    return splits


def _trace(front: Sequence[Stage], point: Floats, free: Bools) -> _Columns:
    columns = _Columns(np.where(free, np.arange(len(free)), CONSTANT), np.zeros_like(free), [])
    for stage in front:
        if isinstance(stage, OneHot):
            source, coded, steps = _picked(columns, stage.source)
            columns = _Columns(source, coded | ~np.isnan(stage.match), steps)
        elif isinstance(stage, Affine):
            columns = _through_affine(columns, stage, point)
        else:
            assert isinstance(stage, Impute)  # which changes constants only
        point = stage(point[None])[0]
    return columns


def _picked(columns: _Columns, picks: Ints) -> _Columns:
    steps = [(scale[picks], shift[picks]) for scale, shift in columns.steps]
    return _Columns(columns.source[picks], columns.coded[picks], steps)


def _through_affine(columns: _Columns, stage: Affine, point: Floats) -> _Columns:
    varies = columns.source != CONSTANT
    used = (stage.weights != 0) & varies
    lead = used.argmax(axis=1)
    source, coded, steps = _picked(columns, lead)
    shift = stage(np.where(varies, 0.0, point)[None])[0]
    source = np.where((used & (columns.source != source[:, None])).any(axis=1), SEVERAL, source)
    source = np.where(used.any(axis=1) & ~np.isnan(shift), source, CONSTANT)
    scale = stage.weights[np.arange(len(lead)), lead]
    return _Columns(source, coded | (used.sum(axis=1) > 1), [*steps, (scale, shift)])


def _unscale(splits: Splits, nodes: Ints, steps: list[tuple[Floats, Floats]], query: Query) -> None:
    """Find the last input value on the low side by the stages' own arithmetic, rounding and all."""
    threshold, source = splits.boundary[nodes], splits.variable[nodes]
    rising = np.prod([np.sign(scale) for scale, _ in steps], axis=0) > 0

    def is_low(x: Floats) -> Bools:
        for scale, shift in steps:
            x = scale * x + shift
        return (x <= threshold) == rising

    splits.boundary[nodes] = last_where(is_low, query.box.lower[source], query.box.upper[source])
    splits.low_goes_left[nodes] = rising


def _values_of(j: int, query: Query) -> Floats | None:
    lower, upper = query.box.lower[j], query.box.upper[j]
    if j in query.allowed:
        return query.allowed[j]
    if query.box.integer[j] and upper - lower < MOST_CATEGORIES:
        return np.arange(lower, upper + 1)
    return None


def _decode(
    splits: Splits, nodes: Ints, goes_left: Bools, source: int, values: Floats, inputs: int
) -> None:
    """`goes_left` has a row for each of these nodes and a column for each value of their input."""
    splits.low_goes_left[nodes] = goes_left[:, 0]
    same_set: dict[bytes, list[int]] = {}
    for node, inside in zip(nodes.tolist(), goes_left != goes_left[:, :1], strict=True):
        same_set.setdefault(inside.tobytes(), []).append(node)
    for key, members in same_set.items():
        inside = np.frombuffer(key, bool)
        run_ends = np.append(np.flatnonzero(inside[1:] != inside[:-1]), len(values) - 1)
        if len(run_ends) <= 2:
            splits.boundary[members] = values[run_ends[0]]
        else:
            splits.variable[members], splits.boundary[members] = inputs + len(splits.flags), 0.0
            splits.flags.append(Flag(source, values[run_ends], inside[run_ends]))
