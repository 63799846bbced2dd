"""The problem as intervals in CP-SAT: a literal an option, and an interval a job.

Each rule has a function here, in `sequences` or in `embedded`. Where one states less than the rule,
it says so: the model is then a relaxation, whose bound holds and whose schedule is timed again.
"""

from typing import Any, NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Plan
from eml.scheduling.core.resources import needs_of
from eml.scheduling.exact.outline import Outline
from eml.scheduling.units import amount_unit

weighted = cp_model.LinearExpr.weighted_sum
_LARGEST_SUM = 2.0**56  # CP-SAT refuses a model in which a sum could overflow
_LARGEST_SIZE = 2**31  # of a resource
_MILESTONE_PAIRS = 5000


class Sum(NamedTuple):
    """Variables from 0 to `largest`, with weights of 0 or more."""

    variables: list[Any]
    weights: Floats
    largest: float

    def plus(self, other: "Sum") -> "Sum":
        weights = np.append(self.weights, other.weights)
        return Sum(self.variables + other.variables, weights, max(self.largest, other.largest))


class IntervalModel:
    """`work` is a job's `size` less its pauses. `clock` holds its start and end in open time."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.instance = outline, outline.instance
        self.model, self.horizon = cp_model.CpModel(), int(outline.latest.max())
        self.picked: list[Any] = []
        self.start: list[Any] = []
        self.size: list[Any] = []
        self.work: list[Any] = []
        self.end: list[Any] = []
        self.span: list[Any] = []
        self.level: list[dict[int, Any]] = []
        self._literals: dict[tuple[int, ...], Any] = {}
        for job in outline.jobs():
            self._add_job(job)
        self.clock = list(zip(self.start, self.end, strict=True))
        self.changeovers = Sum([], np.zeros(0), 1)

    def _add_job(self, job: int) -> None:
        model, instance, outline = self.model, self.instance, self.outline
        earliest, latest = int(outline.earliest[job]), int(outline.latest[job])
        options = instance.modes_of(job)
        self.picked += [model.new_bool_var("") for _ in options]
        model.add_exactly_one(self.picked[options.start :])
        is_running = instance.problem.jobs.running[job]
        if outline.is_tabulated or is_running:
            work = self.variable_of_option(job, instance.modes.duration)
        else:
            work = model.new_int_var(1, max(latest - earliest, 1), "")
            model.add(work >= self.of_option(job, outline.shortest))
        size = model.new_int_var(0, latest - earliest, "") if instance.problem.resumable else work
        self.start.append(model.new_int_var(earliest, earliest if is_running else latest, ""))
        self.end.append(model.new_int_var(earliest, latest, ""))
        self.size.append(size)
        self.work.append(work)
        self.span.append(model.new_interval_var(self.start[job], size, self.end[job], ""))
        self.level.append(
            {k: model.new_int_var(*outline.levels(job, k), "") for k in outline.ranges}
        )

    def of_option(self, job: int, values: Ints) -> Any:
        """The value that goes with the job's option, as an expression."""
        options = self.instance.modes_of(job)
        return weighted(self.picked[options.start : options.stop], values[options].tolist())

    def variable_of_option(self, job: int, values: Ints) -> Any:
        own = values[self.instance.modes_of(job)].tolist()
        variable = self.model.new_int_var_from_domain(cp_model.Domain.from_values(own), "")
        if len(set(own)) > 1:
            self.model.add(variable == self.of_option(job, values))
        return variable

    def any_of(self, options: Any) -> Any:
        """A literal that says whether one of these options, all of one job, is picked."""
        if (key := tuple(map(int, options))) not in self._literals:
            literal = self.picked[key[0]] if len(key) == 1 else self.model.new_bool_var("")
            if len(key) != 1:
                self.model.add(literal == sum(self.picked[option] for option in key))
            self._literals[key] = literal
        return self._literals[key]

    def by_job(self, options: Ints) -> dict[int, Ints]:
        """These options, which are in order, under their jobs."""
        self.outline.check_time()
        jobs, first = np.unique(self.instance.modes.job[options], return_index=True)
        return dict(zip(jobs.tolist(), np.split(options, first[1:]), strict=False))

    def on_group(self, group: int) -> dict[int, Ints]:
        return self.by_job(np.flatnonzero(self.instance.modes.group == group))

    def span_if(self, job: int, options: Ints) -> Any:
        """The job's interval, present if one of these options is picked."""
        if len(options) == len(self.instance.modes_of(job)):
            return self.span[job]
        if len(options) == 1 and self.outline.is_tabulated and not self.instance.problem.resumable:
            duration = int(self.instance.modes.duration[options[0]])
            return self.model.new_optional_fixed_size_interval_var(
                self.start[job], duration, self.picked[options[0]], ""
            )
        times = self.start[job], self.size[job], self.end[job]
        return self.model.new_optional_interval_var(*times, self.any_of(options), "")

    def times_work(self, rates: Floats, name: str | None = None) -> Sum:
        """The sum of each job's rate, given by option or as the range `name`, times its work."""
        model, modes = self.model, self.instance.modes
        if self.outline.is_tabulated:
            return Sum(self.picked, rates * modes.duration, 1)
        if name is not None and (ranged := self.outline.ranged_amount(name)):
            most = self.horizon * len(self.instance.problem.choices[ranged.choice].values)
            products = [model.new_int_var(0, most, "") for _ in self.work]
            for product, level, work in zip(products, self.level, self.work, strict=True):
                model.add_multiplication_equality(product, [level[ranged.choice], work])
            weights = np.repeat([ranged.lowest, ranged.step], len(products))
            return Sum(self.work + products, weights, most)
        worked = [model.new_int_var(0, self.horizon, "") for _ in self.picked]
        for ticks, picked, job in zip(worked, self.picked, modes.job.tolist(), strict=True):
            model.add(ticks >= self.work[job]).only_enforce_if(picked)
        return Sum(worked, rates, self.horizon)

    def at_most(self, total: Sum, limit: float) -> None:
        """Weights that are not round are rounded down, far into their digits."""
        worst = max(float(total.weights.sum()) * total.largest, 1e-300)
        if limit < worst:
            unit = amount_unit(np.append(total.weights, 0.0))
            is_round = unit.divides(total.weights) and worst / unit.step < _LARGEST_SUM
            step = unit.step if is_round else worst / _LARGEST_SUM
            weights = (np.rint if is_round else np.floor)(total.weights / step).astype(np.int64)
            most = max(int(np.floor(limit / step * (1 + 1e-15))), -1)
            self.model.add(weighted(total.variables, weights.tolist()) <= most)

    def hint(self, plan: Plan) -> None:
        hinted: list[tuple[list[Any], Any]] = [(self.start, plan.start), (self.end, plan.end)]
        if not len(self.outline.follows):
            chosen = np.isin(np.arange(len(self.picked)), self.instance.locate(plan.modes))
            hinted += [(self.picked, chosen), (self.work, plan.modes.duration)]
        for k in self.outline.ranges:
            hinted.append(([level[k] for level in self.level], plan.modes.setting[:, k]))
        for variables, values in hinted:
            for variable, value in zip(variables, values.tolist(), strict=True):
                self.model.add_hint(variable, value)

    def offer(self, solver: Any) -> None:
        def values(variables: Any) -> Ints:
            return np.array([solver.value(variable) for variable in variables], np.int64)

        level = np.array([values(level.values()) for level in self.level])
        option = np.flatnonzero(values(self.picked))
        self.outline.offer(option, level, values(self.start), values(self.end))


