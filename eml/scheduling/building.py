"""Read a user's tables and flags, and put the `Problem` together."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import column_key
from eml.files.tables import Source
from eml.scheduling.jobs import Jobs
from eml.scheduling.machines import AT_ONCE
from eml.scheduling.models import runtime_for, runtime_of
from eml.scheduling.options import (
    as_mapping,
    check_neighbours,
    choice_from,
    derived_from,
    price_from,
)
from eml.scheduling.problem import Choice, Derived, Problem
from eml.scheduling.reading.changeovers import read_setup
from eml.scheduling.reading.closed import closed_times
from eml.scheduling.reading.columns import JOB_COLUMNS
from eml.scheduling.reading.earlier import read_plan
from eml.scheduling.reading.fleet import allowed_in
from eml.scheduling.reading.instances import instance_keywords
from eml.scheduling.reading.modes import allowed_modes, mode_table
from eml.scheduling.reading.running import with_remaining
from eml.scheduling.reading.tables import Tables
from eml.scheduling.runtime import Runtime

Names = Sequence[str] | str | None


def build_problem(
    jobs: Source,
    model: Any = None,
    *,
    history: Source | None = None,
    target: str | None = None,
    features: Sequence[str] | None = None,
    predict: Mapping[str, Any] | None = None,
    derive: Mapping[str, str] | None = None,
    unit: str | None = None,
    machines: int | Source | None = None,
    modes: Source | None = None,
    choose: Mapping[str, Any] | Names = None,
    orders: str | None = None,
    closed: Source | None = None,
    resumable: bool = False,
    setup: Any = None,
    family: str | None = None,
    capacity: Mapping[str, float | None] | Names = None,
    budget: Mapping[str, float] | None = None,
    total: Mapping[str, float] | None = None,
    exclusive: Names = None,
    objective: str | None = None,
    cost: str | Sequence[str | float] | None = None,
    now: Any = None,
    start: Source | None = None,
    constrain: Callable[[Any], object] | None = None,
    ignore: Names = None,
    fit_seconds: float = math.inf,
) -> Problem:
    """Read and check a problem. Tables are DataFrames or paths.

    jobs: `job` and the model's inputs (or `duration`), and any of `release`, `due`, `deadline`,
        `weight`, `after`, `lag`, `eligible`, `machine` and `started`. Or a log, a live queue,
        or a PSPLIB, MMLIB, FJSPLIB or JSPLIB file.
    model: a fitted duration model, its file, anything that `eml.read` takes, or any object with
        a `predict`.
    history: a log. Without a model, one is fitted to its `target`. With one, the log tells which
        values choices may take and which columns move with them.
    features: the columns to fit on, or names for the inputs of a model that has none.
    predict: further learned columns, such as power, each with its model.
    derive: model inputs that the schedule sets: "start", "position", "total:COLUMN",
        "previous:COLUMN" or "beside:COLUMN".
    unit: of the durations: "ms", "s", "min", "h" or "d". By default the one that their column's
        name states, or else seconds.
    machines: a count, or a table whose columns feed the model. By default those that the jobs or
        modes name; else one, or no limit if there is a capacity.
    modes: a row for each way to run a job: `job`, optionally `machine`, then `duration` or the
        model's inputs, and any demands.
    choose: columns to decide for each job, each with a list of values, a `Range`, or None for what
        the log has seen.
    orders: the column in which the operations of one order agree.
    closed: `machine` (blank for all), `start`, `end` and optionally `every`.
    resumable: whether a job may pause over a closed time.
    setup: changeovers between values of the column `family`: a table of `from`, `to`, `duration`
        and optionally `machine`, or a model of them.
    capacity: for a column, the most that running jobs may hold together. With None in place of a
        number, each machine's own, within which it runs several jobs at once.
    budget: for a column, the most that its value × duration may sum to over all jobs.
    total: for a column, the most that it may sum to over all jobs.
    exclusive: columns, such as an operator, in which jobs with the same value never overlap.
    objective: "flow" (the default), "makespan", "tardiness", "late", "earliness", "setup", "cost",
        or a sum such as "makespan+0.1*cost".
    cost: columns and numbers whose product is the cost of a unit of time, as in "price*nodes".
    now: nothing new starts earlier.
    start: an earlier plan, to start from and stay close to.
    constrain: a function that adds constraints to the CP-SAT model.
    ignore: columns to take no notice of.
    fit_seconds: about how long learning from `history` may take. With less, it uses fewer runs.
    """
    if (stated := instance_keywords(jobs)) is not None:
        jobs, objective = stated["jobs"], objective or stated["objective"]
        modes = stated.get("modes") if modes is None else modes
        orders = orders or stated.get("orders")
        capacity = {**stated.get("capacity", {}), **as_mapping(capacity)}
        total = {**stated.get("total", {}), **(total or {})}
    choose, capacity, derive = as_mapping(choose), as_mapping(capacity), dict(derive or {})
    price, exclusive, ignored = price_from(cost), [*as_mapping(exclusive)], [*as_mapping(ignore)]
    if (setup is None) != (family is None):
        raise EmlError("--setup and --family go together: the changeovers, and the jobs' column.")
    labels = [name for name in (orders, family, *exclusive) if name is not None]
    tables = Tables.read(jobs, modes, machines, labels, ignored)

    decided = [*tables.settable, *choose, *derive, *(predict or {})]
    runtime = runtime_for(tables.jobs, decided, model, history, target, features, fit_seconds)
    known = [*tables.jobs.columns, *tables.settable, *choose]
    further = {name: runtime_of(own, columns=known) for name, own in (predict or {}).items()}
    models = [own for own in (runtime, *further.values()) if own is not None]

    inputs = [name for own in models for name in own.columns] + ["duration"] * (runtime is None)
    spell = _speller([*JOB_COLUMNS, *inputs, *tables.jobs.columns, *decided])
    choose, capacity, derive = (_keyed(spell, given) for given in (choose, capacity, derive))
    budget, total, further = (_keyed(spell, given or {}) for given in (budget, total, further))
    price = [spell(factor) if isinstance(factor, str) else factor for factor in price]
    amounts = [*capacity, *budget, *total, *(f for f in price if isinstance(f, str))]
    handed_on = [spell(rule.split(":")[1].strip()) for rule in derive.values() if ":" in rule]
    used = [*inputs, *amounts, *map(spell, exclusive), *handed_on]

    logs.check_schedulable(tables.jobs, amounts)
    models = tables.add_inputs(models, list(map(spell, decided)))
    runtime = runtime and models[0]
    tables.respell([*used, *map(spell, labels), *choose, *derive], models)
    unit = tables.unit(unit, runtime)
    read = tables.as_jobs(unit, runtime is not None, orders and spell(orders), now)
    mode_rows, given_modes = (None, None) if modes is None else mode_table(read, tables.modes)
    base = read.table if mode_rows is None else mode_rows.table

    derived = _derived(derive, spell, runtime, base, choose)
    pool = {name: limit for name, limit in capacity.items() if limit is not None}
    own = [name for name in capacity if name not in pool]
    fleet = tables.machines(base, used, own, [*choose, *further], has_pool=bool(pool))
    if fleet is not None and any(rule.quantity == "beside" and rule.is_label for rule in derived):
        pairs = np.full(len(fleet.first), 2.0)  # a label can tell of one neighbour only
        fleet = replace(fleet, capacity={**fleet.capacity, AT_ONCE: pairs})
    allowed = allowed_in(tables.pins(read, fleet, used), fleet)
    if mode_rows is not None and given_modes is not None:
        mode_rows, allowed = allowed_modes(read, allowed, mode_rows, given_modes, fleet)

    closed_rule = changeovers = None
    if closed is not None:
        closed_rule, notes = closed_times(closed, fleet, read.calendar, unit or "s", ignored)
        tables.notes += notes
    if family is not None:
        changeovers, columns, notes = read_setup(
            setup, spell(family), read, fleet, tables.fleet, ignored
        )
        tables.used += columns
        tables.notes += notes
    problem = Problem(
        read,
        runtime=runtime,
        machines=fleet,
        choices=tuple(_choice(name, values, models, read) for name, values in choose.items()),
        derived=derived,
        capacity=pool,
        budget=budget,
        objective=objective or "flow",
        modes=mode_rows,
        allowed=tuple(allowed) if any(places is not None for places in allowed) else None,
        closed=closed_rule,
        resumable=resumable and (closed is None or closed_rule is not None),
        setup=changeovers,
        total=total,
        exclusive=tuple(map(spell, exclusive)),
        predicted=further,
        price=tuple(price),
        constrain=constrain,
    )
    problem = with_remaining(tables.accounted_for(problem))
    return problem if start is None else replace(problem, hint=read_plan(start, problem))


def _speller(known: Sequence[str]) -> Callable[[str], str]:
    """A function that gives the first known spelling of a column's name."""
    spellings = {column_key(name): str(name) for name in reversed(known)}
    return lambda name: spellings.get(column_key(name), name)


