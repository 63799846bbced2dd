"""Each host as a user drives it, behind one small interface for the contract tests."""

from fractions import Fraction
from itertools import count

import cvxpy as cp
import gurobipy as gp
import highspy
import numpy as np
import pulp
import pyomo.environ as pyo
import pyscipopt
import z3
from ortools.linear_solver import pywraplp
from ortools.math_opt.python import mathopt
from ortools.sat.python import cp_model

SECONDS = 120  # for one solve, so that a test fails rather than hangs
GAP = 1e-7


class Solver:
    """`optimise` returns the objective's value, or None if the model is infeasible."""

    solver = None

    def variables(self, lower, upper, integer=()):
        pairs = enumerate(zip(map(float, lower), map(float, upper), strict=True))
        return [self.variable(low, high, j in integer) for j, (low, high) in pairs]

    def pin(self, x, value):
        self.add(x == float(value))

    def read(self, xs):
        return np.array([self.value(x) for x in xs], float)


class Highs(Solver):
    def __init__(self, gap=GAP):
        self.model = highspy.Highs()
        self.model.silent()
        self.model.setOptionValue("mip_rel_gap", gap)
        self.model.setOptionValue("time_limit", float(SECONDS))
        self.add, self.value = self.model.addConstr, self.model.val

    def variable(self, lower, upper, integer=False):
        return (self.model.addIntegral if integer else self.model.addVariable)(lower, upper)

    def optimise(self, objective, sense):
        (self.model.maximize if sense == "max" else self.model.minimize)(objective)
        optimal = self.model.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return self.value(objective) if optimal else None


class Pyomo(Solver):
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


class CpSat(Solver):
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


class Z3(Solver):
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


class Scip(Solver):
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


class Gurobi(Solver):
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


class Cvxpy(Solver):
    """The model is the list of constraints until there is an objective, and then the problem."""

    backend = "HIGHS"  # the one that comes with CVXPY; it prefers any commercial one

    def __init__(self):
        self.model = self.constraints = []
        self.add = self.constraints.append

    def variable(self, lower, upper, integer=False):
        return cp.Variable(bounds=[lower, upper], integer=integer)

    def set_objective(self, objective, sense):
        goal = (cp.Maximize if sense == "max" else cp.Minimize)(objective)
        self.model = cp.Problem(goal, self.constraints)

    def optimise(self, objective, sense):
        self.set_objective(objective, sense)
        problem, self.model = self.model, self.constraints
        problem.solve(solver=self.backend)
        return problem.value if problem.status == cp.OPTIMAL else None

    def value(self, x):
        return float(x.value)


class Pulp(Solver):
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

    def optimise(self, objective, sense):
        self.set_objective(objective, sense)
        self.model.solve(pulp.COIN_CMD(msg=False, path=pulp.LpSolverDefault.path))
        return self.value(objective) if self.model.status == pulp.LpStatusOptimal else None


class MathOpt(Solver):
    backend = "GSCIP"

    def __init__(self):
        self.model = mathopt.Model()
        self.add = self.model.add_linear_constraint

    def variable(self, lower, upper, integer=False):
        return self.model.add_variable(lb=lower, ub=upper, is_integer=integer)

    def set_objective(self, objective, sense):
        self.model.set_objective(objective, is_maximize=sense == "max")

    def optimise(self, objective, sense):
        self.set_objective(objective, sense)
        self.solver = mathopt.solve(self.model, mathopt.SolverType[self.backend])
        optimal = self.solver.termination.reason == mathopt.TerminationReason.OPTIMAL
        return self.value(objective) if optimal else None

    def value(self, x):
        return mathopt.evaluate_expression(x, self.solver.variable_values())


class Pywraplp(Solver):
    backend = "SCIP"

    def __init__(self):
        self.model = pywraplp.Solver.CreateSolver(self.backend)
        self.add = self.model.Add

    def variable(self, lower, upper, integer=False):
        return self.model.Var(lower, upper, integer, "")

    def set_objective(self, objective, sense):
        (self.model.Maximize if sense == "max" else self.model.Minimize)(objective)

    def optimise(self, objective, sense):
        self.set_objective(objective, sense)
        return self.value(objective) if self.model.Solve() == self.model.OPTIMAL else None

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
