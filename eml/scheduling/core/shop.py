"""Lay an instance out as the kernels' arrays, and time an order of jobs exactly."""

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core import kernels
from eml.scheduling.core.instance import Instance, Modes, Plan, distinct
from eml.scheduling.core.kernels import Floor, Shop, Solution, Surface
from eml.scheduling.jobs import numbers

_SURFACE_SAMPLES = 60_000
_QUANTITIES = {"start": kernels.START, "position": kernels.POSITION, "total": kernels.TOTAL}


def ints(values: object) -> Ints:
    """A writable, contiguous copy: any other array would be a new type to compile for."""
    return np.array(values, np.int64, order="C")


def shop_of(instance: Instance) -> Shop:
    jobs, modes = instance.problem.jobs, instance.modes
    earlier, later = jobs.precedences.T
    return Shop(
        release=ints(instance.release),
        reference=ints(instance.reference),
        weight=np.array(jobs.weight),
        first_predecessor=ints(np.searchsorted(later, np.arange(len(jobs) + 1))),
        predecessor=ints(earlier),
        first_mode=ints(instance.first_mode),
        first_machine=ints(instance.first_machine),
        group=ints(modes.group),
        shape=ints(distinct(modes.group, *modes.setting.T)[1]),
        duration=ints(modes.duration),
        demand=ints(modes.demand),
        rate=ints(modes.rate),
        penalty=ints(modes.penalty),
        capacity=ints(instance.capacity),
        budget=ints(instance.budget),
        makespan=instance.makespan,
    )


def empty_floor(instance: Instance) -> Floor:
    machines, axes = instance.first_machine[-1], len(instance.problem.derived)
    return Floor(
        free_at=np.zeros(machines, np.int64),
        served=np.zeros(machines, np.int64),
        total=np.zeros((machines, axes)),
        used=np.zeros(len(instance.capacity), np.int64),
        running=np.zeros(instance.n_jobs, np.int64),
    )


def solution_of(order: Ints, mode: Ints) -> Solution:
    return Solution(ints(order), ints(mode), *np.zeros((3, len(order)), np.int64))


def flat_surface(instance: Instance) -> Surface:
    """The axes of the response surface, with nothing sampled on them."""
    derived, table = instance.problem.derived, instance.problem.jobs.table
    attribute = np.zeros((instance.n_jobs, len(derived)))
    for axis, rule in enumerate(derived):
        if rule.attribute is not None:
            attribute[:, axis] = numbers(table, rule.attribute)
    quantity, none = ints([_QUANTITIES[rule.quantity] for rule in derived]), ints([])
    return Surface(np.zeros((0, 0)), none, quantity, np.zeros(0), none, none, attribute)


def sampled_surface(instance: Instance, plan: Plan) -> Surface:
    """Durations on a grid that reaches half as far again as `plan` does along each axis."""
    surface, modes = flat_surface(instance), instance.modes
    if not instance.problem.derived:
        return surface
    first, row = distinct(modes.job, instance.kinds[modes.group], *modes.setting.T)
    most = int(np.clip((_SURFACE_SAMPLES / len(first)) ** (1 / len(surface.quantity)), 2, 200))
    axes = [_axis(surface, axis, plan, most) for axis in range(len(surface.quantity))]
    grid = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*axes, indexing="ij")])
    rows = instance.rows(modes.take(first))[instance.problem.columns]
    repeated = rows.iloc[np.repeat(np.arange(len(rows)), len(grid))]
    samples = _durations(instance, repeated, np.tile(grid, (len(rows), 1)))
    points = ints([len(axis) for axis in axes])
    return surface._replace(
        samples=samples.reshape(len(rows), -1).astype(float),
        row=ints(row),
        step=np.array([axis[1] for axis in axes], float),
        points=points,
        stride=ints(len(grid) // np.cumprod(points)),
    )


def _axis(surface: Surface, axis: int, plan: Plan, most: int) -> Floats:
    if surface.quantity[axis] == kernels.START:
        return np.linspace(0, 1.5 * plan.start.max() + plan.modes.duration.max(), most)
    if surface.quantity[axis] == kernels.POSITION:
        reach = min(int(1.5 * np.bincount(plan.machine).max()) + 2, len(plan.start))
        return np.linspace(0, reach, min(most, reach + 1))
    totals = np.bincount(plan.machine, surface.attribute[:, axis])
    return np.linspace(0, 1.5 * totals.max() or 1.0, most)


def derived_values(instance: Instance, coordinates: Floats) -> Floats:
    """The model's inputs for the kernels' coordinates, a column an axis."""
    values = coordinates.copy()
    for axis, rule in enumerate(instance.problem.derived):
        if rule.quantity == "start":
            values[:, axis] = instance.time(coordinates[:, axis])
        elif rule.quantity == "position":
            values[:, axis] += 1
    return values


def _durations(instance: Instance, rows: pd.DataFrame, coordinates: Floats) -> Ints:
    problem, values = instance.problem, derived_values(instance, coordinates)
    context = {rule.name: values[:, axis] for axis, rule in enumerate(problem.derived)}
    return problem.ticks(problem.predict(rows.assign(**context)), instance.tick)


def timed(instance: Instance, modes: Modes, order: Ints, earliest: Ints | None = None) -> Plan:
    """Schedule the jobs in `order`, each in its row of `modes`, with the model's own durations."""
    surface, floor = flat_surface(instance), empty_floor(instance)
    runtime, rules = instance.problem.runtime, instance.problem.derived
    predict = None
    if runtime is not None and kernels.START in surface.quantity:
        predict = runtime.completing(instance.rows(modes), [rule.name for rule in rules])
    elif rules:  # no input depends on the timing, so one batch gives all durations
        coordinates = _crowding(surface, modes.group, order)
        modes = modes._replace(duration=_durations(instance, instance.rows(modes), coordinates))
    shop, plan = shop_of(instance.with_modes(modes)), solution_of(order, np.arange(len(order)))
    if earliest is not None:
        shop = shop._replace(release=np.maximum(shop.release, earliest))
    kernels.add_totals(shop, surface, floor, plan)
    clock = busy = 0
    for job in order.tolist():
        busy = kernels.find_start(shop, floor, plan, job, clock, busy)
        if predict is not None:
            at = [kernels.coordinate(surface, floor, plan, job, a) for a in range(len(rules))]
            predicted = predict(job, derived_values(instance, np.array([at]))[0])
            shop.duration[job] = instance.problem.ticks(predicted, instance.tick)
        plan.end[job] = plan.start[job] + shop.duration[job]
        clock = plan.start[job] if len(shop.capacity) else 0
        busy = kernels.occupy(shop, floor, plan, job, clock, busy)
    return Plan(modes._replace(duration=shop.duration), plan.machine, plan.start)


def _crowding(surface: Surface, machine: Ints, order: Ints) -> Floats:
    """Each job's coordinates on axes of position and total."""
    ahead = np.zeros(len(order))
    ahead[order] = pd.Series(order).groupby(machine[order]).cumcount()
    totals = (np.bincount(machine, amount)[machine] for amount in surface.attribute.T)
    pairs = zip(surface.quantity, totals, strict=True)
    return np.column_stack([ahead if axis == kernels.POSITION else total for axis, total in pairs])
