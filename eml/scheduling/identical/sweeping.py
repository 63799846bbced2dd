"""Flow time and tardiness on identical machines: prices, dives and ever wider sweeps."""

import time

from eml.scheduling.bounds.ascent import Ascent, raise_by_prices
from eml.scheduling.bounds.work import Prices
from eml.scheduling.core.session import Session
from eml.scheduling.identical.beam import Beam, widest
from eml.scheduling.local.lookahead import look_ahead

_NARROW = 50  # states that the first sweep keeps at each level
_PROVABLE = 60  # jobs; with more, a good schedule comes before an attempt at proof
_DIVES_A_SECOND = 80  # jobs for each second of the time; with more, too few dives would end
_STEPS = 50  # of the ascent, between sweeps


def sweep(session: Session, prices: Prices) -> None:
    """Leaves some of the time for annealing: more of it where that does better."""
    instance, provable = session.instance, session.instance.n_jobs <= _PROVABLE
    diving = not provable and instance.n_jobs <= _DIVES_A_SECOND * session.left
    share = 0.93 if provable or (diving and instance.problem.objective == "flow") else 0.55
    until = time.monotonic() + share * session.left
    if provable:
        ascent = Ascent.opening(session, instance, prices) if session.left else None
    else:
        seconds = min(instance.n_jobs / 600, 0.25 * session.left)
        ascent = raise_by_prices(session, instance, prices, seconds)
    if ascent is None:
        return
    if not provable:
        Beam(session, ascent.tariff()).sweep(_NARROW // 5, until)
        if diving and session.left:
            from eml.scheduling.identical.diving import dive

            dive(session, ascent, until)
        elif session.left:
            look_ahead(session, ascent, until - time.monotonic())
    for width in session.widths(_NARROW, widest(instance), until):
        ascent.climb(session, until, steps=_STEPS + width // 10)
        Beam(session, ascent.tariff()).sweep(width, until)
