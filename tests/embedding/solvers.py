"""Each host as a user drives it, behind one small interface for the contract tests."""

import os
from fractions import Fraction
from itertools import count, cycle, product

import cvxpy as cp
import gurobipy as gp
import numpy as np
import pulp
import pyomo.environ as pyo
import pyscipopt
import z3
from ortools.linear_solver import pywraplp
from ortools.math_opt.python import mathopt
from ortools.sat.python import cp_model

from eml.testing import Driver
from eml.testing import HighsDriver as Highs

SECONDS = 120  # for one solve, so that a test fails rather than hangs
GAP = 1e-7


class Pyomo(Driver):
    def __init__(self, gap=GAP):
        self.model, self.gap = pyo.ConcreteModel(), gap
        self.model.x, self.model.rows = pyo.VarList(), pyo.ConstraintList()
        self.add, self.value = self.model.rows.add, pyo.value

    def variable(self, lower, upper, integer=False):
        x = self.model.x.add()
        x.domain, x.bounds = pyo.Integers if integer else pyo.Reals, (lower, upper)
        return x

    def optimise(self, objective, sense):
        self.model.del_component("objective")
        self.model.objective = pyo.Objective(expr=objective, sense=-1 if sense == "max" else 1)
        if any(hasattr(block, "either") for block in self.model.block_data_objects()):
            pyo.TransformationFactory("gdp.bigm").apply_to(self.model)
        solver = pyo.SolverFactory("highs")
        options = {"mip_rel_gap": self.gap, "time_limit": SECONDS}
        result = solver.solve(self.model, load_solutions=False, options=options)
        if not pyo.check_optimal_termination(result):
            return None
        self.model.solutions.load_from(result)
        return pyo.value(objective)


class CpSat(Driver):
    """A continuous input is a grid of 2,001 points."""

    STEPS = 2000

    def __init__(self):
        self.model, self.solver, self.grids = cp_model.CpModel(), cp_model.CpSolver(), {}
        self.solver.parameters.num_workers = 1
        self.solver.parameters.max_deterministic_time = 30
        self.add, self.value = self.model.add, self.solver.float_value

    def variable(self, lower, upper, integer=False):
        if integer:
            return self.model.new_int_var(int(lower), int(upper), "")
        steps, step = self.model.new_int_var(0, self.STEPS, ""), (upper - lower) / self.STEPS
        x = steps * step + lower
        self.grids[id(x)] = x, steps, lower, step
        return x

    def pin(self, x, value):
        _, steps, lower, step = self.grids.get(id(x), (x, x, 0, 1))
        self.add(steps == round((value - lower) / (step or 1)))

    def optimise(self, objective, sense):
        (self.model.maximize if sense == "max" else self.model.minimize)(objective)
        status = self.solver.solve(self.model)
        assert status != cp_model.MODEL_INVALID, self.model.validate()
        return self.value(objective) if status == cp_model.OPTIMAL else None


class Z3(Driver):
    def __init__(self):
        # In the shared context, how long a search takes depends on the tests that ran before.
        self.context = z3.Context()
        self.model = z3.Optimize(ctx=self.context)
        self.model.set("timeout", 1000 * SECONDS)
        self.add = self.model.add

    def variable(self, lower, upper, integer=False):
        x = (z3.FreshInt if integer else z3.FreshReal)(ctx=self.context)
        for relation, end in ((x.__ge__, lower), (x.__le__, upper)):
            if np.isfinite(end):
                self.add(relation(int(end) if integer else z3.RealVal(Fraction(end), self.context)))
        return x

    def optimise(self, objective, sense):
        self.model.push()
        (self.model.maximize if sense == "max" else self.model.minimize)(objective)
        self.solver = self.model.model() if self.model.check() == z3.sat else None
        self.model.pop()
        return None if self.solver is None else self.value(objective)

    def value(self, x):
        return float(Fraction(self.solver.eval(x, model_completion=True).as_string()))


class Scip(Driver):
    def __init__(self):
        self.model = pyscipopt.Model()
        self.model.hideOutput()
        self.model.setParam("limits/time", SECONDS)
        self.value = self.model.getVal

    def add(self, relation):
        self.model.freeTransform()
        self.model.addCons(relation)

    def variable(self, lower, upper, integer=False):
        ends = (end if np.isfinite(end) else None for end in (lower, upper))
        return self.model.addVar("", "I" if integer else "C", *ends)

    def optimise(self, objective, sense):
        self.model.freeTransform()
        self.model.setObjective(objective, f"{sense}imize")
        self.model.optimize()
        return self.value(objective) if self.model.getStatus() == "optimal" else None


