"""Terms added to a sum of trees, as further trees, so that the whole stays one embeddable stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eml.learn.forecasting.ramps import Ramps
from eml.predictors import LEAF, Trees
from eml.predictors.arrays import Floats, Ints

_MARGIN = 0.01  # how far a cell reaches past a column's range, as a share of the last value


class _Split(NamedTuple):
    feature: int
    threshold: float
    left: "_Split | float"
    right: "_Split | float"
    missing_left: bool = True


_Branch = _Split | float


def trees_of(ensemble: Any) -> Trees:
    """The trees of a trained scikit-learn regressor."""
    from eml.readers import read

    (trees,) = read(ensemble).stages
    assert isinstance(trees, Trees)
    return trees


def add_trees(first: Trees, second: Trees) -> Trees:
    shift = len(first.feature)

    def joined(part: str, offset: int = 0) -> Any:
        later = getattr(second, part)
        return np.concatenate([getattr(first, part), later + offset if offset else later])

    links = {part: joined(part, shift) for part in ("roots", "left", "right")}
    parts = ("feature", "threshold", "missing_left", "tie_left", "value")
    return Trees(
        first.n_inputs, base=first.base + second.base, **links, **{p: joined(p) for p in parts}
    )


def lookup(x: Floats, amounts: Floats, is_label: Sequence[bool]) -> Trees:
    """A tree that gives each of the distinct rows `x` its amount, and other combinations nothing.

    A row's cell reaches half way to the next value in each column.
    """
    places, edges = zip(*map(_cells, x.T, is_label), strict=True)
    order = np.argsort(np.logical_not(is_label), kind="stable").tolist()

    def branch(rows: Ints, columns: list[int]) -> _Branch:
        if not columns:
            return float(amounts[rows[0]])
        column, at = columns[0], places[columns[0]][rows]
        limits: list[float] = []
        parts: list[_Branch] = []
        for place in np.unique(at).tolist():
            if place > 0 and limits[-1:] != [edges[column][place - 1]]:
                limits.append(edges[column][place - 1])
                parts.append(0.0)
            limits.append(edges[column][place])
            parts.append(branch(rows[at == place], columns[1:]))
        return _steps(column, limits, [*parts, 0.0])

    return _flattened([branch(np.flatnonzero(amounts), order)], x.shape[1])


def _cells(column: Floats, is_label: bool) -> tuple[Ints, list[float]]:
    """Each value's cell, and the cells' upper ends. The first is for gaps and for what is below."""
    values = np.unique(column[~np.isnan(column)])
    if not len(values):
        return np.zeros(len(column), np.int64), [0.0]
    margins = 0.5 if is_label else _MARGIN * np.where(values == 0, 1, np.abs(values))
    edges = [(values - margins)[0], *(values[:-1] + values[1:]) / 2, (values + margins)[-1]]
    return np.where(np.isnan(column), 0, 1 + np.searchsorted(values, column)), edges


def staircase(ramps: Ramps, n_inputs: int) -> Trees:
    curves = [
        _steps(column, sizes, [0.0, *(rises[:-1] + rises[1:]) / 2, rises[-1]])
        for column, sizes, rises in zip(ramps.columns, ramps.sizes, ramps.rises, strict=True)
    ]
    if ramps.label is None:
        return _flattened(curves, n_inputs)
    own = dict(zip(ramps.codes.tolist(), curves[1:], strict=True))
    codes = np.arange(-1, ramps.codes.max(initial=0) + 2)
    # Neighbouring labels that have no curve of their own share one copy of the first.
    firsts = [code for code in codes if code < 0 or code in own or code - 1 in own]
    parts = [own.get(code, curves[0]) for code in firsts]
    return _flattened([_steps(ramps.label, np.array(firsts[1:]) - 0.5, parts)], n_inputs)


def for_new_labels(trees: Trees, column: int) -> Trees:
    """The trees where a category has a label that is new to the model, and nothing elsewhere."""

    def branch(node: int) -> _Branch:
        if trees.feature[node] == LEAF:
            return float(trees.value[node, 0] + trees.base[0] / len(trees.roots))
        return _Split(
            feature=trees.feature[node],
            threshold=trees.threshold[node],
            left=branch(trees.left[node]),
            right=branch(trees.right[node]),
            missing_left=trees.missing_left[node],
        )

    gated = [_Split(column, -0.5, branch(root), 0.0, missing_left=False) for root in trees.roots]
    return _flattened(gated, trees.n_inputs)


def _steps(column: int, limits: Sequence[float] | Floats, parts: Sequence[_Branch]) -> _Branch:
    """A balanced tree that takes `parts[k]` up to `limits[k]`, and the last part beyond them."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left = _steps(column, limits[: half - 1], parts[:half])
    return _Split(column, limits[half - 1], left, _steps(column, limits[half:], parts[half:]))


def _flattened(tops: Sequence[_Branch], n_inputs: int) -> Trees:
    nodes: list[tuple[int, float, int, int, bool, float]] = []

    def place(branch: _Branch) -> int:
        number = len(nodes)
        nodes.append((LEAF, 0.0, LEAF, LEAF, False, 0.0 if isinstance(branch, _Split) else branch))
        if isinstance(branch, _Split):
            left, right = place(branch.left), place(branch.right)
            nodes[number] = branch.feature, branch.threshold, left, right, branch.missing_left, 0.0
        return number

    roots = np.array([place(top) for top in tops])
    feature, threshold, left, right, missing_left, value = map(np.array, zip(*nodes, strict=True))
    return Trees(
        n_inputs=n_inputs,
        roots=roots,
        feature=feature,
        threshold=threshold,
        left=left,
        right=right,
        missing_left=missing_left,
        tie_left=np.ones(len(nodes), bool),
        value=value[:, None],
        base=np.zeros(1),
    )
