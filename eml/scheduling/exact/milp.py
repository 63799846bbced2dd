"""The problem as a MILP in Pyomo, solved by HiGHS.

A binary says that one job ends before another starts. Each capacity, and each group of machines,
is a flow: a job takes its units from the pool or from jobs before it. No variable has a time
index, so the size of the model does not depend on the horizon or the tick.
"""

import itertools
import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler

from eml.anytime import Budget, LinearProgram
from eml.scheduling.core.instance import Plan
from eml.scheduling.exact.outline import Outline, RangedAmount, Unbuilt
from eml.scheduling.jobs import numbers
from eml.scheduling.state import SearchState

_BUILDING = 1 / 3  # of the time; compiling the model takes as long again, and cannot be stopped
_HORIZON = 1000.0  # times are scaled to this, whatever the tick


class FlowModel:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.instance = outline, outline.instance
        self.scale = _HORIZON / max(outline.latest.max(), 1)
        self.latest = (outline.latest * self.scale).tolist()
        self.earliest = (outline.earliest * self.scale).tolist()
        self.jobs = range(self.instance.n_jobs)
        model = self.model = pyo.ConcreteModel()
        model.picked = pyo.Var(range(len(self.instance.modes.job)), within=pyo.Binary)
        model.start = pyo.Var(self.jobs, bounds=lambda _, j: (self.earliest[j], self.latest[j]))
        model.size = pyo.Var(self.jobs, bounds=lambda _, j: (0, self.latest[j]))
        model.before = pyo.Var(self.jobs, self.jobs, dense=False, within=pyo.Binary)
        model.helpers, model.rules = pyo.VarList(), pyo.ConstraintList()
        self.require = model.rules.add
        self.end = [model.start[job] + model.size[job] for job in self.jobs]
        self.level = [
            {k: self._new(*outline.levels(job, k)[::-1], integer=True) for k in outline.ranges}
            for job in self.jobs
        ]
        self._jobs_take_one_option()
        self._ordered_jobs_do_not_overlap()
        self._resources_flow_between_jobs()
        self._spending_fits_budgets()
        if not self.instance.tabulated:
            self._durations_follow_the_model()
        self._minimise()

    def _new(self, upper: float, lower: float = 0, integer: bool = False) -> Any:
        variable = self.model.helpers.add()
        variable.bounds = lower, upper
        variable.domain = pyo.Integers if integer else pyo.Reals
        return variable

    def _of_option(self, job: int, values: np.ndarray) -> Any:
        options = self.instance.modes_of(job)
        return pyo.quicksum(float(values[o]) * self.model.picked[o] for o in options)

    def _jobs_take_one_option(self) -> None:
        duration = self.instance.modes.duration * self.scale
        for job in self.outline.jobs():
            self.require(sum(self.model.picked[o] for o in self.instance.modes_of(job)) == 1)
            self.require(self.end[job] <= self.latest[job])
            if self.instance.tabulated:
                self.require(self.model.size[job] == self._of_option(job, duration))
            else:
                self.model.size[job].setlb(self.scale)

    def _ordered_jobs_do_not_overlap(self) -> None:
        before, start = self.model.before, self.model.start
        for one in self.outline.jobs():
            for other in (job for job in self.jobs if job != one):
                reach = max(self.latest[one] - self.earliest[other], 0.0)
                self.require(self.end[one] <= start[other] + reach * (1 - before[one, other]))
                if other < one:
                    self.require(before[one, other] + before[other, one] <= 1)
        for earlier, later in self.instance.problem.jobs.precedences.tolist():
            before[earlier, later].setlb(1)

    def _resources_flow_between_jobs(self) -> None:
        instance, shares = self.instance, self.instance.shares(self.instance.modes)
        names = list(instance.problem.capacity)
        for k in range(shares.shape[1]):
            demand = [self._of_option(job, shares[:, k]) for job in self.jobs]
            largest = -instance.least(-shares[:, k])
            if k < len(names) and (ranged := self.outline.ranged_amount(names[k])):
                size = instance.problem.capacity[names[k]]
                demand = [self._ranged(job, ranged) / size for job in self.jobs]
                largest = np.ones(len(demand))
            self._flow(demand, largest.tolist())

    def _flow(self, demand: list[Any], largest: list[float]) -> None:
        """Pass one resource, of size 1, from job to job."""
        users = [job for job in self.jobs if largest[job]]
        passed, fresh = {}, {job: self._new(1.0) for job in users}
        for one, other in itertools.permutations(users, 2):
            self.outline.check_time()
            most = min(largest[one], largest[other])
            passed[one, other] = self._new(most)
            self.require(passed[one, other] <= most * self.model.before[one, other])
        for job in users:
            others = [other for other in users if other != job]
            self.require(fresh[job] + sum(passed[i, job] for i in others) == demand[job])
            if others:
                self.require(sum(passed[job, i] for i in others) <= demand[job])
        if users:
            self.require(sum(fresh.values()) <= 1)

    def _ranged(self, job: int, ranged: RangedAmount) -> Any:
        return ranged.lowest + ranged.step * self.level[job][ranged.choice]

    def _spending_fits_budgets(self) -> None:
        instance, modes = self.instance, self.instance.modes
        for k, name in enumerate([*instance.problem.budget, *instance.problem.total]):
            is_total, ranged = k >= len(instance.problem.budget), self.outline.ranged_amount(name)
            if ranged and is_total:
                spent = [self._ranged(job, ranged) * self.scale for job in self.jobs]
            elif ranged:
                spent = [self._ranged_spend(job, ranged) for job in self.jobs]
            elif instance.tabulated or is_total:
                spent = [self._of_option(job, modes.spend[:, k] * self.scale) for job in self.jobs]
            else:
                pairs = zip(self.model.picked.values(), modes.job.tolist(), strict=True)
                used = (self._size_if(picked, job) for picked, job in pairs)
                spent = [r * size for r, size in zip(modes.rate[:, k].tolist(), used, strict=True)]
            limit = max(float(instance.budget[k]), 1e-6) * self.scale
            self.require(self._new(0.0) + sum(spent) * (_HORIZON / limit) <= _HORIZON)

    def _size_if(self, binary: Any, job: int) -> Any:
        product = self._new(self.latest[job])
        self.require(product >= self.model.size[job] - self.latest[job] * (1 - binary))
        return product

    def _ranged_spend(self, job: int, ranged: RangedAmount) -> Any:
        """Level × size is linear once the level is written in binary."""
        choice, lowest, step = ranged
        width = len(self.instance.problem.choices[choice].values).bit_length()
        bits = {2**power: self._new(1, integer=True) for power in range(width)}
        self.require(self.level[job][choice] == sum(worth * bit for worth, bit in bits.items()))
        above = sum(worth * self._size_if(bit, job) for worth, bit in bits.items())
        return lowest * self.model.size[job] + step * above

    def _durations_follow_the_model(self) -> None:
        per_unit = self.scale / self.instance.tick.step
        for job in self.outline.jobs():
            inputs = {r.name: self._derived_input(job, r) for r in self.instance.problem.derived}
            for option, embedding in self.outline.embeddings(
                self.model, job, self.level[job], inputs
            ):
                least = (embedding.outputs[0] - float(np.max(embedding.error_bound))) * per_unit
                reach = max(compute_bounds_on_expr(least)[1], 0.0)
                self.require(
                    self.model.size[job] >= least - reach * (1 - self.model.picked[option])
                )

    def _derived_input(self, job: int, rule: Any) -> Any:
        instance, others = self.instance, [other for other in self.jobs if other != job]
        if rule.quantity == "start":
            ticks = self.model.start[job] / self.scale + instance.origin
            return ticks * instance.tick.step
        if rule.quantity == "position":
            position = self._new(instance.n_jobs, lower=1, integer=True)
            ahead = (self._both(self._together(job, i), self.model.before[i, job]) for i in others)
            self.require(position == 1 + sum(ahead))
            return position
        amount = numbers(instance.problem.jobs.table, rule.attribute)
        total = self._new(amount.sum(), lower=amount[job], integer=not (amount % 1).any())
        beside = sum(float(amount[i]) * self._together(job, i) for i in others)
        self.require(total == float(amount[job]) + beside)
        return total

    def _together(self, one: int, other: int) -> Any:
        """1 if two jobs are on the same machine, else 0."""
        group = self.instance.modes.group
        return sum(
            self._both(self._of_option(one, group == g), self._of_option(other, group == g))
            for g in range(len(self.instance.groups))
        )

    def _both(self, one: Any, other: Any) -> Any:
        both = self._new(1.0)
        for row in (both <= one, both <= other, both >= one + other - 1):
            self.require(row)
        return both

    def _minimise(self) -> None:
        instance = self.instance
        if instance.makespan:
            cost = self._new(math.inf)
            for end in self.end:
                self.require(cost >= end)
            for share in instance.shares(instance.modes).T if instance.tabulated else ():
                work = share * instance.modes.duration * self.scale
                self.require(cost >= sum(self._of_option(job, work) for job in self.jobs))
        else:
            delays = [self._new(math.inf) for _ in self.jobs]
            since = np.minimum(instance.reference, self.outline.latest) * self.scale
            for delay, end, reference in zip(delays, self.end, since.tolist(), strict=True):
                self.require(delay >= end - reference)
            weights = instance.problem.jobs.weight.tolist()
            cost = sum(weight * delay for weight, delay in zip(weights, delays, strict=True))
            if instance.problem.penalty is not None:
                penalty = instance.modes.penalty * self.scale
                cost += sum(self._of_option(job, penalty) for job in self.jobs)
        self.model.cost = pyo.Objective(expr=cost)

    def hint(self, plan: Plan) -> None:
        """Set the binaries; HiGHS completes the rest."""
        chosen = set(self.instance.locate(plan.modes).tolist())
        for option, picked in self.model.picked.items():
            picked.value = int(option in chosen)
        end, rank = plan.end, np.argsort(plan.order(self.instance.rank))
        for (one, other), before in self.model.before.items():
            before.value = int(end[one] <= plan.start[other] and rank[one] < rank[other])
        for job, level in enumerate(self.level):
            for k, variable in level.items():
                variable.value = int(plan.modes.setting[job, k])

    def offer(self) -> None:
        def values(expressions: Any, scale: float = 1.0) -> np.ndarray:
            found = [pyo.value(expression, exception=False) or 0 for expression in expressions]
            return np.rint(np.array(found) / scale).astype(np.int64)

        option = np.flatnonzero(values(self.model.picked.values()))
        level = np.array([values(level.values()) for level in self.level])
        start = values(self.model.start.values(), self.scale)
        self.outline.offer(option, level, start, values(self.end, self.scale))


