"""Job logs: SWF, sacct exports and tables of past runs, brought to one set of column names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import sacct, swf
from eml.files.columns import column_key, label_text, numbers, require_column
from eml.files.sacct import is_sacct
from eml.files.tables import Source, read_table
from eml.files.times import in_seconds, instants, mark_seconds
from eml.predictors.arrays import Floats

# Each standard column and what logs call it, the most fitting name first.
_ALIASES = {
    "job": "job job_id job_id_raw job_number id",
    "submit": "submit submit_time submitted submitted_at submission_time arrival arrival_time",
    "start": "start start_time started started_at",
    "end": "end end_time ended ended_at finish finish_time finished finished_at",
    "wait": "wait wait_time",
    "runtime": "runtime elapsed elapsed_raw duration runtime_s runtime_seconds duration_s "
    "duration_seconds elapsed_seconds elapsed_time",
    "state": "state job_state status",
    "user": "user user_name user_id uid",
    "group": "account group group_id gid",
    "name": "job_name executable name",
    "partition": "partition",
    "queue": "queue qos",
    "requested_time": "requested_time timelimit timelimit_raw wallclock_req req_time "
    "requested_walltime",
    "requested_processors": "requested_processors req_cpus processors_req processors ncpus "
    "alloc_cpus",
    "requested_nodes": "requested_nodes req_nodes nodes_req nnodes",
    "requested_memory": "requested_memory req_mem mem_req",
}
ALIASES = {role: list(map(column_key, names.split())) for role, names in _ALIASES.items()}
LABELS = ("user", "group", "name", "partition", "queue")
REQUESTS = ("requested_time", "requested_processors", "requested_nodes", "requested_memory")

_SWF_STATES = {0: "failed", 5: "cancelled"}
_SWF_PARTS = (2, 3, 4)  # pieces of a checkpointed job, which also has a line of its own
# How the words for each state begin. The short ones are Slurm's codes.
_STATES = {
    "cancelled": r"cancel|kill|abort|node_fail|boot_fail|preempt|requeue|revoked|deadline"
    r"|(ca|nf|pr)$",
    "unfinished": r"running|pending|queued|suspend|resizing|configuring|completing|unfinished"
    r"|(r|pd)$",
    "timeout": r"time.?d?.?out|to$",
    "failed": r"fail|error|out_of_m|oom|f$",
}
_WAITING = r"pending|queued|pd$"
RAN_TO_END = ("completed", "failed", "timeout")


def read_log(source: Source, target: str | None = None) -> pd.DataFrame:
    """A row a job, in file order, with the standard columns that the log can fill.

    `job`, `state`, `runtime`, `submit`, `start` and `end` are always there, the last four as
    seconds or NaN. A table that is neither SWF nor sacct keeps its other columns too.
    """
    table = read_jobs(source)
    names = roles(table) | ({"runtime": require_column(table, target)} if target else {})
    log = outcomes(table, names)
    for role in (*LABELS, *REQUESTS):
        if role in names:
            log[role] = table[names[role]]
    if not is_native(table):
        log = log.join(table.drop(columns=[*names.values(), *log.columns], errors="ignore"))
    elif "gpus" in table:
        log["gpus"] = table["gpus"]
    log.attrs = {key: value for key, value in table.attrs.items() if key != "format"}
    known = [role for role in names if role in log and in_seconds(table, names[role])]
    return mark_seconds(log, known)


def read_jobs(source: Source, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """A table under its own column names, with a row a job and sacct's amounts as numbers."""
    kept = (*ALIASES["job"], "after", *text)
    table = read_table(source, text=kept)
    if is_swf(table):
        return table[~table["status"].isin(_SWF_PARTS)]
    return sacct.jobs_of(table, kept) if is_sacct(table) else table


def is_swf(table: pd.DataFrame) -> bool:
    return set(swf.FIELDS) <= set(table.columns)


def is_native(table: pd.DataFrame) -> bool:
    return is_swf(table) or is_sacct(table)


def roles(table: pd.DataFrame) -> dict[str, str]:
    """The table's column for each standard name that it has. Empty columns come last."""
    by_key = {column_key(name): name for name in reversed(table.columns)}
    found = {}
    for role, aliases in ALIASES.items():
        if columns := [by_key[alias] for alias in aliases if alias in by_key]:
            found[role] = next((name for name in columns if table[name].notna().any()), columns[0])
    return {role: name for role, name in found.items() if _can_be(role, table[name])}


