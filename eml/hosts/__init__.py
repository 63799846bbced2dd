"""One file a modelling layer: copy a `Fragment` in, read values out."""

import sys
from importlib import import_module
from inspect import isabstract
from typing import Any

from eml.errors import EmlError, UnsupportedError
from eml.hosts.host import Host

# The user's module, its model classes, and our host. A module that is not loaded is not imported.
_HOSTS = (
    ("highspy", ("Highs",), "highs", "HighsHost"),
    ("pyomo.core.base.block", ("BlockData",), "pyomo", "PyomoHost"),
    ("ortools.sat.python.cp_model", ("CpModel",), "cpsat", "CpSatHost"),
    ("z3", ("Solver", "Optimize"), "z3", "Z3Host"),
    ("pyscipopt", ("Model",), "scip", "ScipHost"),
    ("gurobipy", ("Model",), "gurobi", "GurobiHost"),
    ("cvxpy", ("Problem", list), "cvxpy", "CvxpyHost"),
    ("pulp", ("LpProblem",), "pulp", "PulpHost"),
    ("ortools.math_opt.python.model", ("Model",), "mathopt", "MathOptHost"),
    ("ortools.linear_solver.pywraplp", ("Solver",), "pywraplp", "PywraplpHost"),
)
_REGISTERED: dict[type, type[Host]] = {}


def register_host(kind: type, host: type[Host] | None) -> None:
    """Let `host`, usually a `LinearHost`, serve the models of class `kind`. None undoes that."""
    if not isinstance(kind, type):
        raise EmlError(f"`kind` must be the class of the models, not {kind!r}.")
    if host is None:
        _REGISTERED.pop(kind, None)
        return
    if not (isinstance(host, type) and issubclass(host, Host)):
        raise EmlError(f"`host` must be a subclass of eml.plugins.LinearHost, not {host!r}.")
    if isabstract(host):
        missing = ", ".join(sorted(host.__abstractmethods__))
        raise EmlError(f"{host.__name__} lacks these methods: {missing}. Write them.")
    for owner, name in host.solve_calls or ():
        if not callable(getattr(owner, name, None)):
            raise EmlError(f"{host.__name__}.solve_calls names {name!r}, which {owner!r} lacks.")
    if not hasattr(host, "name"):
        host.name = kind.__name__
    _REGISTERED[kind] = host


def host_for(model: Any) -> Host:
    for kind in type(model).__mro__:
        if kind in _REGISTERED:
            return _REGISTERED[kind](model)
    for package, classes, module, host in _HOSTS:
        if loaded := sys.modules.get(package):
            kinds = tuple(getattr(loaded, k) if isinstance(k, str) else k for k in classes)
            if isinstance(model, kinds):
                return getattr(import_module(f"eml.hosts.{module}"), host)(model)
    if any(kind.__module__.startswith("pyomo.core.kernel") for kind in type(model).__mro__):
        raise UnsupportedError(
            "eml does not embed into pyomo.kernel models. Build the model with pyomo.environ, as "
            "a ConcreteModel."
        )
    raise UnsupportedError(
        f"Cannot embed into a {type(model).__name__}. The first argument must be a Pyomo block, "
        "a highspy.Highs, a CP-SAT CpModel, a z3 solver, a PySCIPOpt, gurobipy or MathOpt Model, "
        "a list of CVXPY constraints, a PuLP problem or a pywraplp.Solver. For any other "
        "modelling layer, see eml.register_host."
    )
