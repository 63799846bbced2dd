"""`eml schedule`: a checked schedule, its summary and its page."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from eml.cli.options import Folder, option
from eml.cli.pairs import Pairs, limits, number_of, pairs
from eml.cli.table_options import table_options

_durations, _problem = partial(option, panel="Durations"), partial(option, panel="Problem")
_rule, _objective = partial(option, panel="Rules"), partial(option, panel="Objective")


def register(app: typer.Typer) -> None:
    app.command()(schedule)


@table_options
def schedule(
    jobs: Annotated[
        Path,
        typer.Argument(
            help="A table with job and the model's inputs, or duration. It may have release, due, "
            "deadline, weight, after, lag, eligible, machine and started. Or a live sacct queue, "
            "or a PSPLIB, MMLIB, FJSPLIB or JSPLIB file."
        ),
    ],
    out: Folder,
    model: Annotated[
        Path | None, _durations("MODEL", "A model of durations, such as `eml fit` writes.")
    ] = None,
    history: Annotated[
        Path | None, _durations("LOG", "A log of past runs to learn durations from.")
    ] = None,
    target: Annotated[
        str | None,
        _durations("COL", "The log's column of durations. By default, found by its name."),
    ] = None,
    features: Annotated[
        str | None, _durations("A,B", "The columns to learn from, or names for a model's inputs.")
    ] = None,
    unit: Annotated[
        str | None, _durations("NAME", "What durations count: ms, s, min, h or d. By default s.")
    ] = None,
    derive: Annotated[
        Pairs,
        _durations(
            "COL=RULE",
            "An input that the schedule sets: start, position, total:COL, previous:COL or "
            "beside:COL.",
        ),
    ] = None,
    predict: Annotated[
        Pairs,
        _durations("NAME=MODEL", "A further learned column, such as power, for limits and costs."),
    ] = None,
    machines: Annotated[
        str | None,
        _problem(
            "N|FILE",
            "A count, or a table whose columns feed the model. By default those named, else 1, or "
            "no limit with --capacity.",
        ),
    ] = None,
    modes: Annotated[
        Path | None,
        _problem("FILE", "A row for each way to run a job: job, machine, duration, any demands."),
    ] = None,
    choose: Annotated[
        Pairs,
        _problem(
            "COL[=V,V]",
            "A column to decide for each job: among the log's values, a list, or LOW..HIGH.",
        ),
    ] = None,
    orders: Annotated[
        str | None, _problem("COL", "Jobs that share it are one order's operations, in file order.")
    ] = None,
    now: Annotated[str | None, _problem("TIME", "Nothing new starts earlier.")] = None,
    start: Annotated[
        Path | None,
        _problem("PLAN", "An earlier schedule.csv to start from, and to stay close to."),
    ] = None,
    ignore: Annotated[Pairs, _problem("COL", "A column to take no notice of.")] = None,
    capacity: Annotated[
        Pairs,
        _rule(
            "COL[=N]",
            "The most of a column that running jobs hold together. With no number: each machine's "
            "own, within which it runs several jobs.",
        ),
    ] = None,
    budget: Annotated[Pairs, _rule("COL=N", "The most that a column × duration sums to.")] = None,
    total: Annotated[Pairs, _rule("COL=N", "The most that a column sums to over all jobs.")] = None,
    exclusive: Annotated[
        Pairs, _rule("COL", "Jobs with the same value, such as an operator, never overlap.")
    ] = None,
    closed: Annotated[
        Path | None, _rule("FILE", "Closed times: machine (blank for all), start, end, every.")
    ] = None,
    resumable: Annotated[
        bool,
        typer.Option(
            "--resumable", help="Jobs may pause over closed times.", rich_help_panel="Rules"
        ),
    ] = False,
    setup: Annotated[
        Path | None, _rule("FILE", "Changeovers: from, to, duration, machine. Or a model of them.")
    ] = None,
    family: Annotated[str | None, _rule("COL", "The column that changeovers go between.")] = None,
    objective: Annotated[
        str | None,
        _objective(
            "NAME",
            "flow (the default), makespan, tardiness, late, earliness, setup, cost, or a sum such "
            "as makespan+0.1*cost.",
        ),
    ] = None,
    cost: Annotated[
        str | None, _objective("A*B", "Columns whose product is the cost of a unit of time.")
    ] = None,
    front: Annotated[
        str | None, _objective("A,B", "Also find the trade-off between two objectives.")
    ] = None,
    slurm: Annotated[
        bool,
        typer.Option(
            "--slurm", help="Write the order as submit.sh. A sacct queue gets one unasked."
        ),
    ] = False,
    policy: Annotated[
        str | None,
        option(
            "NAME",
            "point (the default), robust, scenarios, cvar, balance, or pad- or penalty- with "
            "absolute, exponential or relative.",
            "Uncertainty",
        ),
    ] = None,
    strength: Annotated[
        float | None, option("X", "The strength of padding, a penalty or balance.", "Uncertainty")
    ] = None,
    scenarios: Annotated[
        str | None,
        option("K|FILE", "Samples to draw, or a table of sample_1, sample_2, ...", "Uncertainty"),
    ] = None,
    level: Annotated[
        float, option("P", "cvar is the mean beyond this quantile.", "Uncertainty")
    ] = 0.9,
    execution: Annotated[
        str,
        option(
            "NAME",
            "Where a job runs in a scenario: first-free, or pinned as planned.",
            "Uncertainty",
        ),
    ] = "first-free",
    quantile: Annotated[
        float | None, option("P", "Plan each job for this quantile.", "Uncertainty")
    ] = None,
    probability: Annotated[
        float | None,
        option("P", "Plan so that all jobs end in time with this probability.", "Uncertainty"),
    ] = None,
    trust_model: Annotated[
        bool,
        typer.Option(
            "--trust-model",
            help="Take the predictions as certain, even where the log has few runs.",
            rich_help_panel="Uncertainty",
        ),
    ] = False,
    time_limit: Annotated[
        float | None,
        option(
            "S", "Seconds for the whole run. By default 10, or more if learning needs it.", "Search"
        ),
    ] = None,
    solver: Annotated[
        str, option("NAME", "auto, search, cpsat, milp or time-indexed.", "Search")
    ] = "auto",
    threads: Annotated[
        int | None, option("N", "The cores to use. By default all, up to 8.", "Search")
    ] = None,
    seed: Annotated[int, option("N", "The seed of the random draws.", "Search")] = 0,
    resolution: Annotated[
        float | None, option("STEP", "Round times up to multiples of this.", "Search")
    ] = None,
) -> None:
    """Schedule jobs with a learned model of their durations inside the optimisation."""
    began = time.monotonic()
    from eml.cli.scheduling import run
    from eml.learn.forecasting.choosing import listed

    run(
        out,
        began,
        time_limit,
        slurm=slurm,
        jobs=jobs,
        model=model,
        history=history,
        target=target,
        features=listed(features) if features else None,
        derive=pairs("--derive", derive),
        machines=_count_or_path(machines),
        choose={c: _allowed(c, v) for c, v in pairs("--choose", choose, bare=True).items()},
        predict={name: Path(file) for name, file in pairs("--predict", predict).items()},
        modes=modes,
        orders=orders,
        now=now,
        start=start,
        ignore=ignore,
        capacity=limits("--capacity", capacity, bare=True),
        budget=limits("--budget", budget),
        total=limits("--total", total),
        exclusive=exclusive,
        closed=closed,
        resumable=resumable,
        setup=setup,
        family=family,
        objective=objective,
        cost=cost,
        front=front,
        unit=unit,
        policy=policy,
        strength=strength,
        scenarios=_count_or_path(scenarios),
        level=level,
        execution=execution,
        quantile=quantile,
        probability=probability,
        trust_model=trust_model,
        solver=solver,
        threads=threads,
        seed=seed,
        resolution=resolution,
    )


def _allowed(name: str, text: str) -> Any:
    from eml.scheduling import Range

    if ".." in text and "," not in text:
        low, _, rest = text.partition("..")
        high, _, step = rest.partition(":")
        return Range(
            number_of(name, low), number_of(name, high), number_of(name, step) if step else None
        )
    return [value.strip() for value in text.split(",")] if text else None


def _count_or_path(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.lstrip("-").isdecimal() else text
