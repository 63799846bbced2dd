"""Slurm's accounting, brought to a row a job with whole amounts: megabytes, CPUs, nodes, GPUs."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import column_key, find_column, numbers
from eml.files.contents import notify
from eml.files.grids import check_shape
from eml.files.tables import read_table
from eml.files.times import mark_seconds

_CPUS, _NODES = ("ReqCPUS", "NCPUS", "AllocCPUS"), ("ReqNodes", "NNodes", "AllocNodes")
_TRES, _GRES = ("ReqTRES", "AllocTRES"), ("ReqGRES", "AllocGRES")
_DURATIONS = ("Elapsed", "ElapsedRaw", "Timelimit")
_ONLY_OF_JOBS = ("User", "UID", "Group", "Partition", "QOS")  # a step leaves these empty
_OWN_FIELDS = {
    *map(str.lower, (*_CPUS, *_NODES, *_TRES, "ReqMem", "ElapsedRaw", "Timelimit", "TimelimitRaw"))
}
_COMMON_FIELDS = {"elapsed", "exitcode", "state", "jobname", "qos", "partition", "account"}
_OTHER_FIELDS = {
    *("jobid", "jobidraw"),
    *("user", "uid", "group", "gid", "cluster", "submit", "eligible", "start", "end", "nodelist"),
    *("ntasks", "priority", "reason", "constraints", "comment", "workdir", "submitline", "wckey"),
    *("maxrss", "maxvmsize", "averss", "avecpu", "cputime", "cputimeraw", "totalcpu", "usercpu"),
    *("systemcpu", "planned", "reserved", "suspended", "reqgres", "allocgres", "consumedenergy"),
}
_STEP_NAMES = ("batch", "extern", "interactive")
_POWERS = {unit: 1024.0**power for power, unit in enumerate(("", "K", "M", "G", "T", "P"))}
_AMOUNT = r"^(?P<size>\d+\.?\d*)(?P<unit>[KMGTP]?)B?(?P<per>[nc]?)(?:\?|-\d+K?)?$"
_PER_CPU_BIT = 2.0**31  # of the megabytes, where Slurm before 17.02 kept what "c" now says
_TASKS = re.compile(
    r"(\d+)_\[(\d+(?:-\d+(?::[1-9]\d*)?)?(?:,\d+(?:-\d+(?::[1-9]\d*)?)?)*)(?:%(\d+))?\]"
)
_UNCUT = "Run sacct with --parsable2 and --array, which cut nothing short."


def is_sacct(table: pd.DataFrame) -> bool:
    """Whether a table has a JobID with job steps or more of sacct's fields, or only its fields."""
    if table.attrs.get("format") == "sacct":
        return True
    names = {str(name).lower() for name in table.columns}
    if _has_only_slurms_fields(table):
        return True
    if (job := find_column(table, "JobID", "JobIDRaw")) is None:
        return False
    # Other exports have a job_id, a state and an account too, but do not spell JobID so.
    several = len(names & (_OWN_FIELDS | _COMMON_FIELDS)) >= 3
    steps = tuple(f".{name}" for name in _STEP_NAMES)
    return (several and job.lower().startswith("jobid")) or bool(
        table[job].astype(str).str.endswith(steps).any()
    )


def _has_only_slurms_fields(table: pd.DataFrame) -> bool:
    """One of them must be sacct's alone: spelled as it does, or beside a JobID and Elapsed."""
    keys = set(map(column_key, table.columns))
    own = {"ElapsedRaw", "Timelimit", "TimelimitRaw", "ReqCPUS", "AllocCPUS", "ReqMem", *_TRES}
    respelled = {"jobid", "elapsed"} <= keys and keys & set(map(column_key, own))
    known = keys <= _OWN_FIELDS | _COMMON_FIELDS | _OTHER_FIELDS
    return known and bool(respelled or own & set(table.columns))


def jobs_of(table: pd.DataFrame, text: Collection[str]) -> pd.DataFrame:
    """A row a job. What cannot be worked out is explained, by column, in `attrs["doubts"]`."""
    table = table[~_are_steps(table)]
    if (limit := find_column(table, "Timelimit")) and table[limit].dtype.kind == "O":
        # A limit is whole minutes, so cutting its seconds loses nothing.
        mended = table[limit].str.replace(r"(-\d\d:\d\d):?0?\+$", r"\1:00", regex=True)
        table = table.assign(**{limit: mended.replace("Partition+", None)})
    table = read_table(table, text=text, clock="m:s")
    table.attrs |= {"format": "sacct", "doubts": table.attrs.get("doubts", {})}
    if find_column(table, "TimelimitRaw") and not limit:
        table["Timelimit"] = 60 * numbers(table, "TimelimitRaw", missing=True)
    _convert_counts(table)
    _convert_memory(table)
    if _present(table, *_TRES, *_GRES) and not find_column(table, "gpus"):
        table["gpus"] = _gpus(table)
    if job := find_column(table, "JobID"):
        table = _with_array_tasks(_with_components_joined(table, job), job)
    return mark_seconds(table, _present(table, *_DURATIONS))


