"""Turn what a user passes (tables, lists, short phrases) into the parts of a `Problem`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, label_text
from eml.scheduling.machines import Machines
from eml.scheduling.problem import Choice, Derived
from eml.scheduling.runtime import Runtime
from eml.scheduling.units import Unit, power_below

_FEW = 64  # whole numbers in a range that are simply listed
_MOST_MACHINES = 1_000_000


@dataclass(frozen=True)
class Range:
    """Any multiple of `step` from `low` to `high`.

    By default the step is 1 if both ends are ints, and otherwise the power of ten that cuts the
    range in 100 to 1,000 parts.
    """

    low: float
    high: float
    step: float | None = None


def machines_from(given: int | pd.DataFrame | None, used: Iterable[str]) -> Machines | None:
    """Machines from a count or a table. Only the `used` columns tell machines apart."""
    if given is None:
        return None
    if not isinstance(given, pd.DataFrame):
        if not (isinstance(given, int | np.integer) and 1 <= given <= _MOST_MACHINES):
            raise EmlError(f"Give from 1 to {_MOST_MACHINES:,} machines or a table, not {given}.")
        names = tuple(range(1, given + 1))
        return Machines(names, np.zeros(given, np.int64), pd.DataFrame(index=[0]))
    if given.empty:
        raise EmlError("The machines table is empty. Give it a row for each machine.")
    attributes = given[[name for name in dict.fromkeys(used) if name in given]]
    for name in attributes.columns[attributes.isna().any()]:
        raise EmlError(f"A machine has a blank {name!r}. Fill it in.")
    if attributes.columns.empty:
        return Machines(_names(given), np.zeros(len(given), np.int64), pd.DataFrame(index=[0]))
    kind = attributes.groupby(list(attributes.columns), sort=False).ngroup().to_numpy()
    return Machines(_names(given), kind, attributes.drop_duplicates().reset_index(drop=True))


def _names(table: pd.DataFrame) -> tuple[Any, ...]:
    """The `machine` column, else a first column of distinct names, else the row numbers."""
    named = "machine" if "machine" in table else find_column(table, "machine", "name")
    column = table[named] if named else table.iloc[:, 0]
    if column.is_unique and column.notna().all() and (named or column.dtype.kind == "O"):
        return tuple(column.tolist())
    if named is None:
        return tuple(range(1, len(table) + 1))
    if column.isna().any():
        raise EmlError(f"A machine has a blank {named!r}. Give it a name.")
    copy = column.groupby(column).cumcount() + 1
    repeated = column.duplicated(keep=False)
    return tuple(f"{n}#{c}" if r else n for n, c, r in zip(column, copy, repeated, strict=True))


def choice_from(name: str, allowed: Any, runtime: Runtime | None) -> Choice:
    """`allowed` is a list of values, a `Range`, or None for what the log has seen."""
    if runtime is None:
        raise EmlError(f"Choosing {name!r} needs a model of its effect. Give a model or a log.")
    if allowed is None and name not in runtime.columns:
        raise EmlError(
            f"The model knows no column {name!r} to choose. "
            f"Its inputs are: {', '.join(runtime.features[:30])}."
        )
    features = dict(zip(runtime.features, runtime.predictor.features, strict=True))
    labels = features[name].labels if name in features else None
    if allowed is None:
        allowed = _seen(name, runtime, labels)
    if isinstance(allowed, Range):
        values, step = _spread(name, allowed)
        leads = any(name in cases for cases in runtime.follows.values())
        if labels is None and not leads and (len(values) > _FEW or step < 1):
            return Choice(name, values, step)
        allowed = values
    choice = Choice(name, _listed(name, allowed, labels, numeric=name in features))
    runtime.check(pd.DataFrame({name: choice.values}))
    return choice


def _seen(name: str, runtime: Runtime, labels: tuple[Any, ...] | None) -> Any:
    if (seen := runtime.seen.get(name)) is not None:
        if seen.values is not None:
            return seen.values
        kind = int if seen.integer else float
        return Range(kind(seen.low), kind(seen.high))
    for table in runtime.follows.values():
        if name in table:
            return sorted(table[name].dropna().unique().tolist())
    if labels is None:
        raise EmlError(
            f"Nothing bounds {name!r}: the model does not record what its log held. "
            f"List the values (--choose {name}=2,4,8) or give a range (--choose {name}=2..8)."
        )
    return labels


def _spread(name: str, allowed: Range) -> tuple[np.ndarray, float]:
    low, high = allowed.low, allowed.high
    if not -np.inf < low <= high < np.inf:
        raise EmlError(f"{name!r} ranges from {low:g} to {high:g}. Give finite ends, low first.")
    if low == high:
        return np.array([low]), 1.0
    whole = isinstance(low, Integral) and isinstance(high, Integral)
    step = power_below((high - low) / 100) if allowed.step is None else allowed.step
    if whole and allowed.step is None:
        step = max(power_below((high - low) / 1000), 1.0)
    unit = Unit(step)
    if not (high - low) / 1e6 <= step or unit.up(low) > unit.down(high):
        raise EmlError(f"A step of {step:g} does not suit {name!r}. Give 1 to a million values.")
    values = unit.value(np.arange(int(unit.up(low)), int(unit.down(high)) + 1))
    return values.astype(np.int64) if step % 1 == 0 else values, step


def _listed(name: str, allowed: Any, labels: tuple[Any, ...] | None, numeric: bool) -> np.ndarray:
    """The distinct values, as the model spells them: text from a command line becomes a number."""
    single = isinstance(allowed, str) or not isinstance(allowed, Iterable)
    given = [allowed] if single else list(allowed)
    if not given:
        raise EmlError(f"{name!r} has no values to choose from. List at least one.")
    if labels is not None:
        spelled = {label_text(label): label for label in labels}
        return (
            pd.Series([spelled.get(label_text(v), v) for v in given]).drop_duplicates().to_numpy()
        )
    values = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        if numeric:
            wrong = given[np.isfinite(values).argmin()]
            raise EmlError(f"{name!r} is a number to the model, but {wrong!r} is not. Replace it.")
        return np.array(list(dict.fromkeys(given)), object)
    return np.unique(values if (values % 1).any() else values.astype(np.int64))


def derived_from(name: str, rule: str) -> Derived:
    """`rule` is "start", "position" or "total:COLUMN"."""
    quantity, _, attribute = str(rule).partition(":")
    if quantity == "total" and attribute:
        return Derived(name, "total", attribute)
    if rule in ("start", "position"):
        return Derived(name, "start" if rule == "start" else "position")
    raise EmlError(f"{name!r} cannot be {rule!r}. Use start, position or total:COLUMN.")


def as_choices(choose: Mapping[str, Any] | Sequence[str] | str | None) -> dict[str, Any]:
    if isinstance(choose, Mapping):
        return dict(choose)
    return dict.fromkeys([choose] if isinstance(choose, str) else choose or ())
