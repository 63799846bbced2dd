"""Which column of a log is the duration, and which may be features."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import column_key, find_column, require_column
from eml.learn.forecasting.followers import find_followers
from eml.learn.forecasting.inputs import find_feature
from eml.learn.forecasting.leaks import find_effects, find_outcomes, names_a_duration, warn_of_twins
from eml.learn.forecasting.names import names_jobs
from eml.learn.forecasting.workflows import TAG, recorder_of, tagged_names
from eml.predictors.arrays import Floats

Names = Sequence[str] | str  # of columns: a list, or one text with commas

_CONSTANT, _NAMES = "the same throughout", "a name that seldom comes again"
_IDENTIFIER = re.compile(
    r"unnamed:\d+|index|row|uuid|guid|pid|ticket|(run|task|case|trace|record|sample)id"
)
_ENDS_IN_ID = re.compile(r".*([\W_](id|Id|ID)|[a-z]I[dD])")
_STAMP = re.compile(r"(time)?stamp|ts|date(time)?|time|(created|queued|logged)(at|on)?")
_REPEAT = re.compile(
    r"rep|repeat|repetition|replicate|trial|seed|commit(sha|hash)?|(git)?sha|revision"
    r"|(dag|workflow|pipeline|job|test|ci)?(run|execution|session|invocation)(id|name|no|number|key)?"
    r"|(build|batch|experiment)(id|no|number)"
)
_GENERATED = r"\d{4}-\d\d-\d\d|(?<!\d)20\d\d[01]\d[0-3]\d|[0-9a-f]{8}-[0-9a-f]{4}-|^[0-9a-f]{12,}$"
_DOUBTFUL = (TAG, "job")  # either names that recur, or mere identifiers
_PLANNING = ("release", "due", "after")
_MOST_LABELS = 2000
_FEW_LABELS = 12
_FOLLOWER_ROWS = 5000


class ColumnChoice(NamedTuple):
    features: list[str]
    left_out: dict[str, str]  # why each other column is no feature
    follows: dict[str, pd.DataFrame]  # a column that others settle: a table of those and itself
    constants: dict[str, str]  # categories of which the log has one only
    lenient: set[str]  # categories where a new label is no mistake
    optional: set[str]  # columns that a job may leave empty
    job_names: set[str]  # categories where a new label is no mistake, but a misspelt one is


def choose_target(table: pd.DataFrame, target: str | None) -> str | None:
    """The column of durations, or None if they are the end less the start."""
    if target is not None:
        find = find_feature if logs.is_native(table) else require_column
        return find(table, target, "The log")
    recorder = None if logs.is_native(table) else recorder_of(table)
    if recorder is not None and (recorded := find_column(table, recorder.target)) is not None:
        return recorded
    names = logs.roles(table)
    if "runtime" in names:
        return names["runtime"]
    likely = [name for name in table.columns if names_a_duration(name)]
    if len(likely) == 1:
        return likely[0]
    if not likely and {"start", "end"} <= names.keys():
        return None
    options = ", ".join((likely or list(table.columns))[:30])
    raise EmlError(f"Name the log's column of durations with --target. It may be: {options}.")


def choose_columns(
    runs: pd.DataFrame,
    target: str | None,
    durations: Floats,
    features: Names | None,
    remembers: bool,
    open_ended: bool,
) -> ColumnChoice:
    """The features as named, or else all that is known before a run and follows from nothing.

    A cluster's log, unlike a table of experiments, is `open_ended`: it will always meet new users
    and programs.
    """
    names, native = logs.roles(runs), logs.is_native(runs)
    left_out = _unfit(runs, target, durations, remembers)
    if features is None and not native:
        known = runs.drop(columns=[target, *left_out], errors="ignore")
        left_out |= dict.fromkeys(find_effects(known, durations), "moves only with the duration")
        if not remembers:
            left_out = _without_idle(runs, target, durations, left_out)
    chosen = candidates = [name for name in runs.columns if name != target and name not in left_out]
    if features is not None:
        chosen, left_out = _named(runs, target, features), {}
        candidates = list(dict.fromkeys(chosen + candidates))
    lenient = _open_labels(runs, chosen) if open_ended else set()
    requests = {names[role] for role in logs.REQUESTS if role in names and open_ended}
    free = {*lenient, names.get("requested_time")}
    tied = [] if native else [name for name in candidates if name not in free]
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
    if features is None:
        warn_of_twins(runs[chosen], durations)
    sole = [name for name, why in left_out.items() if why == _CONSTANT and not open_ended]
    constants = {
        name: label for name, label in runs[sole].iloc[0].items() if isinstance(label, str)
    }
    texts = [n for n in chosen if runs[n].dtype.kind == "O" and not is_mistyped(runs[n])]
    job_names = {
        n for n in texts if not open_ended and names_jobs(n, runs[n].nunique(), len(chosen) == 1)
    }
    return ColumnChoice(
        features=chosen,
        left_out=left_out,
        follows=follows,
        constants=constants,
        lenient=lenient | job_names,
        optional=lenient | requests | {TAG},
        job_names=job_names,
    )


def _without_idle(
    runs: pd.DataFrame, target: str | None, durations: Floats, left_out: dict[str, str]
) -> dict[str, str]:
    """`left_out`, with each doubtful column there only if it says little that others do not.

    Where a log has nothing else, names count even if each ran once.
    """
    seldom = [name for name, why in left_out.items() if why == _NAMES]
    known = [name for name in runs if name != target and name not in left_out]
    recorder, y = recorder_of(runs), pd.Series(np.log(durations), runs.index)
    doubtful = "|".join([*_DOUBTFUL, *([recorder.doubtful] if recorder else [])])

    def surprise(values: pd.Series, keys: list[str]) -> pd.Series:
        """Each value less the mean of the others in its group; NaN if it is alone there."""
        groups = values.groupby([runs[key] for key in keys] or 0 * y, dropna=False)
        count = groups.transform("count")
        return (values - groups.transform("mean")) * count / (count - 1).where(count > 1)

    def adds(name: str) -> bool:
        others = [n for n in known if n != name and 2 * runs[n].nunique() <= len(runs)]
        before = surprise(y, others).fillna(0)
        after = (surprise(before, keys).fillna(before) for keys in ([name], [name, *others]))
        return bool(min(rest.abs() @ durations for rest in after) < 0.8 * before.abs() @ durations)

    for name in [name for name in known if re.fullmatch(doubtful, column_key(name))]:
        if len(known) > 1 and not adds(name):
            known.remove(name)
            left_out = left_out | {name: "saying nothing more of the duration"}
    useful = [name for name in seldom if not known or adds(name)][:1]
    return {name: why for name, why in left_out.items() if name not in useful}


def _open_labels(runs: pd.DataFrame, chosen: list[str]) -> set[str]:
    """The columns of a cluster's log that will meet new labels: users, programs and the like."""
    texts = [n for n in chosen if runs[n].dtype.kind == "O" and not is_mistyped(runs[n])]
    standard = {name for role, name in logs.roles(runs).items() if role in logs.LABELS}
    return standard | {name for name in texts if runs[name].nunique() > _FEW_LABELS}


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
    outcomes, reasons = find_outcomes(runs, durations), {}
    recorder, tagged = recorder_of(runs), tagged_names(runs)
    for name in runs.columns.drop([] if target is None else [target]):
        role, column = role_of.get(name), runs[name]
        if native and role not in (*logs.LABELS, *logs.REQUESTS):
            reasons[name] = "not a request made at submission"
        elif remembers and role in ("user", "name") and column.notna().any():
            continue  # they tell whose history applies
        elif name in outcomes:
            reasons[name] = "known only after the run"
        elif role == "submit" or _is_moment(name, column) or column_key(name) in _PLANNING:
            reasons[name] = "a time or a plan, not a property of the job"
        elif column.nunique(dropna=False) < 2:
            reasons[name] = _CONSTANT
        elif name == tagged:
            reasons[name] = "read as a process and a tag"
        elif (
            (role == "job" and (remembers or column_key(name) != "job" or column.dtype.kind != "O"))
            or (recorder is not None and re.fullmatch(recorder.identifiers, column_key(name)))
            or _is_identifier(name, column)
        ):
            reasons[name] = "an identifier"
        elif column.dtype.kind == "O" and _has_many_labels(column) and not is_mistyped(column):
            reasons[name] = _NAMES if names_jobs(name) else "an identifier"
    return reasons


