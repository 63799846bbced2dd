"""Tighten the solver's options that the user has left alone, where an embedding needs it."""

import math
from typing import NamedTuple

from eml.encoders.fragment import ToleranceNeeds
from eml.hosts.host import Host, MilpHost

_LARGEST_SCALE = 2.0**24  # of an objective, whose other terms may be large already
# Of the widest column, whose range is gap / optimality. SCIP's tolerance is relative.
_ROUNDING = {"HiGHS": 1e-14, "Gurobi": 1.5e-16}


class Option(NamedTuple):
    default: float
    wanted: float


def meet(host: Host, needs: ToleranceNeeds) -> None:
    """The options stay in the model, so the user's own call to the solver has them too."""
    if not isinstance(host, MilpHost):
        return
    ours = host.embeddings.tightened
    for name, (default, wanted) in options_meeting(host.name, needs).items():
        if host.option(name) == ours.get(name, default):
            finest = max if name == "user_objective_scale" else min
            ours[name] = finest(wanted, ours.get(name, wanted))
            host.set_option(name, ours[name])


def options_meeting(solver: str, needs: ToleranceNeeds) -> dict[str, Option]:
    """The options that must change. Their floors are what each solver can bear."""
    feasibility, optimality, gap, well_scaled, _, bears_probing, stepwise = needs
    # The user's own rows on a tiny output need it too, but sums of huge inputs round more coarsely.
    if needs.is_tiny:
        rounding = _ROUNDING.get(solver, 0) * gap / optimality
        feasibility = min(feasibility, max(10 * gap, rounding))
    match solver:
        case "HiGHS":  # in a MILP it ignores its dual tolerance, so the objective grows instead
            scale = min(max(1e-6 / gap, 1e-7 / optimality, 1), _LARGEST_SCALE)
            finer = {"mip_feasibility_tolerance": Option(1e-6, max(feasibility, 1e-8))}
            scaling = {"user_objective_scale": Option(0, math.ceil(math.log2(scale)))}
            care = {}
        case "Gurobi":
            scale = min(max(1e-6 / gap, 1e-9 / optimality, 1), _LARGEST_SCALE)
            finer = {
                "IntFeasTol": Option(1e-5, max(feasibility, 1e-9)),
                "FeasibilityTol": Option(1e-6, max(feasibility, 1e-8)),
                "OptimalityTol": Option(1e-6, max(optimality if well_scaled else 0, 1e-9)),
                "MIPGapAbs": Option(1e-10, gap),
            }
            scaling = {"ObjScale": Option(0, 1 / scale)}
            care = {"NumericFocus": Option(0, 2 if needs.is_tiny and not well_scaled else 1)}
            # Dual reductions take a tiny slope for none. Without them, presolve can move a tiny
            # output that takes few values by up to 1e-6.
            if not (needs.is_tiny and stepwise):
                care["DualReductions"] = Option(1, 0)
        case "SCIP":  # it keeps scaled copies in place of wide inputs, but not of huge integers
            slope = optimality if gap < 1e-6 or optimality < 1e-10 else math.inf
            optimality = optimality if gap < 1e-6 else math.inf
            scale, scaling = 1, {}
            care = {"lp/scaling": Option(1, 2), "presolving/donotmultaggr": Option(False, True)}
            finer = {
                "numerics/feastol": Option(1e-6, max(feasibility, 1e-8)),
                "numerics/dualfeastol": Option(1e-7, max(slope, 1e-10 if gap < 1e-6 else 1e-9)),
                "numerics/sumepsilon": Option(1e-6, max(gap, 1e-10)),
                "numerics/epsilon": Option(1e-9, max(min(optimality, gap / 100), 1e-11)),
            }
        case _:
            return {}
    changed = {name: option for name, option in finer.items() if option.wanted < option.default}
    if solver == "SCIP" and not bears_probing:
        changed["propagating/probing/maxprerounds"] = Option(-1, 0)
    is_plain = well_scaled and not needs.is_tiny
    return changed | (scaling if scale > 1 else {}) | ({} if is_plain else care)