def jobs_wait_for_predecessors(shop: IntervalModel) -> None:
    pairs = shop.instance.problem.jobs.precedences.tolist()
    for (earlier, later), lag in zip(pairs, shop.instance.lag.tolist(), strict=True):
        shop.model.add(shop.end[earlier] + lag <= shop.start[later])


def jobs_meet_deadlines(shop: IntervalModel) -> None:
    """A window is never empty, even where a deadline leaves none."""
    deadline = shop.instance.moments(shop.instance.problem.jobs.deadline, down=True)
    for job in np.flatnonzero(deadline < shop.outline.latest).tolist():
        shop.model.add(shop.end[job] <= max(int(deadline[job]), -1))


def machines_run_one_job_at_a_time(shop: IntervalModel) -> None:
    for group, machines in enumerate(
        () if "shared" in shop.instance.rules else shop.instance.groups
    ):
        users = shop.on_group(group)
        spans = [shop.span_if(job, options) for job, options in users.items()]
        if len(machines) == 1:
            shop.model.add_no_overlap(spans)
        elif len(spans) > len(machines):
            shop.model.add_cumulative(spans, [1] * len(spans), len(machines))
            _milestones_find_a_free_machine(shop, users, len(machines))


def _milestones_find_a_free_machine(
    shop: IntervalModel, users: dict[int, Ints], count: int
) -> None:
    """A cumulative constraint ignores jobs of no length. With very many, this is left out."""
    model, duration = shop.model, shop.instance.modes.duration
    milestones = {
        job: own[duration[own] == 0] for job, own in users.items() if not duration[own].all()
    }
    for job, options in (
        milestones.items() if len(milestones) * len(users) < _MILESTONE_PAIRS else ()
    ):
        inside = []
        for other in users.keys() - {job}:
            before, after, within = (model.new_bool_var("") for _ in range(3))
            model.add(shop.end[other] <= shop.start[job]).only_enforce_if(before)
            model.add(shop.start[other] >= shop.start[job]).only_enforce_if(after)
            model.add_bool_or([before, after, within, ~shop.any_of(users[other])])
            inside.append(within)
        model.add(sum(inside) < count).only_enforce_if(shop.any_of(options))


