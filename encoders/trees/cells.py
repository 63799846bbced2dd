"""Each tree's own discretisation of the values that it tests."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.trees.leaves import Leaves
from eml.predictors.arrays import Floats, Ints, spans


class Cells(NamedTuple):
    """A slot is one value in one tree. Its column counts the tree's cuts below that value.

    `first` and `last` give the cells that a leaf admits, for each pair of a leaf and a slot of
    its tree, in order of leaf.
    """

    column: Ints
    n_cuts: Ints  # in each slot
    slots_of_tree: Ints
    leaves_of_tree: Ints
    pair_leaf: Ints
    pair_slot: Ints
    first: Ints
    last: Ints

    @classmethod
    def of(cls, builder: Builder, leaves: Leaves) -> "Cells":
        n_cuts, tree = max(len(leaves.cuts.entry), 1), leaves.tree[leaves.leaf]
        keys, local = np.unique(tree * n_cuts + leaves.cut, return_inverse=True)
        owner, cut = np.divmod(keys, n_cuts)
        opens = (np.diff(owner, prepend=-1) != 0) | (
            np.diff(leaves.cuts.entry[cut], prepend=-1) != 0
        )
        slot, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        count = np.bincount(slot)
        below = Forms.of(leaves.binary[cut]).summed(slot, len(count))
        column = builder.columns("cell", Interval.up_to(count), below.at, True)
        builder.rows("cell", Forms.of(column) - below, 0, 0)

        n_slots = np.bincount(owner[starts], minlength=leaves.n_trees)
        first_slot, widths = np.cumsum(n_slots) - n_slots, n_slots[leaves.tree]
        pair_slot = spans(first_slot[leaves.tree], widths)
        first, last = np.zeros_like(pair_slot), count[pair_slot]
        pair = (np.cumsum(widths) - widths)[leaves.leaf] + slot[local] - first_slot[tree]
        rank = local - starts[slot[local]]
        first[pair[leaves.right]] = rank[leaves.right] + 1
        last[pair[~leaves.right]] = rank[~leaves.right]
        pair_leaf = np.repeat(np.arange(len(leaves)), widths)
        return cls(
            column=column,
            n_cuts=count,
            slots_of_tree=n_slots,
            leaves_of_tree=np.bincount(leaves.tree),
            pair_leaf=pair_leaf,
            pair_slot=pair_slot,
            first=first,
            last=last,
        )

    def pick(self, end: Ints, reached: Floats) -> Floats:
        """For each slot, the entry of `first` or `last` that belongs to the leaf reached."""
        return np.bincount(self.pair_slot, end * reached[self.pair_leaf]).astype(float)

    def by_tree(self) -> Iterator[tuple[int, slice, slice, Ints, Ints]]:
        """Each tree that still splits: its leaves, its slots, and their first and last cells."""
        leaf = slot = pair = 0
        for tree, shape in enumerate(zip(self.leaves_of_tree, self.slots_of_tree, strict=True)):
            height, width = shape
            if width:
                pairs = slice(pair, pair + height * width)
                ends = self.first[pairs].reshape(shape), self.last[pairs].reshape(shape)
                yield tree, slice(leaf, leaf + height), slice(slot, slot + width), *ends
            leaf, slot, pair = leaf + height, slot + width, pair + height * width
