"""The bound from each job alone: as early, as fast and as cheap as the jobs before it allow."""

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Instance
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState


def bound(state: SearchState, budget: Budget) -> None:
    instance = state.relaxed
    job, earliest = instance.modes.job, earliest_ends(instance)
    latest = latest_ends(instance)[job]
    in_time = earliest <= latest
    if instance.least(~in_time).any():
        return state.best.prove_infeasible()
    # Each job's cost is linear on either side of its due date.
    ends = [earliest]
    if not instance.is_regular:
        dues = instance.targets.due[job], instance.targets.due_up[job]
        ends += [np.clip(np.where(due < NEVER, due, 0), earliest, latest) for due in dues]
    cost = np.min([end_cost(instance, job, end) for end in ends], axis=0) + instance.mode_cost
    state.raise_part("jobs", float(instance.least(np.where(in_time, cost, np.inf)).sum()))
    state.raise_part("makespan", float(instance.least(np.where(in_time, earliest, NEVER)).max()))
    if instance.problem.setup is not None:
        state.raise_part("setup", _least_changeovers(instance))


def end_cost(instance: Instance, job: Ints, end: Ints | Floats) -> Floats:
    """The least that these ends can cost. An order may end later than the job with its weight."""
    if "order_ends" not in instance.rules or instance.is_regular:
        return instance.end_cost(job, end)
    dues = instance.targets.due[job], instance.targets.due_up[job]
    later = [np.maximum(end, np.where(due < NEVER, due, 0)) for due in dues]
    return np.min([instance.end_cost(job, own) for own in (end, *later)], axis=0)


def earliest_ends(instance: Instance) -> Ints:
    """Of each mode."""
    return instance.heads[instance.modes.job] + instance.modes.duration


def latest_ends(instance: Instance) -> Ints:
    """Of each job, from the user's deadlines."""
    deadline = instance.moments(instance.problem.jobs.deadline, down=True)
    if "deadline" not in instance.rules:
        return deadline
    return instance.latest_ends(deadline, instance.least(instance.modes.duration))


def _least_changeovers(instance: Instance) -> float:
    """Each family is changed to once at least, but for those that the machines begin with."""
    assert instance.problem.setup is not None
    families = np.unique(instance.problem.setup.family)
    times = instance.changeover.min(axis=0)[np.ix_(families, families)].astype(float)
    np.fill_diagonal(times, np.inf)
    return float(np.sort(times.min(axis=0))[: -instance.first_machine[-1]].sum())
