"""Which column of a log is the duration, and which may be features."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import column_key, require_column
from eml.learn.followers import find_followers
from eml.predictors.arrays import Floats

Names = Sequence[str] | str  # of columns: a list, or one text with commas

_CONSTANT = "the same throughout"
_DURATION = re.compile(r"runtime|duration|elapsed|realtime|processingtime|executiontime|walltime")
_FORESEEN = re.compile(r"req|limit|estimat|expect|predict|plan|max|budget|base|nominal")
_MEASURED = re.compile(
    r"%(cpu|mem)|[rw]char|sysc[rw]|(peak|max|ave|avg)?(rss|vmem|vmsize)|(read|write|written)bytes"
    r"|(total|user|system)cpu|cputime(raw)?|exit(code|status)?|returncode|consumedenergy|outcome"
    r"|completed(at)?|completion(time)?|turnaround(time)?|flowtime|tardiness|slowdown"
    r"|(used|peak)(mem|ram|disk).*|(mem|memory|ram|disk|energy)(used|usage|peak).*|cpuusage"
)
_IDENTIFIER = re.compile(r"unnamed:\d+|index|row|uuid|(run|task|case|trace|record|sample)id")
_REPEAT = re.compile(r"run|rep|repeat|repetition|replicate|trial|seed")
_PLANNING = ("release", "due", "after")
_MOST_LABELS = 2000
_FEW_LABELS = 12
_FOLLOWER_ROWS = 5000


class Choice(NamedTuple):
    features: list[str]
    left_out: dict[str, str]  # why each other column is no feature
    follows: dict[str, pd.DataFrame]  # a column that others settle: a table of those and itself
    constants: dict[str, str]  # categories of which the log has one only
    lenient: set[str]  # categories where a new label is no mistake
    optional: set[str]  # columns that a job may leave empty


def choose_target(table: pd.DataFrame, target: str | None) -> str | None:
    """The column of durations, or None if they are the end less the start."""
    if target is not None:
        find = find_feature if logs.is_native(table) else require_column
        return find(table, target, "The log")
    names = logs.roles(table)
    if "runtime" in names:
        return names["runtime"]
    likely = [name for name in table.columns if _names_a_duration(name)]
    if len(likely) == 1:
        return likely[0]
    if not likely and {"start", "end"} <= names.keys():
        return None
    options = ", ".join((likely or list(table.columns))[:30])
    raise EmlError(f"Name the log's column of durations with --target. It may be: {options}.")


def _names_a_duration(name: str) -> bool:
    return bool(_DURATION.search(column_key(name)) and not _FORESEEN.search(column_key(name)))


def find_feature(table: pd.DataFrame, name: str, owner: str) -> str:
    """A column by its own name, or by another name that logs give it."""
    try:
        return require_column(table, name, owner)
    except EmlError:
        for role, column in logs.roles(table).items():
            if column_key(name) in logs.ALIASES[role]:
                return column
        raise


def choose_columns(
    runs: pd.DataFrame,
    target: str | None,
    durations: Floats,
    features: Names | None,
    remembers: bool,
) -> Choice:
    """The features as named, or else all that is known before a run and follows from nothing.

    A cluster's log, unlike a table of experiments, will always meet new users and programs.
    """
    names, native = logs.roles(runs), logs.is_native(runs)
    open_ended = remembers or native
    left_out = _unfit(runs, target, durations, remembers)
    chosen = candidates = [name for name in runs.columns if name != target and name not in left_out]
    if features is not None:
        chosen, left_out = _named(runs, target, features), {}
        candidates = list(dict.fromkeys(chosen + candidates))
    lenient = {names[r] for r in logs.LABELS if r in names and open_ended}
    if open_ended:
        texts = [n for n in chosen if runs[n].dtype.kind == "O" and not is_mistyped(runs[n])]
        lenient |= {name for name in texts if runs[name].nunique() > _FEW_LABELS}
    requests = {names[role] for role in logs.REQUESTS if role in names and open_ended}
    tied = [
        n for n in candidates if not native and n not in {*lenient, names.get("requested_time")}
    ]
    follows = {}
    for name, sources in find_followers(runs, tied).items():
        cases = runs[[*sources, name]].drop_duplicates(sources)
        follows[name] = cases.head(_FOLLOWER_ROWS).reset_index(drop=True)
        # A coarser category that stands first, such as a host's type, is likely the decision.
        leads = runs[name].dtype.kind not in "iuf" and tied.index(name) < tied.index(sources[0])
        if features is None and not leads:
            left_out[name] = f"follows from {' and '.join(sources)}"
    if not (chosen := [name for name in chosen if name not in left_out]):
        raise EmlError(
            "The log has no column that varies and is known before a run. Use --features."
        )
    sole = {
        n: runs[n].iloc[0] for n, why in left_out.items() if why == _CONSTANT and not open_ended
    }
    constants = {name: label for name, label in sole.items() if isinstance(label, str)}
    return Choice(chosen, left_out, follows, constants, lenient, lenient | requests)


def listed(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in parts if name.strip()]


def _named(runs: pd.DataFrame, target: str | None, features: Names) -> list[str]:
    names = [find_feature(runs, name, "The log") for name in listed(features)]
    for name in names:
        if name == target:
            raise EmlError(f"{name!r} is the duration itself. Take it out of the features.")
        if runs[name].isna().all():
            raise EmlError(f"Column {name!r} is empty. Take it out of the features.")
        if runs[name].dtype.kind == "M":
            raise EmlError(
                f"Column {name!r} holds dates. Give a number, such as the hour, instead."
            )
    return list(dict.fromkeys(names))


def _unfit(
    runs: pd.DataFrame, target: str | None, durations: Floats, remembers: bool
) -> dict[str, str]:
    """The columns that are no features by default, each with the reason."""
    names, native = logs.roles(runs), logs.is_native(runs)
    role_of = {column: role for role, column in names.items()}
    reasons = {}
    for name in runs.columns.drop([] if target is None else [target]):
        role, column = role_of.get(name), runs[name]
        if native and role not in (*logs.LABELS, *logs.REQUESTS):
            reasons[name] = "not a request made at submission"
        elif remembers and role in ("user", "name") and column.notna().any():
            continue  # they tell whose history applies
        elif _is_outcome(name, role, names, column, durations):
            reasons[name] = "known only after the run"
        elif role == "submit" or column.dtype.kind == "M" or column_key(name) in _PLANNING:
            reasons[name] = "a time or a plan, not a property of the job"
        elif column.nunique(dropna=False) < 2:
            reasons[name] = _CONSTANT
        elif role == "job" or _is_identifier(name, column):
            reasons[name] = "an identifier"
    return reasons


def _is_outcome(
    name: str, role: str | None, names: dict[str, str], column: pd.Series, durations: Floats
) -> bool:
    if role in ("end", "wait", "state") or _MEASURED.fullmatch(column_key(name)):
        return True
    measure, qualified, _ = name.partition("__")  # as in runtime__solver, beside status__solver
    if qualified and (_names_a_duration(measure) or column_key(measure) in logs.ALIASES["state"]):
        return True
    if role == "runtime" and column_key(name) != "duration":  # that one may be the planned one
        return True
    if role == "start":  # alone, it is a time that a scheduler decides
        return "end" in names or "submit" in names
    if column.dtype.kind not in "iuf" or _FORESEEN.search(column_key(name)):
        return False
    timelike = _names_a_duration(name) or re.search("time|sec|min|hour|cost", column_key(name))
    if not timelike or column.nunique() < 2:
        return False
    # The duration again, in other units or as measured by another clock.
    agreement = column.rank().reset_index(drop=True).corr(pd.Series(durations).rank())
    return bool(agreement > (0.999 if _names_a_duration(name) else 0.9999))


def _is_identifier(name: str, column: pd.Series) -> bool:
    distinct = column.nunique()
    if _REPEAT.fullmatch(column_key(name)):
        return True
    if _IDENTIFIER.fullmatch(column_key(name)):
        return bool(2 * distinct > column.count())
    if column.dtype.kind in "biuf" or is_mistyped(column):
        return False
    return bool(distinct > _MOST_LABELS or distinct > max(0.5 * column.count(), 4))


def is_mistyped(column: pd.Series) -> bool:
    """Whether a column of text is numbers but for a few cells, which are then slips."""
    cells = column.dropna().astype(str)
    numeric = cells.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
    slips = cells[~numeric]
    few = 0 < len(slips) <= max(1, 0.02 * len(cells)) and cells[numeric].nunique() > 3
    return bool(few and not slips.str.isdigit().any())
