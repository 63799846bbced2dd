"""A schedule's order as a shell script for Slurm. eml writes it, and never runs it.

The dependencies are those of `execution`. All of the user's text is quoted.
"""

import re
from collections.abc import Iterator
from shlex import quote

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import column_key, find_column, label_text
from eml.files.times import seconds_in
from eml.predictors.arrays import Floats
from eml.scheduling.execution import in_order, turns_of
from eml.scheduling.result import Schedule

COLUMNS = ("command", "script")
_JOB_ID = re.compile(r"[0-9]+(_[0-9]+)?")
_REQUESTS = {"nodes": "nodes", "cpus": "cpus-per-task", "cores": "cpus-per-task", "gpus": "gpus"}
_HEAD = """#!/bin/sh
# The order of an eml schedule, as Slurm dependencies. Read it before you run it.
set -eu
"""
_FOR_A_QUEUE = """
# The jobs are in the queue already. Each keeps the dependencies that it has.
follow() {
    had=$(squeue --noheader --jobs="$1" --format=%E | sed 's/([a-z]*)//g')
    scontrol update JobId="$1" Dependency="${had:+$had,}$2" || echo "Job $1 is unchanged." >&2
}
"""


def is_queue(schedule: Schedule) -> bool:
    """Whether the jobs came from sacct, and are still to end."""
    jobs = schedule.problem.jobs
    is_live = jobs.own is not None and logs.is_sacct(jobs.own) and jobs.now is not None
    return is_live and all(_JOB_ID.fullmatch(label_text(name)) for name in jobs.names)


def slurm_script(schedule: Schedule) -> str:
    """`scontrol` for the jobs of a live queue. For others, `sbatch` of `command` or `script`."""
    line, jobs = schedule.timeline, schedule.problem.jobs
    order = in_order(line)
    turns, waiting = turns_of(line, order), order[~jobs.running[order]].tolist()
    write = _updates if is_queue(schedule) else _submissions
    return _HEAD + "\n".join(write(schedule, waiting, turns)) + "\n"


def _dependency(schedule: Schedule, job: int, turns: set[int], ids: dict[int, str]) -> str:
    """What must succeed first, and what must only end."""
    needed = set(schedule.problem.jobs.after[job])
    kinds = {"afterok": needed, "afterany": turns - needed}
    lists = {kind: [ids[k] for k in sorted(jobs) if k in ids] for kind, jobs in kinds.items()}
    return ",".join(":".join([kind, *names]) for kind, names in lists.items() if names)


def _updates(schedule: Schedule, waiting: list[int], turns: list[set[int]]) -> Iterator[str]:
    ids = dict(enumerate(map(label_text, schedule.problem.jobs.names)))
    opening, now = _openings(schedule), schedule.problem.jobs.now or 0
    yield _FOR_A_QUEUE
    for job in waiting:
        # In a queue, `after` stands for an array's limit, which a failed task does not stop.
        if dependency := _dependency(schedule, job, turns[job], ids).replace("afterok", "afterany"):
            yield f"follow {ids[job]} {dependency}"
        if opening[job] > now:
            update = f"scontrol update JobId={ids[job]} StartTime={_moment(schedule, opening[job])}"
            yield f'{update} || echo "Job {ids[job]} is unchanged." >&2'


def _submissions(schedule: Schedule, waiting: list[int], turns: list[set[int]]) -> Iterator[str]:
    problem, jobs, line = schedule.problem, schedule.problem.jobs, schedule.timeline
    own = jobs.table if jobs.own is None else jobs.own
    command, script = (
        own[found].tolist() if (found := find_column(own, name)) else [None] * len(own)
        for name in COLUMNS
    )
    names = list(map(label_text, jobs.names))
    ids = {
        job: names[job]
        for job, runs in enumerate(jobs.running)
        if runs and _JOB_ID.fullmatch(names[job])
    }
    requests = {
        flag: column.tolist()
        for name, column in line.rows.items()
        if (flag := _REQUESTS.get(column_key(name))) and column.dtype.kind in "iuf"
    }
    chosen = {
        "EML_" + re.sub("[^A-Z0-9]", "_", name.upper()): schedule.table[name].tolist()
        for name in [*(choice.name for choice in problem.choices), *["mode"] * bool(problem.modes)]
    }
    machines, lagged = schedule.table["machine"].tolist(), set(jobs.precedences[jobs.lag > 0, 1])
    earliest = np.maximum(jobs.release, _openings(schedule))
    yield "\n# A job with no `command` or `script` is taken to have the script NAME.sh."
    for number, job in enumerate(waiting, 1):
        words = ["env"] * bool(chosen)
        words += [_quoted(f"{name}={label_text(values[job])}") for name, values in chosen.items()]
        words += ["sbatch", "--parsable", _quoted(f"--job-name={names[job]}")]
        counts = {flag: values[job] for flag, values in requests.items()}
        words += [f"--{flag}={int(n)}" for flag, n in counts.items() if n >= 1 and n % 1 == 0]
        if isinstance(machines[job], str):
            words.append(_quoted(f"--nodelist={machines[job]}"))
        if dependency := _dependency(schedule, job, turns[job], ids):
            words.append(f'--dependency="{dependency}"')
        # What no dependency can state is left to the clock.
        if job in lagged or turns[job] - ids.keys() or set(jobs.after[job]) - ids.keys():
            words.append(f"--begin={_moment(schedule, line.start[job])}")
        elif earliest[job] > (jobs.now or 0):
            words.append(f"--begin={_moment(schedule, earliest[job])}")
        if pd.notna(command[job]):
            words.append(_quoted(f"--wrap={command[job]}"))
        else:
            path = str(script[job]) if pd.notna(script[job]) else f"{names[job]}.sh"
            words.append(_quoted(path if path.startswith("/") else f"./{path}"))
        yield f"j{number}=$({' '.join(words)})"
        ids[job] = f"${{j{number}%%;*}}"  # the id, without a cluster's name


def _openings(schedule: Schedule) -> Floats:
    """For each job, the end of its machine's last closed time before it starts."""
    line = schedule.timeline
    opening = np.full(len(line.start), -np.inf)
    if schedule.problem.closed is not None:
        for kind, own in pd.Series(line.kind).groupby(line.kind).indices.items():
            ends = np.append(-np.inf, line.closed_times(kind)[1])
            opening[own] = ends[
                np.searchsorted(ends, line.start[own] + schedule.resolution / 2, "right") - 1
            ]
    return opening


def _moment(schedule: Schedule, time: float) -> str:
    jobs = schedule.problem.jobs
    if jobs.calendar is not None:
        return jobs.calendar.dates([time])[0].isoformat()
    return f"now+{int(np.ceil((time - (jobs.now or 0)) * seconds_in(jobs.unit or 's')))}"


def _quoted(text: str) -> str:
    if "\0" in text:
        raise EmlError(f"{text!r} holds a null character, which no script can. Remove it.")
    return quote(text)
