"""The encoders' builder and forms, with operators, so that a formulation reads as on paper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

Start = Callable[[Callable[["Vector"], Floats]], ArrayLike]


@dataclass(frozen=True, eq=False)
class VectorComparison:
    """lower <= forms <= upper, entry by entry."""

    forms: Forms
    lower: float
    upper: float

    def __bool__(self) -> bool:
        raise EmlError("A comparison of vectors is not true or false. Write a <= b <= c as two.")


class Vector:
    """Affine expressions. They add, scale, index and compare like a NumPy vector."""

    __array_ufunc__ = None  # so that array * vector comes here

    def __init__(self, builder: Builder, forms: Forms, span: Interval | None = None) -> None:
        self._builder, self.forms, self._span = builder, forms, span

    @property
    def lower(self) -> Floats:
        return (self._span or self._builder.range_of(self.forms)).lower

    @property
    def upper(self) -> Floats:
        return (self._span or self._builder.range_of(self.forms)).upper

    @property
    def constant(self) -> Floats:
        return self.forms.offset

    def terms(self) -> tuple["Vector", Ints]:
        """Each coefficient times its variable, and the entry that it belongs to."""
        forms = Forms.from_matrix(self.forms.matrix(self._builder.n_columns), self.constant)
        return self._of(Forms.of(forms.column) * forms.coefficient), forms.row

    def sum(self, by: ArrayLike | None = None, groups: int | None = None) -> "Vector":
        """Add entry i into entry by[i] of `groups` entries; by default, all into one."""
        group = np.zeros(len(self), np.int64) if by is None else np.asarray(by, np.int64)
        if group.shape != (len(self),):
            raise EmlError(
                f"`by` needs a group for each of {len(self)} entries, not {group.shape}."
            )
        size = group.max(initial=0) + 1 if groups is None else groups
        return self._of(self.forms.summed(group, size))

    def _of(self, forms: Forms) -> "Vector":
        return Vector(self._builder, forms)

    def _aligned(self, other: Any) -> tuple[Forms, Forms]:
        """Both as forms of one length. A single entry serves for all."""
        pair = self.forms, other.forms if isinstance(other, Vector) else Forms.constant(other)
        sizes = {len(forms) for forms in pair} - {1} or {1}
        if len(sizes) > 1:
            raise EmlError(f"Vectors of {len(pair[0])} and {len(pair[1])} entries do not match.")
        (size,) = sizes
        left, right = (f if len(f) == size else f[np.zeros(size, np.int64)] for f in pair)
        return left, right

    def __len__(self) -> int:
        return len(self.forms)

    def __getitem__(self, index: Any) -> "Vector":
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return Vector(self._builder, self.forms[chosen], self._span and self._span.at(chosen))

    def __add__(self, other: Any) -> "Vector":
        left, right = self._aligned(other)
        return self._of(left + right)

    def __mul__(self, factor: Any) -> "Vector":
        if isinstance(factor, Vector):
            raise EmlError("A product of two vectors is not linear. Multiply by numbers.")
        left, right = self._aligned(factor)
        return self._of(left * right.offset)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Vector":
        return self * -1.0

    def __sub__(self, other: Any) -> "Vector":
        left, right = self._aligned(other)
        return self._of(left - right)

    def __rsub__(self, other: Any) -> "Vector":
        return -self + other

    def __truediv__(self, divisor: ArrayLike) -> "Vector":
        return self * np.divide(1.0, divisor)

    def __rmatmul__(self, matrix: Any) -> "Vector":
        weights = sparse.csr_array(matrix if sparse.issparse(matrix) else np.atleast_2d(matrix))
        terms = weights @ self.forms.matrix(self._builder.n_columns)
        return self._of(Forms.from_matrix(terms, weights @ self.constant))

    def __le__(self, other: Any) -> VectorComparison:
        return VectorComparison((self - other).forms, -np.inf, 0.0)

    def __ge__(self, other: Any) -> VectorComparison:
        return VectorComparison((self - other).forms, 0.0, np.inf)

    def __eq__(self, other: Any) -> VectorComparison:  # type: ignore[override]
        return VectorComparison((self - other).forms, 0.0, 0.0)

    def __repr__(self) -> str:
        return f"<Vector of {len(self)} affine expressions>"


class Milp:
    """Where a formulation puts its variables and rows, whatever the host."""

    def __init__(self, builder: Builder, name: str) -> None:
        self._builder, self._name = builder, name

    def variables(
        self, lower: ArrayLike, upper: ArrayLike, integer: bool = False, start: Start | None = None
    ) -> Vector:
        """One variable for each pair of bounds.

        `start`, such as `lambda value: value(a) > 0`, tells their values from those of earlier
        vectors. Without it, a warm start is left for the solver to mend.
        """
        span = Interval(*np.array(np.broadcast_arrays(lower, upper), float).reshape(2, -1))
        if not (span.lower <= span.upper).all():
            raise EmlError("A variable's lower bound is NaN, or above its upper one. Correct it.")

        def recipe(at: Floats) -> ArrayLike:
            return start(lambda vector: vector.forms.at(at)) if start else 0.0

        name = f"{self._name}_{'integer' if integer else 'real'}"
        return Vector(self._builder, Forms.of(self._builder.columns(name, span, recipe, integer)))

    def binaries(self, count: int, start: Start | None = None) -> Vector:
        return self.variables(np.zeros(count), 1, integer=True, start=start)

    def make_integer(self, variables: Vector) -> None:
        forms, builder = variables.forms, self._builder
        is_plain = (forms.term_counts() == 1).all() and (forms.coefficient == 1).all()
        if not is_plain or forms.offset.any() or (forms.column < builder.n_ports).any():
            raise EmlError("Only the formulation's own variables can be made integers.")
        builder.integer = builder.integer.copy()
        builder.integer[forms.column] = True

    def add(self, *comparisons: VectorComparison) -> None:
        for each in comparisons:
            if not isinstance(each, VectorComparison):
                raise EmlError(f"`add` takes comparisons of vectors, such as y >= a, not {each!r}.")
            forms = each.forms
            if not (np.isfinite(forms.coefficient).all() and np.isfinite(forms.offset).all()):
                raise EmlError("A row has a number that is NaN or infinite. Give finite ones.")
            self._builder.rows(self._name, forms, each.lower, each.upper)
