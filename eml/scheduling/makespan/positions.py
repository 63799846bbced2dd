"""Durations that depend on a job's position on its machine, as a table."""

import numpy as np

from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.state import SearchState

_MOST_ENTRIES = 1_000_000


def most_positions(instance: Instance) -> int:
    """The most jobs that one machine can be given."""
    modes = instance.modes
    return int(np.bincount(modes.group[distinct(modes.group, modes.job)[0]]).max())


def durations_by_position(state: SearchState) -> Ints:
    """(modes, positions) in ticks, from the model itself. A huge table is cut short."""
    return state.kept(_tabulated, lambda: _tabulated(state.instance))


def _tabulated(instance: Instance) -> Ints:
    problem, modes = instance.problem, instance.modes
    if not problem.derived:
        return modes.duration[:, None].copy()
    assert problem.runtime is not None
    rows, derived = instance.rows(modes), [rule.name for rule in problem.derived]
    fixed = [name for name in problem.runtime.features if name not in derived]
    if problem.planned is not None:
        fixed.append("job")
    first, same = distinct(0 * modes.job, *(rows[name].factorize()[0] for name in fixed))
    count = min(most_positions(instance), max(_MOST_ENTRIES // len(same), 2))
    position = np.tile(np.arange(1.0, count + 1), len(first))
    asked = rows.iloc[np.repeat(first, count)].assign(**dict.fromkeys(derived, position))
    return problem.ticks(problem.predict(asked), instance.tick).reshape(-1, count)[same]
