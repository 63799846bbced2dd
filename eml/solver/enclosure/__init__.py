"""Kernels: a block's features on a box, each as a linear form plus or minus an error.

The error shrinks with the square of the box's width. `passes.py` has the method, and most other
files the rule for one kind of stage.
"""

from eml.predictors import compiled
from eml.search.networks import envelopes
from eml.solver.enclosure import (
    arithmetic,
    blame,
    curves,
    forms,
    kernel_sums,
    passes,
    taylor,
    trees,
    variance,
)

_OF_KERNELS = *kernel_sums.HELPERS, *taylor.HELPERS, *variance.HELPERS
HELPERS = (
    *(one for part in (passes, forms, arithmetic, curves, trees, blame) for one in part.HELPERS),
    *_OF_KERNELS,
    *taylor.INLINED,
    compiled.apply_curve,
    *envelopes.LINE_HELPERS,
)
OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"reassoc", "contract", "nsz"}}
for _large in passes.enclose, *_OF_KERNELS:  # too large to inline, which they would inherit
    vars(_large)["numba_options"] = OPTIONS | {"no_cpython_wrapper": True, "forceinline": False}