def _present(table: pd.DataFrame, *fields: str) -> list[str]:
    return [name for field in fields if (name := find_column(table, field))]


def _doubt(table: pd.DataFrame, name: str, message: str) -> None:
    if column_key(name) not in table.attrs["doubts"]:
        notify(message)
        table.attrs["doubts"] = table.attrs["doubts"] | {column_key(name): message}


def _are_steps(table: pd.DataFrame) -> pd.Series:
    """12.batch is a step, and so is 12.0 if there is a job 12. Other systems name a job 12.host."""
    steps, untold = pd.Series(False, table.index), pd.Series(True, table.index)
    for name in _present(table, "JobID", "JobIDRaw"):
        ids = table[name].astype(str)
        dotted = ids[ids.str.contains(".", regex=False)]
        parents = dotted.str.replace(r"\..*", "", regex=True)
        named = dotted.str.endswith(("+", *(f".{name}" for name in _STEP_NAMES)))
        steps |= ids.isin(dotted[named | parents.isin(ids)])
        untold &= ids.str.endswith("+") & ~ids.str.contains("[", regex=False)
    if not (untold := untold & ~steps).any():
        return steps
    if fields := [name for name in _present(table, *_ONLY_OF_JOBS) if table[name].notna().any()]:
        return steps | (untold & table[fields].isna().all(axis=1))
    if job := find_column(table, "JobID", "JobIDRaw"):
        raise EmlError(
            f"The JobID {table[job][untold].iloc[0]!r} is cut short, so it may be a job or one of "
            f"its steps. {_UNCUT}"
        )
    if (named_by := find_column(table, "JobName")) and table[named_by].isin(_STEP_NAMES).any():
        raise EmlError(
            "With no JobID, jobs cannot be told from their steps. Add it to sacct's --format."
        )
    return steps


def _amounts(column: pd.Series, plain_unit: str) -> pd.DataFrame:
    """`size` from the likes of 4G or 500Mn, in the unit of a plain number, and `per`: c or n."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    written = pd.Series(distinct, dtype="str")
    parts = written.str.extract(_AMOUNT)
    if len(wrong := written[written.notna() & parts["size"].isna() & ~written.str.endswith("+")]):
        raise EmlError(f"{wrong.iloc[0]!r} in column {column.name!r} is no amount. Correct it.")
    figure, unit = parts["size"].astype(float), parts["unit"].replace("", plain_unit)
    size = figure * unit.map(_POWERS).astype(float) / _POWERS[plain_unit]
    # --units keeps two decimals of its unit, which can round an amount away.
    lost = parts["size"].str.contains(".", regex=False) & (figure < (0.1 if plain_unit else 1))
    amounts = pd.DataFrame({"size": size.mask(lost & (parts["unit"] != "")), "per": parts["per"]})
    return amounts.iloc[codes].set_axis(column.index)


def _tracked(table: pd.DataFrame, resource: str) -> pd.Series:
    """A resource's count in the TRES, or NaN."""
    counts = pd.Series(np.nan, table.index)
    for name in _present(table, *_TRES):
        found = table[name].astype("str").str.extract(rf"(?:^|,){resource}=(\d+)(?:,|$)")[0]
        counts = counts.fillna(found.astype(float))
    return counts


def _convert_counts(table: pd.DataFrame) -> None:
    for fields, resource in ((_CPUS, "cpu"), (_NODES, "node")):
        for name in _present(table, *fields):
            if table[name].dtype.kind == "O":
                counts = _amounts(table[name], "")["size"].round()
                if (lost := counts.isna() & table[name].notna()).any():
                    counts = counts.mask(lost, _tracked(table, resource))
                _doubt_lost(table, name, counts)
                table[name] = counts


def _doubt_lost(table: pd.DataFrame, name: str, amounts: pd.Series) -> None:
    if len(lost := table[name][amounts.isna()].dropna()):
        _doubt(
            table,
            name,
            f"{lost.iloc[0]!r} in column {name!r} is rounded or cut, so the amount is unknown. "
            "Run sacct with --parsable2 and --noconvert, and without --units.",
        )


def _convert_memory(table: pd.DataFrame) -> None:
    """Before Slurm 21.08, ReqMem was for each CPU or each node. It becomes the job's total."""
    if (name := find_column(table, "ReqMem")) is None or table[name].dtype.kind != "O":
        return
    amounts = _amounts(table[name], "M")
    flagged = amounts["size"].between(_PER_CPU_BIT, 2 * _PER_CPU_BIT)
    size, per = amounts["size"] - _PER_CPU_BIT * flagged, amounts["per"].mask(flagged, "c")
    size = size.mask(flagged & (size == 0))
    _doubt_lost(table, name, size)
    for mark, fields, resource in (("c", _CPUS, "cpu"), ("n", _NODES, "node")):
        if not (rows := (per == mark) & (size > 0)).any():
            continue
        counts = pd.Series(np.nan, table.index)
        for field in _present(table, *fields):
            counts = counts.fillna(table[field].where(table[field] > 0))
        if counts[rows].isna().any():
            counts = counts.fillna(_tracked(table, resource))
        if len(uncounted := table[name][rows & counts.isna()]):
            _doubt(
                table,
                name,
                f"{uncounted.iloc[0]!r} in column {name!r} is for each {resource}, and the job's "
                f"total is unknown. Add {fields[0]} to sacct's --format, and give no --units.",
            )
        size = size.mask(rows, size * counts.fillna(1))
    table[name] = size


