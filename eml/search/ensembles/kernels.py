"""The ensemble kernels, interpreted or compiled."""

from types import SimpleNamespace

import numpy as np

from eml.search.compiled import Kernels
from eml.search.ensembles import branch, climb, relax, restrict
from eml.search.ensembles.node import Node


def interpreted_seconds(node: Node) -> float:
    """About how long one node takes without numba."""
    return 2e-5 * len(node.first) + 5e-5 * len(node.shift) + 1e-5 * len(node.low)


def _rehearse(kernels: SimpleNamespace) -> None:
    """Run every kernel on one variable with one cell and no trees."""
    one, start = np.zeros(1), np.zeros(1, np.uint32)
    none, no_floats, no_pieces = np.zeros(0, np.uint32), np.zeros(0), np.zeros(0, np.uint16)
    cells = np.arange(2, dtype=np.uint32), one, one, np.zeros(1, bool)
    trees, slots, pieces = (start, start, no_floats), (none, start, start), (none, none, no_floats)
    node = Node._make((0.0, *cells, *trees, *slots, *pieces, no_pieces, no_pieces))
    kernels.restrict(node, np.ones(1, bool))
    kernels.relax(node, one, 0.0, 0)
    kernels.climb(node, one, 0)
    kernels.choose_cut(node, one, np.zeros(0), -1.0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    (restrict.restrict, relax.relax, climb.climb, branch.choose_cut),
    (*restrict.HELPERS, *relax.HELPERS, *climb.HELPERS, *branch.HELPERS),
    _rehearse,
    {"error_model": "numpy", "fastmath": {"nnan", "ninf", "nsz", "reassoc"}},  # all stays finite
    {"forceinline": True},
)
