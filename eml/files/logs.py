"""Job logs: SWF, sacct exports and tables of past runs, brought to one set of column names."""

import re

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import swf
from eml.files.columns import column_key, find_column, label_text, numbers, require_column
from eml.files.tables import Source, read_table
from eml.files.times import instants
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

_SACCT_FIELDS = {
    *("elapsed", "elapsedraw", "timelimit", "timelimitraw", "exitcode", "state", "jobname", "qos"),
    *("reqcpus", "ncpus", "alloccpus", "nnodes", "reqnodes", "reqmem", "partition", "account"),
}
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
RAN_TO_END = ("completed", "failed", "timeout")
_STEPS = (".batch", ".extern")
_MEGABYTES = {"K": 2.0**-10, "M": 1.0, "": 1.0, "G": 2.0**10, "T": 2.0**20}
_COUNTS = {"": 1.0, "K": 1024.0}
_UNITS = {"ReqMem": _MEGABYTES, "NNodes": _COUNTS, "ReqNodes": _COUNTS}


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
    log.attrs = table.attrs
    return log


def read_jobs(source: Source, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """A table under its own column names, less job steps, with sacct's units converted."""
    kept = (*ALIASES["job"], "after", *text)
    table = read_table(source, text=kept)
    if is_swf(table):
        return table[~table["status"].isin(_SWF_PARTS)]
    if not is_sacct(table):
        return table
    table = read_table(table[~_are_steps(table[roles(table)["job"]])], text=kept, clock="m:s")
    for field, units in _UNITS.items():
        if (name := find_column(table, field)) and not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = _amounts(table[name], units)
    if find_column(table, "TimelimitRaw") and not find_column(table, "Timelimit"):
        table["Timelimit"] = 60 * numbers(table, "TimelimitRaw", missing=True)
    return table


def _are_steps(ids: pd.Series) -> pd.Series:
    """12.batch is a step, and so is 12.0 if there is a job 12. Other systems name a job 12.host."""
    ids = ids.astype(str)
    dotted = ids[ids.str.contains(".", regex=False)]
    parents = dotted.str.replace(r"\..*", "", regex=True)
    return ids.isin(dotted[dotted.str.endswith(_STEPS) | parents.isin(ids)])


def is_swf(table: pd.DataFrame) -> bool:
    return set(swf.FIELDS) <= set(table.columns)


def is_sacct(table: pd.DataFrame) -> bool:
    """Whether a table has a JobID, and either job steps or several more of sacct's fields."""
    if (job := find_column(table, "JobID", "JobIDRaw")) is None:
        return False
    names = {str(name).lower() for name in table.columns}
    # Other exports have a job_id, a state and an account too, but do not spell JobID so.
    several = job.lower().startswith("jobid") and len(names & _SACCT_FIELDS) >= 3
    return several or bool(table[job].astype(str).str.endswith(_STEPS).any())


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


def _amounts(column: pd.Series, units: dict[str, float]) -> Floats:
    """Memory in megabytes from 4G or 500Mn, and counts from 2K."""
    parts = column.str.extract(r"^(?P<size>\d+\.?\d*)(?P<unit>[KMGT]?)(?:[nc?]|-\d+)?$")
    amounts = parts["size"].astype(float) * parts["unit"].map(units).astype(float)
    if len(wrong := column[column.notna() & amounts.isna()]):
        raise EmlError(f"{wrong.iloc[0]!r} in column {column.name!r} is no amount. Correct it.")
    return amounts.to_numpy()
