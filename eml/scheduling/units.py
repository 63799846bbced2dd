"""Solvers count in whole steps. This picks the steps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

LONGEST_HORIZON = 1e11  # ticks; a demand times a duration then stays far inside 64 bits
FIT_TOLERANCE = 1e-9  # of a limit, by which fractions may exceed it: three thirds fit in one
_STEPS_IN_A_LIMIT = 2.0**44  # where amounts have no common unit; each is then off by 6e-14 at most
_EXACT = 2.0**53  # whole numbers up to this are exact as floats
_NOISE = 1e-13  # relative error that decimal fractions pick up as floats


@dataclass(frozen=True)
class Unit:
    """A step, and conversions to and from whole numbers of it."""

    step: float

    def up(self, values: ArrayLike) -> Ints:
        steps = np.asarray(values, float) / self.step
        return np.ceil(steps - _NOISE * np.abs(steps)).astype(np.int64)

    def down(self, values: ArrayLike) -> Ints:
        return -self.up(-np.asarray(values, float))

    @property
    def fraction(self) -> tuple[float, float]:
        """Dividing by 1000 gives the nearest float to a decimal; multiplying by 0.001 does not."""
        parts = round(1 / self.step)
        is_part = parts > 1 and abs(parts * self.step - 1) < _NOISE
        return (1.0, float(parts)) if is_part else (float(self.step), 1.0)

    def value(self, steps: ArrayLike) -> Floats:
        numerator, denominator = self.fraction
        return np.asarray(steps) * numerator / denominator

    def divides(self, values: ArrayLike) -> bool:
        return bool((self.up(values) == self.down(values)).all())


def power_below(value: float) -> float:
    """The largest power of ten that is at most `value`."""
    return float(f"1e{int(np.floor(np.log10(value) + _NOISE))}")


def coarsest(values: Floats, finest: float) -> Unit:
    """The largest power of ten, up to 1, that divides all values; `finest` if none above does."""
    step = 1.0
    while step > finest and not Unit(step).divides(values):
        step = power_below(step / 10)
    return Unit(max(step, finest))


def tick_for(durations: Floats, dates: Floats, horizon: float, resolution: float | None) -> Unit:
    """The unit of time: exact for times with few decimals, else five digits of a short job."""
    horizon = max(horizon, np.abs(dates).max() * 1e-3, 1e-9)
    if resolution is not None:
        if not horizon / LONGEST_HORIZON <= resolution < np.inf:
            raise EmlError(
                f"A resolution of {resolution:g} cannot count a horizon of {horizon:g}. "
                f"Give at least {10 * power_below(horizon / LONGEST_HORIZON):g}."
            )
        return Unit(resolution)
    positive = durations[durations > 0]
    short = np.quantile(positive, 0.1) if len(positive) else 1.0
    finest = max(min(power_below(short / 1e4), 1.0), 10 * power_below(horizon / LONGEST_HORIZON))
    return coarsest(np.concatenate([durations, dates]), finest)


def amount_unit(amounts: Floats) -> Unit:
    """A unit that is exact for amounts of up to seven digits."""
    return coarsest(amounts, power_below(max(amounts.max(), 1e-9) / 1e6))


def allowance(limit: float, amounts: ArrayLike) -> float:
    """The most that `amounts` may sum to under `limit`. Whole numbers get no tolerance."""
    return limit * (1 + FIT_TOLERANCE) if (np.asarray(amounts, float) % 1).any() else limit


@dataclass(frozen=True)
class Gauge:
    """Counts amounts in whole steps, such that the sets that fit in `size` fit in the limit."""

    step: float
    size: int
    is_exact: bool  # whether each amount is a whole number of steps

    @classmethod
    def of(cls, amounts: Floats, limit: float, others: bool = False) -> "Gauge":
        """With `others`, it serves for amounts between the given ones too."""
        # A limit above all the amounts together is none, and would only risk an overflow.
        limit = limit if others else min(limit, 2 * float(amounts.sum()) + 1)
        whole = not (amounts % 1).any()
        unit = Unit(1.0) if whole else amount_unit(amounts)
        countable = limit < (_EXACT if whole else unit.step / FIT_TOLERANCE)
        if limit and (others or not (countable and unit.divides(amounts))):
            # A tenth of the tolerance is left for the rounding of whoever adds the amounts up.
            size = int(_STEPS_IN_A_LIMIT * (1 + 0.9 * FIT_TOLERANCE))
            return cls(limit / _STEPS_IN_A_LIMIT, size, is_exact=False)
        steps = np.rint(np.minimum(amounts, 2 * limit) / unit.step).astype(np.int64)
        common, size = int(np.gcd.reduce(steps)) or 1, int(allowance(limit, amounts) / unit.step)
        return cls(unit.step * common, max(size // common, 1), is_exact=True)

    def steps(self, amounts: ArrayLike) -> Ints:
        steps = np.minimum(np.asarray(amounts, float) / self.step, self.size)
        return (np.rint(steps) if self.is_exact else np.ceil(steps)).astype(np.int64)
