"""`eml schedule`: a checked schedule, its summary and its page."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from eml.cli.options import Folder, option
from eml.cli.table_options import table_options
from eml.errors import EmlError

Pairs = list[str] | None


def register(app: typer.Typer) -> None:
    app.command()(schedule)


@table_options
def schedule(
    jobs: Annotated[
        Path,
        typer.Argument(
            help="A table with job and the model's inputs, or duration. "
            "It may have release, due, weight and after."
        ),
    ],
    out: Folder,
    model: Annotated[
        Path | None, option("MODEL", "A model of durations, such as `eml fit` writes.", "Durations")
    ] = None,
    history: Annotated[
        Path | None, option("LOG", "A log of past runs to learn durations from.", "Durations")
    ] = None,
    target: Annotated[
        str | None,
        option("COL", "The log's column of durations. By default, found by its name.", "Durations"),
    ] = None,
    features: Annotated[
        str | None,
        option("A,B", "The columns to learn from, or names for a model's inputs.", "Durations"),
    ] = None,
    unit: Annotated[
        str,
        option(
            "NAME", "What durations count, if releases are dates: ms, s, min, h or d.", "Durations"
        ),
    ] = "s",
    derive: Annotated[
        Pairs,
        option(
            "COL=RULE",
            "An input that the schedule sets: start, position or total:COL.",
            "Durations",
        ),
    ] = None,
    machines: Annotated[
        str | None,
        option(
            "N|FILE",
            "A count, or a table whose columns feed the model. "
            "By default 1, or no limit with --capacity.",
            "Problem",
        ),
    ] = None,
    choose: Annotated[
        Pairs,
        option(
            "COL[=V,V]",
            "A column to decide for each job: among the log's values, a list, or LOW..HIGH.",
            "Problem",
        ),
    ] = None,
    capacity: Annotated[
        Pairs, option("COL=N", "The most of a column that running jobs hold together.", "Problem")
    ] = None,
    budget: Annotated[
        Pairs, option("COL=N", "The most that a column × duration sums to.", "Problem")
    ] = None,
    objective: Annotated[str, option("NAME", "flow, makespan or tardiness.", "Problem")] = "flow",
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
    from eml.learn.choosing import listed

    run(
        out,
        began,
        time_limit,
        jobs=jobs,
        model=model,
        history=history,
        target=target,
        features=listed(features) if features else None,
        derive=_pairs("--derive", derive),
        machines=_count_or_path(machines),
        choose={c: _allowed(c, v) for c, v in _pairs("--choose", choose, bare=True).items()},
        capacity={c: _number(c, v) for c, v in _pairs("--capacity", capacity).items()},
        budget={c: _number(c, v) for c, v in _pairs("--budget", budget).items()},
        objective=objective,
        unit=unit,
        policy=policy,
        strength=strength,
        scenarios=_count_or_path(scenarios),
        level=level,
        execution=execution,
        quantile=quantile,
        probability=probability,
        solver=solver,
        threads=threads,
        seed=seed,
        resolution=resolution,
    )


def _pairs(flag: str, given: Pairs, bare: bool = False) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for entry in given or ():
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or (not value and (equals or not bare)):
            raise EmlError(f"{flag} {entry} is incomplete. Write {flag} COLUMN=VALUE.")
        if name in pairs:
            raise EmlError(f"{flag} names {name!r} twice. Keep one.")
        pairs[name] = value
    return pairs


def _number(name: str, text: str) -> float:
    try:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        raise EmlError(f"{name!r} needs a number, not {text!r}.") from None


def _allowed(name: str, text: str) -> Any:
    from eml.scheduling import Range

    if ".." in text and "," not in text:
        low, _, rest = text.partition("..")
        high, _, step = rest.partition(":")
        return Range(_number(name, low), _number(name, high), _number(name, step) if step else None)
    return [value.strip() for value in text.split(",")] if text else None


def _count_or_path(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.lstrip("-").isdecimal() else text
