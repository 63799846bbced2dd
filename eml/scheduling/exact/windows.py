"""When each job must end in a schedule that can match the best plan."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.objectives import NEVER

if TYPE_CHECKING:
    from eml.scheduling.state import SearchState

_CLOSURES_IN_ALL = 4000  # pairs of a job and a closed time that an exact model holds
_GENEROUS = 10  # times the jobs, times their serial time: the longest horizon worth stating
_UNKNOWN_CONSTRAINTS = 1000  # times the serial time: the horizon under a user's own constraints


class TimeWindows(NamedTuple):
    latest: Ints
    cover_an_optimum: bool
    closed_until: int  # later closed times are left out, which only relaxes the problem


def time_windows(state: "SearchState") -> TimeWindows:
    instance, plan = state.instance, state.best.plan
    affordable, closed_until = _affordable(state), 0
    settled = int(instance.release.max())  # from then on, no job gains from waiting
    if not instance.is_regular:
        due = instance.targets.due_up
        settled = max(settled, int(due[due < NEVER].max(initial=0)))
    if (closed := instance.closed) is not None:
        calendars = closed.calendars
        most = max(_CLOSURES_IN_ALL // instance.n_jobs, 1) + len(calendars.first_window)
        reach = min(affordable.max(), 2 * max(plan.end.max(), settled))
        ends = np.sort(calendars.opens[calendars.closes < reach])[:most]
        closed_until = int(ends.max(initial=0))
    waits = int(instance.lag.sum()) + instance.n_jobs * int(instance.changeover.max(initial=0))
    typical = -instance.least(-instance.modes.duration)
    serial = max(settled, closed_until) + waits + int(typical.sum())
    serial = max(serial, int(plan.end.max()))
    if "custom" in instance.rules:
        serial *= _UNKNOWN_CONSTRAINTS
    if instance.tabulated:
        return TimeWindows(np.minimum(affordable, serial).astype(np.int64), True, closed_until)
    if state.longest is not None and "start" not in instance.rules:
        affordable = np.minimum(affordable, serial + state.longest.sum())
    generous = _GENEROUS * instance.n_jobs * serial
    latest = np.where(affordable <= generous, affordable, 2 * serial).astype(np.int64)
    return TimeWindows(latest, bool((affordable <= generous).all()), closed_until)


def _affordable(state: "SearchState") -> Floats:
    """From the deadlines, and from what one job's delay alone may cost."""
    instance, targets = state.instance, state.instance.targets
    latest = instance.moments(instance.problem.jobs.deadline, down=True).astype(float)
    weight = {"flow": targets.weight, "tardiness": targets.weight, "makespan": np.ones(1)}
    for name, reference in ("flow", targets.since), ("tardiness", targets.due), ("makespan", 0):
        most = instance.limits.get(name, np.inf)
        if name in instance.coefficients:
            most = min(most, state.best.value / instance.coefficients[name])
        slack = np.divide(
            most, weight[name], out=np.full(len(weight[name]), np.inf), where=weight[name] > 0
        )
        latest = np.minimum(latest, reference + np.floor(slack * (1 + 1e-12)))
    return -instance.along_chains(-latest, back=True)
