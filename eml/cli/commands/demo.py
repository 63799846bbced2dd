"""`eml demo`: the whole path, on generated data."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from eml.cli.options import Folder, TimeLimit

_FILES = {"history": "log", "setup": "changeovers"}


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Folder,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=100_000,
            help="How many jobs: by default 24, or 48 in a factory.",
        ),
    ] = None,
    factory: Annotated[
        bool, typer.Option("--factory", help="Plan a small factory, rather than a cluster.")
    ] = False,
    time_limit: TimeLimit = 12.0,
) -> None:
    """Try eml on generated data: learn from a log, then schedule jobs."""
    began = time.monotonic()
    from eml.cli.scheduling import run
    from eml.files.outputs import csv_text, write_files

    tables, settings = _factory(jobs or 48) if factory else _cluster(jobs or 24)
    note = "The log and the jobs are generated data, not measurements."
    run(out, began, time_limit, note=note, **tables, **settings)
    files = {name: f"generated_{_FILES.get(name, name)}.csv" for name in tables}
    write_files(out, {files[name]: csv_text(table) for name, table in tables.items()})
    _show_command(out, files | settings)


def _cluster(count: int) -> tuple[dict[str, Any], dict[str, Any]]:
    from eml.scheduling import generated

    tables = {"history": generated.generated_log(), "jobs": generated.generated_jobs(count)}
    pool = {"choose": "nodes", "capacity": {"nodes": generated.POOL}}
    return tables, {"target": "runtime", **pool, "objective": "makespan"}


def _factory(count: int) -> tuple[dict[str, Any], dict[str, Any]]:
    from eml.scheduling.generated import generated_factory

    tables = generated_factory(orders=-(-count // 4))
    tables["history"], tables["setup"] = tables.pop("log"), tables.pop("changeovers")
    return tables, {
        "target": "minutes",
        "orders": "order",
        "family": "colour",
        "exclusive": "operator",
        "resumable": True,
        "now": "2027-01-04T06:00",
        "objective": "tardiness+setup+makespan",
        "resolution": 1,
    }


def _show_command(out: Path, arguments: dict[str, Any]) -> None:
    words = ["eml schedule", arguments.pop("jobs")]
    for name, value in arguments.items():
        if isinstance(value, dict):
            words += [f"--{name} {column}={limit}" for column, limit in value.items()]
        else:
            words.append(f"--{name}" if value is True else f"--{name} {value}")
    typer.echo(f"To run it yourself, in {out}:\n  {' '.join(words)} --out again")
