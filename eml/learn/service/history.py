"""What earlier arrivals and the clock tell about a new one. Departures are never looked at."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from eml.files.times import DAY
from eml.predictors.arrays import Floats

MEMORY = 2000  # arrivals; nothing older matters
_SPANS = (1, 4, 16, 64)
_LOADS = (0.25, 0.5, 0.75)
_BESIDE_THE_BEST = (0.9, 1.0, 1.1)
_ROWS_EXAMINED = 50_000


def backlog(times: Floats, pace: float) -> Floats:
    """The work that each arrival finds at one FIFO server that needs `pace` seconds a customer.

    This is Lindley's recursion, written as a running sum less its running minimum.
    """
    surplus = pace * np.arange(len(times)) - (times - times[:1])
    return surplus - pd.Series(surplus).rolling(MEMORY, min_periods=1).min().to_numpy()


@dataclass(frozen=True)
class ArrivalHistory:
    gap: float  # the usual time between arrivals
    paces: list[float]
    daily: bool
    weekly: bool

    @classmethod
    def learn(cls, times: Floats, stays: Floats) -> Self:
        """From arrivals in order, and their service times or NaN."""
        gaps, days = np.diff(times), np.ptp(times) / DAY
        usual = np.minimum(gaps, np.quantile(gaps, 0.995)).mean()  # closing hours do not count
        gap = float(usual or gaps.mean() or 1.0)
        pace = _fitted_pace(times[-_ROWS_EXAMINED:], stays[-_ROWS_EXAMINED:], gap)
        paces = [gap * load for load in _LOADS] + [pace * share for share in _BESIDE_THE_BEST]
        return cls(gap, paces, bool(days >= 2), bool(days >= 12))

    def columns(self, times: Floats) -> dict[str, Floats]:
        """For arrivals in order. Each row depends on that arrival and earlier ones alone."""
        columns = {f"backlog_{k}": backlog(times, pace) for k, pace in enumerate(self.paces)}
        for count in _SPANS:
            before = times[0] - self.gap * np.arange(count, 0, -1)
            columns[f"span_{count}"] = times - np.append(before, times)[: len(times)]
        return columns

    def clock(self, times: Floats) -> dict[str, Floats]:
        columns = {}
        if self.daily:
            angle = 2 * np.pi * (times % DAY) / DAY
            columns = {"day_sin": np.sin(angle), "day_cos": np.cos(angle)}
            columns |= {"half_day_sin": np.sin(2 * angle), "half_day_cos": np.cos(2 * angle)}
        if self.weekly:
            weekday = (times // DAY + 3) % 7  # 1970 began on a Thursday
            columns |= {f"weekday_{day}": 1.0 * (weekday == day) for day in range(7)}
        return columns


def _fitted_pace(times: Floats, stays: Floats, gap: float) -> float:
    """The pace whose backlog follows the service times most closely, by ever finer grids."""
    known = stays >= 0
    level = np.sqrt(np.minimum(stays[known], np.quantile(stays[known], 0.995)))

    def agreement(pace: float) -> float:
        work = np.sqrt(backlog(times, pace)[known])
        return float((work - work.mean()) @ level / work.std()) if work.std() > 0 else 0.0

    pace = gap / 2
    for reach, points in ((20.0, 41), (1.16, 11), (1.03, 7)):
        pace = max(pace * np.geomspace(1 / reach, reach, points), key=agreement)
    return float(pace)
