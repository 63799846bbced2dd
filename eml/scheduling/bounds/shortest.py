"""The least and the most that a job can last, where the table of durations does not say.

Inputs with few values are tried one by one. Otherwise the model is bounded over boxes.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors.arrays import Floats
from eml.scheduling.bounds import chains, work
from eml.scheduling.core.contexts import Contexts, takes_labels
from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.core.kernels.predictions import BLANK
from eml.scheduling.exact.windows import time_windows
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import OWN, Derived
from eml.scheduling.state import SearchState

_TRIED_A_SECOND, _FEWEST_TRIED, _MOST_TRIED = 200_000, 5000, 1_000_000  # rows to predict
_SLICES = 8  # of each open input, for the first two of them: narrow boxes bound more tightly
_BOXES_AT_ONCE = 256


class OpenInput(NamedTuple):
    """`low` and `high` are by job, and encoded. `values` lists all that it can be, if few."""

    low: Floats
    high: Floats
    values: Any


def bound(state: SearchState, budget: Budget) -> None:
    options, problem = state.options, state.instance.problem
    assert problem.runtime is not None
    modes, running = options.modes, problem.jobs.running[options.modes.job]
    first, same = distinct(modes.entry, options.kinds[modes.group], *modes.setting.T)
    rows = problem.typical(options.rows(modes.take(first)))
    inputs = _open_inputs(state, rows)
    listed = [math.inf if own.values is None else len(own.values) for own in inputs.values()]
    if len(rows) * math.prod(listed) <= np.clip(
        _TRIED_A_SECOND * budget.left, _FEWEST_TRIED, _MOST_TRIED
    ):
        least, most = _tried(options, rows, inputs)
    elif all(np.min(own.low) > BLANK for own in inputs.values()) and problem.planned is None:
        least, most = _boxed(options, rows, modes.job[first], inputs, budget)
    else:
        return
    noise = 64 * problem.runtime.predictor.precision + 2e-9
    shortest = problem.ticks(np.fmax(least * (1 - noise), 0.0), options.tick)[same]
    longest = np.fmin(np.maximum(most * (1 + noise) / options.tick.step, 0) + 1, np.inf)[same]
    longest = -options.least(-np.where(running, modes.duration, longest))
    state.bound_durations(np.where(running, modes.duration, shortest), longest)
    chains.bound(state, budget)
    work.bound(state, budget)


def _open_inputs(state: SearchState, rows: pd.DataFrame) -> dict[str, OpenInput]:
    instance, problem = state.options, state.instance.problem
    assert problem.runtime is not None
    ones, inputs = np.ones(instance.n_jobs), {}
    for choice in problem.choices:
        if choice.step and instance.sampled and choice.name in problem.runtime.features:
            inputs[choice.name] = OpenInput(
                choice.values.min() * ones, choice.values.max() * ones, None
            )
    contexts = Contexts(instance)
    for axis, rule in enumerate(problem.derived):
        low, high = _reach(state, rule, contexts, axis)
        values = None
        if takes_labels(rule):
            values = pd.unique(
                np.append(
                    rows[rule.attribute].to_numpy(object),
                    [] if rule.empty is OWN else np.array([rule.empty], object),
                )
            )
        elif (
            rule.quantity != "start"
            and not (contexts.model.own[:, axis] % 1).any()
            and np.max(high) < _MOST_TRIED
        ):
            values = np.arange(np.min(low), np.max(high) + 1)
        if not contexts.model.evaluates:
            low = BLANK
        inputs[rule.name] = OpenInput(low * ones, high * ones, values)
    moves_with_range = instance.sampled and {*problem.followers, *problem.predicted} & {
        *problem.runtime.features
    }
    return inputs | {name: OpenInput(BLANK * ones, ones, None) for name in moves_with_range or ()}


def _reach(state: SearchState, rule: Derived, contexts: Contexts, axis: int) -> tuple[Any, Any]:
    """The least and the greatest encoded value of a derived input."""
    instance, machines = state.options, state.instance.problem.machines
    own, alone = contexts.model.own[:, axis], contexts.model.alone[:, axis]
    if takes_labels(rule):
        return min(own.min(), alone.min()), max(own.max(), alone.max())
    if rule.quantity == "position":
        eligible = distinct(instance.modes.group, instance.modes.job)[0]
        return 1, np.bincount(instance.modes.group[eligible]).max()
    if rule.quantity == "total":
        amount = numbers(instance.problem.jobs.table, str(rule.attribute))
        return amount, amount.sum()
    if rule.quantity == "beside":
        sizes = {} if machines is None else machines.capacity
        most = sizes[str(rule.attribute)].max() if rule.attribute in sizes else np.inf
        varies = instance.sampled and rule.attribute not in instance.problem.table
        return 0, most if varies else min(most, -instance.least(-own).sum())
    windows = time_windows(state) if state.best.has_attempt else None
    latest = instance.time(windows.latest) if windows and windows.cover_an_optimum else np.inf
    return instance.time(instance.release), latest


def _tried(
    instance: Instance, rows: pd.DataFrame, inputs: dict[str, OpenInput]
) -> tuple[Floats, Floats]:
    assert instance.problem.runtime is not None
    grid = pd.DataFrame(
        itertools.product(*(own.values for own in inputs.values())), columns=list(inputs)
    )
    repeated = rows[list(dict.fromkeys(["job", *instance.problem.runtime.features]))]
    repeated = repeated.iloc[np.repeat(np.arange(len(rows)), len(grid))]
    context = {name: np.tile(grid[name].to_numpy(), len(rows)) for name in inputs}
    predicted = instance.problem.predict(repeated.assign(**context)).reshape(len(rows), -1)
    return predicted.min(axis=1), predicted.max(axis=1)


def _boxed(
    instance: Instance,
    rows: pd.DataFrame,
    job: np.ndarray,
    inputs: dict[str, OpenInput],
    budget: Budget,
) -> tuple[Floats, Floats]:
    """Rows for which there is no time keep 0 and infinity."""
    runtime = instance.problem.runtime
    assert runtime is not None
    encoded, stages = runtime.encoded(rows, [])[0], runtime.predictor.stages
    cuts = np.indices([_SLICES] * min(len(inputs), 2)).reshape(min(len(inputs), 2), -1)
    least, most = np.zeros(len(rows)), np.full(len(rows), np.inf)
    step = max(_BOXES_AT_ONCE // cuts.shape[1], 1)
    for first in range(0, len(rows), step):
        if first and not budget.left:
            break
        part = slice(first, first + step)
        lower, upper = (np.repeat(encoded[part, None], cuts.shape[1], axis=1) for _ in range(2))
        for axis, (name, own) in enumerate(inputs.items()):
            low, high, place = (
                own.low[job[part], None],
                own.high[job[part], None],
                runtime.features.index(name),
            )
            if axis < len(cuts) and np.isfinite(high).all():
                low, high = (low + (high - low) * (cuts[axis] + side) / _SLICES for side in (0, 1))
            lower[..., place], upper[..., place] = low, high
        boxes = Interval(*(side.reshape(-1, encoded.shape[1]) for side in (lower, upper)))
        spans = propagate(stages, boxes, [lagrangian(stages, steps=2)])[-1]
        least[part] = spans.lower.reshape(len(lower), -1).min(axis=1)
        most[part] = spans.upper.reshape(len(lower), -1).max(axis=1)
    return least, most
