"""Branch and bound on ReLUs for many aims at once. Each has a tree, and all grow in waves."""

from typing import Any

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.search.wide.descent import GAIN, LOWER, MEAN, PLANE_GAIN, PLANE_MEAN, UPPER
from eml.search.wide.relaxation import Aims, Descended, NetworkRelaxation, Singles

MEMORY, MOST_NODES = 1 << 30, 1 << 19  # bytes and number of the open nodes
ROOT_STEPS, LEAF_STEPS = 8, 40
WAVE_SHARE, SMALLEST_WAVE = 0.25, 16  # of a tree's open nodes, and of all trees' together
NO_SPLIT, NO_GAIN = -1, 1e-9  # a score so small is lost in the rounding

Records = Any  # an array of _RECORD: open nodes, each with the neuron to split next
_RECORD = np.dtype([("aim", "i8"), ("slot", "i8"), ("neuron", "i8"), ("bound", "f8")])


def split_scores(relaxation: NetworkRelaxation, done: Descended) -> Singles:
    """For each node and open neuron, about the product of what its two children would gain.

    The child that keeps the relaxation's maximiser gains what the chord adds there. The other one
    gains the more, the further that maximiser must move.
    """
    below, above = np.maximum(-done.nodes[..., LOWER], 0), np.maximum(done.nodes[..., UPPER], 0)
    z, pull = (
        done.found[MEAN],
        np.maximum(done.found[GAIN], 0) / (above + below + np.float32(1e-20)),
    )
    excess = np.maximum(np.minimum(above * (below + z), below * (above - z)), 0)
    near = pull * (excess + np.float32(0.15) * above * below)
    if relaxation.inputs.has_knapsack and relaxation.layers:
        first = np.s_[:, : relaxation.layers[0].n_open]
        over = done.found[PLANE_MEAN][first] - np.maximum(z[first], 0)
        near[first] += done.found[PLANE_GAIN][first] * np.maximum(over, 1e-6)
    distance = np.abs(z)
    return near * (0.15 + distance * (0.5 + distance)) * relaxation.is_relu


