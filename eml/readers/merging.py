"""Several stages as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF, Activation, Affine, Impute, OneHot, Product, Stage, Trees
from eml.predictors.arrays import Ints


def side_by_side(stages: Sequence[Any], passed: int) -> Stage:
    """Stages of one kind, each on its own inputs, with further inputs passed through."""
    first, idle = stages[0], np.full(passed, np.nan)
    if len(stages) == 1 and not passed:
        return first
    if isinstance(first, Activation):
        return Activation(np.pad(np.concatenate([stage.curves for stage in stages]), (0, passed)))
    if isinstance(first, Impute):
        return Impute(np.concatenate([*(stage.fill for stage in stages), idle]))
    if isinstance(first, OneHot):
        match = np.concatenate([*(stage.match for stage in stages), idle])
        return OneHot(len(match), np.arange(len(match)), match)
    if isinstance(first, Product):
        parts = [*stages, Product(passed, np.arange(passed), np.full(passed, -1))]
        *starts, width = np.cumsum([0, *(part.n_inputs for part in parts)]).tolist()
        moved = [
            with_factors_at(part, start + np.arange(part.n_inputs), width)
            for part, start in zip(parts, starts, strict=True)
        ]
        return Product(width, *np.hstack([[part.left, part.right] for part in moved]))
    if isinstance(first, Trees):
        return _trees_side_by_side([*stages, _passing_tree(passed)] if passed else stages)
    raise UnsupportedError(
        f"The model computes a {type(first).__name__} beside other values, which eml cannot "
        "chain. Embed each of its branches as a model of its own."
    )


def on_inputs(trees: Trees, picks: Ints, width: int) -> Trees:
    """The same trees, reading their input i at place `picks[i]` among `width` values."""
    if width == trees.n_inputs and (picks == np.arange(width)).all():
        return trees
    slopes = None if trees.slopes is None else trees.slopes @ (picks[:, None] == np.arange(width))
    feature = np.append(picks, LEAF)[trees.feature]
    return replace(trees, n_inputs=width, feature=feature, slopes=slopes)


def with_factors_at(product: Product, picks: Ints, width: int) -> Product:
    """The same products, reading their input i at place `picks[i]` among `width` values."""
    return Product(width, picks[product.left], np.append(picks, -1)[product.right])


def absorb_into_leaves(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """Fold into the leaves each affine map that follows trees and does not widen them."""
    kept: list[Stage] = []
    for stage in stages:
        trees, narrows = kept[-1] if kept else None, stage.n_outputs <= stage.n_inputs
        if isinstance(trees, Trees) and isinstance(stage, Affine) and narrows:
            kept[-1] = replace(
                trees,
                value=trees.value @ stage.weights.T,
                base=stage.weights @ trees.base + stage.bias,
                slopes=None if trees.slopes is None else stage.weights @ trees.slopes,
            )
        else:
            kept.append(stage)
    return tuple(kept)


def _passing_tree(width: int) -> Trees:
    """One linear leaf that copies its inputs."""
    none, no = np.array([LEAF]), np.array([False])
    return Trees(
        n_inputs=width,
        roots=np.array([0]),
        feature=none,
        threshold=np.zeros(1),
        left=none,
        right=none,
        missing_left=no,
        tie_left=no,
        value=np.zeros((1, width)),
        base=np.zeros(width),
        slopes=np.eye(width)[None],
    )


def _trees_side_by_side(parts: Sequence[Trees]) -> Trees:
    sizes = [(len(part.feature), part.n_outputs, part.n_inputs) for part in parts]
    starts = np.cumsum([(0, 0, 0), *sizes], axis=0)
    value = np.zeros(starts[-1, :2])
    slopes = np.zeros(starts[-1]) if any(part.slopes is not None for part in parts) else None
    for part, start, end in zip(parts, starts, starts[1:], strict=False):
        block = tuple(map(slice, start, end))
        value[block[:2]] = part.value
        if slopes is not None and part.slopes is not None:
            slopes[block] = part.slopes

    def chained(field: str) -> Any:
        return np.concatenate([getattr(part, field) for part in parts])

    def shifted(field: str, axis: int) -> Ints:
        counts = [len(getattr(part, field)) for part in parts]
        index = chained(field)
        return np.where(index < 0, LEAF, index + np.repeat(starts[:-1, axis], counts))

    numbers = [np.arange(len(p.feature)) if p.part_of is None else p.part_of for p in parts]
    return Trees(
        part_of=np.concatenate(numbers) if any(p.part_of is not None for p in parts) else None,
        n_inputs=int(starts[-1, 2]),
        roots=shifted("roots", 0),
        feature=shifted("feature", 2),
        left=shifted("left", 0),
        right=shifted("right", 0),
        value=value,
        slopes=slopes,
        **{field: chained(field) for field in ("threshold", "missing_left", "tie_left", "base")},
    )
