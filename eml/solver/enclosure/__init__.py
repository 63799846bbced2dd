"""Kernels: a block's features on a box, each as a linear form plus or minus an error.

The error shrinks with the square of the box's width. `passes.py` has the method, and most other
files the rule for one kind of stage.
"""

from eml.predictors import compiled
from eml.search.networks import envelopes
from eml.solver.enclosure import arithmetic, blame, curves, forms, kernel_sums, passes, trees

HELPERS = (
    *(
        h
        for part in (passes, forms, arithmetic, curves, trees, kernel_sums, blame)
        for h in part.HELPERS
    ),
    *kernel_sums.INLINED,
    compiled.apply_curve,
    *envelopes.LINE_HELPERS,
)
OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"reassoc", "contract", "nsz"}}
for _large in passes.enclose, *kernel_sums.HELPERS:  # too large to inline
    vars(_large)["numba_options"] = OPTIONS | {"no_cpython_wrapper": True}
