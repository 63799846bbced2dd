"""`eml demo`: the whole path, on generated data."""

import time
from typing import Annotated

import typer

from eml.cli.options import Folder, TimeLimit


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Folder,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="How many jobs to generate.")
    ] = 24,
    time_limit: TimeLimit = 12.0,
) -> None:
    """Try eml on generated data: learn from a log, then schedule jobs."""
    began = time.monotonic()
    from eml.cli.scheduling import run
    from eml.files.outputs import csv_text, write_files
    from eml.scheduling.generated import POOL, generated_jobs, generated_log

    log, batch = generated_log(), generated_jobs(jobs)
    run(
        out,
        began,
        time_limit,
        note="The log and the jobs are generated data, not measurements.",
        jobs=batch,
        history=log,
        target="runtime",
        choose=["nodes"],
        capacity={"nodes": POOL},
        objective="makespan",
    )
    write_files(out, {"generated_log.csv": csv_text(log), "generated_jobs.csv": csv_text(batch)})
    typer.echo(
        f"To run it yourself, in {out}:\n  eml schedule generated_jobs.csv --history "
        f"generated_log.csv --target runtime --choose nodes --capacity nodes={POOL} "
        "--objective makespan --out again"
    )
