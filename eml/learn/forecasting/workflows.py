"""What the columns of Nextflow's, Snakemake's, Airflow's and Slurm's records mean."""

import re
from typing import NamedTuple

import pandas as pd

from eml.files import logs
from eml.files.columns import column_key, find_column

PROCESS, TAG = "process", "tag"
_TASK_NAMES = ("name", "task_name", "task", "job_name", "job")
_TAGGED = r"^(?P<process>.+?)(?: \((?P<tag>.*)\))?$"


class Recorder(NamedTuple):
    """A program that records runs. The patterns match column keys."""

    marks: str  # two such columns show that a table is its record
    target: str
    outcomes: str  # settled while a task waits or runs
    identifiers: str
    doubtful: str = ""  # features only if they say something that the others do not


_NEXTFLOW = Recorder(
    marks=r"realtime|nativeid|hash|(vol|inv)ctxt|erroraction|complete|peakvmem",
    target="realtime",
    outcomes=r"duration|realtime|complete|start|attempt|hostname|cpumodel|erroraction|p(cpu|mem)",
    identifiers=r"taskid|nativeid|hash|workdir|scratch|script|env",
    doubtful=r"time",
)
_SNAKEMAKE = Recorder(
    marks=r"h:m:s|max[vup]ss|maxvms|meanload|io(in|out)",
    target="s",
    outcomes=r"s|h:m:s",
    identifiers=r"jobid",
)
_AIRFLOW = Recorder(
    marks=r"dagid|trynumber|poolslots|priorityweight|queued(dttm|when)|unixname|mapindex",
    target="duration",
    outcomes=r"duration|trynumber|maxtries|hostname|next(method|kwargs)|trigger.*|lastheartbeat.*",
    identifiers=r"pid|(queuedby)?jobid|externalexecutorid|dagversion(id)?|contextcarrier",
    doubtful=r"mapindex",
)
_SLURM = Recorder(
    marks=r".+raw|req(cpus|mem|nodes|tres)|alloc(cpus|nodes|tres)|n(cpus|nodes)|timelimit|elapsed"
    r"|totalcpu|nodelist",
    target="elapsed",
    outcomes=r"(ave|max|min)(cpu|cpufreq|disk(read|write)|pages|rss|vmsize)(node|task)?|tresusage.*"
    r"|(resv|planned)cpu(raw)?|reserved|planned|suspended|eligible|nodelist|failednode|flags|reason"
    r"|restarts|elapsed(raw)?|(admin|system)comment",
    identifiers=r"dbindex|sluid|associd|blockid|std(in|out|err)",
)


def recorder_of(table: pd.DataFrame) -> Recorder | None:
    keys = list(map(column_key, table.columns))
    for recorder in (_NEXTFLOW, _SNAKEMAKE, _AIRFLOW, _SLURM):
        if sum(bool(re.fullmatch(recorder.marks, key)) for key in keys) >= 2:
            return recorder
    return _NEXTFLOW if {"realtime", "duration"} <= set(keys) else None


def tagged_names(table: pd.DataFrame) -> str | None:
    """A log's column of names like `ALIGN (sample7)`, unless they recur enough to be categories."""
    name = _task_names(table)
    if name is None or logs.is_native(table):
        return None
    parts = table[name].astype("str").str.extract(_TAGGED)
    recurs = 2 * table[name].nunique() <= len(table) and recorder_of(table) is not _NEXTFLOW
    tagged = 2 * parts[TAG].count() >= len(table) and parts[PROCESS].nunique() < len(table) / 2
    return name if tagged and not recurs else None


def with_process(table: pd.DataFrame, wanted: tuple[str, ...] = (PROCESS, TAG)) -> pd.DataFrame:
    """The table with those of the `wanted` parts of its tasks' names that it has no column for."""
    lacking = [part for part in wanted if find_column(table, part) is None]
    if not lacking or (name := _task_names(table)) is None:
        return table
    parts = table[name].astype("string").str.strip().str.extract(_TAGGED)
    return table.assign(**{part: parts[part].astype(object) for part in lacking})


def _task_names(table: pd.DataFrame) -> str | None:
    """The column of names in which most have a tag."""
    found = [name for key in _TASK_NAMES if (name := find_column(table, key)) is not None]
    texts = [name for name in found if table[name].dtype.kind == "O"]
    return max(texts, key=lambda n: table[n].astype("str").str.endswith(")").sum(), default=None)