class Gurobi(Driver):
    def __init__(self, gap=GAP):
        self.model = gp.Model(env=gp.Env(params={"OutputFlag": 0, "Threads": 1, "MIPGap": gap}))
        self.model.setParam("TimeLimit", SECONDS)
        self.add = self.model.addConstr

    def variable(self, lower, upper, integer=False):
        return self.model.addVar(lower, upper, vtype="I" if integer else "C")

    def optimise(self, objective, sense):
        self.model.setObjective(objective, gp.GRB.MAXIMIZE if sense == "max" else gp.GRB.MINIMIZE)
        self.model.optimize()
        return self.value(objective) if self.model.Status == gp.GRB.OPTIMAL else None

    def value(self, x):
        return gp.LinExpr(x).getValue()


class Cvxpy(Driver):
    """The model is the list of constraints until there is an objective, and then the problem."""

    backend = "HIGHS"  # CVXPY's default, unless a commercial solver is installed

    def __init__(self):
        self.model = self.constraints = []
        self.add = self.constraints.append

    def variable(self, lower, upper, integer=False):
        return cp.Variable(bounds=[lower, upper], integer=integer)

    def set_objective(self, objective, sense):
        goal = (cp.Maximize if sense == "max" else cp.Minimize)(objective)
        self.model = cp.Problem(goal, self.constraints)

    def solve(self):
        problem, self.model = self.model, self.constraints
        problem.solve(solver=self.backend)
        return problem.status == cp.OPTIMAL

    def value(self, x):
        return float(x.value)


class Pulp(Driver):
    def __init__(self):
        self.model, self.names = pulp.LpProblem(), (f"x{j}" for j in count())
        self.add, self.value = self.model.addConstraint, pulp.value

    def variable(self, lower, upper, integer=False):
        ends = (end if np.isfinite(end) else None for end in (lower, upper))
        kind = pulp.LpInteger if integer else pulp.LpContinuous
        return self.model.add_variable(next(self.names), *ends, kind)

    def set_objective(self, objective, sense):
        self.model.sense = pulp.LpMaximize if sense == "max" else pulp.LpMinimize
        self.model.setObjective(pulp.LpAffineExpression(objective))

    def solve(self):
        quiet_default = pulp.COIN_CMD(msg=False, path=pulp.LpSolverDefault.path)
        return self.model.solve(quiet_default) == pulp.LpStatusOptimal


class MathOpt(Driver):
    backend = "GSCIP"

    def __init__(self):
        self.model = mathopt.Model()
        self.add = self.model.add_linear_constraint

    def variable(self, lower, upper, integer=False):
        return self.model.add_variable(lb=lower, ub=upper, is_integer=integer)

    def set_objective(self, objective, sense):
        self.model.set_objective(objective, is_maximize=sense == "max")

    def solve(self):
        self.solver = mathopt.solve(self.model, mathopt.SolverType[self.backend])
        return self.solver.termination.reason == mathopt.TerminationReason.OPTIMAL

    def value(self, x):
        return mathopt.evaluate_expression(x, self.solver.variable_values())


class Pywraplp(Driver):
    backend = "SCIP"

    def __init__(self):
        self.model = pywraplp.Solver.CreateSolver(self.backend)
        self.add = self.model.Add

    def variable(self, lower, upper, integer=False):
        return self.model.Var(lower, upper, integer, "")

    def set_objective(self, objective, sense):
        (self.model.Maximize if sense == "max" else self.model.Minimize)(objective)

    def solve(self):
        return self.model.Solve() == self.model.OPTIMAL

    def value(self, x):
        return x.solution_value()


SOLVERS = {
    "highs": Highs,
    "pyomo": Pyomo,
    "cpsat": CpSat,
    "z3": Z3,
    "scip": Scip,
    "gurobi": Gurobi,
}
# These have the same encodings and share most of their code, so they take turns in the tests.
LAYERS = {"cvxpy": Cvxpy, "pulp": Pulp, "mathopt": MathOpt, "pywraplp": Pywraplp}
OTHER_BACKENDS = {
    f"{name}-{backend.lower()}": type(backend, (LAYERS[name],), {"backend": backend})
    for name, backends in {
        "cvxpy": ("SCIP", "SCIPY", "GUROBI"),
        "mathopt": ("HIGHS",),
        "pywraplp": ("CBC",),
    }.items()
    for backend in backends
}
DRIVERS = SOLVERS | LAYERS | OTHER_BACKENDS


def in_turns(cases):
    """Every third case with one of the `LAYERS`; all with all if EML_ALL_HOSTS is set."""
    if os.environ.get("EML_ALL_HOSTS"):
        return list(product(cases, LAYERS))
    return list(zip(list(cases)[::3], cycle(LAYERS)))
