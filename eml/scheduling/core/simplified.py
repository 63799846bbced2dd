"""Simpler instances that no schedule can beat, for bounds and for priority rules."""

import numpy as np

from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.units import Gauge, allowance


def merged(instance: Instance) -> Instance:
    """The same modes, row for row, on as few resources as there can be.

    Like machines form one group. Machines that run several jobs pool their capacities.
    """
    modes, machines = instance.modes, instance.problem.machines
    if machines is None:
        return instance
    if machines.capacity:
        pools = zip(modes.room.T, machines.capacity.values(), strict=True)
        gauges = [
            Gauge.of(use, allowance(sizes[instance.kinds].sum(), use)) for use, sizes in pools
        ]
        steps = [gauge.steps(use) for gauge, use in zip(gauges, modes.room.T, strict=True)]
        pooled = modes._replace(
            group=0 * modes.group, demand=np.column_stack([modes.demand, *steps])
        )
        return instance.with_modes(pooled, groups=(), gauges=(*instance.gauges, *gauges))
    if len(instance.groups) == len(machines.attributes):
        return instance
    return instance.with_modes(
        modes._replace(group=instance.kinds[modes.group]),
        groups=tuple(
            np.split(np.concatenate(instance.groups), np.cumsum(np.bincount(instance.kinds))[:-1])
        ),
    )


def without_copies(instance: Instance) -> Instance:
    """Each mode once, where merging has made several the same."""
    modes = instance.modes
    uses = [*modes.demand.T, *modes.spend.T, modes.duration, modes.price]
    first = distinct(modes.entry, modes.group, *modes.setting.T, *uses)[0]
    return instance.with_modes(modes.take(np.sort(first)))


def with_open_ranges(instance: Instance) -> Instance:
    """A mode for each way to run a job but for its fine ranges, with the least that it can use."""
    if not instance.sampled:
        return instance
    problem, modes = instance.problem, instance.modes
    listed = [k for k, choice in enumerate(problem.choices) if not choice.step]
    # A job's first setting has each range at its lowest, and so the least of what the ranges are.
    modes = modes.take(np.sort(distinct(modes.entry, modes.group, *modes.setting.T[listed])[0]))
    unknown = {*problem.predicted, *problem.followers}

    def known(names: list[str]) -> np.ndarray:
        return np.array([name not in unknown for name in names], bool)

    spent = known([*problem.budget, *problem.total])
    return instance.with_modes(
        modes._replace(
            demand=modes.demand * known(list(problem.capacity)),
            room=modes.room * known(list(problem.machines.capacity) if problem.machines else []),
            rate=modes.rate * spent,
            amount=modes.amount * spent,
            price=modes.price * unknown.isdisjoint(problem.price),
        )
    )
