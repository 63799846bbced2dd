"""What SCIP needs for smooth models: their functions, and a first point."""

from collections.abc import Callable
from typing import Any

import pyscipopt
from pyscipopt import SCIP_HEURTIMING, SCIP_RESULT

from eml.predictors.curves import Functions

STARTS = "heuristics/eml/freq"
# An argument stands once in each, so that SCIP's interval arithmetic is exact.
FUNCTIONS = Functions(
    exp=pyscipopt.exp,
    log=pyscipopt.log,
    sqrt=pyscipopt.sqrt,
    tanh=lambda x: 2 * (1 + pyscipopt.exp(-2 * x)) ** -1 - 1,
    sigmoid=lambda x: (1 + pyscipopt.exp(-x)) ** -1,
)


class _FirstPoint(pyscipopt.Heur):
    def __init__(self, host: Any, search: Callable[..., Any]) -> None:
        self.host, self.search = host, search

    def heurexec(self, heurtiming: Any, nodeinfeasible: bool) -> dict[str, Any]:
        model, seconds = self.host.model, self.host.option("limits/time")
        for point in self.search(self.host, seconds) if seconds and model.getNRuns() <= 1 else ():
            if model.trySol(self.host.solution(*point, finder=self), printreason=False):
                return {"result": SCIP_RESULT.FOUNDSOL}
        return {"result": SCIP_RESULT.DIDNOTFIND}


def add_starts(host: Any, search: Callable[..., Any]) -> None:
    """Only at the time of a solve are the objective and the user's rows known."""
    if STARTS not in host.model.getParams():
        host.model.includeHeur(
            _FirstPoint(host, search),
            "eml",
            "a local search on the embedded models",
            "e",
            timingmask=SCIP_HEURTIMING.BEFOREPRESOL,
        )
