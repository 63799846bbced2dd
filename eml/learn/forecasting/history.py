"""What a user's earlier jobs say of the next one, from nothing that was unknown at the time."""

from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.files.columns import label_text
from eml.files.logs import RAN_TO_END
from eml.files.times import DAY
from eml.predictors.arrays import Floats, Ints

Keys = NDArray[np.uint64]

# Three ever narrower circles of like jobs, each by the standard columns that they share.
CIRCLES = {
    "user": ("user",),
    "request": ("user", "requested_time"),
    "twin": ("user", "requested_time", "requested_processors", "requested_nodes", "name", "queue"),
}
REFERENCE = "history.reference"  # the requested time, or else the user's longest recent run
NONE = -1.0  # stands for a figure that no earlier job supplies
_RECENT, _REMEMBERED, _LONG_RUN = 7, 24, 500  # jobs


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

    def part(self, rows: Ints) -> "History":
        return History(**{name: array[rows] for name, array in self.arrays().items()})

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
        cutoff, done = (
            np.minimum(jobs.submit, known_by),
            self.part(np.flatnonzero(self.end < np.inf)),
        )
        # Without a request, the share is of a usual long run.
        used = done.value / np.nan_to_num(done.requested, nan=usual)
        columns = {"history.time_of_day": jobs.submit % DAY}
        reference = jobs.requested
        for circle, name in enumerate(CIRCLES):
            asked = jobs.keys[:, circle]
            ended = _Earlier.of(done.keys[:, circle], done.end, asked, cutoff)
            submitted = _Earlier.of(self.keys[:, circle], self.submit, asked, jobs.submit)
            values = ended.latest(done.value, _REMEMBERED)
            if name == "user":
                longest = np.nan_to_num(np.fmax.reduce(values, axis=1), nan=usual)
                reference = np.where(np.isnan(reference), longest, reference)
            requests = ended.latest(done.requested, _REMEMBERED)
            requests = np.where(np.isnan(requests), reference[:, None], requests)
            figures = _summary(values / requests) | {
                "log_last": np.log1p(values[:, 0]),
                "log_median": np.log1p(_median(values[:, :_RECENT])),
                "age": jobs.submit - ended.latest(done.end, 1)[:, 0],
                "gap": jobs.submit - submitted.latest(self.submit, 1)[:, 0],
            }
            if name == "user":
                figures |= _against_reference(values, requests, reference)
            if name != "twin":
                figures["habit"] = ended.mean(used.clip(max=1.5), _LONG_RUN)
            columns |= {f"history.{name}_{k}": v for k, v in figures.items()}
        columns["history.round_request"] = 1.0 * (reference % 3600 == 0) + (reference % 600 == 0)
        return {REFERENCE: reference} | {k: np.nan_to_num(v, nan=NONE) for k, v in columns.items()}


class _Earlier(NamedTuple):
    """For each question, the events with its key that came strictly before its cutoff."""

    events: Ints  # ordered by key, then by time
    first: Ints  # a question's events are events[first:stop]
    stop: Ints

    @classmethod
    def of(cls, keys: Keys, times: Floats, asked: Keys, cutoff: Floats) -> Self:
        groups = pd.factorize(np.concatenate([asked, keys]))[0]
        # The sort is stable and questions stand first, so each precedes events at its own time.
        order = np.lexsort((np.concatenate([cutoff, times]), groups))
        is_event = order >= len(asked)
        events, stop = order[is_event], np.empty(len(asked), np.int64)
        stop[order[~is_event]] = np.cumsum(is_event)[~is_event]
        return cls(events - len(asked), np.searchsorted(groups[events], groups[: len(asked)]), stop)

    def latest(self, values: Floats, count: int) -> Floats:
        """(questions, count) values of the last events, the latest first, and then NaN."""
        places = self.stop[:, None] - 1 - np.arange(count)
        padded = np.append(values[self.events], np.nan)
        return padded[np.where(places >= self.first[:, None], places, -1)]

    def mean(self, values: Floats, count: int) -> Floats:
        """Over the last events. Integer sums keep other events out of even the last digit."""
        totals = np.append(0, np.cumsum((1e6 * values[self.events]).astype(np.int64)))
        start = np.maximum(self.first, self.stop - count)
        counts = np.where(self.stop > start, self.stop - start, np.nan)
        return (totals[self.stop] - totals[start]) / counts / 1e6


def _hashes(column: pd.Series) -> Keys:
    codes, labels = pd.factorize(column)
    digests = (blake2b(label_text(x).encode(), digest_size=8).digest() for x in labels.tolist())
    return np.frombuffer(b"".join(digests) + bytes(8), "<u8")[codes]


def _joined(hashes: list[Keys]) -> Keys:
    joined = hashes[0]
    for part in hashes[1:]:
        joined = joined * np.uint64(0x9E3779B97F4A7C15) + part
    return joined


def _mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Of each row's known values."""
    weights = ~np.isnan(values) * weights
    total = weights.sum(axis=1)
    return np.nansum(values * weights, axis=1) / np.where(total > 0, total, np.nan)


def _median(values: Floats) -> Floats:
    """As `np.nanmedian` of each row, which is slow on short rows and warns of empty ones."""
    ranked, count = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1)
    rows = np.arange(len(values))
    return (ranked[rows, (count - 1) // 2] + ranked[rows, count // 2]) / 2


def _summary(shares: Floats) -> dict[str, Floats]:
    recent = shares[:, :_RECENT]
    return {
        "last": shares[:, 0],
        "second_last": shares[:, 1],
        "recent_mean": _mean(shares[:, :4]),
        "mean": _mean(shares),
        "least": np.fmin.reduce(recent, axis=1),
        "median": _median(recent),
        "most": np.fmax.reduce(recent, axis=1),
        "count": (~np.isnan(shares)).sum(axis=1).astype(float),
    }


def _against_reference(values: Floats, requests: Floats, reference: Floats) -> dict[str, Floats]:
    """Earlier runtimes as shares of this job's reference, and the share used at like requests."""
    shares = values / reference[:, None]
    likeness = 1 / (0.1 + np.abs(np.log(requests / reference[:, None]))) ** 2
    return {
        "last_run": shares[:, 0],
        "recent_run": _mean(shares[:, :4]),
        "longest_run": np.fmax.reduce(shares[:, :_RECENT], axis=1),
        "like_requests": _mean(values / requests, likeness),
    }
