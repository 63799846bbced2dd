"""PySCIPOpt-ML with SCIP, which solves on one thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt_ml import add_predictor_constr

from benchmarks.harness import GAP, Limits, Outcome, Problem


def add(host: pyscipopt.Model, model: Any, inputs: Sequence[Any], **options: str) -> Any:
    output = host.addVar(lb=None)
    prefix = f"{output.name}_"
    add_predictor_constr(host, model, np.array([inputs]), np.array([[output]]), prefix, **options)
    return output


def solve(problem: Problem, limits: Limits, **options: str) -> Outcome:
    host = pyscipopt.Model()
    host.hideOutput()
    ends = zip(problem.lower, problem.upper, strict=True)
    inputs = [host.addVar(lb=low, ub=high) for low, high in ends]
    host.setObjective(add(host, problem.model, inputs, **options), "maximize")
    host.setParams({"limits/gap": GAP, "limits/time": limits.seconds})
    host.optimize()
    value = host.getObjVal() if host.getNSols() else np.nan
    proven = host.getStatus() in ("optimal", "gaplimit")
    return Outcome(proven, value, host.getDualbound(), host.getNNodes())
