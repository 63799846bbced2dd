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

    def value(self, steps: ArrayLike) -> Floats:
        # Dividing by 1000 gives the nearest float to a decimal; multiplying by 0.001 does not.
        parts = round(1 / self.step)
        if parts > 1 and abs(parts * self.step - 1) < _NOISE:
            return np.asarray(steps) / parts
        return np.asarray(steps) * self.step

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


def steps_within(amounts: Floats, limit: float) -> tuple[Ints, int]:
    """Amounts and their limit as whole numbers, such that the same sets of amounts fit."""
    # A limit above all the amounts together is none, and would only risk an overflow.
    limit = min(limit, 2 * float(amounts.sum()) + 1)
    most, unit = allowance(limit, amounts), amount_unit(amounts)
    if not (amounts % 1).any() and limit < _EXACT:
        steps, size = np.minimum(amounts, limit).astype(np.int64), int(limit)
    elif unit.divides(amounts) and limit < unit.step / FIT_TOLERANCE:
        steps, size = unit.up(np.minimum(amounts, most)), int(most / unit.step)
    else:
        steps = np.ceil(np.minimum(amounts / limit, 1.0) * _STEPS_IN_A_LIMIT).astype(np.int64)
        # A tenth of the tolerance is left for the rounding of whoever adds the amounts up.
        size = int(_STEPS_IN_A_LIMIT * (1 + 0.9 * FIT_TOLERANCE))
    common = int(np.gcd.reduce(steps)) or 1
    size = max(size // common, 1)
    return np.minimum(steps // common, size), size