def _can_be(role: str, column: pd.Series) -> bool:
    """A column of words only shares its name with a time: `start` may be "warm" or "cold"."""
    if role not in ("submit", "start", "end", "wait") or column.dtype.kind != "O":
        return True
    return bool(column.dropna().head(20).astype(str).str.contains(r"\d").all())


def job_names(table: pd.DataFrame) -> pd.Series:
    """Each job's identifier, or its row number from 1 if there is none."""
    if (name := roles(table).get("job")) is None:
        return pd.Series(range(1, len(table) + 1), table.index).astype(str)
    return table[name].map(label_text, na_action="ignore")


def outcomes(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """When each job was submitted, started and ended, how long it ran, and how it ended."""

    def column(role: str) -> Floats:
        if role not in names:
            return np.full(len(table), np.nan)
        read = numbers if role in ("wait", "runtime") else instants
        return read(table, names[role], missing=True)

    submit, start, end, wait, runtime = map(column, ("submit", "start", "end", "wait", "runtime"))
    if "runtime" not in names:
        runtime = end - start
    runtime[runtime < 0] = np.nan
    if "start" not in names:
        start = end - runtime if "end" in names else submit + np.nan_to_num(wait).clip(0)
    state = _states(table, names.get("state"))
    if "end" not in names:
        end = start + runtime
    elif is_sacct(table):
        state[np.isnan(end) & np.isin(state, RAN_TO_END)] = "unfinished"
    columns = {"submit": submit, "start": start, "end": end, "runtime": runtime, "state": state}
    return pd.DataFrame({"job": job_names(table), **columns}, index=table.index)


class LiveQueue(NamedTuple):
    """Times are seconds, on the clock of `outcomes`."""

    now: float  # the latest time that the file shows
    started: Floats  # NaN unless the job is running
    elapsed: Floats  # likewise


def live_queue(table: pd.DataFrame) -> LiveQueue | None:
    """What was under way when the log was taken, or None if every job had ended."""
    names = roles(table)
    log = outcomes(table, names)
    if not (unfinished := log["state"] == "unfinished").any():
        return None
    if "state" in names:
        waiting = table[names["state"]].astype(str).str.match(_WAITING, case=False)
    else:
        waiting = log["start"].isna()
    running = unfinished & ~waiting
    # Some exports show when a waiting job should start, and when a running one must end.
    started = log["start"].where(running & ("start" in names))
    elapsed = log["runtime"].where(running & ("runtime" in names))
    past = [log["submit"], log["end"][~unfinished], started + elapsed.fillna(0)]
    now = pd.concat([*past, (log["submit"] + elapsed)[started.isna()]]).max()
    now = 0.0 if np.isnan(now) else float(now)
    started = started.fillna(now - elapsed.fillna(0)).where(running)
    return LiveQueue(
        now=now, started=started.to_numpy(), elapsed=elapsed.fillna(now - started).to_numpy()
    )


def predecessors(table: pd.DataFrame) -> pd.DataFrame:
    """For each job, the one among these rows that it waits for (`after`), and the `lag` in seconds.

    They come from SWF's preceding job and think time, or from the limit on one of Slurm's arrays.
    """
    after = pd.Series(None, table.index, object)
    if "preceding_job" in table and is_native(table):
        names = job_names(table)
        after = table["preceding_job"].map(label_text, na_action="ignore").astype(object)
        after = after.where(after.isin(names) & (after != names.astype(object)))
    lag = table["think_time"].fillna(0.0) if is_swf(table) else 0.0
    return pd.DataFrame({"after": after, "lag": after.notna() * lag})


def check_schedulable(table: pd.DataFrame, demands: Iterable[str] = ()) -> None:
    """Refuse a log in which sacct cut or rounded away its jobs' names, or one of these columns."""
    for name in ("job", *demands):
        if doubt := table.attrs.get("doubts", {}).get(column_key(name)):
            raise EmlError(doubt)


def _states(table: pd.DataFrame, name: str | None) -> np.ndarray:
    if name is None:
        return np.full(len(table), "completed", object)
    codes, written = pd.factorize(table[name], use_na_sentinel=False)
    if is_swf(table):
        states = [_SWF_STATES.get(status, "completed") for status in written]
    else:
        states = [_state(str(word).lower()) for word in written]
    return np.array(states, object)[codes]


def _state(word: str) -> str:
    return next((state for state, names in _STATES.items() if re.match(names, word)), "completed")
