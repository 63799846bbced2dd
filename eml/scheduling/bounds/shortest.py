"""The least and the most that a job can last, where the table of durations does not say.

Inputs with few values are tried one by one. Otherwise the model is bounded over boxes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds import chains, work
from eml.scheduling.core.contexts import Contexts, takes_labels
from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.core.kernels.predictions import BLANK
from eml.scheduling.exact.windows import time_windows
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import Derived
from eml.scheduling.state import SearchState

_FEW_VALUES = 100  # combinations of the inputs, which are quicker to try than to bound
_TRIED_AT_ONCE = 30_000  # rows for one call of the model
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
    contexts = Contexts(options)
    if not (inputs := _open_inputs(state, contexts)):  # the ranges do not bear on the durations
        state.bound_durations(modes.duration, -options.least(-modes.duration).astype(float))
        return _bound_again(state, budget)
    listed = math.prod(
        math.inf if own.values is None else len(own.values) for own in inputs.values()
    )
    if listed < math.inf and listed <= max(_FEW_VALUES, _TRIED_AT_ONCE / len(contexts.rows)):
        same, (least, most) = contexts.model.row, _tried(options, contexts.rows, inputs, budget)
    elif all(np.min(own.low) > BLANK for own in inputs.values()) and problem.planned is None:
        first, same = distinct(modes.entry, options.kinds[modes.group], *modes.setting.T)
        rows = problem.typical(options.rows(modes.take(first)))
        least, most = _boxed(options, rows, modes.job[first], inputs, budget)
    else:
        return
    noise = 64 * problem.runtime.predictor.precision + 2e-9
    shortest = problem.ticks(np.fmax(least * (1 - noise), 0.0), options.tick)[same]
    longest = np.fmin(np.maximum(most * (1 + noise) / options.tick.step, 0) + 1, np.inf)[same]
    longest = -options.least(-np.where(running, modes.duration, longest))
    state.bound_durations(np.where(running, modes.duration, shortest), longest)
    _bound_again(state, budget)


def _bound_again(state: SearchState, budget: Budget) -> None:
    chains.bound(state, budget)
    work.bound(state, budget)


def _open_inputs(state: SearchState, contexts: Contexts) -> dict[str, OpenInput]:
    instance, problem = state.options, state.instance.problem
    assert problem.runtime is not None
    ones, inputs = np.ones(instance.n_jobs), {}
    for choice in problem.choices:
        if choice.step and instance.sampled and choice.name in problem.runtime.features:
            inputs[choice.name] = OpenInput(
                choice.values.min() * ones, choice.values.max() * ones, None
            )
    for axis, rule in enumerate(problem.derived):
        low, high = _reach(state, rule, contexts, axis)
        values = None
        if takes_labels(rule):
            values = contexts.labels[rule.name].to_numpy(object)
        elif (
            rule.quantity != "start"
            and not (contexts.model.own[:, axis] % 1).any()
            and np.max(high) < _TRIED_AT_ONCE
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
    instance: Instance, rows: pd.DataFrame, inputs: dict[str, OpenInput], budget: Budget
) -> tuple[Floats, Floats]:
    """Rows for which there is no time keep 0 and infinity."""
    assert instance.problem.runtime is not None
    rows = rows[list(dict.fromkeys(["job", *instance.problem.runtime.features]))]
    combinations = itertools.product(*(own.values for own in inputs.values()))
    grid = pd.DataFrame(combinations, columns=list(inputs))
    least, most = np.zeros(len(rows)), np.full(len(rows), np.inf)
    for part in _parts(len(rows), _TRIED_AT_ONCE // len(grid), budget):
        repeated = rows.iloc[np.repeat(part, len(grid))]
        context = {name: np.tile(grid[name].to_numpy(), len(part)) for name in inputs}
        predicted = instance.problem.predict(repeated.assign(**context)).reshape(len(part), -1)
        least[part], most[part] = predicted.min(axis=1), predicted.max(axis=1)
    return least, most


def _parts(count: int, size: int, budget: Budget) -> Iterator[Ints]:
    """The first so many rows, and further ones while there is time."""
    for first in range(0, count, size := max(size, 1)):
        if first and not budget.left:
            return
        yield np.arange(first, min(first + size, count))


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
    encoded, stages = runtime.encoded(rows, [])[0], runtime.predictor.stages_for("value")
    cuts = np.indices([_SLICES] * min(len(inputs), 2)).reshape(min(len(inputs), 2), -1)
    least, most = np.zeros(len(rows)), np.full(len(rows), np.inf)
    for part in _parts(len(rows), _BOXES_AT_ONCE // cuts.shape[1], budget):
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
