"""Exact, anytime maximisation of a tree ensemble."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from eml.predictors import Affine, Box, Impute, OneHot, Softmax, Stage, Trees, fuse
from eml.predictors.arrays import Bools
from eml.search.ensembles.node import Node
from eml.search.ensembles.probability import search_probability
from eml.search.ensembles.root import TooLarge, build_root
from eml.search.ensembles.search import Search
from eml.search.ensembles.splits import restate
from eml.search.query import Query, Result


def search_ensemble(stages: Sequence[Stage], query: Query) -> Result | None:
    """Maximise trees between per-input preprocessing and affine maps, on a finite box.

    The stages may also end in one class's share of a softmax. None for other stages, linear
    leaves, oblique splits, or an ensemble too large to lay out.
    """
    at = next((i for i, stage in enumerate(stages) if isinstance(stage, Trees)), None)
    if at is None or not np.isfinite([query.box.lower, query.box.upper]).all():
        return None
    front, trees = stages[:at], stages[at]
    assert isinstance(trees, Trees)
    if trees.slopes is not None or not all(isinstance(s, Affine | Impute | OneHot) for s in front):
        return None
    if (tidy := _within_allowed(query)) is None:
        return Result(None, -np.inf, -np.inf, "infeasible")
    if (splits := restate(front, trees, tidy)) is None:
        return None
    head, *rest = fuse(
        [Affine(np.eye(trees.n_outputs), np.zeros(trees.n_outputs)), *stages[at + 1 :]]
    )
    assert isinstance(head, Affine)

    def root_of(mix: Affine) -> tuple[Node, Bools]:
        return build_root(trees, head.then(mix), splits, tidy)

    with suppress(TooLarge):
        match rest:
            case []:
                return Search(stages, tidy, *build_root(trees, head, splits, tidy)).run()
            case [Softmax(n_inputs=classes), Affine() as weights] if classes > 2:
                return search_probability((*front, trees, head), weights, tidy, root_of)
    return None


def _within_allowed(query: Query) -> Query | None:
    """The query with allowed values and bounds trimmed to each other; None if none is left."""
    box, allowed = query.box, {}
    lower, upper = box.lower.copy(), box.upper.copy()
    for j, given in query.allowed.items():
        values = np.unique(given[(given >= lower[j]) & (given <= upper[j])]).astype(float)
        allowed[j] = values = values[values == np.round(values)] if box.integer[j] else values
        if not len(values):
            return None
        lower[j], upper[j] = values[0], values[-1]
    return replace(query, box=Box(lower, upper, box.integer), allowed=allowed)
