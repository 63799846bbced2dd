"""Turn what a user passes (lists, ranges, short phrases) into the parts of a `Problem`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.features import is_missing
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import OWN, Choice, Derived
from eml.scheduling.runtime import Runtime
from eml.scheduling.units import Unit, power_below
from eml.scheduling.ways import as_text

_FEW = 64  # whole numbers in a range that are simply listed
_WORDS_FOR_NONE = ("none", "", "-", "alone", "idle", "empty", "nothing", "solo", "start", "first")


@dataclass(frozen=True)
class Range:
    """Any multiple of `step` from `low` to `high`.

    By default the step is 1 if both ends are ints, and otherwise the power of ten that cuts the
    range in 100 to 1,000 parts.
    """

    low: float
    high: float
    step: float | None = None


def choice_from(name: str, allowed: Any, models: Sequence[Runtime], jobs: pd.DataFrame) -> Choice:
    """`allowed` is a list of values, a `Range`, or None for what the log has seen.

    `models` are those that know the column. A job with a value of its own is pinned to it.
    """
    feature = next((f for m in models for f in m.predictor.features if f.name == name), None)
    labels = None if feature is None else feature.labels
    numeric = feature is not None and not all(model.opaque for model in models)
    own = jobs[name].dropna() if name in jobs else pd.Series()
    if allowed is None:
        allowed = _seen(name, models[0], labels)
    if isinstance(allowed, Range):
        values, step = _spread(name, allowed)
        leads = any(name in cases for model in models for cases in model.follows.values())
        is_plain = len(models) == 1 and not (labels or leads or len(own) or models[0].opaque)
        if is_plain and (len(values) > _FEW or step < 1):
            return Choice(name, values, step)
        allowed = values
    single = isinstance(allowed, str) or not isinstance(allowed, Iterable)
    if not (given := [allowed] if single else list(allowed)):
        raise EmlError(f"{name!r} has no values to choose from. List at least one.")
    spelled = _as_the_model_spells(name, [*given, *own.tolist()], labels, numeric)
    position, values = pd.factorize(spelled, sort=labels is None and spelled.dtype.kind != "O")
    for model in models:
        model.check(pd.DataFrame({name: values}))
    if own.empty:
        return Choice(name, values)
    pinned = np.full(len(jobs), -1)
    pinned[jobs[name].notna()] = position[len(given) :]
    offered = np.isin(np.arange(len(values)), position[: len(given)])
    return Choice(name, values, pinned=pinned, offered=offered)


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


def _as_the_model_spells(
    name: str, given: list[Any], labels: tuple[Any, ...] | None, numeric: bool
) -> np.ndarray:
    """Text from a command line becomes a number, or the model's own label."""
    if labels is not None:
        spelled = {label_text(label): label for label in labels}
        return pd.Series([spelled.get(label_text(value), value) for value in given]).to_numpy()
    values = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        if numeric:
            wrong = given[np.isfinite(values).argmin()]
            raise EmlError(f"{name!r} is a number to the model, but {wrong!r} is not. Replace it.")
        return as_text(pd.Series(given)).to_numpy()
    return values if (values % 1).any() else values.astype(np.int64)


def derived_from(name: str, rule: str, runtime: Runtime | None, labelled: bool) -> Derived:
    """`rule` is "start", "position", or "total", "previous" or "beside" with ":COLUMN".

    The last two may end in ":VALUE", for where there is no such job. `labelled` says whether
    the column holds text.
    """
    quantity, attribute, stated = (*map(str.strip, rule.split(":", 2)), "", "")[:3]
    if quantity in ("start", "position") and not attribute:
        return Derived(name, "start" if quantity == "start" else "position")
    if quantity == "total" and attribute and not stated:
        return Derived(name, "total", attribute)
    if quantity not in ("previous", "beside") or not attribute:
        raise EmlError(
            f"{name!r} cannot be {rule!r}. Use start, position or total:COLUMN, previous:COLUMN "
            "or beside:COLUMN."
        )
    if runtime is None or name not in runtime.features:
        raise EmlError(f"{name!r} is not an input of the model, so drop its rule.")
    feature, seen = runtime.predictor.features[runtime.features.index(name)], runtime.seen.get(name)
    is_label, empty = (
        labelled or feature.labels is not None,
        OWN if quantity == "previous" else None,
    )
    if stated and (is_label or quantity == "previous"):
        empty = _as_the_model_spells(name, [stated], feature.labels, not is_label).tolist()[0]
    elif stated:
        raise EmlError(f"{name!r} is a sum, which is 0 for a job that runs alone. Drop :{stated}.")
    elif not is_label:
        empty = OWN if quantity == "previous" and seen is not None and seen.low > 0 else 0.0
    elif nones := [label for label in feature.labels or () if _means_none(label)]:
        empty = nones[0]
    elif seen is not None and seen.gaps:
        empty = np.nan
    elif empty is None and (runtime.opaque or not feature.strict):
        empty = "none"
    if empty is None:
        raise EmlError(
            f"The model has no label of {name!r} for a job that runs alone. Name one, as in "
            f"--derive {name}=beside:{attribute}:none, or add such runs to its log."
        )
    if empty is not OWN:
        runtime.check(pd.DataFrame({name: [empty]}))
    return Derived(
        name, "previous" if quantity == "previous" else "beside", attribute, empty, is_label
    )


def _means_none(label: Any) -> bool:
    return is_missing(label) or str(label).strip().casefold() in _WORDS_FOR_NONE


def check_neighbours(rule: Derived, runtime: Runtime, table: pd.DataFrame) -> None:
    """What one job hands to the model of another must be something that the model takes."""
    if rule.quantity in ("previous", "beside") and rule.attribute in table:
        if rule.is_label:
            runtime.check(pd.DataFrame({rule.name: table[rule.attribute].drop_duplicates()}))
        else:
            numbers(table, str(rule.attribute))


def price_from(cost: str | Sequence[str | float] | None) -> list[str | float]:
    """The factors of "price*nodes/3600": columns, and numbers that may also divide."""
    factors: list[str | float] = []
    for part in cost.split("*") if isinstance(cost, str) else cost or ():
        text, *divisors = str(part).split("/")
        if not all(_number(divisor) for divisor in divisors):
            text, divisors = str(part), []  # a column such as "EUR/h"
        number = _number(text)
        if not text.strip() or (number is not None and not 0 < number < np.inf):
            raise EmlError(f"The cost {cost!r} is not a product. Write it as in price*nodes.")
        factors += [number or text.strip(), *(1 / abs(float(divisor)) for divisor in divisors)]
    return factors


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def as_mapping(given: Mapping[str, Any] | Sequence[str] | str | None) -> dict[str, Any]:
    """Names alone stand for names with None."""
    if isinstance(given, Mapping):
        return dict(given)
    return dict.fromkeys([given] if isinstance(given, str) else given or ())