class SplitForest:
    """A node is dropped once its bound is at most its aim's cutoff, which may only rise.

    The highest nodes are split first. When memory runs short, they wait on a stack instead.
    """

    def __init__(
        self,
        relaxation: NetworkRelaxation,
        aims: Aims,
        cutoffs: Floats,
        steps: int,
        roots: Singles | None = None,
        ceilings: Floats | float = np.inf,
    ) -> None:
        self.relaxation, self.aims, self.cutoffs, self.steps = relaxation, aims, cutoffs, steps
        count = len(cutoffs)
        capacity = max(min(MEMORY // (relaxation.root.nbytes + 1), MOST_NODES), 4 * count)
        self._nodes = np.empty((capacity, *relaxation.root.shape), np.float32)
        self._nodes[:count] = relaxation.root if roots is None else roots
        self._is_used = np.zeros(capacity, bool)
        self._waiting: list[Records] = []
        self.spent = np.zeros(count, np.int64)  # nodes
        self.leads: tuple[Ints, Singles] | None = None  # some aims, and points that may be good
        self.open = first = np.zeros(count, _RECORD)
        first["aim"] = first["slot"] = np.arange(count)
        first["neuron"], first["bound"] = NO_SPLIT, ceilings
        self._keep(self._bounded_again(first[first["bound"] > cutoffs], ROOT_STEPS))

    def bounds(self) -> Floats:
        bounds = self.cutoffs.copy()
        for nodes in self.open, *self._waiting:
            np.maximum.at(bounds, nodes["aim"], nodes["bound"])
        return bounds

    def raise_cutoffs(self, cutoff: float) -> None:
        self.cutoffs = np.maximum(self.cutoffs, cutoff)
        self._keep(self.open)

    def take_leaves(self) -> tuple[Records, Singles]:
        """Take out the nodes that have no split even after a long descent, the highest first."""
        is_leaf = self.open["neuron"] == NO_SPLIT
        if len(leaves := self.open[is_leaf]):
            again = self._bounded_again(leaves, LEAF_STEPS, pace=0.5)
            self._keep(np.concatenate([self.open[~is_leaf], again[again["neuron"] != NO_SPLIT]]))
            leaves = again[again["neuron"] == NO_SPLIT]
        leaves = leaves[np.argsort(-leaves["bound"])]
        return leaves, self._nodes[leaves["slot"]]

    def put_back(self, nodes: Records) -> None:
        """Before the next wave, which might reuse their memory."""
        self._keep(np.concatenate([self.open, nodes]))

    def wave(self, allowances: Floats) -> bool:
        """Split the highest nodes of each tree that has spent less than its allowance, if any."""
        nodes = self.open = self.open[np.argsort(-self.open["bound"])]
        room = len(self._is_used) - len(nodes) - sum(map(len, self._waiting))
        if len(nodes) > max(room // 8, 8) and (self._waiting or len(nodes) > room):
            few = max(room // 16, 4)
            self._waiting.append(nodes[:-few])
            nodes = self.open = nodes[-few:]
        nodes = nodes[
            np.argsort(nodes["aim"].astype(np.min_scalar_type(len(allowances))), kind="stable")
        ]
        counts = np.bincount(nodes["aim"], minlength=len(allowances))
        quota = np.maximum(
            WAVE_SHARE * counts, SMALLEST_WAVE / max(int(np.count_nonzero(counts)), 1)
        )
        ends = np.cumsum(counts) - counts + np.minimum(quota, (allowances - self.spent) / 2)
        taken = (np.arange(len(nodes)) < ends[nodes["aim"]]) & (nodes["neuron"] != NO_SPLIT)
        parents = nodes[taken]
        if not (0 < len(parents) <= room and self.relaxation.budget.left):
            return False
        free = np.flatnonzero(~self._is_used[: len(self._is_used) - room + len(parents)])
        slots = np.column_stack([free[: len(parents)], parents["slot"]]).ravel()
        sides = np.tile([LOWER, UPPER], len(parents))
        children = self._bounded(np.repeat(parents, 2), slots, sides, self.steps, 1.0)
        self._keep(np.concatenate([nodes[~taken], children]))
        return True

    def _keep(self, nodes: Records) -> None:
        self._is_used[self.open["slot"]] = False
        self.open = nodes[nodes["bound"] > self.cutoffs[nodes["aim"]]]
        self._is_used[self.open["slot"]] = True
        if not len(self.open) and self._waiting:
            self.open = self._waiting.pop()
            self._keep(self.open)

    def _bounded_again(self, nodes: Records, steps: int, pace: float = 1.0) -> Records:
        return self._bounded(nodes, nodes["slot"], None, steps, pace)

    def _bounded(
        self, parents: Records, slots: Ints, sides: Ints | None, steps: int, pace: float
    ) -> Records:
        """Each parent with that side of its neuron at 0. Where time runs out, the parent stays."""
        children = parents.copy()

        def task(part: slice) -> None:
            own = children[part]
            nodes, rows = self._nodes[own["slot"]], np.arange(len(own))
            if sides is not None:
                nodes[rows, own["neuron"], sides[part]] = 0.0
            done = self.relaxation.descend(self.aims, own["aim"], nodes, steps, pace)
            own["bound"], own["slot"] = np.minimum(own["bound"], done.bound), slots[part]
            self._nodes[own["slot"]] = done.nodes
            if part.start == 0:
                self.leads = own["aim"][: len(done.points)].copy(), done.points
            if len(self.relaxation.root):
                best = (scores := split_scores(self.relaxation, done)).argmax(axis=1)
                own["neuron"] = np.where(scores[rows, best] > NO_GAIN, best, NO_SPLIT)

        self.relaxation.in_tasks(task, len(children), steps)
        self.spent += np.bincount(children["aim"], minlength=len(self.spent))
        return children
