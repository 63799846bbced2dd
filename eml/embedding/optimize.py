"""Find the inputs at which a trained model predicts the most, or meets a limit at least cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from eml.anytime import Budget, checked_gap
from eml.embedding.goals import Distance, clauses_of, count_outputs, distance_of, weights_of
from eml.embedding.region import InputRegion
from eml.embedding.searching import OneModel, Predicted
from eml.errors import EmlError
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.search.query import Clause, Status

if TYPE_CHECKING:
    from eml.embedding.decision import StatedDecision

SEARCH_SHARE = 0.98  # of the time left; the rest is kept for the model's own prediction
MOST_POINTS = 1000  # of a front


@dataclass(frozen=True, eq=False)
class Optimum:
    """What `eml.optimize` returns.

    `value` is the objective at `x`, from the models' own predictions, and no feasible point beats
    `bound`. With no point, `x` is None and `value` is NaN. In `x` a category is its code; `inputs`
    has the same point by name, with labels.
    """

    status: Status
    value: float
    bound: float
    x: Floats | None
    inputs: dict[str, Any] = field(repr=False)
    nodes: int = field(repr=False)
    outputs: Floats = field(default_factory=lambda: np.zeros(0), repr=False)  # of all the models
    cost: float = field(default=0.0, repr=False)  # with the distance from the reference


def optimize(
    model: Any,
    lower: Any,
    upper: Any,
    sense: Literal["max", "min"] | None = None,
    integer: Sequence[int | str] | None = None,
    output: Output = "value",
    weights: ArrayLike | None = None,
    constraints: Any = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    threads: int | None = None,
    target: float | None = None,
    *,
    limits: Any = None,
    any_of: Any = None,
    cost: Any = None,
    reference: Any = None,
    distance: Any = None,
    radius: float | None = None,
    trust: Any = None,
) -> Optimum:
    """Optimise a model's prediction over `lower <= x <= upper`, with a proof.

    Bounds are numbers, sequences, or dicts and Series by input name; equal bounds fix an input.
    `integer` lists inputs by name or position. `weights` combine the outputs of the model, or of a
    list of models; the default is the only output, or a binary classifier's positive class.
    `constraints` are scipy's `LinearConstraint`s on the inputs, and `limits` are on the outputs.
    `any_of` lists alternatives, each stated like `limits`, of which one must hold. With it and no
    `weights`, `sense` or cost, any such point is "optimal", and "infeasible" proves there is none.

    `cost` is a rate for each input, or a model. The distance from a `reference` point is a cost
    too, at the rates in `distance`, unless it is limited to a `radius`. Costs count against the
    prediction, which is maximised by default; with conditions on the outputs and no `weights`,
    they alone are minimised. `trust` is as in `embed`.

    The status is "optimal" once the bound is within the relative `gap` of the value. The search
    also ends after `time_limit` seconds, or when `target` has been reached or shown to be out of
    reach. `threads` defaults to every core.
    """
    budget, gap = Budget.of(time_limit, threads), checked_gap(gap)
    has_cost = cost is not None or (reference is not None and radius is None)
    has_conditions = limits is not None or any_of is not None
    is_cost_alone = has_cost and has_conditions and weights is None
    is_any_point = any_of is not None and weights is None and sense is None and not has_cost
    sign = _sign(sense, is_cost_alone)
    if target is not None and not (isinstance(target, Real) and np.isfinite(float(target))):
        raise EmlError(f"`target` must be a finite number, or None, not {target!r}.")
    predictors = _read_all(model)
    clauses = clauses_of(predictors, output, limits, any_of)
    if is_cost_alone or is_any_point:
        mix = np.zeros(sum(count_outputs(predictor, output) for predictor in predictors))
    else:
        mix = weights_of(predictors, output, weights)
    region = InputRegion.of(predictors[0], lower, upper, integer, constraints)
    if region.query is None or not clauses:
        return Optimum("infeasible", np.nan, -sign * np.inf, None, {}, 0)
    away = distance_of(predictors[0], region.query.box, reference, distance, radius)
    if (
        len(predictors) == 1
        and trust is None
        and (not has_cost or (is_cost_alone and cost is None))
    ):
        query = replace(
            region.query,
            relative_gap=0.9 * gap,  # leaves room for the model's own rounding
            deadline=budget.share(SEARCH_SHARE).deadline,
            threads=budget.threads,
            target=None if target is None or is_any_point else sign * target,
        )
        one = OneModel(region, query, output, None if is_any_point or has_cost else sign * mix)
        is_plain = not has_conditions and away is None
        if found := one.best() if is_plain else one.best_under(clauses, away):
            optimum = _optimum(region, found, sign)
            return replace(optimum, cost=optimum.value) if has_cost else optimum
    stated = _stated(region, predictors, output, trust, cost, away)
    return _best_clause(stated, clauses, sign, mix, budget, gap, 0.0 if is_any_point else target)


def front(
    model: Any,
    lower: Any,
    upper: Any,
    sense: Literal["max", "min"] = "max",
    *,
    points: int = 10,
    cost: Any = None,
    reference: Any = None,
    distance: Any = None,
    limits: Any = None,
    trust: Any = None,
    integer: Sequence[int | str] | None = None,
    output: Output = "value",
    weights: ArrayLike | None = None,
    constraints: Any = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    threads: int | None = None,
) -> list[Optimum]:
    """The trade-off between the prediction and the cost, from the cheapest point to the best.

    Each `Optimum` is the least cost at one of `points` evenly spaced levels of the prediction, and
    none is beaten by another on both counts. The other arguments are those of `optimize`.
    """
    budget, gap, sign = Budget.of(time_limit, threads), checked_gap(gap), _sign(sense, False)
    if cost is None and reference is None:
        raise EmlError("A front needs a second objective. Give `cost`, or a `reference` point.")
    if not (isinstance(points, Integral) and 2 <= int(points) <= MOST_POINTS):
        raise EmlError(f"`points` must be a whole number from 2 to {MOST_POINTS}, not {points!r}.")
    predictors = _read_all(model)
    mix = sign * weights_of(predictors, output, weights)
    clauses = clauses_of(predictors, output, limits, None)
    region = InputRegion.of(predictors[0], lower, upper, integer, constraints)
    if region.query is None or not clauses:
        return []
    away = distance_of(predictors[0], region.query.box, reference, distance, None)
    stated = _stated(region, predictors, output, trust, cost, away)
    stated.require(clauses[0])
    best = _solved(stated, 1.0, mix, 0.0, budget.share(1 / (points + 1)), gap, None)
    found = [_solved(stated, -1.0, 0 * mix, 1.0, budget.share(1 / points), gap, None)]
    if best.x is None or found[0].x is None:
        if best.status == "infeasible":
            return []
        raise EmlError("No point was found in the time. Raise `time_limit`.")
    least, most = float(mix @ found[0].outputs), float(mix @ best.outputs)
    # The source's own rounding can put its best a little above that of eml's copy.
    most -= 16 * max(p.precision for p in predictors) * (abs(most) + abs(most - least))
    for done, level in enumerate(np.linspace(least, most, points)[1:], 1):
        if mix @ found[-1].outputs < level:
            stated.require(clauses[0].joined(Clause(mix[None], np.array([level]))))
            share = budget.share(1 / (points - done))
            found += [
                one
                for one in [_solved(stated, -1.0, 0 * mix, 1.0, share, gap, None)]
                if one.x is not None
            ]
    kept: list[Optimum] = []
    for one in sorted(found, key=lambda one: (one.cost, -float(mix @ one.outputs))):
        if not kept or mix @ one.outputs > mix @ kept[-1].outputs:
            kept.append(one)
    return kept


def _read_all(model: Any) -> list[Predictor]:
    if isinstance(model, list | tuple) and not model:
        raise EmlError("The list of models is empty. Give one or more.")
    return [read(one) for one in (model if isinstance(model, list | tuple) else [model])]


def _sign(sense: Any, is_cost_alone: bool) -> float:
    if sense not in ("max", "min", None):
        raise EmlError(f'`sense` must be "max" or "min", not {sense!r}.')
    if sense == "max" and is_cost_alone:
        raise EmlError(
            "With `limits` and a cost, the cost alone is minimised. To maximise the prediction "
            "less the cost, give `weights` too."
        )
    return -1.0 if sense == "min" or is_cost_alone else 1.0


def _stated(
    region: InputRegion,
    predictors: Sequence[Predictor],
    output: Output,
    trust: Any,
    cost: Any,
    distance: Distance | None,
) -> "StatedDecision":
    from eml.embedding.decision import StatedDecision

    stated = StatedDecision(region, predictors, output, trust)
    if cost is not None:
        stated.add_cost(cost)
    if distance is not None:
        stated.add_distance(distance)
    return stated


def _best_clause(
    stated: "StatedDecision",
    clauses: Sequence[Clause],
    sign: float,
    mix: Floats,
    budget: Budget,
    gap: float,
    target: float | None,
) -> Optimum:
    """Solve each alternative in its share of the time, and those still open again in the rest."""
    best = Optimum("unknown", np.nan, np.nan, None, {}, 0)
    bounds, still_open = np.full(len(clauses), np.inf), list(range(len(clauses)))
    for _ in range(2 if len(clauses) > 1 else 1):
        for done, k in enumerate(turn := still_open.copy()):
            reached = target is not None and sign * best.value >= sign * target
            if reached or (not budget.left and (done or len(turn) < len(clauses))):
                break
            stated.require(clauses[k])
            one = _solved(stated, sign, mix, 1.0, budget.share(1 / (len(turn) - done)), gap, target)
            bounds[k] = min(bounds[k], sign * one.bound)
            if best.x is None or sign * one.value > sign * best.value:
                best = one
            out_of_reach = target is not None and bounds[k] < sign * target
            if one.status in ("optimal", "infeasible") or out_of_reach:
                still_open.remove(k)
            if len(clauses) == 1:
                return one
    if not mix.any() and not stated.rates:
        bounds = np.minimum(bounds, 0.0)
    bound = float(bounds.max())
    if best.x is None:
        return replace(
            best, status="unknown" if bound > -np.inf else "infeasible", bound=sign * bound
        )
    bound = max(bound, value := sign * best.value)
    proven = bound - value <= gap * abs(value) or (not still_open and target is None)
    return replace(best, status="optimal" if proven else "feasible", bound=sign * bound)


def _solved(
    stated: "StatedDecision",
    sign: float,
    mix: Floats,
    cost_share: float,
    budget: Budget,
    gap: float,
    target: float | None,
) -> Optimum:
    goal = None if target is None else sign * target
    decided = stated.solve(sign * mix, cost_share, budget, gap, goal)
    status, bound = decided.solution.status, decided.solution.bound
    assert status != "unbounded"  # every input is bounded
    bound = np.inf if np.isnan(bound) else bound
    if decided.x is None:
        return Optimum(
            status, np.nan, sign * (-np.inf if status == "infeasible" else bound), None, {}, 0
        )
    value = sign * float(decided.outputs[mix != 0] @ mix[mix != 0]) - cost_share * decided.cost
    x, inputs = _named(stated.region, decided.x)
    return Optimum(
        status, sign * value, sign * max(bound, value), x, inputs, 0, decided.outputs, decided.cost
    )


def _named(region: InputRegion, found: Floats) -> tuple[Floats, dict[str, Any]]:
    x, row = region.point(found)
    return x, dict(zip(region.predictor.feature_names, row[0].tolist(), strict=True))


def _optimum(region: InputRegion, found: Predicted, sign: float) -> Optimum:
    result, outputs = found
    if result.x is None:
        return Optimum(result.status, np.nan, sign * result.bound, None, {}, result.nodes)
    x, inputs = _named(region, result.x)
    value, bound = sign * result.value, sign * result.bound
    if not np.isfinite(value):
        raise EmlError(f"The model predicts {value} at {inputs}. Narrow the bounds.")
    return Optimum(result.status, value, bound, x, inputs, result.nodes, outputs)
