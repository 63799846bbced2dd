"""The annealing kernel, compiled once and cached. Nobody waits for the compiler."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from eml.scheduling.core import kernels
from eml.search.compiled import Kernels

Annealer = Callable[..., float]


def _rehearse(compiled: SimpleNamespace) -> None:
    i, f = np.zeros(0, np.int64), np.zeros(0)
    ii, ff = np.zeros((0, 0), np.int64), np.zeros((0, 0))
    shop = kernels.Shop(i, i, f, i, i, i, i, i, i, i, ii, ii, i, i, i, True)
    surface, guide = kernels.Surface(ff, i, i, f, i, i, ff), kernels.Guide(f, f, 0.0)
    floor, solution = kernels.Floor(i, i, ff, i, i), kernels.Solution(i, i, i, i, i)
    compiled.anneal(shop, surface, guide, floor, solution, solution, solution, 0, 0, 0.0, 0.0, ff)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[kernels.anneal],
    helpers=[
        f
        for f in vars(kernels).values()
        if inspect.isfunction(f) and inspect.getmodule(f) is kernels
    ],
    rehearse=_rehearse,
    options={"_nrt": False, "error_model": "numpy"},  # no reference counts, no checks for 1 / 0
    helper_options={"forceinline": True},
)
