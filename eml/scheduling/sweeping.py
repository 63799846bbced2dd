"""Flow time and tardiness on identical machines: prices, sweeps and dives in turn.

The prices leave a long job undecided between distant starts, and a sweep that takes the wrong one
finds out too late. So a dive ties the most undecided jobs to their usual starts, a few at a time,
and lets the prices adjust before it sweeps.
"""

import copy
import time
from collections.abc import Iterator

import numpy as np

from eml.scheduling.beam import Anchors, Beam
from eml.scheduling.bounds import Prices
from eml.scheduling.pricing import Ascent
from eml.scheduling.session import Session

_NARROW, _WIDENING = 50, 5  # states that a sweep keeps at each level
_PROVABLE = 60  # jobs; with more, a good schedule comes before an attempt at proof
_STEPS = 50  # of the ascent, between sweeps or anchorings
_ANCHORINGS = 12
_ANCHORED = 0.3  # of the jobs, at the end of a dive
_PULLS = (0.3, 0.1, 0.6, 0.2, 0.05, 1.0)  # of a job's weight, for each dive


def sweep(session: Session, prices: Prices, seconds: float) -> None:
    began = time.monotonic()
    if not session.left or (ascent := Ascent.opening(session, session.instance, prices)) is None:
        return
    if session.instance.n_jobs > _PROVABLE:
        ascent.climb(session, began + 0.1 * seconds, _STEPS)
        Beam(session, ascent.tariff()).sweep(_NARROW // 5, began + seconds)
        ascent.climb(session, began + 0.4 * seconds)
        if guided := _best_dive(session, ascent, began + 0.75 * seconds):
            for width in _widths(guided, 4 * _NARROW, began + seconds, most=1000):
                guided.sweep(width, began + seconds)
    beam = Beam(session, ascent.tariff())
    for width in _widths(beam, _NARROW, began + seconds, most=beam.widest):
        ascent.climb(session, began + seconds, steps=_STEPS + width // 10)
        Beam(session, ascent.tariff()).sweep(width, began + seconds)


def _widths(beam: Beam, width: int, until: float, most: int) -> Iterator[int]:
    """Ever larger widths, for as long as the next sweep should end in time."""
    while beam.session.left and (began := time.monotonic()) < until:
        yield width
        now = time.monotonic()
        affordable = 0.8 * width * (until - now) / max(now - began, 1e-6)
        wider = int(min(_WIDENING * width, affordable, most, beam.widest))
        if wider < 1.5 * width:
            return
        width = wider


def _best_dive(session: Session, ascent: Ascent, until: float) -> Beam | None:
    """Sweep narrowly under each set of anchors. Returns the beam that did best."""
    best = None
    for pull in _PULLS:
        for beam in _dive(session, ascent, pull, until):
            before = session.cost
            beam.sweep(_NARROW, until)
            best = beam if session.cost < before else best
    return best


def _dive(session: Session, top: Ascent, pull: float, until: float) -> Iterator[Beam]:
    instance, market, price = session.instance, copy.copy(top.market), top.price
    anchors, gap = Anchors(*np.zeros((2, instance.n_jobs))), session.cost - top.bound
    counts = np.geomspace(2, _ANCHORED * instance.n_jobs, _ANCHORINGS).round().astype(int)
    for turn, count in enumerate(counts.tolist(), 1):
        ascent, picks = Ascent(market, price, boldness=0.03), []
        for _ in range(_STEPS):
            if not session.left or time.monotonic() > until:
                return
            picks.append(ascent.step(gap))
        starts, price = np.array(picks[_STEPS // 4 :]), ascent.price
        usual = np.quantile(starts, 0.5, axis=0, method="nearest")
        doubt = np.minimum(np.abs(starts - usual), instance.modes.duration).mean(axis=0)
        loose = np.flatnonzero(anchors.pull == 0)
        tied = loose[np.argsort(-doubt[loose])[: max(1, count - instance.n_jobs + len(loose))]]
        anchors.start[tied] = usual[tied]
        anchors.pull[tied] = pull * instance.problem.jobs.weight.mean()
        away = np.abs(market.start - anchors.start[:, None])
        market.lateness = top.market.lateness + anchors.pull[:, None] * away
        session.on_progress(session)
        if turn % 3 == 0:
            yield Beam(session, ascent.tariff(), anchors)
