"""Whether eml's dispatcher did better than the usual one, in figures and in plain words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

TITLES = {
    "fcfs": "First come, first served",
    "easy": "EASY on requests",
    "easy_forecast": "EASY on forecasts",
    "eml": "eml's dispatcher",
}
_STRETCHES = 20  # of the log, resampled whole since jobs that queue together fare alike
_FEWEST_JOBS = 100
_RESAMPLES = 2000
_HARDLY_WAITS = 3.0  # a mean slowdown
_NO_WAITS = 1.05
_NOTICED = 0.02  # a smaller change in slowdown is none
_FAIR = 1.5  # times the reference's longest wait


class Comparison(NamedTuple):
    reference: str
    slowdown: pd.Series  # each policy's mean
    mean_wait: pd.Series
    longest_wait: pd.Series
    interval: tuple[float, float] | None  # 95%, of `ratio`; None if the jobs are too few
    sooner: float  # the share of jobs that eml starts sooner than the reference does
    later: float

    @property
    def ratio(self) -> float:
        return float(self.slowdown["eml"] / self.slowdown[self.reference])

    @property
    def longest_ratio(self) -> float:
        ours, theirs = self.longest_wait["eml"], self.longest_wait[self.reference]
        return float(ours / theirs) if theirs else np.inf if ours else 1.0

    @property
    def hardly_waits(self) -> bool:
        return bool(self.slowdown[self.reference] < _HARDLY_WAITS)


def compare(slowdowns: pd.DataFrame, waits: pd.DataFrame, reference: str, seed: int) -> Comparison:
    interval = None
    if len(slowdowns) >= _FEWEST_JOBS:
        stretch = np.arange(len(slowdowns)) * _STRETCHES // len(slowdowns)
        totals = slowdowns[["eml", reference]].groupby(stretch).sum().to_numpy()
        drawn = np.random.default_rng(seed).choice(totals, (_RESAMPLES, _STRETCHES)).sum(axis=1)
        low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
        interval = float(low), float(high)
    return Comparison(
        reference=reference,
        slowdown=slowdowns.mean(),
        mean_wait=waits.mean(),
        longest_wait=waits.max(),
        interval=interval,
        sooner=float((waits["eml"] < waits[reference]).mean()),
        later=float((waits["eml"] > waits[reference]).mean()),
    )


def verdict(c: Comparison) -> tuple[str, ...]:
    """The answer in one sentence, and then its grounds."""
    rival, theirs = TITLES[c.reference], c.slowdown[c.reference]
    interval = "" if c.interval is None else " (95% interval {:.0%} to {:.0%})".format(*c.interval)
    sentences = [
        _answer(c, rival),
        f"Its mean bounded slowdown is {c.slowdown['eml']:,.1f} against {theirs:,.1f}, or "
        f"{c.ratio:.0%} of it{interval}.",
        "The mean wait is {} against {},".format(*spans(c.mean_wait[["eml", c.reference]])),
        "and the longest {} against {}.".format(*spans(c.longest_wait[["eml", c.reference]])),
        f"{c.sooner:.0%} of the jobs start sooner, and {c.later:.0%} later.",
    ]
    best = str(c.slowdown.idxmin())
    if best != c.reference and c.slowdown[best] < (1 - _NOTICED) * c.slowdown["eml"]:
        sentences.append(f"{TITLES[best]} has the least slowdown here: {c.slowdown[best]:,.1f}.")
    if c.hardly_waits and theirs >= _NO_WAITS:
        sentences.append(
            f"Few jobs have to wait on this pool: no dispatcher could go below {1 / theirs:.0%}, "
            "since a slowdown is at least 1."
        )
    return tuple(sentences)


def _answer(c: Comparison, rival: str) -> str:
    if max(c.slowdown[c.reference], c.slowdown["eml"]) < _NO_WAITS:
        return "Jobs hardly wait on this pool, so eml's dispatcher has nothing to gain."
    if c.interval is None:
        return f"The log has too few jobs to tell eml's dispatcher from {rival}."
    if c.interval[0] > 1 and c.ratio > 1 + _NOTICED:
        return f"eml's dispatcher does worse than {rival} on this log."
    if c.interval[1] >= 1 or c.ratio > 1 - _NOTICED:
        return f"This log shows no clear difference between eml's dispatcher and {rival}."
    if c.longest_ratio > _FAIR:
        return f"eml's dispatcher beats {rival} on average, but makes some jobs wait much longer."
    return f"eml's dispatcher beats {rival} on this log."


def spans(seconds: pd.Series) -> pd.Series:
    """Waits as text, all in one unit so that they compare at a glance."""
    least = seconds[seconds > 0].min()
    size, unit = (3600, "h") if least >= 1800 else (60, "min") if least >= 60 else (1, "s")
    return (seconds / size).map(lambda n: f"{n:,.0f} {unit}" if n >= 10 else f"{n:.2g} {unit}")
