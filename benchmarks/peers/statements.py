"""A stated problem in each peer's own modelling layer. Each peer is imported when it is called."""

import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.harness import Limits, Outcome
from benchmarks.statement import Statement, Use

STATE_BOUND = 100.0  # for an output that feeds an input: the peers derive no bounds along a chain


def written_out(problem: Statement) -> Statement:
    """With each hull as rows, each constant as a fixed variable, and every input bounded."""
    plain = deepcopy(replace(problem, uses=[]))
    for use in problem.uses:
        variables, fixed = use.variables.copy(), use.variables < 0
        variables[fixed] = plain.variables(fixed.sum(), use.constants[fixed], use.constants[fixed])
        plain.uses.append(use._replace(variables=variables, trust=None))
        for j in (j for j in np.unique(variables) if np.isinf(plain.lower[j])):
            plain.lower[j], plain.upper[j] = -STATE_BOUND, STATE_BOUND
        for row in variables if use.trust is not None else ():
            shares = plain.variables(len(use.trust), 0.0, 1.0)
            plain.require(shares, lower=1, upper=1)
            for variable, column in zip(row, use.trust.T, strict=True):
                plain.require([*shares, variable], [*column, -1], 0, 0)
    return plain


def _ends(problem: Statement) -> Iterator[tuple[float, float, bool]]:
    return zip(problem.lower, problem.upper, problem.integer, strict=True)


def _state(problem: Statement, z: np.ndarray, total: Callable, require: Callable) -> Any:
    """Post the rows, and return the objective."""
    for row in problem.constraints:
        terms = total(
            v * c for v, c in zip(z[row.variables], row.coefficients.tolist(), strict=True)
        )
        if row.lower > -np.inf:
            require(terms >= row.lower)
        if row.upper < np.inf:
            require(terms <= row.upper)
    return total(v * c for v, c in zip(z, problem.cost, strict=True) if c)


def _objects(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _last_class(use: Use) -> np.ndarray:
    """The peers give a binary classifier one output. No problem uses the other."""
    return use.outputs[:, -1:] if use.output == "probability" else use.outputs


def highs_ml(problem: Statement, limits: Limits) -> Outcome:
    import highspy
    from highs_ml import add_predictor_constr

    from benchmarks.peers import highs

    problem, host = written_out(problem), highs.new_host()
    add = host.addVariable, host.addIntegral
    z = _objects([add[whole](low, high) for low, high, whole in _ends(problem)])
    for use in problem.uses:
        for inputs, outputs in zip(use.variables, z[_last_class(use)], strict=True):
            row = [
                z[j] if problem.lower[j] < problem.upper[j] else problem.lower[j] for j in inputs
            ]
            add_predictor_constr(
                host, use.model, row, outputs[0] if len(outputs) == 1 else list(outputs)
            )
    sense = highspy.ObjSense.kMaximize if problem.maximise else highspy.ObjSense.kMinimize
    host.setObjective(_state(problem, z, host.qsum, host.addConstr), sense)
    return highs.run(host, limits, problem.gap)


def omlt(problem: Statement, limits: Limits) -> Outcome:
    import pyomo.environ as pyo

    from benchmarks.peers import omlt

    logging.getLogger("pyomo.core").setLevel(logging.ERROR)  # OMLT starts each input at zero

    problem, host = written_out(problem), pyo.ConcreteModel()
    lower, upper = np.array(problem.lower), np.array(problem.upper)
    host.z = pyo.Var(
        range(len(lower)),
        bounds=lambda _, j: (problem.lower[j], problem.upper[j]),
        domain=lambda _, j: pyo.Integers if problem.integer[j] else pyo.Reals,
    )
    z, host.rows = _objects(list(host.z.values())), pyo.ConstraintList()
    for use in problem.uses:
        for inputs, outputs in zip(use.variables, use.outputs, strict=True):
            block = omlt.add(host, use.model, lower[inputs], upper[inputs])
            own = [*block.inputs.values(), *block.outputs.values()]
            for inner, outer in zip(own, z[np.append(inputs, outputs)], strict=True):
                host.rows.add(inner == outer)
    objective = _state(problem, z, pyo.quicksum, host.rows.add)
    host.objective = pyo.Objective(expr=objective, sense=-1 if problem.maximise else 1)
    return omlt.run(host, limits, problem.gap)


def scip_ml(problem: Statement, limits: Limits) -> Outcome:
    import pyscipopt
    from pyscipopt_ml import add_predictor_constr

    problem, host = written_out(problem), pyscipopt.Model()
    host.hideOutput()
    z = _objects(
        [host.addVar(lb=low, ub=high, vtype="CI"[whole]) for low, high, whole in _ends(problem)]
    )
    for k, use in enumerate(problem.uses):
        options = {"output_type": "regression"} if use.output == "probability" else {}
        add_predictor_constr(
            host, use.model, z[use.variables], z[_last_class(use)], f"m{k}_", **options
        )
    objective = _state(problem, z, pyscipopt.quicksum, host.addCons)
    host.setObjective(objective, "maximize" if problem.maximise else "minimize")
    host.setParams({"limits/gap": problem.gap, "limits/time": limits.seconds})
    host.optimize()
    value = host.getObjVal() if host.getNSols() else np.nan
    return Outcome(host.getStatus() in ("optimal", "gaplimit"), value, host.getDualbound())


def gurobi_ml(problem: Statement, limits: Limits) -> Outcome:
    import gurobipy
    from gurobi_ml import add_predictor_constr

    problem = written_out(problem)
    with gurobipy.Env(params={"OutputFlag": 0}) as env, gurobipy.Model(env=env) as host:
        kinds = np.where(problem.integer, "I", "C")
        z = host.addMVar(len(kinds), problem.lower, problem.upper, vtype=kinds)
        host.update()
        for use in problem.uses:
            options = {"output_type": "probability_1"} if use.output == "probability" else {}
            add_predictor_constr(host, use.model, z[use.variables], z[_last_class(use)], **options)
        objective = _state(problem, _objects(z.tolist()), gurobipy.quicksum, host.addConstr)
        host.setObjective(objective, -1 if problem.maximise else 1)
        host.Params.Threads, host.Params.MIPGap = limits.threads, problem.gap
        host.Params.TimeLimit = limits.seconds
        host.optimize()
        value = host.ObjVal if host.SolCount else np.nan
        return Outcome(host.Status == gurobipy.GRB.OPTIMAL, value, host.ObjBound)
