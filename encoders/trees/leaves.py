"""Reachable leaves as conjunctions of cuts: what every tree formulation starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.leaves import Forest
from eml.encoders.cuts import Cuts
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.sides import on_side, side_binaries
from eml.predictors.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Leaves:
    """Condition i says that leaf[i] lies right of cut[i], or left of it.

    A leaf keeps only its tightest condition on each side of each value. Conditions are in order
    of leaf, and leaves in order of tree.
    """

    builder: Builder
    forest: Forest
    cuts: Cuts
    levels: Floats  # (leaves, outputs), zero at each tree's lowest leaf
    leaf: Ints
    cut: Ints
    right: Bools

    @classmethod
    def of(cls, builder: Builder, forest: Forest, cuts: Cuts, levels: Floats) -> "Leaves":
        leaf, parent = forest.paths()
        leaf, cut, right = _tightest(cuts, leaf, cuts.asked[parent >> 1], (parent & 1) == 1)
        return cls(
            builder=builder,
            forest=forest,
            cuts=cuts,
            levels=levels,
            leaf=leaf,
            cut=cut,
            right=right,
        )

    def coarsened(self, kept: Ints) -> "Leaves":
        """The same leaves, with each condition loosened to the nearest kept cut, or dropped."""
        before = np.searchsorted(kept, self.cut, "right") - 1
        nearest = np.where(self.right, before, np.searchsorted(kept, self.cut))
        # Past either end of `kept` lies the added -1, which is no value.
        found = np.append(self.cuts.entry[kept], -1)[nearest] == self.cuts.entry[self.cut]
        leaf, cut = self.leaf[found], kept[nearest[found]]
        return replace(self, leaf=leaf, cut=cut, right=self.right[found])

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def tree(self) -> Ints:
        return self.forest.leaf_tree

    @property
    def n_trees(self) -> int:
        return int(self.tree[-1]) + 1

    @property
    def tests_one_value(self) -> Bools:
        """For each tree; one that no longer splits counts too."""
        tree, entry = self.tree[self.leaf], self.cuts.entry[self.cut]
        changes = (np.diff(tree) == 0) & (np.diff(entry) != 0)
        return np.bincount(tree[1:][changes], minlength=self.n_trees) == 0

    @cached_property
    def binary(self) -> Ints:
        """The cuts' binaries, made when a formulation first asks for them."""
        return side_binaries(self.builder, self.cuts)

    def weights(self, builder: Builder, binary: bool) -> Ints:
        """One column a leaf; those of a tree add up to 1."""
        weight = builder.shares("leaf", len(self), self.reached, binary)
        builder.rows("one_leaf", Forms.of(weight).summed(self.tree, self.n_trees), 1, 1)
        return weight

    def holds(self, cut: Ints, right: Bools) -> Forms:
        """1 where a value is on the given side of a cut, else 0."""
        return on_side(self.binary[cut], right)

    def reached(self, values: Floats) -> Floats:
        """1 for the leaves that these values of the columns reach."""
        broken = self.cuts.passed(values)[self.cut] != self.right
        return 1.0 * (np.bincount(self.leaf, broken, len(self)) == 0)

    def weighted(self, weights: Forms) -> Forms:
        """For each tree and output, the sum of its leaves' levels times their weights."""
        leaf, output = np.nonzero(self.levels)
        k = self.levels.shape[1]
        terms = weights[leaf] * self.levels[leaf, output]
        return terms.summed(self.tree[leaf] * k + output, self.n_trees * k)

    def level_columns(self, builder: Builder) -> tuple[Ints, Forms]:
        """A column for each tree and output that varies (else -1), and the same as forms."""
        first = self.forest.first_leaves
        highest = np.maximum.reduceat(self.levels, first)
        varies = highest > 0
        columns = np.full(highest.shape, -1)
        columns[varies] = builder.columns(
            "tree",
            Interval(np.zeros(varies.sum()), highest[varies]),
            lambda at: np.add.reduceat(self.levels * self.reached(at)[:, None], first)[varies],
        )
        return columns, Forms.of(columns[varies]).summed(np.flatnonzero(varies), varies.size)


def _tightest(cuts: Cuts, leaf: Ints, cut: Ints, right: Bools) -> tuple[Ints, Ints, Bools]:
    """Of each leaf's conditions on one side of one value, the one that implies the others."""
    n_cuts = max(len(cuts.entry), 1)
    # Sorted so, such conditions are neighbours, tightest first.
    key = np.sort((2 * leaf + right) * n_cuts + np.where(right, n_cuts - 1 - cut, cut))
    side, rank = np.divmod(key, n_cuts)
    right = (side & 1) == 1
    cut = np.where(right, n_cuts - 1 - rank, rank)
    kept = (np.diff(side, prepend=-1) != 0) | (np.diff(cuts.entry[cut], prepend=-1) != 0)
    return side[kept] >> 1, cut[kept], right[kept]
