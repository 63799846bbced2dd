"""The Parameter in eml's CVXPY constraints, which sees the user's own call to a solver begin."""

import sys
from typing import Any

import cvxpy as cp

from eml.anytime import Status
from eml.errors import EmlError
from eml.hosts import host_for
from eml.hosts.guard import OwnCall, extend, scip_options
from eml.hosts.host import Outcome
from eml.hosts.linear import LinearHost
from eml.hosts.watch import out_of_date

_ENDINGS: dict[str, Status] = {
    cp.OPTIMAL: "optimal",
    cp.OPTIMAL_INACCURATE: "feasible",
    cp.INFEASIBLE: "infeasible",
    cp.INFEASIBLE_INACCURATE: "infeasible",
    cp.settings.INFEASIBLE_OR_UNBOUNDED: "infeasible",
}


class EmbeddingProblem(cp.Problem):
    """What a problem becomes once it is solved with an embedding, so that eml sees the end."""

    def unpack_results(self, *arguments: Any, **options: Any) -> None:
        record = host_for(self).embeddings
        call, record.call = record.call, None
        super().unpack_results(*arguments, **options)
        if call is not None and call.host.problem is self:
            call.review(Outcome(_ENDINGS.get(self.status, "unknown"), self._value))


class _Guard(cp.Parameter):
    """A zero. A problem asks for its value as it starts to solve, and is then looked over."""

    @property
    def value(self) -> float:
        caller = sys._getframe(1)
        problem = caller.f_locals.get("self") if caller.f_code.co_name == "_solve" else None
        if isinstance(problem, cp.Problem):
            host: Any = host_for(problem)
            _refuse_outdated(host)
            options = caller.f_locals.get("kwargs", {})
            host.embeddings.call = OwnCall(host, options)
            extend(problem, EmbeddingProblem)
            _tune(host, str(caller.f_locals.get("solver")).upper(), options)
        return 0.0

    @value.setter
    def value(self, _: Any) -> None:
        pass

    def __deepcopy__(self, _: Any) -> "_Guard":
        return self

    def __reduce__(self) -> str:
        return "GUARD"


GUARD = _Guard(name="eml_guard", id=2**30)  # an id that no unpickled Parameter has


def _tune(host: LinearHost, solver: str, options: dict[str, Any]) -> None:
    """Add the options that a solver needs, where the user has given no others."""
    if solver == cp.SCIP:
        needed = {name: value for name, value in scip_options(host).items() if name not in options}
        options["scip_params"] = needed | options.get("scip_params", {})
    if solver == cp.SCIPY and "scipy_options" not in options:  # its HiGHS 1.12 can lose the optimum
        options["scipy_options"] = {"method": "highs", "presolve": False}


def _refuse_outdated(host: Any) -> None:
    if any(origin.withdrawn for origin in host.origins()):
        raise EmlError(
            "This Problem holds an embedding as it was before it was changed or removed. Build "
            "a new Problem from the list that was passed to eml.embed, or use eml.solve."
        )
    for embedding in host.active():
        if not embedding.is_written:
            raise EmlError(out_of_date(embedding))
        if embedding.is_outgrown():
            raise EmlError(
                f"The inputs of {embedding!r} have other values or wider bounds than when it "
                "was embedded. Solve with eml.solve, which follows that. Or, before embedding, "
                "give each variable and Parameter in them numeric bounds= that always hold."
            )
