"""The critical path: the chain of jobs, each held up by the one before, that sets the last end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eml.scheduling.timeline import Timeline
from eml.scheduling.ways import held

_CANDIDATES = 30  # jobs, among those that end last before another starts


class Step(NamedTuple):
    job: int
    waits_for: str  # what kept it from starting sooner


def critical_path(line: Timeline) -> list[Step]:
    """From the first job of the chain to the one that ends last."""
    jobs, blockers = line.problem.jobs, _Blockers(line)
    job, path, seen = int(line.end.argmax()), [], set()
    while job >= 0:
        seen.add(job)
        own = "running" if jobs.running[job] else "its release"
        own = own if jobs.release[job] > jobs.release.min() or jobs.running[job] else "nothing"
        options = [(float(jobs.release[job]), -1, own)]
        options += [option for option in blockers.of(job) if option[1] not in seen]
        ready, earlier, cause = max(options, key=lambda option: option[0])
        if line.start[job] - ready > 2 * line.resolution:
            if _closes_between(line, job, ready):
                cause = "a closed time" if earlier < 0 else f"{cause}, then a closed time"
            else:
                earlier, cause = -1, "nothing: it is planned later than it could start"
        path.append(Step(job, cause))
        job = earlier
    return path[::-1]


def _closes_between(line: Timeline, job: int, ready: float) -> bool:
    starts, ends = line.closed_times(int(line.kind[job]), rounded=True)
    return bool(((ends > ready) & (starts < line.start[job])).any())


class _Blockers:
    """For a job, the others that it may have waited for: (until when, which job, why)."""

    def __init__(self, line: Timeline) -> None:
        self.line, problem = line, line.problem
        self.by_end = np.argsort(line.end, kind="stable")
        self.ends = line.end[self.by_end]
        self.first_wait = np.cumsum([0, *map(len, problem.jobs.after)])
        self.tools = held(problem, line.rows)
        self.demand = {name: line.rows[name].to_numpy(float) for name in problem.capacity}

    def of(self, job: int) -> Iterator[tuple[float, int, str]]:
        line, problem = self.line, self.line.problem
        for place, earlier in enumerate(problem.jobs.after[job]):
            lag = problem.jobs.lag[self.first_wait[job] + place]
            yield line.end[earlier] + lag, earlier, "the job before it" + " and a lag" * bool(lag)
        is_shared = "shared" in problem.rules
        if problem.machines is not None and not is_shared and (earlier := line.previous[job]) >= 0:
            change = line.changeover[job]
            yield (
                line.end[earlier] + change,
                earlier,
                "its machine" + " and a changeover" * bool(change),
            )
        if not (is_shared or problem.exclusive or problem.capacity):
            return
        # What a job shares with others comes free when one of the latest to end does.
        last = np.searchsorted(self.ends, line.start[job], side="right")
        for earlier in self.by_end[max(last - _CANDIDATES, 0) : last][::-1].tolist():
            if is_shared and line.machine[earlier] == line.machine[job]:
                yield line.end[earlier], earlier, "room on its machine"
            for name, own, other in zip(
                problem.exclusive, self.tools[job], self.tools[earlier], strict=True
            ):
                if own == other >= 0:
                    yield line.end[earlier], earlier, f"its {name}"
            for name, demand in self.demand.items():
                if demand[job] and demand[earlier]:
                    yield line.end[earlier], earlier, f"free {name}"
