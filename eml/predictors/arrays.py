"""Array types, and the few array habits that the whole package shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eml.errors import UnsupportedError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Matrix = Any  # a 2-D NumPy array, or a SciPy CSR array where that would be large and mostly zero

MOST_DENSE_CELLS = 1 << 27
_SMALL = 1 << 16  # cells; up to here dense is quicker, and SciPy need not be imported
_SPARSE_SHARE = 1 / 8


def freeze(owner: Any, **dtypes: DTypeLike) -> None:
    """Replace fields of a frozen dataclass by read-only copies of the given types."""
    for name, dtype in dtypes.items():
        if (value := getattr(owner, name)) is not None:
            array = np.array(value, dtype, order="C")
            array.flags.writeable = False
            object.__setattr__(owner, name, array)


def weighted_sums(values: Floats, weights: Matrix) -> Floats:
    """`values @ weights.T`, where a zero weight ignores an infinite or missing value."""
    if is_sparse(weights):
        return batch_product(values, weights.T)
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


def is_sparse(matrix: Matrix) -> bool:
    return hasattr(matrix, "toarray")


def is_small(rows: int, columns: int) -> bool:
    """Whether a matrix of this shape is dense whatever it holds."""
    return rows * columns <= _SMALL


def dense(matrix: Matrix) -> Floats:
    if not is_sparse(matrix):
        return np.asarray(matrix)
    if matrix.shape[0] * matrix.shape[1] > MOST_DENSE_CELLS:
        raise UnsupportedError(
            f"A layer from {matrix.shape[1]} to {matrix.shape[0]} values is past the limit of "
            f"{MOST_DENSE_CELLS:,} weights, written out in full. Use a narrower model or a "
            "smaller input."
        )
    return matrix.toarray()


def sparse(matrix: Matrix) -> Matrix:
    """As a CSR array of floats."""
    from scipy.sparse import csr_array

    if is_sparse(matrix):
        return csr_array(matrix, dtype=float)
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return sparse(matrix.T).T.tocsr()
    places = np.flatnonzero(matrix != 0)  # several times faster than SciPy's own conversion
    starts = np.searchsorted(places, np.arange(len(matrix) + 1) * matrix.shape[1])
    entries = matrix.ravel()[places].astype(float), places % max(matrix.shape[1], 1), starts
    return csr_array(entries, matrix.shape)


def thinned(matrix: Matrix) -> Matrix:
    """Sparse if it is mostly zero and else dense, whatever its size."""
    count = matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix != 0)
    if count <= _SPARSE_SHARE * matrix.shape[0] * matrix.shape[1]:
        return sparse(matrix)
    return np.asarray(dense(matrix), float)


def compact(matrix: Matrix) -> Matrix:
    """In the form that suits its size and its share of zeros."""
    return np.asarray(dense(matrix), float) if is_small(*matrix.shape) else thinned(matrix)


def from_entries(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Matrix:
    """Values at the same place add up."""
    if is_small(*shape):
        cells = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1])
        return cells.reshape(shape).astype(float, copy=False)
    from scipy.sparse import csr_array

    return compact(csr_array((values, (rows, columns)), shape))


def picking(columns: Ints, width: int) -> Matrix:
    """The matrix whose row i picks the value at `columns[i]`, or none where that is -1."""
    rows = np.flatnonzero(columns >= 0)
    return from_entries(np.ones(len(rows)), rows, columns[rows], (len(columns), width))


def zero_matrix(rows: int, columns: int) -> Matrix:
    return picking(np.full(rows, -1), columns)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if not any(map(is_sparse, parts)):
        return np.vstack(parts)
    from scipy.sparse import vstack

    return compact(vstack([sparse(part) for part in parts], "csr"))


def stack_columns(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if not any(map(is_sparse, parts)):
        return np.hstack(parts)
    from scipy.sparse import hstack

    return compact(hstack([sparse(part) for part in parts], "csr"))


def nonzeros(matrix: Matrix, axis: int) -> Ints:
    """How many weights are not zero in each column (axis 0) or row (axis 1)."""
    return (matrix != 0).sum(axis=axis)


def has_weights(matrix: Matrix) -> bool:
    return bool((matrix.data if is_sparse(matrix) else matrix).any())


def positive_part(matrix: Matrix) -> Matrix:
    return matrix.maximum(0) if is_sparse(matrix) else np.maximum(matrix, 0)


def largest_size(matrix: Matrix, axis: int) -> Floats:
    """The largest absolute weight in each column (axis 0) or row (axis 1)."""
    if is_sparse(matrix) and matrix.shape[axis]:
        return abs(matrix).max(axis=axis).toarray().ravel()
    return np.abs(dense(matrix)).max(axis=axis, initial=0.0)


def matrix_product(a: Matrix, b: Matrix) -> Matrix:
    """`a @ b`, in time and memory that follow the non-zeros."""
    if is_small(a.shape[0], b.shape[1]):
        return dense(a @ b)
    return compact(thinned(a) @ thinned(b))


def batch_product(values: Floats, matrix: Matrix) -> Floats:
    """`values @ matrix`, for values with any number of leading axes."""
    if not is_sparse(matrix):
        return values @ matrix
    rows = values.reshape(-1, values.shape[-1]) @ matrix
    return np.ascontiguousarray(rows).reshape(*values.shape[:-1], matrix.shape[1])


def spans(starts: Ints, counts: Ints) -> Ints:
    """The ranges starts[i] : starts[i] + counts[i], one after another."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
