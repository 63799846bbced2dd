"""One file a modelling layer: copy a `Fragment` in, read values out."""

import sys
from importlib import import_module
from typing import Any

from eml.errors import UnsupportedError
from eml.hosts.host import Host

# The user's module, its model classes, and our host. A module that is not loaded is not imported.
_HOSTS = (
    ("highspy", ("Highs",), "highs", "HighsHost"),
    ("pyomo.core.base.block", ("BlockData",), "pyomo", "PyomoHost"),
    ("ortools.sat.python.cp_model", ("CpModel",), "cpsat", "CpSatHost"),
    ("z3", ("Solver", "Optimize"), "z3", "Z3Host"),
    ("pyscipopt", ("Model",), "scip", "ScipHost"),
    ("gurobipy", ("Model",), "gurobi", "GurobiHost"),
)


def host_for(model: Any) -> Host:
    for package, classes, module, host in _HOSTS:
        loaded = sys.modules.get(package)
        if loaded and isinstance(model, tuple(getattr(loaded, name) for name in classes)):
            return getattr(import_module(f"eml.hosts.{module}"), host)(model)
    if any(kind.__module__.startswith("pyomo.core.kernel") for kind in type(model).__mro__):
        raise UnsupportedError(
            "eml does not embed into pyomo.kernel models. Build the model with pyomo.environ, as "
            "a ConcreteModel."
        )
    raise UnsupportedError(
        f"Cannot embed into a {type(model).__name__}. The first argument must be a Pyomo block, "
        "a highspy.Highs, a CP-SAT CpModel, a z3 solver, or a PySCIPOpt or gurobipy Model."
    )
