"""A model's inputs, and how labels become the numbers that stages and solvers work with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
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
    by_spelling: bool = field(default=False, compare=False)  # whether it takes 7 and "7" as one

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
        if self.by_position:
            is_spelt = self.by_spelling and isinstance(value, Real) and float(value).is_integer()
            text, labels = str(int(value)) if is_spelt else None, self.labels or ()
            return float(labels.index(text)) if is_spelt and text in labels else UNKNOWN
        if isinstance(value, str | bytes) and not (self.by_spelling and _spells_whole(value)):
            raise EmlError(
                f"The categories of {self.name!r} are whole numbers, and the text {value!r} is not "
                "one. Give a number; or, for a CatBoost column of text, list its labels with "
                "eml.read(model, categories=X)."
            )
        return self._numbers(np.array([value], object))[0]


def _spells_whole(text: str | bytes) -> bool:
    """Whether it is a whole number as Python prints it, unlike "007" or "7.0"."""
    return isinstance(text, str) and re.fullmatch("0|-?[1-9][0-9]*", text) is not None