def _is_moment(name: str, column: pd.Series) -> bool:
    """Dates, or ticks since 1970: by their name, or since all lie in a few years after 2010."""
    if column.dtype.kind not in "iuf":
        return bool(column.dtype.kind == "M")
    first, last = column.min(), column.max()
    if _STAMP.fullmatch(column_key(name)):
        return bool(first > 1e9)
    recent = any(1.26e9 * unit < first < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return bool(recent and last < 1.05 * first and column.nunique() > _FEW_LABELS)


def _is_identifier(name: str, column: pd.Series) -> bool:
    if _REPEAT.fullmatch(column_key(name)):
        return True
    if column.dtype.kind in "biuf" or is_mistyped(column):
        named = _IDENTIFIER.fullmatch(column_key(name)) or _ENDS_IN_ID.fullmatch(name)
        return bool(named and column.nunique() > max(column.count() / 2, 4))
    # A label with a date or a hash in it is made for one run, and will not come again.
    generated = column.dropna().head(200).astype(str).str.contains(_GENERATED).mean() > 0.9
    return bool(generated and column.nunique() > 4)


def _has_many_labels(column: pd.Series) -> bool:
    return bool(column.nunique() > min(max(column.count() / 2, 4), _MOST_LABELS))


def is_mistyped(column: pd.Series) -> bool:
    """Whether a column of text is numbers but for a few cells, which are then slips."""
    cells = column.dropna().astype(str)
    numeric = cells.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
    slips = cells[~numeric]
    few = 0 < len(slips) <= max(1, 0.02 * len(cells)) and cells[numeric].nunique() > 3
    return bool(few and not slips.str.isdigit().any())
