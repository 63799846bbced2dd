"""Flow time and tardiness on identical machines: prices, dives and ever wider sweeps."""

import time
from collections.abc import Iterator

from eml.scheduling.bounds.pricing import Ascent
from eml.scheduling.bounds.work import Prices
from eml.scheduling.core.session import Session
from eml.scheduling.identical.beam import Beam

_NARROW, _WIDENING = 50, 5  # states that a sweep keeps at each level
_PROVABLE = 60  # jobs; with more, a good schedule comes before an attempt at proof
_STEPS = 50  # of the ascent, between sweeps


def sweep(session: Session, prices: Prices, seconds: float) -> None:
    began = time.monotonic()
    if not session.left or (ascent := Ascent.opening(session, session.instance, prices)) is None:
        return
    if session.instance.n_jobs > _PROVABLE:
        ascent.climb(session, began + 0.1 * seconds, _STEPS)
        Beam(session, ascent.tariff()).sweep(_NARROW // 5, began + seconds)
        ascent.climb(session, began + 0.3 * seconds, 5 * _STEPS)
        Beam(session, ascent.tariff()).sweep(_NARROW // 5, began + seconds)
        if session.left and time.monotonic() < began + 0.6 * seconds:
            from eml.scheduling.identical.diving import dive

            dive(session, ascent, began + seconds)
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
