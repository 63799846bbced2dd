"""Groups of features that say much the same, and the member that speaks for each."""

import numpy as np
import pandas as pd

from eml.learn.selection.folds import Candidates
from eml.learn.selection.judge import SubsetJudge
from eml.learn.selection.models import Subset
from eml.learn.selection.search import joined
from eml.predictors.arrays import Floats

_ROWS_EXAMINED = 20_000


def correlations(examples: Candidates) -> Floats:
    """Pearson's, over the rows where both are known. Labels and constants correlate with none."""
    x = examples.x[:: 1 + len(examples.x) // _ROWS_EXAMINED]
    matrix = np.nan_to_num(pd.DataFrame(np.where(examples.is_label, np.nan, x)).corr().to_numpy())
    np.fill_diagonal(matrix, 1.0)
    return matrix.clip(-1, 1)


def connected_groups(matrix: Floats, threshold: float) -> list[Subset]:
    """Features share a group if a chain of correlations above the threshold joins them."""
    from scipy.sparse.csgraph import connected_components

    count, group_of = connected_components(np.abs(matrix) > threshold, directed=False)
    return [tuple(np.flatnonzero(group_of == group).tolist()) for group in range(count)]


def representatives(judge: SubsetJudge, groups: list[Subset], pinned: Subset) -> Subset:
    """A group's pinned members, or else the one that predicts best beside the pinned features."""
    contests = [
        [joined(pinned, [member]) for member in group]
        for group in groups
        if not set(group) & set(pinned)
    ]
    judge.errors(entry for contest in contests if len(contest) > 1 for entry in contest)
    winners = [judge.best(contest) if len(contest) > 1 else contest[0] for contest in contests]
    return joined(pinned, (feature for winner in winners for feature in winner))
