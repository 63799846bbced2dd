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
from eml.report.quantities import TERMS, Quantities
from eml.report.schedule import gain_range, objective_range, proof, schedule_files, time_scale
from eml.scheduling import Schedule, schedule
from eml.scheduling.slurm import COLUMNS
from eml.scheduling.solving import DEFAULT_TIME_LIMIT, ScheduleProgress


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
    if slurm:
        arguments["ignore"] = [*(arguments.get("ignore") or ()), *COLUMNS]
    inputs = [path for name, path in arguments.items() if name != "start"]  # which is renewed
    with sparing(Path(path) for path in inputs if isinstance(path, str | Path)):
        require_folder(out, "schedule.csv")
    with progress("Scheduling", seconds=time_limit) as update:

        def show(state: ScheduleProgress) -> None:
            update(f"best {number(state.objective)}, bound {number(state.bound)}")

        left = seconds_left(time_limit, began, closing)
        result = schedule(time_limit=left, progress=show, **arguments)
    notes = (note, *result.notes) if note else result.notes
    result = replace(result, seconds=time.monotonic() - began, notes=notes)
    files = schedule_files(result, slurm)
    write_files(out, files)
    *names, last = [name for name in files if "/" not in name]
    typer.echo("\n".join([*_outcome(result), f"Wrote {', '.join(names)} and {last} to {out}"]))
    typer.echo(time_scale(result).replace("Its times", "The times in schedule.csv"))


def _outcome(result: Schedule) -> list[str]:
    units, objective = Quantities(result), result.problem.objective
    stopped = ", stopped early" if result.interrupted else ""
    lines = [
        f"{units.objective_name} {units.term(objective, result.objective)} for "
        f"{len(result.table):,} jobs, in {result.seconds:.1f} s{stopped}",
        f"{result.status.capitalize()}: {proof(result)}",
    ]
    if result.expected is not None:
        lines.append(f"Expect {objective_range(units)} (80% range, from the model's errors)")
    if result.baseline is not None:
        name, value = result.baseline
        gain = "Gain" if result.problem.runtime is None else "Predicted gain"
        words = f"{gain} {result.gain:.1%} over {name} ({units.term(objective, value)})"
        lines.append("; ".join(filter(None, [words, gain_range(result)])))
    if len(result.problem.terms) > 1 or (result.problem.price and objective != "cost"):
        shown = [*result.problem.terms, *["cost"] * bool(result.problem.price)]
        parts = {name: units.term(name, result.measures[name]) for name in shown}
        lines.append("; ".join(f"{TERMS[name]} {text}" for name, text in parts.items()))
    if result.front:
        ends = [result.front[0].measures, result.front[-1].measures]
        first, last = (" and ".join(f"{n} {number(m[n])}" for n in result.traded) for m in ends)
        lines.append(f"A front of {len(result.front)} plan(s), from {first} to {last}")
    return [*lines, *(f"Note: {note}" for note in result.notes)]
