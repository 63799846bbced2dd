"""Forecasts that follow each job's end, at a fixed cost a job.

A forecast starts as the mean over all ended jobs. Each narrower group of like jobs then pulls it
towards its own recent mean, the harder the more jobs it has seen.
"""

import math

from eml.scheduling.pool.records import EVERYONE, USER, Experience, Forecasts, Submissions

SHORTEST = 10.0  # seconds; in a bounded slowdown, a shorter job counts as this long
_USUAL_REQUEST = 3600.0
_MOST_USED = 2.0  # of a request, so that one runaway job does not set a group's mean
_FADING = (0.99, 0.99, 0.8, 0.65, 0.65)  # what is left of a group's sums after each further end
_WIDER_COUNTS_AS = 2.0  # jobs of the narrower group


def learn(jobs: Submissions, seen: Experience, job: int, runtime: float) -> None:
    request = jobs.request[job]
    used = runtime / _USUAL_REQUEST if math.isnan(request) else min(runtime / request, _MOST_USED)
    for level in range(len(_FADING)):
        group, fading = jobs.groups[job, level], _FADING[level]
        seen.jobs[group] = fading * seen.jobs[group] + 1
        seen.used[group] = fading * seen.used[group] + used
        seen.weight[group] = fading * seen.weight[group] + 1 / max(runtime, SHORTEST)
        seen.longest[group] = max(seen.longest[group], runtime)
        seen.ended[group] += 1


def refresh(jobs: Submissions, seen: Experience, forecasts: Forecasts, job: int) -> None:
    """Forecast a job, unless none of its user's jobs has ended since the last time."""
    user = jobs.groups[job, USER]
    if forecasts.made_after[job] == seen.ended[user]:
        return
    limit = reference = jobs.request[job]
    if math.isnan(limit):
        reference = _USUAL_REQUEST
        limit = seen.longest[user] or seen.longest[jobs.groups[job, EVERYONE]] or reference
    used, weight = 0.5, 1 / max(0.5 * reference, SHORTEST)
    for level in range(len(_FADING)):
        group = jobs.groups[job, level]
        count = seen.jobs[group] + _WIDER_COUNTS_AS
        used = (seen.used[group] + _WIDER_COUNTS_AS * used) / count
        weight = (seen.weight[group] + _WIDER_COUNTS_AS * weight) / count
    runtime = used * reference
    if math.isnan(jobs.request[job]):
        runtime = min(runtime, limit)
    forecasts.runtime[job], forecasts.limit[job] = runtime, limit
    forecasts.weight[job] = max(weight, 1 / max(runtime, SHORTEST))
    forecasts.made_after[job] = seen.ended[user]


def remaining(forecasts: Forecasts, job: int, elapsed: float, caution: float) -> float:
    """What a running job has still to run.

    The longer it has run, and the more `caution`, the nearer its limit it is expected to end.
    Past the limit, it is expected to go on for as long again as it has overrun.
    """
    runtime = forecasts.runtime[job]
    limit = max(forecasts.limit[job], runtime)
    if elapsed >= limit:
        return elapsed - limit
    return (limit - elapsed) * (runtime + caution * elapsed) / (limit + caution * elapsed)
