"""The objective and the limits of `eml.optimize`, checked, as numbers for each output or input."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eml.bounds.interval import Interval
from eml.embedding.region import by_input, constraint_rows
from eml.errors import EmlError
from eml.predictors import Box, Output, Predictor
from eml.predictors.arrays import Bools, Floats
from eml.predictors.features import label_codes
from eml.search.query import Clause


def count_outputs(predictor: Predictor, output: Output) -> int:
    stages = predictor.stages_for(output)
    return stages[-1].n_outputs if stages else predictor.n_inputs


def weights_of(predictors: Sequence[Predictor], output: Output, given: ArrayLike | None) -> Floats:
    """By default each model's only output counts, or a binary classifier's positive class."""
    count = sum(count_outputs(predictor, output) for predictor in predictors)
    if given is None:
        return np.concatenate([_main_output(predictor, output) for predictor in predictors])
    try:
        weights = np.array(given, float).ravel()
    except (TypeError, ValueError):
        weights = np.empty(0)
    if len(weights) != count or not np.isfinite(weights).all():
        raise EmlError(f"`weights` needs {count} finite numbers, one an output, not {given!r}.")
    return weights


def _main_output(predictor: Predictor, output: Output) -> Floats:
    count = count_outputs(predictor, output)
    # A network with two outputs can act as a classifier, but its values need not be classes'.
    are_probabilities = predictor.classifier and predictor.classifier.probability == ()
    if count == 1 or (count == 2 and (output == "probability" or are_probabilities)):
        return np.eye(count)[-1]
    raise EmlError(
        f"The model has {count} outputs. Give `weights`, one for each, to say what to optimise."
    )


def clauses_of(
    predictors: Sequence[Predictor], output: Output, limits: Any, any_of: Any
) -> list[Clause]:
    """The alternatives of which one must hold. Each includes the `limits`."""
    shared = _clause(predictors, output, limits)
    if any_of is None:
        clauses = [shared]
    elif isinstance(any_of, list | tuple) and any_of and all(one is not None for one in any_of):
        clauses = [shared.joined(_clause(predictors, output, one)) for one in any_of]
    else:
        raise EmlError(
            f"`any_of` takes a list of one or more alternatives, not {any_of!r}. "
            "State each as you would `limits`."
        )
    return [clause for clause in clauses if (clause.least < np.inf).all()]


def _clause(predictors: Sequence[Predictor], output: Output, given: Any) -> Clause:
    count = sum(count_outputs(predictor, output) for predictor in predictors)
    listed = given if isinstance(given, list | tuple) else [given]
    if not (listed and all(hasattr(one, "lb") and hasattr(one, "A") for one in listed)):
        ends = _ends(predictors, output, given)
        limited = np.flatnonzero(np.isfinite(ends).any(axis=0))
        rows = (limited[:, None] == np.arange(count)).astype(float)
        return Clause.between(rows, ends.lower[limited], ends.upper[limited])
    for one in listed:
        if one.A.shape[1] != count:
            raise EmlError(
                f"A condition on the outputs has {one.A.shape[1]} columns, but there are {count} "
                "outputs. Give it one column an output; conditions on inputs go in `constraints`."
            )
    return Clause.between(*constraint_rows(listed, count))


def _ends(predictors: Sequence[Predictor], output: Output, given: Any) -> Interval:
    """A pair for the main output, a label, or a dict of those by output or by class."""
    counts = [count_outputs(predictor, output) for predictor in predictors]
    limits = Interval(np.full(sum(counts), -np.inf), np.full(sum(counts), np.inf))
    if given is None:
        return limits
    first, keys = predictors[0], list[Any](range(sum(counts)))
    if len(predictors) == 1 and first.classifier and output == "probability":
        keys = list(first.classifier.classes)
    if not isinstance(given, Mapping):
        if len(predictors) > 1 or (counts[0] > 1 and not (counts[0] == 2 and first.classifier)):
            raise EmlError(f"Give `limits` as a dict, with keys among {keys[:12]}.")
        given = {keys[-1]: given}
    for key, ends in given.items():
        if key not in keys:
            raise EmlError(f"`limits` has the key {key!r}. Use one of {keys[:12]}.")
        k = keys.index(key)
        owner = predictors[int(np.searchsorted(np.cumsum(counts), k, "right"))]
        is_label = output == "label" and not isinstance(ends, tuple | list)
        limits.lower[k], limits.upper[k] = _label(owner, ends) if is_label else _pair(ends)
    return limits


def _label(predictor: Predictor, label: Any) -> tuple[float, float]:
    classes = predictor.classifier.classes if predictor.classifier else ()
    if label not in classes:
        raise EmlError(f"The model has no class {label!r}. Use one of {list(classes[:12])}.")
    code = label_codes(classes)[classes.index(label)]
    return code, code


def _pair(ends: Any) -> tuple[float, float]:
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if is_pair and all(end is None or isinstance(end, Real) for end in ends):
        low, high = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
        if low <= high and low < np.inf and high > -np.inf:
            return low, high
    raise EmlError(f"A limit is (low, high), with None for an open end, not {ends!r}.")


def linear_cost(predictor: Predictor, cost: Any) -> Floats | None:
    """A rate for each input, or None for a model that predicts the cost."""
    is_series = type(cost).__name__ == "Series"
    if not (is_series or isinstance(cost, Real | Mapping | list | tuple | np.ndarray)):
        return None
    rates = rates_of(predictor, cost, "cost", np.zeros(predictor.n_inputs))
    for feature, rate in zip(predictor.features, rates, strict=True):
        if rate and feature.by_position:
            raise EmlError(f"Input {feature.name!r} is a category, so it has no unit cost.")
    return rates


class Distance(NamedTuple):
    """The sum of rates * |x - origin|, where another category counts as a change of 1."""

    origin: Floats
    rates: Floats
    is_category: Bools
    radius: float | None  # the most that it may be. Without one it is a cost


def distance_of(
    predictor: Predictor, box: Box, reference: Any, distance: Any, radius: Any
) -> Distance | None:
    """By default each input's change counts as its share of the range."""
    if reference is None:
        if distance is None and radius is None:
            return None
        name = "radius" if distance is None else "distance"
        raise EmlError(f"`{name}` is from a point. Give that as `reference`.")
    if radius is not None and not (isinstance(radius, Real) and 0 <= float(radius) < np.inf):
        raise EmlError(f"`radius` must be a finite number, 0 or more, not {radius!r}.")
    width = (box.upper - box.lower)[: predictor.n_inputs]
    is_category = np.array([feature.labels is not None for feature in predictor.features])
    default = 1 / np.where(is_category | (width == 0), 1.0, width)
    rates = default if distance is None else rates_of(predictor, distance, "distance", default)
    if (rates < 0).any():
        raise EmlError("`distance` cannot be negative. Give the cost of a unit of change.")
    rates, origin = rates * (width > 0), np.zeros(len(width))
    entries = by_input(predictor, reference, "reference")
    for j in np.flatnonzero(rates).tolist():
        origin[j] = predictor.features[j].encode(np.array([entries[j]], object))[0]
        if not np.isfinite(origin[j]):
            name = predictor.feature_names[j]
            raise EmlError(f"`reference` has no value for {name!r}. Give one.")
    return Distance(
        origin=origin,
        rates=rates,
        is_category=is_category,
        radius=None if radius is None else float(radius),
    )


def rates_of(predictor: Predictor, given: Any, name: str, default: Floats) -> Floats:
    """A number for each input. A dict or a Series may leave some to the default."""
    if hasattr(given, "keys"):
        names = predictor.feature_names
        known = {*names, *range(len(names))}
        if strangers := [key for key in given.keys() if key not in known]:  # noqa: SIM118
            raise EmlError(
                f"`{name}` has {strangers[0]!r}, which is not an input. "
                f"The inputs are: {', '.join(names[:20])}."
            )
        given = [given.get(key, given.get(j)) for j, key in enumerate(names)]
    entries = by_input(predictor, given, name)
    if not all(
        entry is None or (isinstance(entry, Real) and np.isfinite(float(entry)))
        for entry in entries
    ):
        raise EmlError(f"`{name}` needs a finite number for each input, not {given!r}.")
    return np.where([entry is None for entry in entries], default, np.array(entries, float))
