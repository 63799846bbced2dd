"""The least that a job can last when its duration is not in the table, by interval bounds."""

import time

import numpy as np

from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.session import Session
from eml.scheduling.exact.outline import Outline
from eml.scheduling.jobs import numbers

_SLICES = 8  # of each open input, for the first two of them: narrow boxes bound more tightly


def relaxation(session: Session, seconds: float) -> Instance:
    """An instance of fixed durations that no schedule as good as the best plan can beat."""
    outline = Outline(session, until=time.monotonic() + seconds)
    instance, modes = outline.instance, outline.instance.modes
    # Each option has its ranges at their lowest, so its demands and rates are already the least.
    return instance.with_modes(modes._replace(duration=_shortest(outline)))


def _shortest(outline: Outline) -> Ints:
    instance, problem = outline.instance, outline.instance.problem
    assert problem.runtime is not None
    limits = _limits(outline)
    encoded, places = problem.runtime.encoded(instance.rows(instance.modes), list(limits))
    cuts = np.indices([_SLICES] * min(len(places), 2)).reshape(min(len(places), 2), -1)
    least = np.zeros(len(encoded))
    for option, job in enumerate(instance.modes.job.tolist()):
        if time.monotonic() > outline.until:
            break
        lower, upper = (np.tile(encoded[option], (cuts.shape[1], 1)) for _ in range(2))
        for axis, (place, (low, high)) in enumerate(zip(places, limits.values(), strict=True)):
            lower[:, place], upper[:, place] = low[job], high[job]
            if axis < len(cuts) and high[job] < np.inf:
                edges = np.linspace(low[job], high[job], _SLICES + 1)
                lower[:, place], upper[:, place] = edges[cuts[axis]], edges[cuts[axis] + 1]
        stages = problem.runtime.predictor.stages
        spans = propagate(stages, Interval(lower, upper), [lagrangian(stages, steps=2)])
        least[option] = spans[-1].lower.min() * (1 - 64 * problem.runtime.predictor.precision)
    return problem.ticks(np.fmax(least, 0.0), instance.tick)


def _limits(outline: Outline) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each open input, its least and greatest value for each job."""
    instance, problem = outline.instance, outline.instance.problem
    ones, limits = np.ones(instance.n_jobs), {}
    for choice in (problem.choices[k] for k in outline.ranges):
        limits[choice.name] = choice.values[0] * ones, choice.values[-1] * ones
    for rule in problem.derived:
        if rule.attribute is not None:
            amount = numbers(problem.jobs.table, rule.attribute)
            limits[rule.name] = amount, amount.sum() * ones
        elif rule.quantity == "position":
            limits[rule.name] = ones, instance.n_jobs * ones
        else:
            latest = instance.time(outline.latest) if outline.covers_optimum else np.inf * ones
            limits[rule.name] = instance.time(instance.release), latest
    return limits
