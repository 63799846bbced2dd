"""Find which columns a user's own step only hands on, so that those may be variables.

Trial numbers cannot show that: a step may single out a label or a range that eml never tries. So
each column in turn is filled with a sealed object, which takes part in arithmetic but has no value
to look at. If the step still runs, the places where that object comes out are all that the column
can affect.
"""

from typing import Any, NoReturn

import numpy as np

from eml.readers.columns import Frame
from eml.readers.scikit.calls import as_fitted, opaque

_WIDEST = 200  # the step runs twice a column


class _Sealed:
    """Ordering and conversion fail on it, as on any object. Equality and printing are noted."""

    is_compared = is_printed = False

    def _itself(self, *_: Any) -> "_Sealed":
        return self

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _itself
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __neg__ = __abs__ = _itself
    log = log1p = log2 = log10 = exp = sqrt = cbrt = sin = cos = tanh = _itself  # NumPy calls these

    def _refuse(self, *_: Any) -> NoReturn:
        self.is_compared = True  # pandas may swallow the error
        raise TypeError("sealed")

    __eq__ = __hash__ = __bool__ = _refuse

    def __repr__(self) -> str:
        self.is_printed = True
        return "sealed"


def compares_values(step: Any, width: int) -> bool:
    """Whether a function tests some column for equality, or looks it up."""
    if isinstance(step.func, np.ufunc) or width > _WIDEST:
        return False
    seals = [_Sealed() for _ in range(width)]
    for j, sealed in enumerate(seals):
        _run(step, _numbers(width), j, sealed)
    return any(sealed.is_compared for sealed in seals)


def read_custom(step: Any, frame: Frame) -> Frame | None:
    """The columns that the step hands on stay as they were; it is run for the others."""
    width = len(frame.columns)
    rows = _numbers(width)
    plain = _run(step, rows, 0, rows[:, 0]) if width <= _WIDEST else None
    if plain is None:
        return None
    count = plain.shape[1]
    needs: list[frozenset[int]] = [frozenset()] * count
    places = width + np.arange(count)  # among the step's inputs, followed by its outputs
    for j, column in enumerate(frame.columns):
        found = _effects(step, rows, plain, j)
        if found is None:
            return None
        affected, copies = found
        needs = [n | column.needs if hit else n for n, hit in zip(needs, affected, strict=True)]
        places[copies] = j
    return frame.beside([frame, frame.computed(opaque(step, frame, needs), needs)]).pick(places)


def _effects(step: Any, rows: Any, plain: Any, j: int) -> tuple[Any, Any] | None:
    """The outputs that column j affects, and those that copy it; None if it may steer others."""
    sealed = _Sealed()
    traced, gapped = _run(step, rows, j, sealed), _run(step, rows, j, np.nan)
    if sealed.is_compared or sealed.is_printed:
        return None
    if any(result is None or result.shape != plain.shape for result in (traced, gapped)):
        return None
    affected = np.array([value is sealed for value in traced[0]])
    # A step can tell a column's type, and that a value is missing, without breaking the seal.
    if not all(_same(result[:, ~affected], plain[:, ~affected]) for result in (traced, gapped)):
        return None
    is_copy = (plain == rows[:, [j]]).all(axis=0) & (gapped != gapped).all(axis=0)
    return affected, affected & is_copy


def _same(a: Any, b: Any) -> bool:
    try:
        return np.allclose(a.astype(float), b.astype(float), rtol=1e-12, atol=0, equal_nan=True)
    except (TypeError, ValueError):
        return False


def _numbers(width: int) -> Any:
    """Of both signs and of very different sizes, so that a column is unlike what is made of it."""
    return np.random.default_rng(0).uniform(1, 2, (3, width)) * [[1.0], [-1e-3], [1e6]]


def _run(step: Any, rows: Any, j: int, filler: Any) -> Any:
    """The step's result with column j filled in, or None if it fails."""
    table, column = as_fitted(step, rows), np.full(len(rows), filler)
    if hasattr(table, "columns"):
        table.isetitem(j, column)
    else:
        table = table.astype(column.dtype)
        table[:, j] = column
    try:
        result = np.array(step.transform(table), object)
    except Exception:  # a user's step may raise anything
        return None
    return result if result.ndim == 2 and len(result) == len(rows) else None
