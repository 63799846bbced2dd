"""Columns of a log that are known only after a run, and would give its duration away."""

import logging
import re
from itertools import compress

import numpy as np
import pandas as pd

from eml.files import logs
from eml.files.columns import column_key
from eml.learn.forecasting.names import words_of
from eml.learn.forecasting.workflows import recorder_of
from eml.predictors.arrays import Floats

_DURATION = re.compile(r"runtime|duration|elapsed|realtime|processingtime|executiontime|walltime")
_FORESEEN = re.compile(r"req|limit|estimat|expect|predict|plan|max|budget|base|nominal")
_MEASURED = re.compile(
    r"%(cpu|mem)|[rw]char|sysc[rw]|(peak|max|ave|avg)?(rss|vmem|vmsize)|(read|write|written)bytes"
    r"|(total|user|system)cpu|cputime(raw)?|exit(code|status)?|returncode|consumedenergy|outcome"
    r"|completed(at)?|completion(time)?|turnaround(time)?|flowtime|tardiness|slowdown"
    r"|(used|peak)(mem|ram|disk).*|(mem|memory|ram|disk|energy)(used|usage|peak).*|cpuusage"
    r"|(vol|inv)ctxt|(max)?(vms|uss|pss)|io(char)?(in|out|wait)|[us]time|(user|sys|system|gc)time"
    r"|(derived)?exit(code|status)|(queue|wait|waiting|response)time|waited|retries|result"
)
# A name is a measurement's if it has a word for one, or a word each for a statistic and a resource.
_MEASUREMENT = re.compile(
    r"used|usage|util|utili[sz]ation|consumed|consumption|measured|observed|achieved|spilled|spill"
    r"|efficiency|ctxt|switches|faults|written|emitted|produced|billed|gc|elapsed|outputs?"
)
_STATISTIC = re.compile(r"peak|avg|ave|average|mean|%|pct|percent")
_RESOURCE = re.compile(r"[cg]pu|mem|memory|ram|rss|heap|load|disk|io|power|watts")
_BEFOREHAND = re.compile(
    r"last|prev|previous|prior|past|historic(al)?|typical|usual|(param|parameter|option|arg)s?"
    r"|config|settings?"
)
_INPUT = re.compile(
    r"(in|input|size|count|n|num|number|len|length|row|line|record|item|file|byte|[kmgt]i?b|read"
    r"|sample|page|frame|work|workload|load|demand|weight|volume|qty|quantity|amount|epoch|step"
    r"|iteration|width|height|depth|area|distance|unit|x)s?"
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
_FEWEST_TO_TEST = 30  # runs, beyond those that the settings use up


def names_a_duration(name: str) -> bool:
    return bool(_DURATION.search(column_key(name)) and not _FORESEEN.search(column_key(name)))


def find_outcomes(runs: pd.DataFrame, durations: Floats) -> set[str]:
    """The columns whose names, or names and values together, mark them as outcomes.

    Values alone cannot tell, since a job's size may give its duration in a log with no noise.
    """
    roles = logs.roles(runs)
    numeric, sampled = _sample(runs, durations)
    named = {name for name in runs.columns if _is_named_as_outcome(name, roles)}
    # "Used" or "measured" over a few values is likely a setting, as in nodes_used.
    named |= {
        name
        for name in runs.columns
        if _is_named_as_measurement(name) and runs[name].nunique() > _FEW_VALUES
    }
    if (recorder := recorder_of(runs)) is not None:
        named |= {n for n in runs.columns if re.fullmatch(recorder.outcomes, column_key(n))}
    return named | {name for name in numeric.columns if _is_metered(numeric, name, sampled)}


def find_effects(features: pd.DataFrame, durations: Floats) -> list[str]:
    """Columns, under any name, whose values show that they come from the duration.

    Settings (categories, columns of few values, sizes of inputs) come before a run. An effect of
    the duration shares its noise, and depends on the settings only through it. A cause that shares
    as much, such as a size, is independent of the settings or has a tie of its own to them.
    """
    every = slice(None, None, 1 + len(features) // _ROWS_EXAMINED)
    runs, y = features.iloc[every], np.log(durations[every])
    numeric = runs.select_dtypes("number").astype(float)
    numeric = numeric.loc[:, numeric.nunique() > _FEW_VALUES]
    labels = [n for n in runs if n not in numeric and runs[n].nunique() < len(runs) / 4]
    numeric = numeric.loc[:, (numeric.min() >= 0) & (numeric.max() < np.inf)]
    suspects = [name for name in numeric if not _is_named_as_input(name)]
    if not suspects:
        return []
    logarithms = np.log(numeric.clip(numeric.where(numeric > 0).min() / 2, axis=1))
    logarithms = logarithms.fillna(logarithms.mean())
    flags = [pd.get_dummies(runs[name], dtype=float) for name in labels]
    settings = np.column_stack([np.ones(len(y)), logarithms.drop(columns=suspects), *flags])
    values = np.column_stack([y, logarithms[suspects]])
    weights, _, rank, _ = np.linalg.lstsq(settings, values)
    rest, free = values - settings @ weights, len(y) - rank - 1
    noise = rest[:, 0] @ rest[:, 0]
    if free < _FEWEST_TO_TEST or not 1e-9 < noise < 0.8 * y.var() * free:
        return []
    from scipy.special import fdtrc

    # An F-test of whether the settings say anything of a column once the duration is known.
    alone, both = _beyond_first(values - values.mean(axis=0)), _beyond_first(rest)
    chance = fdtrc(rank - 1, free, (alone - both) / (rank - 1) / (both / free).clip(1e-12))
    shares_noise = both < (rest[:, 1:] ** 2).sum(axis=0) / 2
    return list(compress(suspects, shares_noise & (chance > 0.002)))


def _beyond_first(values: Floats) -> Floats:
    """For each later column, the sum of squares that the first does not explain."""
    first, later = values[:, 0], values[:, 1:]
    return (later**2).sum(axis=0) - (first @ later) ** 2 / (first @ first)


def _is_named_as_input(name: str) -> bool:
    words = words_of(name)
    return _is_foreseen(name) or ("out" not in words and any(map(_INPUT.fullmatch, words)))


def _is_foreseen(name: str) -> bool:
    return bool(
        _FORESEEN.search(column_key(name)) or any(map(_BEFOREHAND.fullmatch, words_of(name)))
    )


def _is_named_as_measurement(name: str) -> bool:
    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, words_of(name)))

    foreseen = _is_foreseen(re.sub(r"(?i)max", "", name))
    return not foreseen and (has(_MEASUREMENT) or (has(_STATISTIC) and has(_RESOURCE)))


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
