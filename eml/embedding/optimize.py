"""Find the inputs at which a trained model predicts the most, or the least."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from eml.embedding.options import checked_limits
from eml.embedding.region import Region
from eml.errors import EmlError
from eml.predictors import Affine, Output, Predictor, Stage, evaluate
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.search import search
from eml.search.query import Query, Result, Status, part_way

SEARCH_SHARE = 0.98  # of the time left; the rest is kept for the model's own prediction


@dataclass(frozen=True, eq=False)
class Optimum:
    """What `eml.optimize` returns.

    `value` is the model's own prediction at `x`, weighted, and no feasible point beats `bound`.
    With no point, `x` is None and `value` is NaN. In `x` a category is its code; `inputs` has the
    same point by name, with labels.
    """

    status: Status
    value: float
    bound: float
    x: Floats | None
    inputs: dict[str, Any] = field(repr=False)
    nodes: int = field(repr=False)


def optimize(
    model: Any,
    lower: Any,
    upper: Any,
    sense: Literal["max", "min"] = "max",
    integer: Sequence[int | str] | None = None,
    output: Output = "value",
    weights: ArrayLike | None = None,
    constraints: Any = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    threads: int | None = None,
    target: float | None = None,
) -> Optimum:
    """Optimise a model's prediction over `lower <= x <= upper`, with a proof.

    Bounds are numbers, sequences, or dicts and Series by input name; equal bounds fix an input.
    `integer` lists inputs by name or position. `weights` combine the outputs; the default is the
    only output, or a binary classifier's positive class. `constraints` are scipy's
    `LinearConstraint`s on the inputs. The status is "optimal" once the bound is within the relative
    `gap` of the value. The search also ends after `time_limit` seconds, or when `target` has been
    reached or shown to be out of reach. `threads` defaults to every core.
    """
    deadline, threads = checked_limits(time_limit, gap, threads)
    _check_options(sense, target)
    predictor = read(model)
    stages = predictor.stages_for(output)
    mix = _weights(predictor, stages, output, weights)
    sign = 1.0 if sense == "max" else -1.0
    region = Region.of(predictor, lower, upper, integer, constraints)
    if region.query is None:
        return Optimum("infeasible", np.nan, -sign * np.inf, None, {}, 0)
    query = replace(
        region.query,
        relative_gap=0.9 * gap,  # leaves room for the model's own rounding
        absolute_gap=0.0,
        deadline=part_way(deadline, SEARCH_SHARE),
        threads=threads,
        target=None if target is None else sign * target,
    )
    objective = (*stages, Affine(sign * mix[None], np.zeros(1)))
    query = replace(query, absolute_gap=_negligible(objective, query))
    result = search(objective, query, _search_milp)
    assert result is not None  # the fallback answers or raises
    if result.x is None:
        return Optimum(result.status, np.nan, sign * result.bound, None, {}, result.nodes)

    x, row = region.point(result.x)
    own = (
        predictor.original(row, output) if predictor.original else evaluate(stages, result.x[None])
    )
    value = sign * float(np.ravel(own)[mix != 0] @ mix[mix != 0])
    inputs = dict(zip(predictor.feature_names, row[0].tolist(), strict=True))
    if not np.isfinite(value):
        raise EmlError(f"The model predicts {sign * value} at {inputs}. Narrow the bounds.")
    status = _confirmed(result, value, query, predictor.precision)
    return Optimum(status, sign * value, sign * max(result.bound, value), x, inputs, result.nodes)


def _search_milp(stages: Sequence[Stage], query: Query) -> Result:
    from eml.embedding.fallback import search_milp

    return search_milp(stages, query)


def _negligible(stages: Sequence[Stage], query: Query) -> float:
    """The absolute gap that ends a search whose optimum is zero, in the model's own units."""
    points = query.box.sample(4, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        size = np.abs(evaluate(stages, points))
    return 1e-9 * min(float(size.max(where=np.isfinite(size), initial=0.0)) or 1.0, 1.0)


def _confirmed(result: Result, own: float, query: Query, precision: float) -> Status:
    """Withdraw "optimal" if the source's arithmetic lands on a clearly worse value."""
    rounding = 1000 * precision * max(abs(own), 1.0)
    return result.status if result.value - own <= query.tolerance(own) + rounding else "feasible"


def _check_options(sense: Any, target: Any) -> None:
    if sense not in ("max", "min"):
        raise EmlError(f'`sense` must be "max" or "min", not {sense!r}.')
    if target is not None and not (isinstance(target, Real) and np.isfinite(float(target))):
        raise EmlError(f"`target` must be a finite number, or None, not {target!r}.")


def _weights(
    predictor: Predictor, stages: Sequence[Stage], output: Output, weights: ArrayLike | None
) -> Floats:
    count = stages[-1].n_outputs if stages else predictor.n_inputs
    if weights is None:
        # A network with two outputs can act as a classifier, but its values need not be classes'.
        are_probabilities = predictor.classifier and predictor.classifier.probability == ()
        is_binary = count == 2 and (output == "probability" or are_probabilities)
        if count == 1 or is_binary:
            return np.eye(count)[-1]
        raise EmlError(
            f"The model has {count} outputs. Give `weights`, one for each, to say what to optimise."
        )
    try:
        mix = np.array(weights, float).ravel()
    except (TypeError, ValueError):
        mix = np.empty(0)
    if len(mix) != count or not np.isfinite(mix).all():
        raise EmlError(f"`weights` needs {count} finite numbers, one an output, not {weights!r}.")
    return mix