def _gpus(table: pd.DataFrame) -> pd.Series:
    """The most that any field shows, since some sites track GPUs only once they are allocated."""
    gpus = pd.Series(np.nan, table.index)
    for name in _present(table, *_TRES) or _present(table, *_GRES):
        cells = table[name].astype(object).fillna("").astype(str)
        counts = cells.map({cell: _gpu_count(cell) for cell in cells.unique()}).astype(float)
        if column_key(name) == "reqgres":  # a request for each node
            counts *= table[_present(table, *_NODES)].max(axis=1).clip(lower=1).fillna(1)
        if (cut := cells.str.endswith("+")).any():
            _doubt(table, "gpus", f"{name!r} is cut short, so the GPUs are unknown. {_UNCUT}")
        gpus = np.fmax(gpus, counts.mask(cut | (cells == "")))
    return gpus if "gpus" in table.attrs["doubts"] else gpus.fillna(0).astype(np.int64)


def _gpu_count(cell: str) -> int:
    """From gres/gpu=2, from its types as in gres/gpu:a100=2, or from the older gpu:a100:2."""
    found = re.findall(r"(?:^|,)(?:gres/)?gpu(:[^,=]*?)??(?:[=:](\d+))?(?=,|$)", cell)
    untyped = [int(count or 1) for kind, count in found if not kind]
    return sum(untyped or [int(count or 1) for _, count in found])


def _with_components_joined(table: pd.DataFrame, job: str) -> pd.DataFrame:
    """The components 70+0 and 70+1 of a heterogeneous job start together, so they are one job."""
    ids = table[job].astype(str)
    if not (is_part := ids.str.fullmatch(r"\d+\+\d+")).any():
        return table
    table, ids, is_part = (part.reset_index(drop=True) for part in (table, ids, is_part))
    leaders = ids[is_part].str.replace(r"\+.*", "", regex=True)
    attempts = leaders.groupby(ids[is_part]).cumcount()  # a requeued job is listed again
    parts = table[is_part].groupby([leaders, attempts])
    for name in _present(table, *_CPUS, *_NODES, "ReqMem", "gpus"):
        table.loc[is_part, name] = parts[name].transform("sum", skipna=False)
    for name in _present(table, *_DURATIONS, "TimelimitRaw", "End"):
        table.loc[is_part, name] = parts[name].transform("max", skipna=False)
    table.loc[is_part, job] = leaders
    notify(f"Joined the components of {parts.ngroups:,} heterogeneous job(s), which run together.")
    return table.drop(index=leaders.index[parts.cumcount() > 0])


def _with_array_tasks(table: pd.DataFrame, job: str) -> pd.DataFrame:
    """A row for each waiting task of 500_[1-100]. Under %10, task 11 follows task 1, and so on."""
    ids = table[job].astype(str)
    waiting = ids.str.contains(r"_\[|\+$")
    if state := find_column(table, "State"):
        waiting &= ~table[state].astype(str).str.upper().str.startswith("CA")
    tasks: dict[int, list[str]] = {}
    preceding: dict[str, str] = {}
    count = len(table)
    for row in np.flatnonzero(waiting).tolist():
        if not (found := _TASKS.fullmatch(ids.iloc[row])):
            _doubt(table, "job", f"The JobID {ids.iloc[row]!r} is cut short. {_UNCUT}")
            continue
        ranges = [_task_range(*map(int, re.split("[-:]", part))) for part in found[2].split(",")]
        count += sum((part.stop - part.start) // part.step for part in ranges)
        check_shape(count, table.shape[1])
        tasks[row] = [f"{found[1]}_{task}" for part in ranges for task in part]
        if at_once := int(found[3] or 0):
            # Tasks that are under way take their share of the limit.
            under_way = ids.str.fullmatch(rf"{found[1]}_\d+") & (
                table[state] == "RUNNING" if state else False
            )
            queue = [*ids[under_way], *tasks[row]]
            first = max(at_once, int(under_way.sum()))
            preceding |= dict(zip(queue[first:], queue[first - at_once :], strict=False))
    if not tasks:
        return table
    names = [tasks.get(row, [name]) for row, name in enumerate(ids)]
    table = table.iloc[np.repeat(np.arange(len(table)), list(map(len, names)))]
    table = table.reset_index(drop=True).assign(**{job: [name for row in names for name in row]})
    return table.assign(preceding_job=table[job].map(preceding)) if preceding else table


def _task_range(first: int, last: int | None = None, step: int = 1) -> range:
    return range(first, (first if last is None else last) + 1, step)
