"""Solvers count in whole steps. This picks the steps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

LONGEST_HORIZON = 1e11  # ticks; a demand times a duration then stays far inside 64 bits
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
    """The unit of a resource: exact for amounts of up to seven digits."""
    return coarsest(amounts, power_below(max(amounts.max(), 1e-9) / 1e6))
