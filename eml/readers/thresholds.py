"""The exact float64 boundary of a split: the largest value that still goes left."""

from collections.abc import Callable

import numpy as np

from eml.predictors.arrays import Floats, Ints

REACH = 1e30  # how far a boundary is sought; every framework can still cast it to float32
_MAGNITUDE = np.int64(0x7FFF_FFFF_FFFF_FFFF)


def float32_boundary(threshold: Floats, strict: bool = False) -> Floats:
    """The largest x with float32(x) <= threshold, or < threshold if strict."""
    with np.errstate(over="ignore", invalid="ignore"):
        last = threshold.astype(np.float32)
        too_high = last >= threshold if strict else last > threshold
        last = np.where(too_high, np.nextafter(last, np.float32(-np.inf)), last)
        halfway = (last.astype(float) + np.nextafter(last, np.float32(np.inf))) / 2
        boundary = np.where(halfway.astype(np.float32) > last, below(halfway), halfway)
    return np.where(np.isinf(last), last, boundary)


def below(x: Floats | float) -> Floats:
    return np.nextafter(x, -np.inf)


def last_within(
    rising: Callable[[Ints, Floats], Floats], limits: Floats, low: Floats, high: Floats
) -> Floats:
    """For each i, the largest x in [low, high] at which rising(i, x) is not above limits[i].

    Bisects on the ranks of floats, so it takes at most 64 rounds. The result is infinite where
    the whole range lies on one side.
    """
    everything = np.arange(len(limits))
    with np.errstate(all="ignore"):
        never, always = rising(everything, low) > limits, ~(rising(everything, high) > limits)
        left, right = _ranks(low.view(np.int64)), _ranks(high.view(np.int64))
        unsettled = np.flatnonzero(~never & ~always)
        while len(unsettled := unsettled[left[unsettled] + 1 < right[unsettled]]):
            a, b = left[unsettled], right[unsettled]
            middle = (a & b) + ((a ^ b) >> 1)  # the mean, free of overflow
            above = rising(unsettled, _ranks(middle).view(np.float64)) > limits[unsettled]
            left[unsettled], right[unsettled] = np.where(above, (a, middle), (middle, b))
    return np.select([never, always], [-np.inf, np.inf], _ranks(left).view(np.float64))


def _ranks(bits: Ints) -> Ints:
    """Bit patterns to integers that are ordered as the floats are, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