def search(state: SearchState, budget: Budget) -> None:
    try:
        flows = FlowModel(outline := Outline(state, budget.share(_BUILDING)))
    except Unbuilt:
        return
    if state.best.point is not None:
        flows.hint(state.best.point)
    program, variables = _as_arrays(flows.model)
    program.set_options(
        random_seed=budget.seed % 2**31,
        mip_rel_gap=0.0,
        mip_abs_gap=0.0,
        mip_feasibility_tolerance=1e-8,
    )
    solution = program.solve(budget, state.best.report)
    if solution.x is not None:
        for variable, value in zip(variables, solution.x.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        flows.offer()
        bound = max(solution.bound, 0.0) / flows.scale * (1 - 1e-9)
        outline.conclude(bound, finished=solution.status == "optimal", is_approximate=True)
    elif solution.status == "infeasible":
        outline.conclude(math.inf if state.best.point is None else 0.0, finished=True)


def _as_arrays(model: Any) -> tuple[LinearProgram, list[Any]]:
    """Pyomo's own interface to HiGHS loses the solution of a stopped run."""
    form = LinearStandardFormCompiler().write(model)  # every row is an upper limit
    variables, program = form.columns, LinearProgram()
    lower, upper = np.array([variable.bounds for variable in variables], float).T
    whole = [variable.is_integer() for variable in variables]
    program.add_columns(
        form.c.toarray()[0], np.fmax(lower, -np.inf), np.fmin(upper, np.inf), integer=whole
    )
    program.add_rows(upper=np.array(form.rhs, float), matrix=form.A)
    program.set_start(np.array([variable.value for variable in variables], float))
    return program, variables
