"""What `eml schedule` and `eml demo` share: solve, write the files, and say how it went."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from eml.cli.progress import progress
from eml.errors import EmlError
from eml.files.outputs import require_folder, write_files
from eml.report.page import number
from eml.report.schedule import OBJECTIVES, schedule_files
from eml.scheduling import Schedule, schedule
from eml.scheduling.solving import Progress

_CLOSING_SECONDS = 0.75  # starting Python, writing the page, and exiting


def run(out: Path, began: float, time_limit: float, note: str = "", **arguments: Any) -> None:
    """The time limit counts from `began`, and leaves room to write the results."""
    require_folder(out)
    read = (path for path in arguments.values() if isinstance(path, str | Path))
    if any(Path(path).resolve() == (out / "schedule.csv").resolve() for path in read):
        raise EmlError(f"{out / 'schedule.csv'} is an input. Choose another folder for --out.")
    left = min(
        time_limit, max(began + time_limit - time.monotonic() - _CLOSING_SECONDS, time_limit / 4)
    )
    with progress("Scheduling", seconds=time_limit) as update:

        def show(state: Progress) -> None:
            update(f"best {number(state.objective)}, bound {number(state.bound)}")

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
    lines.append(f"Times are rounded up to multiples of {result.resolution:g}")
    return [*lines, *(f"Note: {note}" for note in result.notes)]
