"""The vocabulary of the descent, which works on many nodes side by side: one in each lane.

Defined here in NumPy, a word takes a whole layer of a whole batch, and a product goes to BLAS.
Compiled by `intrinsics`, it takes one neuron of LANES nodes, which stay in registers. So the
descent is written once, and it is fit for use before numba has compiled it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

LANES = 32
Lanes = Any  # float32, with + - * / and abs; a plain number stands for itself in every lane
Table = Any  # float32 of the shape (neurons, fields, lanes)
Neurons = Any  # a slice, or once compiled one index


def each(count: int) -> Iterable[Neurons]:
    return [slice(count)] if count else []


def get(table: Table, neurons: Neurons, field: int) -> Lanes:
    """A view, which a later `put` to the same place may change."""
    return table[neurons, field]


def put(table: Table, neurons: Neurons, field: int, value: Lanes) -> None:
    table[neurons, field] = value


def constant(table: Any, neurons: Neurons, field: int) -> Lanes:
    """From a table of the shape (neurons, fields), which all nodes share."""
    return table[neurons, field, None]


def spread(value: float) -> Lanes:
    return np.float32(value)


def if_above(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    above = np.greater(a, b).astype(np.float32)  # several times quicker than np.where
    return above * then + (1 - above) * otherwise


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return np.minimum(a, b)


def root(a: Lanes) -> Lanes:
    return np.sqrt(a)


def summed(value: Lanes) -> Lanes:
    """Over the neurons at hand, in single precision."""
    return value.sum(axis=0, keepdims=True)


def largest(value: Lanes) -> Lanes:
    """Over the neurons at hand."""
    return value.max(axis=0, keepdims=True)


def add_up(totals: Any, value: Lanes) -> None:
    """Add the neurons at hand to each lane's total, in double precision."""
    totals += value.sum(axis=0, dtype=float)


def multiply(products: Any, index: int, source: Table, target: Table) -> None:
    """Apply one of the matrices to the first rows of `source`."""
    matrix = products[index]
    target[: matrix.shape[0], 0] = matrix @ source[: matrix.shape[1], 0]
