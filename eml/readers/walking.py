"""Send probes down trees: by NumPy at first, and by a kernel once numba is at hand."""

import sys
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from eml.anytime import Budget, Kernels
from eml.anytime.kernels import LONGEST_STEP
from eml.predictors import Trees
from eml.predictors.arrays import Floats, Ints
from eml.predictors.trees import with_gaps_left

_ABREAST = 128  # rows that descend a level at a time, so that none waits for another
_SECONDS_A_LEAF = 3e-8  # for NumPy to find one
Index = NDArray[np.uint32]


def walk(
    x: Floats, roots: Index, column: Index, threshold: Floats, children: Index, ends: Ints
) -> None:
    """Set ends[tree, row]. A node's children are right and left, and a leaf's are itself."""
    for start in range(0, len(x), _ABREAST):
        rows = x[start : start + _ABREAST]
        for tree in range(len(roots)):
            nodes, arrived = ends[tree, start : start + _ABREAST], 0
            nodes[:] = roots[tree]
            while arrived < len(rows):
                for row in range(arrived, len(rows)):
                    i = np.uint64(row)  # which spares numba its check for negative indices
                    node = np.uint64(nodes[i])
                    goes_left = np.uint64(rows[i, column[node]] <= threshold[node])
                    nodes[i] = children[node + node + goes_left]
                while arrived < len(rows) and children[2 * nodes[arrived]] == nodes[arrived]:
                    arrived += 1


def _rehearse(kernels: SimpleNamespace) -> None:
    none = np.zeros(0, np.uint32)
    kernels.walk(np.zeros((0, 1)), none, none, np.zeros(0), none, np.zeros((0, 0), np.int64))


KERNELS = Kernels(
    f"{__name__}:KERNELS", entries=(walk,), helpers=(), rehearse=_rehearse, options={}
)


class ProbeWalker:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._arrays: tuple[Index, Index, Floats, Index] | None = None

    def ends(self, x: Floats) -> Ints:
        """The leaf that each row reaches in each tree: (trees, n). It never waits for numba."""
        trees = self._trees
        if "numba" in sys.modules and not KERNELS.is_loaded:  # as after a search; it loads quickly
            KERNELS.start_loading()
        seconds = min(_SECONDS_A_LEAF * len(x) * len(trees.roots), LONGEST_STEP)
        kernels = KERNELS.pick(seconds, 0.0, Budget())
        if kernels is None or kernels is KERNELS.interpreted:
            return trees.leaves_of(x).T
        if self._arrays is None:
            self._arrays = (
                trees.roots.astype(np.uint32),
                np.maximum(trees.columns_with_gaps, 0).astype(np.uint32),
                trees.threshold.copy(),  # numba has another type for a read-only array
                trees.children.astype(np.uint32),
            )
        ends = np.empty((len(trees.roots), len(x)), np.int64)
        kernels.walk(np.ascontiguousarray(with_gaps_left(x)), *self._arrays, ends)
        return ends
