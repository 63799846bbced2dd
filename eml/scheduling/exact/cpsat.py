"""The problem as intervals in CP-SAT, which improves the best plan, bounds it and proves it."""

import itertools
import math
import time
from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from eml.scheduling.core.instance import Plan
from eml.scheduling.core.session import Session
from eml.scheduling.exact.outline import Outline
from eml.scheduling.jobs import numbers
from eml.scheduling.units import amount_unit

_weighted = cp_model.LinearExpr.weighted_sum


class IntervalModel:
    """A literal an option, and an interval a job."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.instance = outline, outline.instance
        self.model = cp_model.CpModel()
        self.picked: list[Any] = []
        self.start: list[Any] = []
        self.size: list[Any] = []
        self.end: list[Any] = []
        self.span: list[Any] = []
        self.level: list[dict[int, Any]] = []
        for job in outline.jobs():
            self._add_job(job)
        self._jobs_wait_for_predecessors()
        self._machines_run_one_job_at_a_time()
        self._demands_fit_capacities()
        self._spending_fits_budgets()
        if not self.instance.tabulated:
            self._durations_follow_the_model()
        self._minimise()

    def _add_job(self, job: int) -> None:
        model, instance, options = self.model, self.instance, self.instance.modes_of(job)
        earliest, latest = int(self.outline.earliest[job]), int(self.outline.latest[job])
        self.picked += [model.new_bool_var("") for _ in options]
        model.add_exactly_one(self.picked[options.start :])
        if instance.tabulated:
            durations = cp_model.Domain.from_values(instance.modes.duration[options].tolist())
            size = model.new_int_var_from_domain(durations, "")
            model.add(size == self._of_option(job, instance.modes.duration))
        else:
            size = model.new_int_var(1, latest - earliest, "")
        start, end = (model.new_int_var(earliest, latest, "") for _ in range(2))
        self.start.append(start)
        self.size.append(size)
        self.end.append(end)
        self.span.append(model.new_interval_var(start, size, end, ""))
        ranges = self.outline.ranges
        self.level.append({k: model.new_int_var(0, self.outline.levels(k) - 1, "") for k in ranges})

    def _of_option(self, job: int, values: np.ndarray) -> Any:
        """The value that goes with the job's option, as an expression."""
        options = self.instance.modes_of(job)
        return _weighted(self.picked[options.start : options.stop], values[options].tolist())

    def _variable_of_option(self, job: int, values: np.ndarray) -> Any:
        domain = cp_model.Domain.from_values(values[self.instance.modes_of(job)].tolist())
        variable = self.model.new_int_var_from_domain(domain, "")
        self.model.add(variable == self._of_option(job, values))
        return variable

    def _amounts(self, name: str, unit: Any, values: np.ndarray) -> list[Any]:
        """Each job's use of a resource."""
        if ranged := self.outline.ranged_amount(name, unit):
            k, lowest, step = ranged
            return [lowest + step * level[k] for level in self.level]
        return [self._variable_of_option(job, values) for job in self.outline.jobs()]

    def _jobs_wait_for_predecessors(self) -> None:
        for earlier, later in self.instance.problem.jobs.precedences.tolist():
            self.model.add(self.end[earlier] <= self.start[later])

    def _machines_run_one_job_at_a_time(self) -> None:
        for group, machines in enumerate(self.instance.groups):
            spans = self.span if len(self.instance.groups) == 1 else self._spans_on(group)
            if len(machines) == 1:
                self.model.add_no_overlap(spans)
            else:
                self.model.add_cumulative(spans, [1] * len(spans), len(machines))

    def _spans_on(self, group: int) -> list[Any]:
        modes, spans = self.instance.modes, []
        for job in self.outline.jobs():
            options = [o for o in self.instance.modes_of(job) if modes.group[o] == group]
            if len(options) == 1 and self.instance.tabulated:
                spans.append(self._span_of(options[0]))
            elif options:
                here = self.model.new_bool_var("")
                self.model.add(here == sum(self.picked[option] for option in options))
                times = self.start[job], self.size[job], self.end[job]
                spans.append(self.model.new_optional_interval_var(*times, here, ""))
        return spans

    def _span_of(self, option: int) -> Any:
        modes = self.instance.modes
        return self.model.new_optional_fixed_size_interval_var(
            self.start[modes.job[option]], int(modes.duration[option]), self.picked[option], ""
        )

    def _demands_fit_capacities(self) -> None:
        instance = self.instance
        for k, name in enumerate(instance.problem.capacity):
            demands = self._amounts(name, instance.demand_units[k], instance.modes.demand[:, k])
            self.model.add_cumulative(self.span, demands, int(instance.capacity[k]))

    def _spending_fits_budgets(self) -> None:
        instance, modes = self.instance, self.instance.modes
        for k, name in enumerate(instance.problem.budget):
            limit = int(instance.budget[k])
            if instance.tabulated:
                spend = modes.rate[:, k] * modes.duration
                self.model.add(_weighted(self.picked, spend.tolist()) <= limit)
                continue
            rates = self._amounts(name, instance.rate_units[k], modes.rate[:, k])
            most = min(limit, 2 * int(modes.rate[:, k].max() + 1) * int(self.outline.latest.max()))
            most = limit if self.outline.ranges else most
            spent = [
                self.model.new_int_var(0, min(most, (1 << 61) // len(rates)), "") for _ in rates
            ]
            for product, rate, size in zip(spent, rates, self.size, strict=True):
                self.model.add_multiplication_equality(product, [rate, size])
            self.model.add(sum(spent) <= limit)

    def _durations_follow_the_model(self) -> None:
        tick, derived = self.instance.tick.step, self._derived_inputs()
        for job in self.outline.jobs():
            inputs = {name: column[job] for name, column in derived.items()}
            for option, embedding in self.outline.embeddings(
                self.model, job, self.level[job], inputs
            ):
                # Both sides are scaled up until rounding the one fraction loses nothing of note.
                factor = math.ceil(1e7 / (tick * embedding.scale))
                per_tick = math.ceil(factor * tick * embedding.scale)
                slack = math.ceil(factor * embedding.scale * float(np.max(embedding.error_bound)))
                predicted = factor * embedding.integer_outputs[0]
                lasts = self.model.add(per_tick * self.size[job] >= predicted - slack)
                lasts.only_enforce_if(self.picked[option])

    def _derived_inputs(self) -> dict[str, list[Any]]:
        """For each input that the schedule sets, an expression a job in the model's units."""
        instance, inputs = self.instance, {}
        rules = instance.problem.derived
        together = self._sharing() if any(rule.quantity != "start" for rule in rules) else {}
        for rule in rules:
            if rule.attribute is not None:
                inputs[rule.name] = self._totals(together, rule.attribute)
            elif rule.quantity == "position":
                inputs[rule.name] = self._positions(together)
            else:
                inputs[rule.name] = [instance.tick.step * (s + instance.origin) for s in self.start]
        return inputs

    def _sharing(self) -> dict[tuple[int, int], Any]:
        """For each pair of jobs, whether they are on one machine."""
        group, together = self.instance.modes.group, {}
        machine = [self._variable_of_option(job, group) for job in self.outline.jobs()]
        for one in self.outline.jobs():
            for other in range(one):
                same = together[one, other] = together[other, one] = self.model.new_bool_var("")
                self.model.add(machine[one] == machine[other]).only_enforce_if(same)
                self.model.add(machine[one] != machine[other]).only_enforce_if(~same)
        return together

    def _positions(self, together: dict[tuple[int, int], Any]) -> list[Any]:
        n = self.instance.n_jobs
        ahead = {pair: self.model.new_bool_var("") for pair in together}
        for one, other in itertools.permutations(range(n), 2):
            self.model.add(self.end[one] <= self.start[other]).only_enforce_if(ahead[one, other])
            self.model.add(ahead[one, other] + ahead[other, one] == together[one, other])
        positions = [self.model.new_int_var(1, n, "") for _ in range(n)]
        for job, position in enumerate(positions):
            self.model.add(position == 1 + sum(ahead[i, job] for i in range(n) if i != job))
        return positions

    def _totals(self, together: dict[tuple[int, int], Any], attribute: str) -> list[Any]:
        values = numbers(self.instance.problem.jobs.table, attribute)
        unit = amount_unit(values)
        amounts, totals = unit.up(values).tolist(), []
        for job in self.outline.jobs():
            total = self.model.new_int_var(amounts[job], sum(amounts), "")
            others = (amount * together[job, i] for i, amount in enumerate(amounts) if i != job)
            self.model.add(total == amounts[job] + sum(others))
            totals.append(unit.step * total)
        return totals

    def _minimise(self) -> None:
        instance, latest = self.instance, self.outline.latest.tolist()
        if instance.makespan:
            least = min(int(self.outline.session.bound), max(latest))
            makespan = self.model.new_int_var(least, max(latest), "")
            self.model.add_max_equality(makespan, self.end)
            self._work_fits_before(makespan)
            self.model.minimize(makespan)
            return
        delays = []
        for end, last, since in zip(self.end, latest, instance.reference.tolist(), strict=True):
            delays.append(self.model.new_int_var(0, max(last - since, 0), ""))
            self.model.add_max_equality(delays[-1], [0, end - min(since, last)])
        weight = instance.problem.jobs.weight
        self.model.minimize(
            _weighted(delays, (weight.astype(int) if instance.whole_costs else weight).tolist())
            + _weighted(self.picked, instance.modes.penalty.tolist())
        )

    def _work_fits_before(self, makespan: Any) -> None:
        """Implied, but it gives the linear relaxation the bound from work."""
        instance, modes = self.instance, self.instance.modes
        if not instance.tabulated:
            if instance.groups:
                self.model.add(sum(self.size) <= int(instance.first_machine[-1]) * makespan)
            return
        for use, size in zip(instance.needs(modes).T, instance.sizes.tolist(), strict=True):
            work = _weighted(self.picked, (use * modes.duration).tolist())
            self.model.add(work <= size * makespan)

    def hint(self, plan: Plan) -> None:
        chosen = np.zeros(len(self.picked), bool)
        chosen[self.instance.locate(plan.modes)] = True
        variables = [*self.picked, *self.start, *self.size, *self.end]
        values = np.concatenate([chosen, plan.start, plan.modes.duration, plan.end]).tolist()
        for variable, value in zip(variables, values, strict=True):
            self.model.add_hint(variable, value)
        for job, level in enumerate(self.level):
            for k, variable in level.items():
                self.model.add_hint(variable, int(plan.modes.setting[job, k]))

    def offer(self, solver: Any) -> None:
        def values(variables: Any) -> np.ndarray:
            return np.array([solver.value(variable) for variable in variables], np.int64)

        level = np.array([values(level.values()) for level in self.level])
        option = np.flatnonzero(values(self.picked))
        self.outline.offer(option, level, values(self.start), values(self.end))


def solve(session: Session, seconds: float) -> None:
    until = time.monotonic() + seconds
    outline = Outline(session, until)
    intervals = IntervalModel(outline)
    if outline.incumbent is not None:
        intervals.hint(outline.incumbent)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = max(until - time.monotonic(), 0.0)
    solver.parameters.num_workers = session.threads
    solver.parameters.random_seed = session.seed
    solver.parameters.catch_sigint_signal = False
    solver.parameters.absolute_gap_limit = 0.0
    (status,) = session.run([lambda: solver.solve(intervals.model)], solver.stop_search)
    if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        intervals.offer(solver)
        outline.conclude(solver.best_objective_bound, finished=status == cp_model.OPTIMAL)
    elif status == cp_model.INFEASIBLE and outline.incumbent is None:
        outline.conclude(math.inf, finished=True)
