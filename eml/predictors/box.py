"""The domain of a model's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, freeze
from eml.predictors.features import Feature


@dataclass(frozen=True, eq=False)
class Box:
    """lower <= x <= upper, with whole numbers where `integer` is set."""

    lower: Floats
    upper: Floats
    integer: Bools

    def __post_init__(self) -> None:
        freeze(self, lower=float, upper=float, integer=bool)

    @classmethod
    def over(
        cls,
        features: Sequence[Feature],
        lower: ArrayLike,
        upper: ArrayLike,
        integer: Sequence[int | str] | None = None,
    ) -> "Box":
        """Check a user's bounds. Categories are integer, and integer bounds round inward."""
        names = [feature.name for feature in features]
        try:
            low, high = (np.broadcast_to(np.array(b, float), len(names)) for b in (lower, upper))
        except (TypeError, ValueError):
            raise EmlError(
                f"The model has {len(names)} inputs: give `lower` and `upper` one number for each."
            ) from None
        whole = np.array([feature.labels is not None for feature in features])
        for entry in () if integer is None else integer:
            if isinstance(entry, bool | np.bool_) or entry not in (*names, *range(len(names))):
                raise EmlError(f"`integer` lists inputs by name or position; {entry!r} is neither.")
            whole[names.index(entry) if isinstance(entry, str) else entry] = True
        box = cls(np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high), whole)
        for j in np.flatnonzero(~(box.lower <= box.upper)):
            kind = "whole number" if whole[j] else "value"
            raise EmlError(
                f"Input {names[j]!r} has no {kind} in [{low[j]:g}, {high[j]:g}]. Widen its bounds."
            )
        return box

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Uniform points of a finite box."""
        drawn = rng.uniform(self.lower, self.upper + self.integer, (count, len(self.lower)))
        return np.minimum(np.where(self.integer, np.floor(drawn), drawn), self.upper)
