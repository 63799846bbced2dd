"""The objective and the limits of `eml.optimize`, checked, as numbers for each output or input."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eml.bounds.interval import Interval
from eml.embedding.region import by_input
from eml.errors import EmlError
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.predictors.features import label_codes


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


def limits_of(predictors: Sequence[Predictor], output: Output, given: Any) -> Interval:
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


def is_linear_cost(cost: Any) -> bool:
    """As opposed to a model that predicts the cost."""
    is_series = type(cost).__name__ == "Series"
    return is_series or isinstance(cost, Real | Mapping | list | tuple | np.ndarray)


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
