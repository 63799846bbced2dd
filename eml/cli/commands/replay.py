"""`eml replay`: each policy's regret against the oracle, on a log."""

from typing import Annotated, Any

import typer

from eml.cli.options import Features, Folder, Log, Seed, Target, option
from eml.cli.table_options import table_options


def register(app: typer.Typer) -> None:
    app.command()(replay)


@table_options
def replay(
    log: Log,
    machines: Annotated[int, option("N", "Identical machines, each running one job at a time.")],
    out: Folder,
    target: Target = None,
    features: Features = None,
    window: Annotated[
        int | None, option("N", "Jobs planned together. By default 32, or 4 a machine.")
    ] = None,
    windows: Annotated[
        int | None, option("N", "The most windows. By default, 3,200 jobs' worth.")
    ] = None,
    execution: Annotated[
        str, option("NAME", "Where a job runs: first-free, or pinned as planned.")
    ] = "first-free",
    threads: Annotated[int | None, option("N", "The cores to use. By default, all.")] = None,
    seed: Seed = 0,
) -> None:
    """Replay a log under each scheduling policy, and report its regret against an oracle.

    The durations must be in the unit of the submission times: seconds, for dates.
    """
    from eml import scheduling
    from eml.cli.progress import progress
    from eml.files.outputs import require_folder, write_files
    from eml.report.replay import readable, replay_files

    require_folder(out, "windows.csv")
    settings: dict[str, Any] = {"window": window, "windows": windows, "execution": execution}
    with progress("Replay") as update:
        result = scheduling.replay(
            log,
            machines,
            target=target,
            features=features or None,
            threads=threads,
            seed=seed,
            progress=update,
            **settings,
        )
    write_files(out, replay_files(result))
    typer.echo(f"{len(result.flows)} windows of {result.window} jobs, with 95% intervals:")
    typer.echo(readable(result).drop(columns="Quartiles").to_string(index=False))
    for note in result.notes:
        typer.echo(f"Note: {note}")
    typer.echo(f"Wrote summary.json, windows.csv and report.html to {out}")
