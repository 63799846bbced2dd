"""See the user's own call to a solver begin and end.

It then never answers for bounds that are gone, and a wrong answer does not pass in silence.
"""

import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from eml.hosts import host_for
from eml.hosts.host import Host

_ASYNCHRONOUS = "startSolve", "optimizeAsync"
_within_call = ContextVar("within_call", default=False)
is_reviewing = ContextVar("is_reviewing", default=True)


@contextmanager
def unreviewed() -> Iterator[None]:
    """Let the solver's answers stand, so that a test of a formulation or a host sees its faults."""
    token = is_reviewing.set(False)
    try:
        yield
    finally:
        is_reviewing.reset(token)


def watch_solves(host: Host) -> None:
    for owner, name in host.solve_calls or ():
        _watch(owner, name, ends=name not in _ASYNCHRONOUS)
    if host.name == "SCIP":
        _watch_scip(host)
    elif host.name == "Pyomo":
        _watch_pyomo()


def _watch(
    owner: Any,
    name: str,
    begins: bool = True,
    ends: bool = True,
    models: Callable[[list[Any]], list[Any]] = list,
) -> None:
    """Wrap a call that begins or ends a solve of the `models` among its arguments."""
    if hasattr(plain := getattr(owner, name), "_eml_watches"):
        return

    @wraps(plain)
    def call(*arguments: Any, **options: Any) -> Any:
        given = models([*arguments, *options.values()])
        hosts = [host_for(model) for model in given if hasattr(model, "_eml_embeddings")]
        if not hosts or _within_call.get() or not _is_users_call():
            return plain(*arguments, **options)
        token = _within_call.set(True)
        try:
            for host in hosts if begins else ():
                host.before_own_call()
                host.refuse_solver(arguments[0] if arguments else None)
            began = time.monotonic()
            result = plain(*arguments, **options)
            for host in hosts if ends and is_reviewing.get() else ():
                host.after_own_call(time.monotonic() - began)
            return result
        finally:
            _within_call.reset(token)

    vars(call)["_eml_watches"] = True
    setattr(owner, name, call)


@cache
def _watch_pyomo() -> None:
    """Its solvers share no method, and a solution may be loaded long after the call."""
    from pyomo.core.base.PyomoModel import ModelSolutions
    from pyomo.environ import SolverFactory

    for kind in map(SolverFactory.get_class, list(SolverFactory)):
        for owner in (own for own in getattr(kind, "__mro__", ()) if "solve" in vars(own)):
            _watch(owner, "solve")
    _watch(ModelSolutions, "load_from", begins=False, models=lambda given: [given[0]._instance()])


def _is_users_call() -> bool:
    """A host's own calls come straight from it, or on one of eml's threads."""
    caller = sys._getframe(1).f_back
    is_hosts = caller is not None and caller.f_globals.get("__name__", "").startswith("eml.hosts.")
    return not (is_hosts or threading.current_thread().name.startswith("eml_"))


def _watch_scip(host: Host) -> None:
    """Its methods cannot be wrapped, and once it runs, its model can only be stopped."""
    record = host.embeddings
    if not record.is_watched and host.model.getStageName() == "PROBLEM":
        host.model.includeEventhdlr(_scip_handler()(host), "eml", "stops an outgrown embedding")
        record.is_watched = True


@cache
def _scip_handler() -> type:
    import pyscipopt

    class Outgrown(pyscipopt.Eventhdlr):
        def __init__(self, host: Any) -> None:
            self.host, self.time_limit = host, None

        def eventinit(self) -> None:
            if _is_users_call() and (outgrown := self.host.outgrown()):
                # After a mere interrupt, a further call would resume the solve unseen.
                self.time_limit = self.model.getParam("limits/time")
                self.model.setParam("limits/time", 0)
                try:
                    warnings.warn(f"SCIP was stopped. {out_of_date(outgrown)}", stacklevel=2)
                except Warning:  # turned into an error, which would leave SCIP unusable
                    traceback.print_exc()

        def eventexit(self) -> None:
            if self.time_limit is not None and not self.model.getParam("limits/time"):
                self.model.setParam("limits/time", self.time_limit)
            self.time_limit = None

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
