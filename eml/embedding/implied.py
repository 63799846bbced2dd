"""Bounds that the user's own linear rows put on variables whose declared bounds say little."""

from collections.abc import Sequence

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.rows import implied_bounds
from eml.hosts.host import Handle, MilpHost

_WIDE = 2.0**17  # the encoders cope with a narrower range, and the rows are not read for it
_ROOM = 7  # implied ranges to spare, so that the user can still relax the row a good deal


def within_rows(host: MilpHost, ports: Sequence[Handle], declared: Interval) -> Interval:
    """The declared bounds, but for those that are infinite or far looser than the rows allow."""
    if not (declared.width > _WIDE).any():
        return declared
    model = host.read()
    position = {host.key(handle): j for j, handle in enumerate(model.handles)}
    columns = np.array([position.get(host.key(port), -1) for port in ports])
    sides, bounds = Interval(model.row_lower, model.row_upper), Interval(model.lower, model.upper)
    found = implied_bounds(model.matrix, sides, bounds, model.integer)
    known = Interval(*np.append(found, [[-np.inf], [np.inf]], axis=1))  # for a port in no row
    implied = declared.within(known.at(columns))
    size = np.maximum(implied.width, implied.magnitude)
    spare = declared.within(implied.widened(np.ceil(_ROOM * np.maximum(size, 1))))
    # Rows that contradict each other are the solver's to report.
    loose = (declared.width > _WIDE) & (implied.width >= 0)
    narrowed = np.where(np.isinf(declared), implied, spare)
    return Interval(*np.where(loose, narrowed, declared))
