"""Refuse a problem whose parts do not go together, before any search."""

from typing import TYPE_CHECKING

import numpy as np

from eml.errors import EmlError
from eml.scheduling.jobs import missing_column, numbers
from eml.scheduling.machines import AT_ONCE
from eml.scheduling.objectives import TERMS

if TYPE_CHECKING:
    from eml.scheduling.problem import Problem

_OF_THE_SCHEDULE = ("job", "machine", "start", "end", "mode", "starts_at", "ends_at")
_IN_SEQUENCE = ("position", "previous")


def check_problem(problem: "Problem") -> None:
    _check_objective(problem)
    _check_decisions(problem)
    _check_derived(problem)
    _check_inputs(problem)
    _check_limits(problem)


def _check_objective(problem: "Problem") -> None:
    terms = {*problem.terms, *problem.limits}
    for name, term in TERMS.items():
        if name in terms and term.uses_due_dates and not np.isfinite(problem.jobs.due).any():
            raise EmlError(f"The objective {name} needs due dates. Add a `due` column to the jobs.")
    if "setup" in terms and problem.setup is None:
        raise EmlError("The objective setup needs changeovers. Give --setup FILE --family COL.")
    if "cost" in terms and not problem.price:
        raise EmlError(
            "The objective cost needs a price. Name the columns whose product is the cost of a "
            "unit of time, such as --cost price*nodes."
        )


def _check_decisions(problem: "Problem") -> None:
    chosen = [choice.name for choice in problem.choices]
    names = [*problem.decided, *(rule.name for rule in problem.derived), *problem.predicted]
    by_modes = () if problem.modes is None else problem.modes.columns
    if twice := [n for n in names if names.count(n) > 1 or (n in chosen and n in by_modes)]:
        raise EmlError(
            f"{twice[0]!r} is set twice. Let only one of a choice, the machines table, the modes, "
            "a further model and the schedule set it."
        )
    runtime = problem.runtime
    inputs = [] if runtime is None else runtime.features
    used = {
        *inputs,
        *problem.amounts,
        *problem.exclusive,
        *(rule.attribute for rule in problem.derived),
        *(name for model in problem.predicted.values() for name in model.features),
        *(key for name in problem.followers if runtime for key in runtime.follows[name]),
    }
    for name in chosen:
        if name in _OF_THE_SCHEDULE and (name != "mode" or problem.modes is not None):
            raise EmlError(
                f"{name!r} is a column of the schedule and cannot be chosen. To pick a "
                "machine, list the machines in a table."
            )
        if name not in used and runtime is None:
            raise EmlError(f"Choosing {name!r} needs a model of its effect. Give a model or a log.")
        if name not in used:
            raise EmlError(
                f"The model does not use {name!r}, so choosing it would change nothing. "
                f"Its inputs are: {', '.join(inputs[:30])}."
            )


def _check_derived(problem: "Problem") -> None:
    machines = problem.machines
    shared = machines is not None and bool(machines.capacity)
    for rule in problem.derived:
        if problem.runtime is None or rule.name not in problem.runtime.features:
            raise EmlError(f"{rule.name!r} is not an input of the model, so drop its rule.")
        if rule.quantity != "start" and machines is None:
            raise EmlError(f"{rule.name!r} is counted on a machine. Give the machines.")
        if rule.quantity == "total":
            numbers(problem.jobs.table, str(rule.attribute), least=0)
        elif any(rule.attribute == other.name for other in problem.derived):
            raise EmlError(
                f"{rule.attribute!r} cannot be both a job's own column and set by the schedule. "
                "Give the model's input another name."
            )
        if rule.quantity in _IN_SEQUENCE and shared:
            raise EmlError(
                f"{rule.name!r} needs machines that run one job at a time. Drop its rule, or the "
                "capacities of the machines."
            )
        if rule.quantity == "beside" and not shared:
            raise EmlError(
                f"Nothing runs beside a job on these machines, so {rule.name!r} is always 0. Let "
                "them run several jobs within a column of the machines table (--capacity COL)."
            )
        for name, model in problem.predicted.items():
            if rule.name in model.features:
                raise EmlError(
                    f"The model of {name!r} takes {rule.name!r}, which the schedule sets. Only the "
                    "model of durations may: fit it without that column."
                )
        if rule.name in {*problem.amounts, *problem.exclusive}:
            raise EmlError(f"{rule.name!r} is set by the schedule, so no limit or cost can use it.")


def _check_inputs(problem: "Problem") -> None:
    table, runtime = problem.table, problem.runtime
    settled = {*problem.decided, *problem.followers, *problem.predicted, AT_ONCE}
    if runtime is None and "duration" not in settled:
        if "duration" not in table:
            remedy = "Add one, or give a model (--model) or a log to learn one from (--history)."
            raise missing_column(table, "duration", remedy)
        numbers(table, "duration", least=0)
    for name in problem.columns:
        if name == "x0" and name not in table:
            raise EmlError("The model's inputs have no names. List its columns (--features).")
        if name not in table and name not in settled:
            remedy = "Add it to the jobs or to the machines table"
            if runtime is not None and name in runtime.features:
                remedy += f", or let the scheduler pick it (--choose {name})"
            raise missing_column(table, name, f"{remedy}.")
    given = [name for name in problem.columns if name in table and name not in settled]
    for model in (runtime, *problem.predicted.values()):
        if model is not None:
            model.check(table[given])


def _check_limits(problem: "Problem") -> None:
    machines = problem.machines
    if machines is None and not problem.capacity:
        raise EmlError("Nothing limits the jobs. Give machines or a capacity.")
    limited = {"capacity": problem.capacity, "budget": problem.budget, "total": problem.total}
    for what, limits in limited.items():
        for name, limit in limits.items():
            if not 0 <= limit < np.inf or (limit == 0 and what != "total"):
                raise EmlError(f"The {what} of {name!r} is {limit:g}. Give a positive number.")
    if problem.resumable and problem.closed is None:
        raise EmlError("--resumable lets jobs pause over closed times. Give those too (--closed).")
    if problem.setup is not None and (machines is None or machines.capacity):
        raise EmlError(
            "Changeovers lie between the jobs of a machine that runs one at a time. Give "
            "--machines, and no capacity of their own."
        )
