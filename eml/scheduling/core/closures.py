"""Write each machine's closed times out in ticks, as far ahead as a schedule may need."""

import numpy as np

from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import ClosedTimes, Instance
from eml.scheduling.core.kernels.calendars import Calendars
from eml.scheduling.objectives import NEVER
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.rules import MOST_WINDOWS, Closed, merged
from eml.scheduling.units import Unit

_LEAST_OPEN = 0.02  # the share of time for which a machine is taken to be open, at least
_WINDOWS_IN_ALL = 1_000_000


def closed_times(problem: Problem, tick: Unit, origin: int, serial: float) -> ClosedTimes | None:
    """`serial` is the time that the jobs take one after another."""
    if (closed := problem.closed) is None:
        return None
    n_machines = 1 if problem.machines is None else len(problem.machines.names)
    labels = closed.calendars(n_machines)[closed.first]
    _, kinds, of_kind = np.unique(labels, return_index=True, return_inverse=True)
    until = _horizon(problem, closed, serial, closed.first[kinds])
    windows = []
    for kind in kinds.tolist():
        start, end = closed.windows(kind, min(until, 1e300))
        farthest = tick.step * (NEVER // 4)
        closes = np.maximum(tick.down(np.clip(start, -farthest, farthest)) - origin, 0)
        opens = tick.up(np.clip(end, -farthest, farthest)) - origin
        windows.append(merged(closes[opens > closes], opens[opens > closes]))
    horizon = int(tick.down(until)) - origin if until < np.inf else NEVER
    return ClosedTimes(calendars_of(windows), of_kind, horizon)


def check_open_long_enough(instance: Instance) -> None:
    """Name a job that is longer than any open stretch of the machines that it may use."""
    closed, problem, modes = instance.closed, instance.problem, instance.modes
    if closed is None or problem.closed is None or closed.horizon == NEVER:
        return
    longest = np.full(len(closed.of_kind), NEVER)
    for kind, machine in enumerate(problem.closed.first.tolist()):
        closes, opens = closed.windows(kind)
        own = np.isin(problem.closed.machine, (-1, machine))
        if len(closes) and np.isfinite(problem.closed.every[own]).any():
            longest[kind] = (closes - np.append(0, opens[:-1])).max()
    stretch = longest[instance.kinds[modes.group]]
    needed = (
        modes.duration if instance.tabulated and not problem.resumable else np.sign(modes.duration)
    )
    for job in np.flatnonzero(instance.least(needed > stretch)):
        lasts, most = instance.least(modes.duration)[job], stretch[modes.job == job].max()
        remedy = (
            "Correct the closed times" if not most else "Let it pause (--resumable), or split it"
        )
        raise NoSchedule(
            f"Job {problem.jobs.names[job]} lasts {instance.tick.value(lasts):g}, but no machine "
            f"that it may use stays open for more than {instance.tick.value(most):g}. {remedy}.",
            proven=True,
        )


def calendars_of(windows: list[tuple[np.ndarray, np.ndarray]]) -> Calendars:
    closes = [np.append(-1, own) for own, _ in windows]
    opens = [np.append(-1, own) for _, own in windows]
    clocks = [end - np.cumsum(end - start) for start, end in zip(closes, opens, strict=True)]
    return Calendars(
        first_window=np.cumsum([0, *map(len, closes)]),
        closes=_joined(closes),
        opens=_joined(opens),
        clock=_joined(clocks),
    )


def _joined(parts: list[np.ndarray]) -> Ints:
    return np.concatenate([np.zeros(0), *parts], dtype=np.int64, casting="unsafe")


def _horizon(problem: Problem, closed: Closed, serial: float, machines: Ints) -> float:
    """Time enough for the jobs one by one, each waiting out a repeat; or as much as can be held."""
    jobs, repeating = problem.jobs, np.isfinite(closed.every)
    if not repeating.any():
        return np.inf
    dates = np.concatenate([jobs.release, closed.end, jobs.due[np.isfinite(jobs.due)]])
    wanted = (
        dates.max() + serial / _LEAST_OPEN + 2 * (len(jobs) + 1) * closed.every[repeating].max()
    )
    most = 0.9 * min(MOST_WINDOWS, _WINDOWS_IN_ALL / len(machines))
    for machine in machines.tolist():
        if (own := repeating & np.isin(closed.machine, (-1, machine))).any():
            rate = (1 / closed.every[own]).sum()
            wanted = min(wanted, closed.start[own].min() + most / rate)
    return float(wanted)
