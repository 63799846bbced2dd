"""The exact float at which a monotone condition stops holding."""

from collections.abc import Callable

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints

_MAGNITUDE = np.int64(2**63 - 1)


def last_where(holds: Callable[[Floats], Bools], lower: Floats, upper: Floats) -> Floats:
    """The largest floats in [lower, upper] at which `holds` is true, or -inf where none is."""
    low, high = _in_order(lower.view(np.int64)), _in_order(upper.view(np.int64))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        inside = holds(_in_order(middle).view(float))
        low, high = (
            np.where(inside, middle, low),
            np.where(inside, high, np.maximum(middle - 1, low)),
        )
    return np.where(holds(lower), _in_order(low).view(float), -np.inf)


def _in_order(bits: Ints) -> Ints:
    """Between a float's bits and an integer that sorts as the float does; its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
