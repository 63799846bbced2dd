"""Columns of a log that are known only after a run, and would give its duration away."""

import logging
import re

import numpy as np
import pandas as pd

from eml.files import logs
from eml.files.columns import column_key
from eml.predictors.arrays import Floats

_DURATION = re.compile(r"runtime|duration|elapsed|realtime|processingtime|executiontime|walltime")
_FORESEEN = re.compile(r"req|limit|estimat|expect|predict|plan|max|budget|base|nominal")
_MEASURED = re.compile(
    r"%(cpu|mem)|[rw]char|sysc[rw]|(peak|max|ave|avg)?(rss|vmem|vmsize)|(read|write|written)bytes"
    r"|(total|user|system)cpu|cputime(raw)?|exit(code|status)?|returncode|consumedenergy|outcome"
    r"|completed(at)?|completion(time)?|turnaround(time)?|flowtime|tardiness|slowdown"
    r"|(used|peak)(mem|ram|disk).*|(mem|memory|ram|disk|energy)(used|usage|peak).*|cpuusage"
)
# Words for what may be metered by the duration. Such a column's values then decide.
_METERED = re.compile(
    r"time|sec|min|hour|hrs|days|took|taken|spent|actual|measured|cost|price|bill|charge|credit"
    r"|energy|kwh|joule|throughput"
)
_WORK = re.compile(r"work|serial")  # the duration times the nodes by design, and known beforehand
_ROWS_EXAMINED = 2000
_IN_STEP = 0.9999  # a correlation of ranks
_FEW_VALUES = 12


def names_a_duration(name: str) -> bool:
    return bool(_DURATION.search(column_key(name)) and not _FORESEEN.search(column_key(name)))


def find_outcomes(runs: pd.DataFrame, durations: Floats) -> set[str]:
    """The columns whose names, or names and values together, mark them as outcomes.

    Values alone cannot tell, since a job's size may give its duration in a log with no noise.
    """
    roles = logs.roles(runs)
    numeric, sampled = _sample(runs, durations)
    named = {name for name in runs.columns if _is_named_as_outcome(name, roles)}
    return named | {name for name in numeric.columns if _is_metered(numeric, name, sampled)}


def warn_of_twins(features: pd.DataFrame, durations: Floats) -> None:
    """A column that alone gives the duration is its cause or its copy; only the user knows."""
    numeric, sampled = _sample(features, durations)
    for name, column in numeric.items():
        if column.nunique() > _FEW_VALUES and abs(_agreement(column, sampled)) > _IN_STEP:
            logging.getLogger("eml").warning(
                "%r alone gives the duration. If it is known only after a run, "
                "name the other columns with --features.",
                name,
            )


def _sample(runs: pd.DataFrame, durations: Floats) -> tuple[pd.DataFrame, Floats]:
    every = slice(None, None, 1 + len(runs) // _ROWS_EXAMINED)
    return runs.iloc[every].select_dtypes("number").astype(float), durations[every]


def _is_named_as_outcome(name: str, roles: dict[str, str]) -> bool:
    role = next((role for role, column in roles.items() if column == name), None)
    if role in ("end", "wait", "state") or _MEASURED.fullmatch(column_key(name)):
        return True
    measure, qualified, _ = name.partition("__")  # as in runtime__solver, beside status__solver
    if qualified and (names_a_duration(measure) or column_key(measure) in logs.ALIASES["state"]):
        return True
    if role == "runtime" and column_key(name) != "duration":  # that one may be the planned one
        return True
    # A start alone is a time that a scheduler decides.
    return role == "start" and ("end" in roles or "submit" in roles)


def _is_metered(numeric: pd.DataFrame, name: str, durations: Floats) -> bool:
    """Whether a column is the duration again: in other units, or times another, as CPU hours."""
    key, column = column_key(name), numeric[name]
    if _FORESEEN.search(key) or not (names_a_duration(name) or _METERED.search(key)):
        return False
    if _agreement(column, durations) > (0.999 if names_a_duration(name) else _IN_STEP):
        return True
    if _WORK.search(key) or column.nunique() <= _FEW_VALUES:
        return False
    logarithms = np.log(numeric.where(np.isfinite(numeric) & (numeric > 0)))
    timed = np.log(durations) * (-1 if "throughput" in key else 1)
    # What is left of a product, once the duration and its other factor are out, is constant.
    rests = logarithms.drop(columns=name).sub(logarithms[name] - timed, axis=0)
    return bool(((rests.std() < 0.02 * timed.std()) & (rests.count() > _FEW_VALUES)).any())


def _agreement(column: pd.Series, durations: Floats) -> float:
    """The correlation of ranks, or NaN for a constant."""
    return float(pd.DataFrame({0: column.to_numpy(), 1: durations}).corr("spearman").iloc[0, 1])
