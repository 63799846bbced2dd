"""Keep SCIP's rounding from carrying an input across a split that leaves it no room.

Presolve turns `x <= t` into the bound lower + (t - lower), which can be a float64 step past t. The
simplex can leave 1e-17 in place of the zero that LightGBM splits off. Two plugins prevent both.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt import SCIP_EVENTTYPE, SCIP_PRESOLTIMING, SCIP_RESULT

from eml.hosts.host import MilpHost, Placement
from eml.hosts.model import with_infinities
from eml.predictors.arrays import Floats

_BOUNDS = "eml_exact_bounds"
_FIRST = 10**8  # a priority above those of SCIP's own presolvers
_NOISE = 1e-13  # of a variable's range, which is less than any margin


def keep_exact(host: MilpHost) -> None:
    if f"presolving/{_BOUNDS}/priority" not in host.model.getParams():
        fast = SCIP_PRESOLTIMING.FAST
        host.model.includePresol(_ExactBounds(host), _BOUNDS, "exact bounds", _FIRST, 1, fast)
        host.model.includeEventhdlr(_ExactZeros(host), "eml_exact_zeros", "exact zeros")


class _ExactBounds(pyscipopt.Presol):
    """Turns the user's rows on a single input into bounds, before SCIP does."""

    def __init__(self, host: MilpHost) -> None:
        self.host = host

    def presolexec(self, nrounds: int, presoltiming: Any) -> dict[str, Any]:
        model, placements = self.host.model, self.host.placements
        ours = set[int]().union(*(each.rows.addresses for each in placements))
        limits: dict[int, list[Floats]] = defaultdict(list)
        for row in (row for row in model.getConss(False) if row.ptr() not in ours):
            if row.isLinear() and row.isChecked() and model.getConsNVars(row) == 1:
                (x,), (factor,) = model.getConsVars(row), model.getConsVals(row)
                sides = with_infinities([model.getLhs(row), model.getRhs(row)])
                limits[x.ptr()] += [np.sort(sides / factor)] if factor else []
        for each in placements:
            for j, x in enumerate(each.columns[: each.fragment.n_ports]):
                for ends in limits.get(x.ptr(), ()) if x.vtype() == "CONTINUOUS" else ():
                    self._narrow(each, j, ends)
        return {"result": SCIP_RESULT.DIDNOTFIND}

    def _narrow(self, placement: Placement, column: int, ends: Floats) -> None:
        model, fragment = self.host.model, placement.fragment
        x = model.getTransformedVar(placement.columns[column])
        for end, change in zip(ends, (model.chgVarLbGlobal, model.chgVarUbGlobal), strict=True):
            if x.isActive() and x.getLbGlobal() <= end <= x.getUbGlobal():
                change(x, end)
        for copy, factor, offset in fragment.exact_copies.get(column, ()):
            self._narrow(placement, copy, np.sort(ends * factor + offset))


class _ExactZeros(pyscipopt.Eventhdlr):
    """Clears the noise from each new best solution."""

    def __init__(self, host: MilpHost) -> None:
        self.host = host

    def eventinit(self) -> None:
        self.inputs = [
            (each.columns[j], each.fragment.upper[j] - each.fragment.lower[j])
            for each in self.host.placements
            for j in each.fragment.split_at_zero.tolist()
        ]
        if self.inputs:
            self.host.model.catchEvent(SCIP_EVENTTYPE.BESTSOLFOUND, self)

    def eventexec(self, event: Any) -> None:
        model = self.host.model
        best = model.getBestSol()
        for x, width in self.inputs:
            if 0 < abs(model.getSolVal(best, x)) < _NOISE * width and self._can_move(x):
                model.setSolVal(best, x, max(width, 1.0))  # SCIP ignores a change below 1e-9
                model.setSolVal(best, x, 0.0)

    def _can_move(self, x: Any) -> bool:
        own = self.host.model.getTransformedVar(x)
        return own.getStatus() != "MULTAGGR" and own.getLbGlobal() < own.getUbGlobal()
