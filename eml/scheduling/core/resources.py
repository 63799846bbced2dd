"""Shared capacities, the machines' own, and operators and tools, as one list of resources."""

import numpy as np

from eml.scheduling.core.instance import Instance
from eml.scheduling.core.kernels.profiles import Needs
from eml.scheduling.units import Gauge


def needs_of(instance: Instance) -> Needs:
    """The shared capacities come first, and keep their numbers."""
    modes, machines, sizes = instance.modes, instance.problem.machines, instance.capacity.tolist()
    resources = [np.broadcast_to(np.arange(len(sizes)), modes.demand.shape)]
    amounts = [modes.demand]
    for k, limits in enumerate({} if machines is None else machines.capacity.values()):
        limit, steps = limits[instance.kinds], np.zeros(len(modes.job), np.int64)
        size = np.zeros(len(limit), np.int64)
        for value in np.unique(limit):
            own = limit[modes.group] == value
            gauge = Gauge.of(np.append(modes.room[own, k], 0.0), float(value))
            steps[own], size[limit == value] = gauge.steps(modes.room[own, k]), gauge.size
        resources.append(len(sizes) + modes.group[:, None])
        amounts.append(steps[:, None])
        sizes += size.tolist()
    resource = np.hstack([*resources, len(sizes) + modes.held])
    amount = np.hstack([*amounts, modes.held >= 0])
    sizes += [1] * (modes.held.max(initial=-1) + 1)
    return Needs(
        first_need=np.append(0, np.cumsum((amount > 0).sum(axis=1))),
        resource=resource[amount > 0],
        amount=amount[amount > 0],
        size=np.array(sizes, np.int64),
    )
