"""See the user's own call to a solver begin, so that it never answers for bounds that are gone."""

import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

from eml.hosts import host_for
from eml.hosts.host import Host

# For each host, a module, its class, and the methods that start a solve.
_SOLVE_CALLS = {
    "HiGHS": ("highspy", "Highs", ("run", "solve", "startSolve")),
    "Gurobi": ("gurobipy", "Model", ("optimize", "optimizeAsync")),
    "CP-SAT": ("ortools.sat.python.cp_model", "CpSolver", ("solve",)),
}


def watch_solves(host: Host) -> None:
    calls = host.solve_calls or ()
    if host.name in _SOLVE_CALLS:
        module, kind, names = _SOLVE_CALLS[host.name]
        calls = [(getattr(import_module(module), kind), name) for name in names]
    for owner, name in calls:
        if not hasattr(plain := getattr(owner, name), "_eml_watches"):
            setattr(owner, name, _watched(plain))
    if host.name == "SCIP":
        _watch_scip(host)


def _watched(plain: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(plain)
    def call(*arguments: Any, **options: Any) -> Any:
        for model in (*arguments, *options.values()):
            if getattr(model, "_eml_embeddings", None) and _is_users_call():
                host_for(model).before_own_call()
        return plain(*arguments, **options)

    vars(call)["_eml_watches"] = True
    return call


def _is_users_call() -> bool:
    """A host's own calls come straight from it, or on one of eml's threads."""
    caller = sys._getframe(1).f_back
    is_hosts = caller is not None and caller.f_globals.get("__name__", "").startswith("eml.hosts.")
    return not (is_hosts or threading.current_thread().name.startswith("eml_"))


def _watch_scip(host: Host) -> None:
    """Its methods cannot be wrapped, and once it runs, its model can only be interrupted."""
    record = host.embeddings
    if not record.is_watched and host.model.getStageName() == "PROBLEM":
        host.model.includeEventhdlr(_scip_handler()(host), "eml", "stops an outgrown embedding")
        record.is_watched = True


@cache
def _scip_handler() -> type:
    import pyscipopt

    class Outgrown(pyscipopt.Eventhdlr):
        def __init__(self, host: Any) -> None:
            self.host = host

        def eventinit(self) -> None:
            if _is_users_call() and (outgrown := self.host.outgrown()):
                self.model.interruptSolve()
                try:
                    warnings.warn(f"SCIP was interrupted. {out_of_date(outgrown)}", stacklevel=2)
                except Warning:  # turned into an error, which would leave SCIP unusable
                    traceback.print_exc()

    return Outgrown


def out_of_date(embedding: Any) -> str:
    if not embedding.is_written:
        return (
            f"{embedding!r} has no rows yet. Call its write_out() first, or solve with eml.solve."
        )
    return (
        f"The inputs of {embedding!r} have wider bounds or other values than when it was embedded. "
        "Call its replace() first, or solve with eml.solve."
    )
