"""Exact, anytime maximisation of a tree ensemble."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from eml.anytime import in_time
from eml.predictors import LEAF, Affine, Box, Impute, OneHot, Softmax, Stage, Trees, fuse
from eml.predictors.arrays import Floats
from eml.search.ensembles.probability import search_probability
from eml.search.ensembles.root import TooLarge, build_root
from eml.search.ensembles.search import EnsembleSearch
from eml.search.ensembles.splits import restate
from eml.search.links import scaling
from eml.search.query import Query, Result

QUICK_NODES = 20_000  # an ensemble this small is laid out within milliseconds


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

    def search_mix(
        true: Sequence[Stage], mix: Affine, asked: Query, start: Floats | None = None
    ) -> Result:
        score = head.then(mix)
        build = partial(build_root, trees, score, splits, tidy)
        root = build() if len(trees.feature) < QUICK_NODES else in_time(build, asked.budget)
        if root is None:
            return Result(None, -np.inf, _best_leaf_everywhere(trees, score), "unknown")
        if len(asked.rows):
            from eml.search.ensembles.constrained import ConstrainedSearch

            return ConstrainedSearch(true, asked, *root).run(start)
        return EnsembleSearch(true, asked, *root).run(start)

    with suppress(TooLarge):
        match rest:
            case []:
                return search_mix(stages, scaling(1.0), tidy)
            case [Softmax(n_inputs=classes), Affine() as weights] if classes > 2:
                return search_probability((*front, trees, head), weights, tidy, search_mix)
    return None


def _best_leaf_everywhere(trees: Trees, score: Affine) -> float:
    """A bound that takes no time: as if every tree had the ensemble's best leaf."""
    values = (trees.value @ score.weights[0])[trees.feature == LEAF]
    bound = float(score(trees.base[None])[0, 0] + len(trees.roots) * values.max())
    return bound + 1e-9 * abs(bound)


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
