"""Look a model over as the user's own call to a solver begins.

These models carry no options, and `embed` cannot know the solver, or what the outputs will be used
for. So a host adds options to that call, and refuses it where the solver's absolute tolerances
exceed what is at stake. A host that also sees the call end has the answer checked.
"""

import time
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.fragment import ToleranceNeeds
from eml.errors import EmlError
from eml.hosts.host import Limits
from eml.hosts.linear import LinearHost
from eml.hosts.mirror import mirror
from eml.hosts.model import HostModel
from eml.hosts.resolution import TINY, needs_absolute_gap, too_tiny, too_wide
from eml.hosts.tolerances import options_meeting
from eml.predictors.arrays import Floats

_USUAL_DUAL, _FINEST_DUAL = 1e-7, 1e-10
_WRITTEN_WHOLE = 1e7  # CBC writes 8 digits of a solution
_UNNOTICED = 1e-6  # in an output, as a solver's own tolerance allows as much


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


def has_solutions(host: LinearHost, began: float) -> bool:
    """Whether HiGHS refutes a solver's "infeasible", in about the time that the solver took."""
    budget = Budget().within(max(time.monotonic() - began, 1.0))
    if not host.active() or (model := host.whole_model()).unread:
        return False
    copy = mirror(replace(model, cost=0 * model.cost), host.placements)
    return copy.solve(Limits(budget=budget)).found


def refuted() -> EmlError:
    return EmlError(
        "The solver calls this model infeasible, with or without presolve, but it has solutions. "
        "Solve with eml.solve."
    )


def mend(host: LinearHost) -> bool:
    """If rounding has moved a solution off the models, work it out anew with its integers fixed.

    Returns whether it stored another.
    """
    reports = [(each.check(), each.error_bound) for each in host.active()]
    if all(report and report.error <= bound + _UNNOTICED for report, bound in reports):
        return False
    model = host.whole_model()
    point = np.round(host.values(model.handles, None))
    fixed = model.integer & (np.abs(point) < _WRITTEN_WHOLE)
    lower, upper = np.where(fixed, point, [model.lower, model.upper])
    exact = mirror(replace(model, lower=lower, upper=upper), host.placements)
    if found := not model.unread and exact.solve(Limits()).found:
        host.store(model.handles, exact.values(range(len(point)), None))
    if not all(embedding.check() for embedding in host.active()):
        raise EmlError(
            "The solver's point differs from an embedded model's prediction, by more than its "
            "rounding explains. Solve with eml.solve."
        )
    return found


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
