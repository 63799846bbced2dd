"""The terms of `objectives`, for CP-SAT. Each is at least its true value, and can equal it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eml.scheduling.exact.intervals import IntervalModel, Sum, weighted
from eml.scheduling.objectives import NEVER


def minimise(shop: IntervalModel) -> None:
    instance = shop.instance
    sums = {name: _TERMS[name](shop) for name in {**instance.coefficients, **instance.limits}}
    for name, limit in instance.limits.items():
        shop.at_most(sums[name], limit)
    total = Sum(shop.picked, instance.modes.penalty, 1)
    for name, coefficient in instance.coefficients.items():
        total = total.plus(sums[name]._replace(weights=coefficient * sums[name].weights))
    is_whole = not (total.weights % 1).any()
    weights = total.weights.astype(np.int64) if is_whole else total.weights
    shop.model.minimize(weighted(total.variables, weights.tolist()))


def _completions(shop: IntervalModel, jobs: np.ndarray) -> list[Any]:
    """The end that counts for each of these jobs: that of its order."""
    if "order_ends" not in shop.instance.rules:
        return [shop.end[job] for job in jobs]
    order, ends = shop.instance.problem.jobs.order, []
    for job in jobs:
        ends.append(shop.model.new_int_var(0, shop.horizon, ""))
        shop.model.add_max_equality(
            ends[-1], [shop.end[k] for k in np.flatnonzero(order == order[job])]
        )
    return ends


def _beyond(shop: IntervalModel, reference: np.ndarray, sign: int) -> Sum:
    """The weighted ticks by which each job ends after its reference, or with sign -1, before."""
    weight = shop.instance.targets.weight
    jobs = np.flatnonzero((weight > 0) & (reference < (shop.horizon if sign > 0 else NEVER)))
    largest = shop.horizon + int(np.abs(reference[jobs]).max(initial=0))
    ticks = [shop.model.new_int_var(0, largest, "") for _ in jobs]
    for own, end, since in zip(
        ticks, _completions(shop, jobs), reference[jobs].tolist(), strict=True
    ):
        shop.model.add_max_equality(own, [0, sign * (end - since)])
    return Sum(ticks, weight[jobs], largest)


def _late(shop: IntervalModel) -> Sum:
    weight, due = shop.instance.targets.weight, shop.instance.targets.due
    jobs = np.flatnonzero((weight > 0) & (due < shop.horizon))
    late = [shop.model.new_bool_var("") for _ in jobs]
    for is_late, end, date in zip(late, _completions(shop, jobs), due[jobs].tolist(), strict=True):
        shop.model.add(end <= date).only_enforce_if(~is_late)
    return Sum(late, weight[jobs], 1)


def _makespan(shop: IntervalModel) -> Sum:
    instance, model = shop.instance, shop.model
    least = min(int(shop.outline.best.bound), shop.horizon) if instance.makespan else 0
    makespan = model.new_int_var(least, shop.horizon, "")
    model.add_max_equality(makespan, shop.end)
    # Implied, but these rows give the linear relaxation the bound from work.
    on_machines = bool(instance.groups) and "shared" not in instance.rules
    if shop.outline.is_tabulated:
        count = len(instance.sizes) if on_machines else len(instance.capacity)
        for use, size in list(
            zip(instance.needs(instance.modes).T, instance.sizes.tolist(), strict=True)
        )[:count]:
            coarse = -(-size // 2**20)
            work = weighted(shop.picked, (use // coarse * instance.modes.duration).tolist())
            model.add(work <= size // coarse * makespan)
    elif on_machines:
        model.add(sum(shop.size) <= int(instance.first_machine[-1]) * makespan)
    return Sum([makespan], np.ones(1), shop.horizon)


_TERMS: dict[str, Callable[[IntervalModel], Sum]] = {
    "flow": lambda shop: _beyond(shop, shop.instance.targets.since, 1),
    "makespan": _makespan,
    "tardiness": lambda shop: _beyond(shop, shop.instance.targets.due, 1),
    "late": _late,
    "earliness": lambda shop: _beyond(shop, shop.instance.targets.due_up, -1),
    "setup": lambda shop: shop.changeovers,
    "cost": lambda shop: shop.times_work(shop.instance.modes.price),
}
