"""Tree ensembles as terms of a sum, so that a product of forecasts stays one embeddable stage."""

from typing import Any

import numpy as np

from eml.predictors import LEAF, Trees
from eml.predictors.arrays import Floats

_LOOKUP_DEPTH = 10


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


def logarithm_tree(n_inputs: int, position: int, seen: Floats) -> Trees:
    """One tree for the logarithm of an input, over the values seen and 16 times beyond.

    Its leaves are equal steps of the logarithm, stored as a heap: node i has children 2i+1, 2i+2.
    """
    edges = np.linspace(np.log(seen.min() / 16), np.log(seen.max() * 16), 2**_LOOKUP_DEPTH + 1)
    steps = [2 ** (_LOOKUP_DEPTH - depth) for depth in range(_LOOKUP_DEPTH)]
    splits = np.concatenate([edges[step // 2 :: step] for step in steps])
    middles = (edges[:-1] + edges[1:]) / 2
    node = np.arange(len(splits) + len(middles))
    inner = node < len(splits)
    return Trees(
        n_inputs,
        roots=np.array([0]),
        feature=np.where(inner, position, LEAF),
        threshold=np.append(np.exp(splits), 0 * middles),
        left=np.where(inner, 2 * node + 1, LEAF),
        right=np.where(inner, 2 * node + 2, LEAF),
        missing_left=~inner,
        tie_left=inner,
        value=np.append(0 * splits, middles)[:, None],
        base=np.zeros(1),
    )
