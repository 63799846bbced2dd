"""Exact, anytime maximisation of a tree ensemble."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eml.predictors import Affine, Box, Impute, OneHot, Stage, Trees
from eml.search.ensembles.root import build_root
from eml.search.ensembles.search import Search
from eml.search.ensembles.splits import restate
from eml.search.query import Query, Result


def search_ensemble(stages: Sequence[Stage], query: Query) -> Result | None:
    """Maximise trees between per-input preprocessing and affine maps, on a finite box.

    None for other stages, linear leaves, oblique splits, or an ensemble too large to lay out.
    """
    at = next((i for i, stage in enumerate(stages) if isinstance(stage, Trees)), None)
    if at is None or not np.isfinite([query.box.lower, query.box.upper]).all():
        return None
    front, trees = stages[:at], stages[at]
    assert isinstance(trees, Trees)
    if trees.slopes is not None or not all(isinstance(s, Affine | Impute | OneHot) for s in front):
        return None
    head = Affine(np.eye(trees.n_outputs), trees.base)
    for stage in stages[at + 1 :]:
        if not isinstance(stage, Affine):
            return None
        head = head.then(stage)
    if (tidy := _within_allowed(query)) is None:
        return Result(None, -np.inf, -np.inf, "infeasible")
    if (splits := restate(front, trees, tidy)) is None:
        return None
    root = build_root(trees, trees.value @ head.weights[0], float(head.bias[0]), splits, tidy)
    return None if root is None else Search(stages, tidy, *root).run()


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
