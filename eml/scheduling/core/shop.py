"""Lay an instance out as the annealing kernel's arrays."""

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core import kernels
from eml.scheduling.core.instance import Instance, Plan, distinct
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


def _flat_surface(instance: Instance) -> Surface:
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
    surface, modes = _flat_surface(instance), instance.modes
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


def _durations(instance: Instance, rows: pd.DataFrame, coordinates: Floats) -> Ints:
    """The kernel counts starts in ticks and positions from 0; the model does not."""
    problem, context = instance.problem, {}
    for rule, values in zip(problem.derived, coordinates.T, strict=True):
        is_start = rule.quantity == "start"
        context[rule.name] = instance.time(values) if is_start else values + (not rule.attribute)
    return problem.ticks(problem.predict(rows.assign(**context)), instance.tick)
