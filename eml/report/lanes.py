"""Where each job stands on a Gantt chart: in a lane, or in a stretch of a shared capacity."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.result import lanes

_BAR, _BETWEEN = 1.0, 0.35  # the height of a bar, and of the space between two lanes


class Bars(NamedTuple):
    """`job`, `y` and `height` have an entry a piece, and a job has one piece or more."""

    job: Ints
    y: Floats  # the middle
    height: Floats
    edges: Floats  # of the lanes, from the top. A capacity is one lane, from 0 to its limit.
    names: Sequence[Any] = ()  # of the lanes


def in_lanes(lane: Ints, names: Sequence[Any], start: Floats, end: Floats) -> Bars:
    """A lane is as tall as its jobs that overlap. A job with the lane -1 is left out."""
    job = np.flatnonzero(lane >= 0)
    level, levels = np.zeros(len(lane)), np.ones(len(names), np.int64)
    for number, places in pd.Series(job).groupby(lane[job]).indices.items():
        own = job[places]
        own = own[end[own] > start[own]]
        if len(own):
            level[own] = lanes(start[own], end[own]) - 1
            levels[number] = level[own].max() + 1
    edges = np.append(0.0, np.cumsum(levels * _BAR + _BETWEEN))
    y = edges[lane[job]] + _BETWEEN / 2 + (level[job] + 0.5) * _BAR
    return Bars(job=job, y=y, height=np.full(len(job), _BAR), edges=edges, names=names)


def in_capacity(start: Floats, end: Floats, demand: Floats, limit: float) -> Bars:
    """Each job is as tall as its demand, which must be positive unless it takes no time."""
    job, y, height = np.array(list(_stacked(start, end, demand, limit))).T
    return Bars(job=job.astype(np.int64), y=y, height=height, edges=np.array([0.0, limit]))


def _stacked(
    start: Floats, end: Floats, demand: Floats, limit: float
) -> Iterator[tuple[int, float, float]]:
    """Give each job, in order of start, free stretches of the capacity: (job, middle, height)."""
    free, crumb = [(0.0, float(limit))], 1e-9 * limit
    held: list[tuple[float, float, float]] = []
    for job in np.lexsort((end, start)).tolist():
        if end[job] == start[job]:
            yield job, limit / 2, 0.0
            continue
        while held and held[0][0] <= start[job]:
            free.append(heapq.heappop(held)[1:])
        free, need = _merged(free), float(demand[job])
        while need > crumb and free:
            roomy = [piece for piece in free if piece[1] - piece[0] >= need - crumb]
            low, high = min(roomy, key=_length) if roomy else max(free, key=_length)
            top = min(low + need, high)
            free.remove((low, high))
            free += [(top, high)] if high - top > crumb else []
            heapq.heappush(held, (end[job], low, top))
            need -= top - low
            yield job, (low + top) / 2, top - low


def _length(piece: tuple[float, float]) -> float:
    return piece[1] - piece[0]


def _merged(pieces: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted(pieces):
        if merged and merged[-1][1] >= low:
            low = merged.pop()[0]
        merged.append((low, high))
    return merged
