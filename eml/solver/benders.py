"""Benders cuts: what the variables that no model sees allow, and add, in terms of the rest.

Those variables fall into groups that share no row. Each group has cuts of its own, so that a sum
of absolute values needs two cuts a term, and not one for every pattern of signs.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eml.anytime import Budget
from eml.predictors.arrays import Floats
from eml.search.linear_part import LinearPart, best_gains
from eml.solver.points import PENALTY, Completion


class BendersCuts:
    """A form is over the first `size` variables and a 1. `ceilings` bound each group's gain."""

    def __init__(self, part: LinearPart, size: int) -> None:
        self.completion = completion = Completion(part, np.arange(part.n_variables) >= size)
        self.given, matrix = completion.given[:, :size].T.tocsr(), completion.part.matrix
        graph = sparse.block_array([[None, matrix], [matrix.T, None]])
        groups = connected_components(graph, directed=False)[1]
        self.of_row, self.of_column = np.split(groups, [matrix.shape[0]])
        self.ceilings: dict[int, list[Floats]] = {}

    def separate(self, at: Floats, budget: Budget) -> list[Floats] | None:
        """Add the ceilings that are lower at a point, and return limits, form <= 0, that it breaks.

        None if the LP has no optimum.
        """
        completion, own = self.completion, self.completion.part
        found = completion.solve(np.pad(at[:-1], (0, own.n_variables)), budget)
        if found.status != "optimal" or found.x is None or found.duals is None:
            return None
        prices, limits = own.usable(found.duals), []
        missed = np.unique(np.tile(self.of_row, 2)[found.x[completion.slacks] > 1e-9])
        for group in missed:  # without the objective, its prices are a ray
            form = -self._ceiling(prices * (self.of_row == group) / PENALTY, 0 * own.gains)
            if np.isfinite(form).all() and form @ at > 0:
                limits.append(form / np.abs(form[:-1]).max(initial=1e-9))
        for group in np.unique(self.of_column[own.gains != 0]).tolist():
            gains = own.gains * (self.of_column == group)
            form = self._ceiling(prices * (self.of_row == group), gains)
            known = self.ceilings.setdefault(group, [])
            is_lower = all(form @ at < old @ at - 1e-10 for old in known)
            if not np.isfinite(form).all():
                return None
            if is_lower and not (known and group in missed):
                known.append(form)
        return limits

    def _ceiling(self, prices: Floats, gains: Floats) -> Floats:
        """By weak duality, at any prices."""
        own = self.completion.part
        reduced = best_gains(gains - own.transposed @ prices, own.bounds)
        return np.append(-(self.given @ prices), own.priced_limits(prices).sum() + reduced.sum())
