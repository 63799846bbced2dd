"""The ensemble kernels, interpreted or compiled."""

from types import SimpleNamespace

import numpy as np

from eml.anytime import Kernels
from eml.search.ensembles import branch, climb, forests, relax, restrict
from eml.search.ensembles.node import CellNode


def interpreted_seconds(node: CellNode) -> float:
    """About how long one node takes without numba."""
    return 2e-5 * len(node.first) + 5e-5 * len(node.shift) + 1e-5 * len(node.low)


def _rehearse(kernels: SimpleNamespace) -> None:
    """Run every kernel on one variable with one cell and no trees."""
    one, start = np.zeros(1), np.zeros(1, np.uint32)
    none, no_floats, no_pieces = np.zeros(0, np.uint32), np.zeros(0), np.zeros(0, np.uint16)
    node = CellNode(
        offset=0.0,
        cell_start=np.arange(2, dtype=np.uint32),
        low=one,
        high=one,
        touches=np.zeros(1, bool),
        leaf_start=start,
        slot_start=start,
        value=no_floats,
        variable=none,
        piece_start=start,
        entry_start=start,
        begin=none,
        end=none,
        shift=no_floats,
        first=no_pieces,
        last=no_pieces,
        forest=none,
        settled=one,
    )
    kernels.restrict(node, np.ones(1, bool))
    kernels.relax(node, one, 0.0, 0)
    kernels.climb(node, one, 0)
    kernels.choose_cut(node, one, np.zeros(0), -1.0)
    kernels.weighted(node, one, one, 1.0)
    kernels.soft_scores(node, np.zeros(0), 1.0)
    kernels.scores_at(node, one)
    kernels.envelopes(node, one, np.ones(1, bool), 1, 1)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=(restrict.restrict, relax.relax, climb.climb, branch.choose_cut, *forests.ENTRIES),
    helpers=(*restrict.HELPERS, *relax.HELPERS, *climb.HELPERS, *branch.HELPERS, *forests.HELPERS),
    rehearse=_rehearse,
    # Every number stays finite.
    options={"error_model": "numpy", "fastmath": {"nnan", "ninf", "nsz", "reassoc"}},
    helper_options={"forceinline": True},
    lazy_modules=("eml.search.intrinsics",),
)
