"""What a solver cannot resolve at its default tolerances, in a model that carries no options."""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.absorption import WIDEST_AT_ZERO
from eml.errors import EmlError

TINY = 1e-3  # a thousand times the usual gap and feasibility tolerance
_COVERED = 1e-2  # from this size of an objective, the usual relative gap is the wider one


def needs_absolute_gap(objective: Interval) -> bool:
    """Whether an objective with this range comes too near zero for the relative gap to matter."""
    return bool(np.abs(np.clip(0, *objective)) < _COVERED)


def too_tiny(name: str) -> EmlError:
    return EmlError(
        f"{name} varies by less than {TINY:g}, too little for a solver's default "
        "tolerances. Multiply it so that it spans about 1, or solve with eml.solve."
    )


def too_wide() -> EmlError:
    return EmlError(
        "A model splits zero off an input that ranges over more than "
        f"{WIDEST_AT_ZERO:.2g}, which a solver's default tolerances cannot resolve. "
        "Narrow that variable's bounds, or solve with eml.solve."
    )
