"""A model's inputs, and how labels become the numbers that stages and solvers work with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eml.errors import EmlError
from eml.predictors.arrays import Floats

UNKNOWN = -1.0  # the code of a text label that the model has not seen


def label_codes(labels: Sequence[Any]) -> Floats:
    """A label's own value where all labels are whole numbers, else its position."""
    whole = all(isinstance(x, Real | np.bool_) and float(x).is_integer() for x in labels)
    return np.array(labels if whole else range(len(labels)), float)


def is_missing(value: Any) -> bool:
    # pandas' NA is matched by name, so that reading a model need not import pandas.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


@dataclass(frozen=True)
class Feature:
    """One input: a number, or a category if it has `labels`."""

    name: str
    labels: tuple[Any, ...] | None = None
    strict: bool = True  # whether the model refuses a label that it has not seen

    @cached_property
    def codes(self) -> Floats:
        return label_codes(self.labels or ())

    @cached_property
    def by_position(self) -> bool:
        """Whether a label's code is its position rather than its value."""
        return self.labels is not None and self.codes.tolist() != list(self.labels)

    def encode(self, column: NDArray[Any]) -> Floats:
        """Numbers for a column of values. Among text labels, a number is taken as a position."""
        if self.labels is None:
            return self._numbers(column)
        known = dict(zip(self.labels, self.codes, strict=True))
        if all(isinstance(label, str) for label in self.labels):
            known |= dict(enumerate(self.codes))
        values = column.tolist()
        return np.array([known[x] if x in known else self._unseen(x) for x in values], float)

    def decode(self, codes: Floats) -> NDArray[Any]:
        """The values that the source model takes for a column of numbers."""
        if self.labels is None or not self.by_position:
            return codes
        known = dict(enumerate(self.labels))
        return np.array([known.get(code, np.nan) for code in codes.tolist()], object)

    def _numbers(self, column: NDArray[Any]) -> Floats:
        try:
            if column.dtype == object:
                return np.array([np.nan if is_missing(x) else x for x in column], float)
            return column.astype(float)
        except (TypeError, ValueError) as error:
            raise EmlError(f"Input {self.name!r} must be a number: {error}.") from None

    def _unseen(self, value: Any) -> float:
        if is_missing(value):
            return np.nan
        if self.strict:
            labels = self.labels or ()
            listed = ", ".join(map(str, labels[:12])) + (", …" if len(labels) > 12 else "")
            raise EmlError(
                f"The model has never seen {value!r} as {self.name!r}. Use one of {listed}, "
                "or train it on data that has this category."
            )
        return UNKNOWN if self.by_position else self._numbers(np.array([value], object))[0]
