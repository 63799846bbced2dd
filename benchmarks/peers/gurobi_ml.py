"""gurobi-machinelearning with Gurobi. The licence in the gurobipy wheel refuses large models."""

from typing import Any

import gurobipy
import numpy as np
from gurobi_ml import add_predictor_constr

from benchmarks.harness import GAP, Limits, Outcome, Problem


def add(host: gurobipy.Model, model: Any, inputs: gurobipy.MVar) -> Any:
    return add_predictor_constr(host, model, inputs).output.sum()


def solve(problem: Problem, limits: Limits) -> Outcome:
    with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.Model(env=env) as host:
        inputs = host.addMVar((1, len(problem.lower)), problem.lower, problem.upper)
        host.setObjective(add(host, problem.model, inputs), gurobipy.GRB.MAXIMIZE)
        host.Params.Threads = limits.threads
        host.Params.MIPGap = GAP
        host.Params.TimeLimit = limits.seconds
        host.optimize()
        value = host.ObjVal if host.SolCount else np.nan
        proven = host.Status == gurobipy.GRB.OPTIMAL
        return Outcome(proven, value, host.ObjBound, int(host.NodeCount))
