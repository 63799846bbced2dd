"""What `eml schedule` and `eml demo` share: solve, write the files, and say how it went."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from eml.cli.options import seconds_left
from eml.cli.progress import progress
from eml.files.outputs import require_folder, sparing, write_files
from eml.report.page import number
from eml.report.schedule import OBJECTIVES, schedule_files, time_scale
from eml.scheduling import Schedule, schedule
from eml.scheduling.solving import DEFAULT_TIME_LIMIT, Progress


def run(
    out: Path,
    began: float,
    time_limit: float | None,
    note: str = "",
    slurm: bool = False,
    **arguments: Any,
) -> None:
    """The time limit counts from `began`, and leaves room to write the results."""
    if time_limit is None:
        time_limit, arguments["fit_seconds"] = DEFAULT_TIME_LIMIT, math.inf
    # Starting Python, writing the page and exiting take about as long as the imports just did.
    closing = min(time.monotonic() - began, 0.3 * time_limit)
    with sparing(Path(path) for path in arguments.values() if isinstance(path, str | Path)):
        require_folder(out, "schedule.csv")
    with progress("Scheduling", seconds=time_limit) as update:

        def show(state: Progress) -> None:
            update(f"best {number(state.objective)}, bound {number(state.bound)}")

        left = seconds_left(time_limit, began, closing)
        result = schedule(time_limit=left, progress=show, **arguments)
    notes = (note, *result.notes) if note else result.notes
    result = replace(result, seconds=time.monotonic() - began, notes=notes)
    write_files(out, schedule_files(result))
    typer.echo(
        "\n".join([*_outcome(result), f"Wrote schedule.csv, summary.json and report.html to {out}"])
    )


def _outcome(result: Schedule) -> list[str]:
    stopped = ", stopped early" if result.interrupted else ""
    lines = [
        f"{OBJECTIVES[result.problem.objective]} {number(result.objective)} for "
        f"{len(result.table):,} jobs: {result.status}, bound {number(result.bound)} "
        f"(gap {result.gap:.2%}), {result.seconds:.1f} s{stopped}"
    ]
    if result.baseline is not None:
        name, objective = result.baseline
        lines.append(f"Gain {result.gain:.1%} over {name} ({number(objective)})")
    lines.append(time_scale(result))
    return [*lines, *(f"Note: {note}" for note in result.notes)]
