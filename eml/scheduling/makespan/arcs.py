"""Precedences and releases for kernels that work in both directions of time.

Side 0 is the problem as given. Side 1 is its mirror image, in which time runs back from the end
and each job waits for its successors. Job number n, one past the last, stands for "none": it ends
at time 0, so a release is an arc from it with a lag.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eml.predictors.arrays import Ints

Indices = NDArray[np.uint32]  # unsigned, which spares numba a test for negative subscripts


class TwoWayArcs(NamedTuple):
    """(sides, arcs). Arc j is the first of job j, as most jobs have only one."""

    other: Indices  # the job waited for
    lag: Ints
    further: Indices  # the job's next arc, or 0


def arcs_of(precedences: Ints, lag: Ints, release: Ints) -> TwoWayArcs:
    n = len(release)
    earlier, later = precedences.T
    implied = np.zeros(n, np.int64)
    np.maximum.at(implied, later, release[earlier])
    released = np.flatnonzero(release > implied)
    forward = (
        np.append(later, released),
        np.append(earlier, np.full(len(released), n)),
        np.append(lag, release[released]),
    )
    shape = 2, n + len(forward[0])
    arcs = TwoWayArcs(
        other=np.full(shape, n, np.uint32),
        lag=np.zeros(shape, np.int64),
        further=np.zeros(shape, np.uint32),
    )
    for side, (job, other, wait) in enumerate([forward, (earlier, later, lag)]):
        by_job = np.argsort(job, kind="stable")
        is_first = np.diff(job[by_job], prepend=-1) > 0
        arc = np.where(is_first, job[by_job], n + np.arange(len(job)))
        arcs.other[side, arc], arcs.lag[side, arc] = other[by_job], wait[by_job]
        arcs.further[side, arc[:-1]] = np.where(is_first[1:], 0, arc[1:])
    return arcs


def latest_arc(arcs: TwoWayArcs, side: int, job: int, end: Ints) -> tuple[int, int]:
    """When the job's arcs let it start, given every job's `end`, and the job that decides it."""
    last = arcs.other[side, job]
    ready, arc = end[last] + arcs.lag[side, job], arcs.further[side, job]
    while arc:
        other = arcs.other[side, arc]
        time = end[other] + arcs.lag[side, arc]
        last = other if time > ready else last
        ready, arc = max(ready, time), arcs.further[side, arc]
    return ready, last


def uniform(seed: Ints) -> float:
    """The next number in (0, 1) from a linear congruential generator, with Knuth's constants."""
    seed[0] = seed[0] * 6364136223846793005 + 1442695040888963407
    return float((((seed[0] >> 32) & 0xFFFFFFFF) + 0.5) / 2.0**32)


def below(seed: Ints, count: int) -> int:
    return int(uniform(seed) * count)
