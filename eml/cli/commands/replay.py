"""`eml replay`: a log's jobs run again under each policy, on its own pool or in windows."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from eml.cli.options import Folder, Log, Seed, Target, option
from eml.cli.pairs import Pairs, limits
from eml.cli.table_options import table_options

if TYPE_CHECKING:
    from eml.scheduling import PoolReplay, Replay

_pool, _windows = partial(option, panel="On the real pool"), partial(option, panel="In windows")


def register(app: typer.Typer) -> None:
    app.command()(replay)


@table_options
def replay(
    log: Log,
    out: Folder,
    capacity: Annotated[
        Pairs,
        _pool("COL=N", "The pool's size in a column, such as processors=100. May be repeated."),
    ] = None,
    last: Annotated[
        float | None, _pool("SHARE", "Replay only the log's end, such as 0.4. By default, all.")
    ] = None,
    unit: Annotated[
        str | None, _pool("ms|s|min|h|d", "Of times that are plain numbers. By default, seconds.")
    ] = None,
    machines: Annotated[
        int | None, _windows("N", "Identical machines, each running one job at a time.")
    ] = None,
    features: Annotated[
        str | None,
        _windows("A,B", "The columns to learn from. By default, all known before a run."),
    ] = None,
    window: Annotated[
        int | None, _windows("N", "Jobs planned together. By default 32, or 4 a machine.")
    ] = None,
    windows: Annotated[
        int | None, _windows("N", "The most windows. By default, 3,200 jobs' worth.")
    ] = None,
    execution: Annotated[
        str | None,
        _windows("NAME", "Where a job runs: first-free by default, or pinned as planned."),
    ] = None,
    target: Target = None,
    threads: Annotated[int | None, option("N", "The cores to use. By default, all.")] = None,
    seed: Seed = 0,
) -> None:
    """Run a log's jobs again under several policies, none of which knows the future.

    With --capacity, eml's dispatcher and the usual ones run the whole log on its own pool.

    With --machines, plans for windows of jobs are scored against an oracle. The durations must
    then be in the unit of the submission times: seconds, for dates.
    """
    from eml import scheduling
    from eml.cli.progress import progress
    from eml.files.outputs import require_folder

    require_folder(out, "starts.csv" if capacity else "windows.csv")
    settings: dict[str, Any] = {
        "machines": machines,
        "capacity": limits("--capacity", capacity) or None,
        "features": features or None,
        "window": window,
        "windows": windows,
        "execution": execution,
        "last": last,
        "unit": unit,
    }
    with progress("Replay") as update:
        result = scheduling.replay(
            log, target=target, threads=threads, seed=seed, progress=update, **settings
        )
    if isinstance(result, scheduling.PoolReplay):
        _report_pool(result, out)
    else:
        _report_windows(result, out)


def _report_pool(result: "PoolReplay", out: Path) -> None:
    from eml.files.outputs import write_files
    from eml.report.pool import policy_table, pool_files

    write_files(out, pool_files(result))
    typer.echo(f"{len(result.starts):,} jobs, with slowdowns bounded at 10 s:")
    typer.echo(policy_table(result).to_string(index=False))
    for note in result.notes:
        typer.echo(f"Note: {note}")
    typer.echo(result.verdict)
    typer.echo(f"Wrote starts.csv, left_out.csv, summary.json and report.html to {out}")


def _report_windows(result: "Replay", out: Path) -> None:
    from eml.files.outputs import write_files
    from eml.report.replay import readable, replay_files

    write_files(out, replay_files(result))
    typer.echo(f"{len(result.flows)} windows of {result.window} jobs, with 95% intervals:")
    typer.echo(readable(result).drop(columns="Quartiles").to_string(index=False))
    for note in result.notes:
        typer.echo(f"Note: {note}")
    typer.echo(f"Wrote summary.json, windows.csv and report.html to {out}")
