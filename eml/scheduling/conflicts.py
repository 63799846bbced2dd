"""Say which jobs and rules are in conflict, where a problem has no schedule.

Deadlines and limits are dropped for as long as what remains is proven to have no schedule. The
other rules are then dropped one at a time, and those whose absence makes room are named too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from eml.anytime import Budget
from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats
from eml.scheduling import solving
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.restricting import only
from eml.scheduling.ways import Ways, ways_of

Demand = tuple[str, Any]  # ("deadline", a job), ("budget", a column) or ("total", a column)
_ONE_TRIAL = 0.3  # seconds
_MOST_NAMED = 12


def explained(
    problem: Problem, failure: NoSchedule, seconds: float, settings: dict[str, Any]
) -> NoSchedule:
    """`failure`, or a like error that says more."""
    trials = _Trials(problem, Budget().within(seconds), settings | {"progress": None})
    if message := _late_chain(problem, _shortest(problem)):
        return NoSchedule(message, proven=True)
    dated = np.flatnonzero(np.isfinite(problem.jobs.deadline))
    dated = dated[np.argsort(-problem.jobs.deadline[dated], kind="stable")]
    demands: list[Demand] = [("budget", name) for name in problem.budget]
    demands += [("total", name) for name in problem.total]
    demands += [("deadline", job) for job in dated.tolist()]
    if not failure.proven:
        return _not_found(trials, failure) if len(dated) else failure
    if len(demands) == 1 and not problem.rules & {"deadline", "closed", "running", "custom"}:
        return failure  # the search has named the one limit
    demands = trials.fewest(demands)
    narrow = trials.under(demands)
    causes = [name for name, relaxed in _relaxations(narrow) if trials.has_schedule(relaxed)]
    return NoSchedule(_message(problem, narrow, demands, causes), proven=True)


class _Trials:
    """Short searches that ask only whether there is a schedule."""

    def __init__(self, problem: Problem, budget: Budget, settings: dict[str, Any]) -> None:
        self.problem, self.budget, self.settings = problem, budget, settings

    @property
    def left(self) -> float:
        return self.budget.left

    def has_schedule(self, problem: Problem) -> bool | None:
        for seconds in (0.0, _ONE_TRIAL, 4 * _ONE_TRIAL):
            if self.left <= seconds:
                break
            try:
                solving.solve(problem, seconds, **self.settings)
            except NoSchedule as failure:
                if failure.proven:
                    return False
            except EmlError:
                break
            else:
                return True
        return None

    def under(self, demands: list[Demand]) -> Problem:
        """The problem with these demands alone, and without the jobs that cannot bear on them."""
        problem, jobs = self.problem, self.problem.jobs
        dated = np.zeros(len(jobs), bool)
        dated[[job for kind, job in demands if kind == "deadline"]] = True
        narrow = replace(
            problem,
            jobs=replace(jobs, deadline=np.where(dated, jobs.deadline, np.inf)),
            budget={n: v for n, v in problem.budget.items() if ("budget", n) in demands},
            total={n: v for n, v in problem.total.items() if ("total", n) in demands},
        )
        # A further job can shorten others, by its effect on the model or as a cheap changeover.
        all_matter = narrow.budget or narrow.total or problem.derived or problem.setup is not None
        kept = _with_predecessors(problem, dated | jobs.running)
        return only(narrow, kept | bool(all_matter or problem.constrain or not kept.any()))

    def fewest(self, demands: list[Demand]) -> list[Demand]:
        """Drop blocks of demands, ever smaller, while the rest still have no schedule."""
        size = len(demands)
        while size and self.left:
            place = 0
            while place < len(demands) and self.left:
                rest = demands[:place] + demands[place + size :]
                if self.has_schedule(self.under(rest)) is False:
                    demands = rest
                else:
                    place += size
            size = min((size + 1) // 2, len(demands)) if size > 1 else 0
        return demands


def _with_predecessors(problem: Problem, kept: Bools) -> Bools:
    kept, after = kept.copy(), problem.jobs.after
    for job in problem.jobs.topological[::-1].tolist():
        if kept[job]:
            kept[list(after[job])] = True
    return kept


def _shortest(problem: Problem, ways: Ways | None = None) -> Floats:
    """The least that each job can last; 0 where that depends on the schedule."""
    if problem.is_continuous:
        return np.zeros(len(problem.jobs))
    ways = ways or ways_of(problem)
    first = np.unique(ways.job, return_index=True)[1]
    return np.minimum.reduceat(np.maximum(problem.predict(ways.rows), 0.0), first)


def _late_chain(problem: Problem, shortest: Floats) -> str | None:
    """A deadline that is missed even with every machine free."""
    jobs = problem.jobs
    start, cause = jobs.release.tolist(), [-1] * len(jobs)
    lags = iter(jobs.lag.tolist())
    waits = [[(earlier, next(lags)) for earlier in own] for own in jobs.after]
    for job in jobs.topological.tolist():
        for earlier, lag in waits[job]:
            if (ready := start[earlier] + shortest[earlier] + lag) > start[job]:
                start[job], cause[job] = ready, earlier
        if (end := start[job] + shortest[job]) > jobs.deadline[job] + 1e-9 * abs(end):
            chain = [job]
            while cause[chain[-1]] >= 0:
                chain.append(cause[chain[-1]])
            names = _listed([jobs.names[k] for k in chain[:0:-1]])
            why = (
                f"waits for {names}"
                if names
                else f"cannot start before {_time(problem, start[job])}"
            )
            return (
                f"Job {jobs.names[job]} cannot meet its deadline of "
                f"{_time(problem, jobs.deadline[job])}: it {why} and lasts at least "
                f"{shortest[job]:.6g}, so it ends at {_time(problem, end)} at the earliest. "
                "Move the deadline, or leave the job out."
            )
    return None


def check_fits_between_closures(problem: Problem) -> None:
    """Refuse a job that may not pause, and is longer than any open stretch of its machines."""
    closed, jobs = problem.closed, problem.jobs
    if closed is None or problem.resumable or problem.is_continuous:
        return
    periods = closed.every[np.isfinite(closed.every)]
    until = max(closed.end.max(), jobs.release.max()) + 3 * periods.max(initial=0)
    ways, longest = ways_of(problem), np.zeros(len(jobs))
    shortest = _shortest(problem, ways)
    for kind in np.unique(ways.kind).tolist():
        starts, ends = closed.windows(kind, until)
        own = np.unique(ways.job[ways.kind == kind])
        repeats = np.isin(closed.machine[np.isfinite(closed.every)], (-1, closed.first[kind])).any()
        # The longest open stretch from each window's end on, and the one that a release falls in.
        stretch = np.append(starts[1:] - ends[:-1], 0.0 if repeats else np.inf)
        place = np.searchsorted(ends, jobs.release[own], side="right")
        first = np.append(starts, np.inf)[place] - jobs.release[own]
        ahead = np.append(np.maximum.accumulate(stretch[::-1])[::-1], np.inf)[place]
        longest[own] = np.maximum(
            longest[own], np.where(jobs.running[own], first, np.maximum(first, ahead))
        )
    for job in np.flatnonzero(shortest > np.maximum(longest, 0) * (1 + 1e-9)):
        lasts = "is running, and still needs" if jobs.running[job] else "lasts at least"
        raise NoSchedule(
            f"Job {jobs.names[job]} {lasts} {shortest[job]:.6g}, but the closed times leave it at "
            f"most {max(longest[job], 0):.6g} at a stretch. Let jobs pause (--resumable), or "
            "shorten the closed times.",
            proven=True,
        )


def _relaxations(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """Each rule other than the demands, in words, and the problem without it."""
    jobs = problem.jobs
    if problem.constrain is not None:
        yield "your own constraints", replace(problem, constrain=None)
    for name, limit in problem.capacity.items():
        ample = {**problem.capacity, name: limit * len(jobs)}
        yield f"the capacity of {limit:g} {name}", replace(problem, capacity=ample)
    for name in problem.exclusive:
        shared = _idle_choices_kept(problem, name)
        yield f"each {name} doing one job at a time", shared
    if problem.closed is not None:
        yield "the closed times", replace(problem, closed=None, resumable=False)
    if problem.setup is not None:
        yield "the changeovers", replace(problem, setup=None)
    if len(jobs.precedences):
        loose = replace(jobs, after=((),) * len(jobs), lag=np.zeros(0))
        yield "the precedences", replace(problem, jobs=loose)
    if np.ptp(jobs.release) and not jobs.running.any():
        early = np.full(len(jobs), jobs.release.min())
        yield "the releases", replace(problem, jobs=replace(jobs, release=early, since=early))


def _idle_choices_kept(problem: Problem, name: str) -> Problem:
    """The problem without one exclusive column, and without a choice that served only that."""
    exclusive = tuple(other for other in problem.exclusive if other != name)
    try:
        return replace(problem, exclusive=exclusive)
    except EmlError:
        choices = tuple(choice for choice in problem.choices if choice.name != name)
        return replace(problem, exclusive=exclusive, choices=choices)


def _message(problem: Problem, narrow: Problem, demands: list[Demand], causes: list[str]) -> str:
    jobs = problem.jobs
    dated = [job for kind, job in demands[::-1] if kind == "deadline"]
    wanted = [
        f"the {kind} of {getattr(problem, kind)[name]:g} on {name}"
        for kind, name in demands
        if kind != "deadline"
    ]
    if dated:
        each = [f"{jobs.names[job]} (by {_time(problem, jobs.deadline[job])})" for job in dated]
        wanted.insert(0, f"the deadline{'s of jobs' if dated[1:] else ' of job'} {_listed(each)}")
    if running := [jobs.names[job] for job in np.flatnonzero(jobs.running)]:
        causes = [*causes, f"the running job(s) {_listed(running)}"]
    if narrow.machines is not None and (len(demands) > 1 or not causes):
        kinds = np.unique(ways_of(narrow).kind)
        usable = np.array(narrow.machines.names, object)[np.isin(narrow.machines.kind, kinds)]
        causes = [*causes, f"the machine{'s' * (len(usable) > 1)} {_listed(list(usable))}"]
    given = "; ".join(causes)
    if not wanted:
        return f"No schedule is possible with {given or 'these rules'}. Relax one of them."
    together = " together" if len(demands) > 1 else ""
    return (
        f"No schedule meets {' and '.join(wanted)}{together}{given and ', given '}{given}. "
        "Relax one of these, or leave a job out."
    )


def _not_found(trials: _Trials, failure: NoSchedule) -> NoSchedule:
    """With no proof, name the jobs that the least late plan still leaves late."""
    problem, jobs = trials.problem, trials.problem.jobs
    never, each = np.full(len(jobs), np.inf), np.arange(len(jobs))
    soft = replace(
        jobs, deadline=never, due=jobs.deadline, weight=0 * jobs.weight + 1, order=each, orders=None
    )
    try:
        closest = solving.solve(
            replace(problem, jobs=soft, objective="tardiness", penalty=None),
            0.7 * trials.left,
            **trials.settings,
        )
    except EmlError:
        return failure
    over = closest.timeline.late_by
    if not (late := [job for job in np.argsort(-over).tolist() if over[job] > 0]):
        return failure
    missed = _listed([f"{jobs.names[job]} ({over[job]:.6g} late)" for job in late])
    proven = closest.bound > 0
    verdict = (
        "No schedule meets" if proven else "No schedule was found in the time given that meets"
    )
    return NoSchedule(
        f"{verdict} every deadline. The closest misses those of {missed}. Move those deadlines"
        f"{', add resources' if proven else ', raise --time-limit'}, or leave jobs out.",
        proven=proven,
    )


def _time(problem: Problem, moment: float) -> str:
    calendar = problem.jobs.calendar
    return f"{moment:.10g}" if calendar is None else str(calendar.dates([moment])[0])


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(str, names[:_MOST_NAMED])) + more