def demands_fit_resources(shop: IntervalModel) -> None:
    """Amounts too fine for CP-SAT are rounded down."""
    instance, needs = shop.instance, needs_of(shop.instance)
    option = np.repeat(np.arange(len(shop.picked)), np.diff(needs.first_need))
    names = list(instance.problem.capacity)
    largest = min(_LARGEST_SIZE, _LARGEST_SUM / (shop.horizon + 1) / (instance.n_jobs + 1))
    for resource, size in enumerate(needs.size.tolist()):
        coarse, own = int(np.ceil(size / max(largest, 1))), needs.resource == resource
        amount = np.bincount(option[own], needs.amount[own] // coarse, len(shop.picked))
        users = shop.by_job(option[own])
        if resource < len(names) and (ranged := shop.outline.ranged_amount(names[resource])):
            unit = instance.gauges[resource].step * coarse * (1 - 1e-13)
            lowest, step = int(ranged.lowest / unit), int(ranged.step / unit)
            spans, demands = shop.span, [lowest + step * own[ranged.choice] for own in shop.level]
        else:
            spans = [shop.span_if(job, options) for job, options in users.items()]
            demands = [
                _demand(shop, job, own, amount.astype(np.int64)) for job, own in users.items()
            ]
        if size == 1:
            shop.model.add_no_overlap(spans)
        else:
            shop.model.add_cumulative(spans, demands, size // coarse)


def _demand(shop: IntervalModel, job: int, options: Ints, amount: Ints) -> Any:
    same = (amount[options] == amount[options[0]]).all()
    return int(amount[options[0]]) if same else shop.variable_of_option(job, amount)


def spending_fits_budgets(shop: IntervalModel) -> None:
    instance, modes = shop.instance, shop.instance.modes
    for k, name in enumerate([*instance.problem.budget, *instance.problem.total]):
        limit, ranged = float(instance.budget[k]), shop.outline.ranged_amount(name)
        if k < len(instance.problem.budget):
            shop.at_most(shop.times_work(modes.rate[:, k], name), limit)
        elif ranged:
            levels = [level[ranged.choice] for level in shop.level]
            largest = len(instance.problem.choices[ranged.choice].values)
            total = Sum(levels, np.full(len(levels), ranged.step), largest)
            shop.at_most(total, limit - ranged.lowest * len(levels))
        else:
            shop.at_most(Sum(shop.picked, modes.amount[:, k], 1), limit)


def jobs_work_in_open_time(shop: IntervalModel) -> None:
    """Closed times past the outline's `closed_until` are left out."""
    instance, model, closed = shop.instance, shop.model, shop.instance.closed
    if closed is None:
        return
    calendar = closed.of_kind[instance.kinds[instance.modes.group]]
    lasts = instance.modes.duration > 0
    for job in shop.outline.jobs():
        options = np.array(instance.modes_of(job))
        clock = shop.clock[job] = tuple(model.new_int_var(0, shop.horizon, "") for _ in range(2))
        model.add(clock[1] - clock[0] == shop.work[job])
        model.add(shop.size[job] == 0).only_enforce_if(shop.any_of(options[~lasts[options]]))
        for own in np.unique(calendar[options[lasts[options]]]).tolist():
            here = shop.any_of(options[lasts[options] & (calendar[options] == own)])
            kind = int(np.argmax(closed.of_kind == own))
            _follow_calendar(shop, job, here, *closed.windows(kind))


def _follow_calendar(shop: IntervalModel, job: int, here: Any, closes: Ints, opens: Ints) -> None:
    """A literal for each closed time says whether a job's start is past it, and one for its end."""
    model, outline = shop.model, shop.outline
    gone = opens <= outline.earliest[job]
    kept = ~gone & (closes < outline.latest[job]) & (opens <= outline.closed_until)
    lengths, pasts = (opens - closes)[kept].tolist(), []
    for is_end, time in enumerate((shop.start[job], shop.end[job])):
        if not is_end or shop.instance.problem.resumable:
            pasts = [model.new_bool_var("") for _ in lengths]
        for past, start, end in zip(
            pasts, closes[kept].tolist(), opens[kept].tolist(), strict=True
        ):
            model.add(time >= end + is_end).only_enforce_if([here, past])
            model.add(time < start + is_end).only_enforce_if([here, ~past])
        passed = int((opens - closes)[gone & (opens <= outline.closed_until)].sum()) + weighted(
            pasts, lengths
        )
        model.add(shop.clock[job][is_end] == time - passed).only_enforce_if(here)
