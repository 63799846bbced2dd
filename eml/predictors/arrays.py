"""Array types, and the few array habits that the whole package shares."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_QUICK_PRODUCT = 1 << 32  # multiplications that take about as long as importing scipy.sparse
_SPARSE_SHARE = 0.05


def freeze(owner: Any, **dtypes: DTypeLike) -> None:
    """Replace fields of a frozen dataclass by read-only copies of the given types."""
    for name, dtype in dtypes.items():
        if (value := getattr(owner, name)) is not None:
            array = np.array(value, dtype, order="C")
            array.flags.writeable = False
            object.__setattr__(owner, name, array)


def weighted_sums(values: Floats, weights: Floats) -> Floats:
    """`values @ weights.T`, where a zero weight ignores an infinite or missing value."""
    finite = np.isfinite(values)
    if finite.all():
        return values @ weights.T
    sums = np.where(finite, values, 0.0) @ weights.T
    # Products of booleans are slow, so they take only the columns that need them.
    odd = ~finite.reshape(-1, values.shape[-1]).all(axis=0)
    values, weights = values[..., odd], weights[:, odd]
    above, below = values == np.inf, values == -np.inf
    rises = (above @ (weights > 0).T) | (below @ (weights < 0).T)
    falls = (above @ (weights < 0).T) | (below @ (weights > 0).T)
    sums[rises], sums[falls] = np.inf, -np.inf
    sums[(rises & falls) | (np.isnan(values) @ (weights != 0).T)] = np.nan
    return sums


def matrix_product(a: Floats, b: Floats) -> Floats:
    """`a @ b`. Skips, pooling and convolutions make large factors that are nearly all zero."""
    if a.size * b.shape[1] > _QUICK_PRODUCT:
        from scipy.sparse import csr_array

        if np.count_nonzero(a) < _SPARSE_SHARE * a.size:
            return csr_array(a) @ b
        if np.count_nonzero(b) < _SPARSE_SHARE * b.size:
            return a @ csr_array(b)
    return a @ b


def spans(starts: Ints, counts: Ints) -> Ints:
    """The ranges starts[i] : starts[i] + counts[i], one after another."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
