"""A user's bounds and constraints, checked and restated in the numbers that the stages take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eml.errors import EmlError
from eml.predictors import Box, Feature, Predictor
from eml.predictors.arrays import Floats
from eml.predictors.features import is_missing
from eml.predictors.predictor import Table
from eml.search.linear import maximise_linear
from eml.search.query import Query

LARGEST_BOUND = 1e100
LARGEST_WHOLE = 2.0**53  # past this, floats skip whole numbers


@dataclass(frozen=True)
class InputRegion:
    predictor: Predictor
    query: Query | None  # None if the constraints leave no point
    fixed: dict[int, Any]  # constants that the stages see only as a code, or through a prelude

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        lower: Any,
        upper: Any,
        integer: Sequence[int | str] | None,
        constraints: Any,
    ) -> "InputRegion":
        box, allowed, fixed = given_box(predictor, lower, upper, integer)
        query = _bounded(
            Query(box, *constraint_rows(constraints, predictor.n_inputs), allowed), predictor
        )
        region = cls(predictor, query, fixed)
        return replace(region, query=region._with_prelude(query)) if query else region

    def point(self, found: Floats) -> tuple[Floats, Table]:
        """A point of the query as the user's inputs: in codes, and as a row for the model."""
        x = found[: self.predictor.n_inputs].copy()
        row = self.predictor.decode(x[None].copy())
        if any(isinstance(value, str) for value in self.fixed.values()):
            row = row.astype(object)
        for j, value in self.fixed.items():
            row[0, j] = value
            if self.predictor.prelude and j in self.predictor.prelude.columns:
                x[j] = np.nan if isinstance(value, str) else value
        return x, row

    def _with_prelude(self, query: Query) -> Query:
        """The prelude's columns set to 0, and its results added as fixed inputs."""
        if (prelude := self.predictor.prelude) is None:
            return query
        box, columns = query.box, list(prelude.columns)
        extra = prelude.transform(self.point(box.lower)[1])[0]
        if not np.isfinite(extra).all():
            raise EmlError(f"{prelude.name} gives {extra} for these constants. Choose others.")
        known = query.rows[:, columns] @ box.lower[columns]
        lower, upper = np.append(box.lower, extra), np.append(box.upper, extra)
        lower[columns] = upper[columns] = 0.0
        return replace(
            query,
            box=Box(lower, upper, np.pad(box.integer, (0, len(extra)))),
            rows=np.pad(query.rows, ((0, 0), (0, len(extra)))),
            row_lower=query.row_lower - known,
            row_upper=query.row_upper - known,
        )


def given_box(
    predictor: Predictor, lower: Any, upper: Any, integer: Sequence[int | str] | None
) -> tuple[Box, dict[int, Floats], dict[int, Any]]:
    """The box in codes, the categories that it has holes for, and `InputRegion`'s constants."""
    if hasattr(lower, "keys") and hasattr(upper, "keys") and {*lower.keys()} == {*upper.keys()}:
        # A model without names takes them by position, so the two must agree on the order.
        order = list(lower.keys())
        upper = (
            {key: upper[key] for key in order}
            if isinstance(upper, Mapping)
            else upper.loc(axis=upper.ndim - 1)[order]
        )
    given = zip(
        by_input(predictor, lower, "lower"), by_input(predictor, upper, "upper"), strict=True
    )
    ends, allowed, fixed = np.zeros((2, predictor.n_inputs)), {}, {}
    for j, (feature, (low, high)) in enumerate(zip(predictor.features, given, strict=True)):
        if predictor.prelude and j in predictor.prelude.columns:
            fixed[j] = _constant(feature, low, high, predictor.prelude.name)
            ends[:, j] = 0.0 if isinstance(low, str) else low
        elif feature.labels is None:
            ends[:, j] = _numbers(feature, low, high)
        elif feature.by_position and low is not None and low == high:
            ends[:, j] = code = _code(feature, low)
            if code < 0:
                fixed[j] = low
        elif (codes := _codes(feature, low, high)) is None:
            ends[:, j] = _numbers(feature, low, high)
        else:
            ends[:, j] = codes[0], codes[-1]
            if len(codes) <= codes[-1] - codes[0]:
                allowed[j] = codes
    if isinstance(integer, str | int):
        integer = [integer]
    return Box.over(predictor.features, ends[0], ends[1], integer), allowed, fixed


def by_input(predictor: Predictor, bounds: Any, side: str) -> list[Any]:
    """One bound an input; None where there is none."""
    names = predictor.feature_names
    if hasattr(bounds, "columns") and len(bounds) == 1:
        bounds = dict(zip(bounds.columns, bounds.astype(object).iloc[0], strict=True))
    if isinstance(bounds, Mapping) and bounds.keys() <= {*range(len(names))}:
        return [bounds.get(j) for j in range(len(names))]
    if hasattr(bounds, "items") and not hasattr(bounds, "columns"):
        named = {str(key): value for key, value in bounds.items()}
        left_out = [f.name for f in predictor.features if f.labels and f.name not in named]
        if left_out and (strangers := named.keys() - set(names)):  # likely a misspelt category
            raise EmlError(
                f"`{side}` has {min(strangers)!r}, which is not an input, and lacks "
                f"{left_out[0]!r}. Correct the name, or remove it."
            )
        named |= dict.fromkeys(left_out)
        values = list(named.values())
        return [values[position] for position in predictor.positions(list(named))]
    entries = np.array(bounds, object)
    if entries.size not in (len(names), 1 if entries.ndim == 0 else len(names)):
        raise EmlError(
            f"The model has {len(names)} inputs, but `{side}` has {entries.size} entries. "
            "Give one for each input, or one number for all."
        )
    return np.broadcast_to(entries.ravel(), len(names)).tolist()


