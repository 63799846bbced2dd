"""Tree ensembles as terms of a sum, so that a product of forecasts stays one embeddable stage."""

from typing import Any

import numpy as np

from eml.predictors import Trees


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