def _keyed(spell: Callable[[str], str], given: Mapping[str, Any]) -> dict[str, Any]:
    entries = {spell(name): value for name, value in given.items()}
    if len(entries) < len(given):
        raise EmlError(f"A column is named twice among {', '.join(given)}. Keep one.")
    return entries


def _choice(name: str, allowed: Any, models: list[Runtime], jobs: Jobs) -> Choice:
    knowing = [model for model in models if name in model.columns]
    if allowed is None and not knowing:
        if not models:
            raise EmlError(
                f"Choosing {name!r} needs a model of its effect, or a list of its values. Give a "
                f"model or a log, or --choose {name}=A,B."
            )
        raise EmlError(
            f"The model knows no column {name!r} to choose. List its values (--choose {name}=A,B)."
            f" The model's inputs are: {', '.join(models[0].features[:30])}."
        )
    return choice_from(name, allowed, knowing, jobs.table)


def _derived(
    derive: Mapping[str, str],
    spell: Callable[[str], str],
    runtime: Runtime | None,
    table: pd.DataFrame,
    choose: Mapping[str, Any],
) -> tuple[Derived, ...]:
    rules = []
    for name, text in derive.items():
        parts = str(text).split(":", 2)
        parts[1:2] = [spell(part.strip()) for part in parts[1:2]]
        column = table.get(parts[1]) if len(parts) > 1 else None
        labelled = column is not None and column.dtype.kind == "O"
        rule = derived_from(name, ":".join(parts), runtime, labelled)
        if runtime is not None and rule.attribute not in choose:
            check_neighbours(rule, runtime, table)
        rules.append(rule)
    return tuple(rules)
