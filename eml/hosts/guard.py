"""Look a model over as the user's own call to a solver begins and ends.

These models carry no options, and `embed` cannot know the solver, or what the outputs will be used
for. So a host adds options to that call, refuses it where the solver's absolute tolerances exceed
what is at stake, and has its answer checked.
"""

import re
import time
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.fragment import ToleranceNeeds
from eml.hosts.host import Limits, Outcome
from eml.hosts.linear import LinearHost
from eml.hosts.model import HostModel
from eml.hosts.resolution import TINY, needs_absolute_gap, too_tiny, too_wide
from eml.hosts.tolerances import options_meeting
from eml.hosts.watch import is_reviewing
from eml.predictors.arrays import Floats

_USUAL_DUAL, _FINEST_DUAL = 1e-7, 1e-10
# Options with which a solver answers another question than the model's, and those that set a gap.
_OTHER_QUESTION = re.compile(r"cut_?o|obj\w*(bound|limit|stop|target)|relax|lazy|callback", re.I)
_OWN_GAP = re.compile(r"gap|\bratio|\ballow", re.I)


class OwnCall:
    """Made as the call begins: embeddings follow bounds that have widened, or it is refused."""

    def __init__(self, host: LinearHost, options: object = "") -> None:
        """`options` are the user's for the solver, in any form that prints their names."""
        self.host, self.options = host, str(options)
        host.before_own_call()
        self.began = time.monotonic()

    def review(self, claim: Outcome, is_rounded: bool = False) -> Outcome | None:
        """Check the answer, whose point must be in the host. None means that it stands.

        Otherwise the host holds the right one, which is returned with what `conclude` gave.
        `is_rounded` says that the solver may have dropped digits of its point.
        """
        host, seconds = self.host, time.monotonic() - self.began
        if not (active := host.active()) or _OTHER_QUESTION.search(self.options):
            return None
        if not (is_reviewing.get() and (claim.found or claim.status == "infeasible")):
            return None
        gap = Limits.gap
        if claim.found and _OWN_GAP.search(self.options):
            left = abs(claim.bound - claim.value)
            gap = max(gap, left / max(abs(claim.value), 1e-12)) if np.isfinite(left) else np.inf
        right = active[0]._review(host, claim, gap, seconds, is_rounded)
        return right and right._replace(solver=host.conclude(right))


def refuse_unresolved(host: LinearHost) -> None:
    placements = host.placements
    if not all(placement.fragment.needs.bears_defaults for placement in placements):
        raise too_wide()
    scales = {
        host.key(placement.columns[column]): scale
        for placement in placements
        for column, scale in zip(placement.outputs.tolist(), placement.scales, strict=False)
        if 0 < scale < TINY
    }
    if not scales:
        return
    model = host.read()
    own = np.array([scales.get(host.key(handle), np.inf) for handle in model.handles])
    if name := _unresolved(host, model, own):
        raise too_tiny(name)


def dual_tolerance(host: LinearHost) -> float | None:
    """What SCIP and CBC need, if an input is so wide that its reduced cost would pass for zero."""
    needs = [placement.fragment.needs for placement in host.placements]
    least = min((each.optimality for each in needs if not each.well_scaled), default=np.inf)
    return max(least, _FINEST_DUAL) if least < _USUAL_DUAL else None


def scip_options(host: LinearHost) -> dict[str, float]:
    """As a PySCIPOpt model would carry them, but here SCIP cannot be told to keep a scaled copy."""
    needs = zip(ToleranceNeeds(), *(each.fragment.needs for each in host.placements), strict=True)
    wanted = options_meeting("SCIP", ToleranceNeeds._make(map(min, needs)))
    dual = {"numerics/dualfeastol": tolerance} if (tolerance := dual_tolerance(host)) else {}
    wanted.pop("presolving/donotmultaggr", None)  # it serves only to keep those copies
    return {name: option.wanted for name, option in wanted.items()} | dual


def _unresolved(host: LinearHost, model: HostModel, scales: Floats) -> str:
    """The objective or a row, if it holds a tiny output and is tiny as a whole."""
    terms = sparse.coo_array(sparse.vstack([model.matrix, sparse.csr_array(model.cost[None])]))
    terms.eliminate_zeros()
    ends = np.sort([terms.data * end[terms.col] for end in (model.lower, model.upper)], axis=0)
    widths = np.abs(terms.data) * np.fmin(model.upper - model.lower, scales)[terms.col]
    lower, upper, width, outputs = (
        np.bincount(terms.row, part, terms.shape[0])
        for part in (*ends, widths, np.isfinite(scales[terms.col]))
    )
    is_tiny = (outputs > 0) & (width < TINY)
    objective = Interval(lower[-1] + model.offset, upper[-1] + model.offset)
    if is_tiny[-1] and needs_absolute_gap(objective):
        return "The objective"
    limits = np.array([model.row_lower, model.row_upper])
    cuts = ((lower[:-1] < limits) & (limits < upper[:-1])).any(axis=0)
    for i in np.flatnonzero(is_tiny[:-1] & cuts):
        label = host.row_label(model.rows[i])
        return f"The constraint {label}" if label else "A constraint"
    return ""


def extend(model: Any, guarded: type) -> None:
    """Give the user's model the methods of a subclass of its library's class."""
    if not isinstance(model, guarded):
        model.__class__ = _with_both(guarded, model.__class__)


@cache
def _with_both(guarded: type, users: type) -> type:
    if issubclass(guarded, users):
        return guarded

    def reduce(model: Any, _: int) -> tuple[Any, ...]:  # a pickle cannot name the new class
        return _blank, (guarded, users), model.__getstate__()

    return type(users.__name__, (guarded, users), {"__reduce_ex__": reduce})


def _blank(guarded: type, users: type) -> Any:
    return object.__new__(_with_both(guarded, users))
