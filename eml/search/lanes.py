"""Eight floats at a time: the vocabulary of the searches' kernels, defined in NumPy.

The kernels' loops are a few dozen elements long. LLVM's own vectoriser spends longer entering such
a loop than running it, so they name their vectors, and `intrinsics` tells numba how to compile each
word. Until numba is worth waiting for, the same kernels run as plain Python on these definitions.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

WIDTH = 8
Lanes = Any  # WIDTH floats, with + - * / and abs; a plain float stands for itself in every lane
Vector = Any  # a 1-D array, or once compiled a bare pointer
Matrix = Any  # a 2-D array, or a pointer and a stride. Index it as matrix[i][j]
Record = Any  # one element of a structured array

HELPERS: list[Callable[..., Any]] = []
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Mark a function that other kernels call, to be compiled with them."""
    HELPERS.append(function)
    return function


def record_type(whole: str, real: str = "") -> np.dtype:
    """A record with these integer and float fields, which are read as attributes."""
    fields = [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()]
    return np.dtype((np.record, fields))


def view(arrays: Any, index: int) -> Any:
    """Entry `index` of each array of a named tuple: a Record, a Vector or a Matrix."""
    return type(arrays)(*(array[index] for array in arrays))


def load(vector: Vector, index: int) -> Lanes:
    return vector[index : index + WIDTH].copy()


def store(vector: Vector, index: int, value: Lanes) -> None:
    vector[index : index + WIDTH] = value


def copy(target: Vector, source: Vector, count: int) -> None:
    """Copy at least `count` numbers, in whole vectors."""
    end = max(count + WIDTH - 1, 0) & -WIDTH
    target[:end] = source[:end]


def spread(value: float) -> Lanes:
    return np.full(WIDTH, value)


def counting(start: int) -> Lanes:
    return np.arange(start, start + WIDTH, dtype=float)


def if_above(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(a > b, then, otherwise)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Like `max`, this gives `a` where either is NaN."""
    return np.where(b > a, b, a)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return np.where(b < a, b, a)


def total(value: Lanes) -> float:
    return value.sum()


def largest(value: Lanes) -> float:
    return value.max()


@kernel
def add_scaled(target: Vector, factor: float, source: Vector, start: int, end: int) -> None:
    """target[start:end] += factor * source[start:end], widened to whole vectors."""
    for j in range(start & -WIDTH, end, WIDTH):
        store(target, j, load(target, j) + factor * load(source, j))


@kernel
def dot(a: Vector, b: Vector, start: int, end: int) -> float:
    """a[start:end] @ b[start:end], widened to whole vectors."""
    sums = spread(0.0)
    for j in range(start & -WIDTH, end, WIDTH):
        sums += load(a, j) * load(b, j)
    return total(sums)


@kernel
def clear(target: Vector, end: int) -> None:
    """Zero target[:end], widened to whole vectors."""
    for j in range(0, end, WIDTH):
        store(target, j, spread(0.0))
