"""Check the answer of the user's own call to a solver, and put right or refuse a wrong one."""

from dataclasses import replace

import numpy as np

from eml.anytime import Budget
from eml.embedding.host_solving import solve_milp
from eml.embedding.refute import counterexample
from eml.errors import EmlError
from eml.hosts.host import Limits, MilpHost, Outcome, Placement
from eml.hosts.linear import LinearHost
from eml.hosts.mirror import mirror

_WRITTEN_WHOLE = 1e7  # CBC writes 8 digits of a solution
_UNNOTICED = 1e-6  # in an output, as a solver's own tolerance allows as much
_GROSS = 1e-4  # of an output's scale: past any solver's default tolerances
_LOOK, _REPAIR = 3.0, 10.0  # seconds, however quick the solver was
_SOLVE = "Solve with eml.solve."
_TIGHTEN = "Tighten its integrality and feasibility tolerances, or narrow the inputs' bounds."


def reviewed(
    host: LinearHost, claim: Outcome, gap: float, seconds: float, is_rounded: bool
) -> Outcome | None:
    """The right answer, with its point in the host; None if the claim stands as it is.

    The solver took `seconds`, and was allowed the relative `gap`.
    """
    model, given = host.read(), claim
    if model.unread:
        if claim.found and _is_far_off(host):
            raise _wrong("point differs from an embedded model's prediction", _TIGHTEN)
        return None
    agrees = not claim.found or _agrees(host, _UNNOTICED if is_rounded else np.inf)
    if not agrees:
        if (value := _with_all_digits(host)) is not None:
            claim = claim._replace(value=value)
        agrees = _agrees(host, np.inf)
    fault = ""
    if not agrees:
        fault = "point differs from an embedded model's prediction"
    elif claim.status == "infeasible" or (claim.status == "optimal" and gap < np.inf):
        # Solvers go wrong mostly on inputs that need a scaled copy.
        is_doubtful = not all(each.fragment.needs.well_scaled for each in host.placements)
        look = _look(seconds, gap)
        better = counterexample(host, model, claim, look, None if is_doubtful else seconds)
        if better is not None:
            host.start(*host.completed(model.handles, better))
        if better is not None or (not claim.found and _has_solutions(host, _look(seconds, gap))):
            fault = f'"{claim.status}" is false'
    if not fault:
        return None if claim is given else claim
    limits = Limits(Budget().within(max(2 * seconds, _REPAIR)))
    solution = solve_milp(host, model, limits)
    if solution.status != "unknown":
        return Outcome(solution.status, solution.value, solution.bound)
    host.conclude(Outcome("unknown"))
    raise _wrong(fault, _SOLVE)


def refuse_wrong(host: MilpHost, claim: Outcome, seconds: float) -> None:
    """For a host whose solver keeps its own answer, which eml cannot replace."""
    if claim.found and _is_far_off(host):
        raise _wrong("point differs from an embedded model's prediction", _SOLVE)
    needs = [placement.fragment.needs for placement in host.placements]
    is_doubtful = any(each.is_tiny and not each.well_scaled for each in needs)
    if is_doubtful and claim.status in ("optimal", "infeasible"):
        look = _look(seconds, Limits.gap)
        if counterexample(host, host.read(), claim, look, seconds) is not None:
            raise _wrong(f'"{claim.status}" is false', _SOLVE)


def _look(seconds: float, gap: float) -> Limits:
    return Limits(Budget().within(max(seconds, _LOOK)), gap)


def _wrong(fault: str, remedy: str) -> EmlError:
    return EmlError(f"The solver's {fault}. {remedy}")


def _agrees(host: LinearHost, within: float) -> bool:
    reports = ((each.check(), each.error_bound) for each in host.active())
    return all(report and report.error <= bound + within for report, bound in reports)


def _is_far_off(host: MilpHost) -> bool:
    """Whether binaries have carried an input across a split or a kink."""
    return any(
        not (report := each.check())
        and report.error > each.error_bound + _GROSS * each.placement.scales.max(initial=0)
        for each in host.active()
        if _has_whole_integers(host, each.placement)
    )


def _has_whole_integers(host: MilpHost, placement: Placement) -> bool:
    """False if there are none, or if the user has solved a relaxation."""
    whole = [placement.columns[j] for j in np.flatnonzero(placement.fragment.integer).tolist()]
    values = host.values(whole, None)
    return bool(whole) and np.allclose(values, values.round(), rtol=0, atol=1e-3)


def _with_all_digits(host: LinearHost) -> float | None:
    """Work the solution out anew with its integers fixed. Returns its value, if it has one."""
    model = host.whole_model()
    point = np.round(host.values(model.handles, None))
    fixed = model.integer & (np.abs(point) < _WRITTEN_WHOLE)
    lower, upper = np.where(fixed, point, [model.lower, model.upper])
    exact = mirror(replace(model, lower=lower, upper=upper), host.placements)
    if not (outcome := exact.solve(Limits())).found:
        return None
    host.store(model.handles, exact.values(range(len(point)), None))
    return outcome.value


def _has_solutions(host: LinearHost, limits: Limits) -> bool:
    model = host.whole_model()
    return mirror(replace(model, cost=0 * model.cost), host.placements).solve(limits).found
