"""What a user's earlier jobs say of the next one, from nothing that was unknown at the time."""

from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.files.columns import label_text
from eml.files.logs import RAN_TO_END
from eml.predictors.arrays import Bools, Floats, Ints

Keys = NDArray[np.uint64]

# Three ever narrower circles of like jobs, each by the standard columns that they share.
CIRCLES = {
    "user": ("user",),
    "request": ("user", "requested_time"),
    "twin": ("user", "requested_time", "requested_processors", "requested_nodes", "name", "queue"),
}
REFERENCE = "history.reference"  # the requested time, or else the user's longest recent run
NONE = -1.0  # stands for a figure that no earlier job supplies
_REMEMBERED, _RECENT = 24, 7
_DAY = 86400.0


@dataclass(frozen=True, eq=False)
class History:
    """Jobs with their times. One that did not run to its end never finishes."""

    keys: Keys  # (jobs, circles)
    identity: Keys
    submit: Floats
    end: Floats
    value: Floats
    requested: Floats

    @classmethod
    def of(cls, facts: pd.DataFrame, value: Floats) -> Self:
        """From `logs.outcomes` and those columns of `CIRCLES` that the model uses."""
        submit, end = facts["submit"].to_numpy(float), facts["end"].to_numpy(float)
        known = facts["state"].isin(RAN_TO_END).to_numpy() & (value > 0) & ~np.isnan(end)
        hashes = {name: _hashes(facts[name]) for name in CIRCLES["twin"] if name in facts}
        keys = [_joined([hashes[n] for n in names if n in hashes]) for names in CIRCLES.values()]
        requested = np.full(len(facts), np.nan)
        if "requested_time" in facts:
            requested = facts["requested_time"].to_numpy(float)
        return cls(
            np.column_stack(keys),
            _joined([keys[-1], _hashes(facts["job"]), submit.astype(np.int64).view(np.uint64)]),
            submit,
            np.where(known, np.maximum(end, submit), np.inf),
            np.where(known, value, np.nan),
            np.where(requested > 0, requested, np.nan),
        )

    def arrays(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def extended(self, later: "History") -> "History":
        """Both histories, with a job whose end is in both counted once."""
        new = ~np.isin(later.identity, self.identity[np.isfinite(self.end)])
        ours, theirs = self.arrays(), later.arrays()
        return History(**{name: np.concatenate([ours[name], theirs[name][new]]) for name in ours})

    @property
    def last_moment(self) -> float:
        return float(max(self.submit.max(), self.end.max(where=self.end < np.inf, initial=0)))

    def describe(self, jobs: "History", known_by: Floats, usual: float) -> dict[str, Floats]:
        """Features of `jobs`, from jobs that ended before both their submission and `known_by`.

        Runtimes are shares of the time requested for them, so that unlike jobs compare. `usual`
        is the reference of a job with neither a request nor a past.
        """
        cutoff, done = np.minimum(jobs.submit, known_by), np.flatnonzero(np.isfinite(self.end))
        columns = {"history.time_of_day": jobs.submit % _DAY}
        reference = jobs.requested
        for circle, name in enumerate(CIRCLES):
            keys, asked = self.keys[:, circle], jobs.keys[:, circle]
            places, found = _latest(keys[done], self.end[done], asked, cutoff, _REMEMBERED)
            values = _gathered(self.value[done], places, found)
            if name == "user":
                longest = np.nan_to_num(np.fmax.reduce(values, axis=1), nan=usual)
                reference = np.where(np.isnan(reference), longest, reference)
            requests = _gathered(self.requested[done], places, found)
            requests = np.where(np.isnan(requests), reference[:, None], requests)
            figures = _summary(values / requests, found)
            figures["log_last"] = np.log1p(values[:, 0])
            figures["log_median"] = np.log1p(_summary(values, found)["median"])
            figures["age"] = jobs.submit - _gathered(self.end[done], places[:, 0], found[:, 0])
            before = _latest(keys, self.submit, asked, jobs.submit, 1)
            figures["gap"] = jobs.submit - _gathered(self.submit, *before)[:, 0]
            if name == "user":
                figures |= _against_reference(values, requests, reference, found)
            columns |= {f"history.{name}_{k}": v for k, v in figures.items()}
        columns["history.round_request"] = 1.0 * (reference % 3600 == 0) + (reference % 600 == 0)
        return {REFERENCE: reference} | {k: np.nan_to_num(v, nan=NONE) for k, v in columns.items()}


def _hashes(column: pd.Series) -> Keys:
    codes, labels = pd.factorize(column)
    digests = (blake2b(label_text(x).encode(), digest_size=8).digest() for x in labels.tolist())
    return np.frombuffer(b"".join(digests) + bytes(8), "<u8")[codes]


def _joined(hashes: list[Keys]) -> Keys:
    joined = hashes[0]
    for part in hashes[1:]:
        joined = joined * np.uint64(0x9E3779B97F4A7C15) + part
    return joined


def _latest(
    keys: Keys, times: Floats, asked: Keys, cutoff: Floats, count: int
) -> tuple[Ints, Bools]:
    """For each asked key, its last `count` events strictly before the cutoff, latest first."""
    groups = pd.factorize(np.concatenate([asked, keys]))[0]
    # The sort is stable and the questions stand first, so each precedes events at its own time.
    order = np.lexsort((np.concatenate([cutoff, times]), groups))
    is_event = order >= len(asked)
    events, preceding = order[is_event], np.empty(len(asked), np.int64)
    preceding[order[~is_event]] = np.cumsum(is_event)[~is_event]
    first = np.searchsorted(groups[events], groups[: len(asked)])
    steps = preceding[:, None] - 1 - np.arange(count)
    found = steps >= first[:, None]
    return np.append(events - len(asked), -1)[np.where(found, steps, -1)], found


def _gathered(values: Floats, places: Ints, found: Bools) -> Floats:
    return np.where(found, np.append(values, np.nan)[places], np.nan)


def _mean(values: Floats, weights: Floats | Bools) -> Floats:
    total = weights.sum(axis=1)
    return np.nansum(values * weights, axis=1) / np.where(total > 0, total, np.nan)


def _summary(shares: Floats, found: Bools) -> dict[str, Floats]:
    ranked, count = np.sort(shares[:, :_RECENT], axis=1), found[:, :_RECENT].sum(axis=1)
    rows = np.arange(len(shares))
    return {
        "last": shares[:, 0],
        "second_last": shares[:, 1],
        "recent_mean": _mean(shares[:, :4], found[:, :4]),
        "mean": _mean(shares, found),
        "least": ranked[:, 0],
        "median": (ranked[rows, (count - 1) // 2] + ranked[rows, count // 2]) / 2,
        "most": ranked[rows, count - 1],
        "count": found.sum(axis=1).astype(float),
    }


def _against_reference(
    values: Floats, requests: Floats, reference: Floats, found: Bools
) -> dict[str, Floats]:
    """Earlier runtimes as shares of this job's reference, and the share used at like requests."""
    shares = values / reference[:, None]
    likeness = found / (0.1 + np.abs(np.log(requests / reference[:, None]))) ** 2
    return {
        "last_run": shares[:, 0],
        "recent_run": _mean(shares[:, :4], found[:, :4]),
        "longest_run": np.fmax.reduce(shares[:, :_RECENT], axis=1),
        "like_requests": _mean(values / requests, likeness),
    }