def _numbers(feature: Feature, low: Any, high: Any) -> Floats:
    if feature.labels is not None and not feature.by_position:  # "007" is not the category 7
        feature.encode(np.array([end for end in (low, high) if isinstance(end, str)], object))
    try:
        ends = np.array([-np.inf if low is None else low, np.inf if high is None else high], float)
    except (TypeError, ValueError):
        ends = np.full(2, np.nan)
    if ends.shape != (2,) or np.isnan(ends).any():
        raise EmlError(
            f"The bounds of input {feature.name!r} must be numbers, not {low!r} and {high!r}."
        )
    return ends


def _constant(feature: Feature, low: Any, high: Any, step: str) -> Any:
    if low is None or low != high:
        raise EmlError(
            f"Input {feature.name!r} goes through {step}, which eml can run but not optimise over. "
            "Give it equal bounds, or train the model without that step."
        )
    return low


def _code(feature: Feature, constant: Any) -> float:
    """The code of a label, or a position as it stands."""
    if constant not in (feature.labels or ()) and constant in feature.codes.tolist():
        return float(constant)
    return float(feature.encode(np.array([constant], object))[0])


def _codes(feature: Feature, low: Any, high: Any) -> Floats | None:
    """The known categories between two labels or two codes. None if any whole number will do."""
    labels, given = feature.labels or (), [end for end in (low, high) if end is not None]
    if feature.by_position and all(isinstance(end, str) or end in labels for end in given):
        for end in given:
            replace(feature, strict=True).encode(np.array([end], object))  # names a stranger
        inside = np.array([_is_between(label, low, high) for label in labels])
    else:
        ends = _numbers(feature, low, high)
        if not (feature.strict or feature.by_position) and np.isfinite(ends).all():
            return None
        inside = (feature.codes >= ends[0]) & (feature.codes <= ends[1])
    if not inside.any():
        raise EmlError(
            f"Input {feature.name!r} has no known category from {low!r} to {high!r}. "
            "Widen its bounds, or give None for both to allow every category."
        )
    return np.sort(feature.codes[inside])


def _is_between(label: Any, low: Any, high: Any) -> bool:
    return (
        not is_missing(label) and (low is None or low <= label) and (high is None or label <= high)
    )


def constraint_rows(constraints: Any, inputs: int) -> tuple[Floats, Floats, Floats]:
    """The matrix and the two limits of one `LinearConstraint`, or of a list of them."""
    listed = [] if constraints is None else constraints
    parts = [np.empty((0, inputs + 2))]
    for constraint in listed if isinstance(listed, list | tuple) else [listed]:
        if not all(hasattr(constraint, name) for name in ("A", "lb", "ub")):
            raise EmlError(
                f"`constraints` takes scipy.optimize.LinearConstraint objects, not {constraint!r}."
            )
        matrix = constraint.A.toarray() if hasattr(constraint.A, "toarray") else constraint.A
        if matrix.shape[1] != inputs:
            raise EmlError(
                f"A constraint has {matrix.shape[1]} columns, but the model has {inputs} inputs. "
                "Give it one column an input."
            )
        parts.append(np.column_stack([matrix, constraint.lb, constraint.ub]))
    table = np.vstack(parts)
    if np.isnan(table).any() or np.isinf(table[:, :-2]).any():
        raise EmlError("A constraint has NaN, or an infinite coefficient. Give finite numbers.")
    table = table[(table[:, -2] > -np.inf) | (table[:, -1] < np.inf)]
    return table[:, :-2].copy(), table[:, -2].copy(), table[:, -1].copy()


def _bounded(query: Query, predictor: Predictor) -> Query | None:
    """The query on a finite box, taking missing bounds from the constraints. None if infeasible."""
    low, high = query.row_lower, query.row_upper
    if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
        return None
    box = query.box
    ends, exact = np.array([box.lower, box.upper]), replace(query, relative_gap=0.0)
    for side, j in np.argwhere(np.isinf(ends)) if len(query.rows) else ():
        found = maximise_linear((2 * side - 1) * np.eye(1, len(box.lower), j)[0], exact)
        if found.status == "infeasible":
            return None
        if found.status == "optimal" and found.x is not None:
            ends[side, j] = found.x[j]
    too_wide = (np.abs(ends) > np.where(box.integer, LARGEST_WHOLE, LARGEST_BOUND)).any(axis=0)
    if too_wide.any():
        names = ", ".join(repr(predictor.feature_names[j]) for j in np.flatnonzero(too_wide)[:10])
        size = "finite" if np.isinf(ends[:, too_wide]).any() else "usable"
        raise EmlError(
            f"Input {names} has no {size} bound. Give it a lower and an upper bound, "
            "such as the range of the training data."
        )
    return replace(query, box=Box(ends.min(axis=0), ends.max(axis=0), box.integer))
