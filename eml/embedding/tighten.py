"""Bounds on every value inside a model: public, inspectable and reusable."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import numpy as np

from eml.anytime import Budget
from eml.bounds.chain import Tightener, improve, lagrangian, propagate, undecided
from eml.bounds.interval import Interval
from eml.embedding.region import constraint_rows, given_box
from eml.embedding.relaxation import Polytope, SolverBounds
from eml.encoders.softmax import without_softmax
from eml.errors import EmlError, UnsupportedError
from eml.predictors import Activation, Affine, Curve, Output, Stage
from eml.predictors.arrays import Bools, Floats
from eml.readers import read

Method = Literal["interval", "linear", "lagrangian", "lp", "milp"]

_LAGRANGIAN_STEPS = 120
_WORKING_SHARE = 0.97  # of the time limit; the rest is kept for the step in hand


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """`spans[i]` bounds the inputs of `stages[i]`, and the last one the model's outputs."""

    stages: tuple[Stage, ...]
    spans: list[Interval]
    integer: Bools
    region: Polytope | None
    method: str

    @property
    def lower(self) -> Floats:
        return self.spans[-1].lower[0]

    @property
    def upper(self) -> Floats:
        return self.spans[-1].upper[0]

    @property
    def layers(self) -> list[Interval]:
        """The bounds before each layer of activations."""
        pairs = zip(self.stages, self.spans, strict=False)
        return [span.flat() for stage, span in pairs if isinstance(stage, Activation)]

    @property
    def unstable(self) -> list[int]:
        """For each layer, how many neurons the bounds leave non-linear."""
        return open_neurons(self.stages, self.spans)

    def __repr__(self) -> str:
        outputs = ", ".join(
            f"[{a:.6g}, {b:.6g}]" for a, b in zip(self.lower, self.upper, strict=True)
        )
        return f"<Bounds ({self.method}): outputs in {outputs}; unstable by layer {self.unstable}>"

    def reused(self, stages: tuple[Stage, ...], box: Interval, integer: Bools) -> Tightener:
        """These bounds as a tightener for a batch of boxes, once it is clear that they hold."""
        if len(stages) != len(self.stages) or not all(map(_same, stages, self.stages)):
            raise EmlError(
                "These bounds belong to another model or output. Call eml.tighten again."
            )
        own = self.spans[0]
        outside = ~((box.lower >= own.lower) & (box.upper <= own.upper))
        if (outside | (self.integer & ~integer)).any():
            raise EmlError(
                "The inputs can take values outside the box that these bounds were computed for. "
                "Call eml.tighten with the inputs' own bounds and integrality."
            )
        return lambda spans, _: self.spans[len(spans) - 1]


def tighten(
    model: Any,
    lower: Any,
    upper: Any,
    method: Method = "lp",
    integer: Sequence[int | str] | None = None,
    output: Output = "value",
    constraints: Any = None,
    time_limit: float | None = None,
) -> Bounds:
    """Bound every neuron and output of a model over a box.

    Each method builds on the cheaper ones: "interval", "linear" (backward linear bounds),
    "lagrangian", "lp" and "milp". The box and the `constraints` are given as to `eml.optimize`.
    When `time_limit` runs out, the remaining neurons keep the cheaper bounds.
    """
    budget = Budget.of(time_limit, threads=1).share(_WORKING_SHARE)
    predictor = read(model)
    if predictor.prelude:
        raise UnsupportedError(
            f"{predictor.prelude.name} cannot be bounded over a box. Let eml.embed find the bounds."
        )
    stages = without_softmax(predictor.stages_for(output))
    box, *_ = given_box(predictor, lower, upper, integer)
    whole, span = box.integer[None], Interval(box.lower[None], box.upper[None])
    region = region_of(constraints, predictor.n_inputs)
    inner = span
    if region:
        copy = Affine(np.eye(predictor.n_inputs), np.zeros(predictor.n_inputs))
        shrink = SolverBounds([copy], whole, False, budget, region)
        inner = span.within(shrink([span, span], span.lower < span.upper))
        inner = Interval(*np.where(whole, [np.ceil(inner.lower), np.floor(inner.upper)], inner))
    spans = bounded(stages, inner, whole, method, budget, region)
    return Bounds(
        stages=stages, spans=[span, *spans[1:]], integer=box.integer, region=region, method=method
    )


def region_of(constraints: Any, width: int) -> Polytope | None:
    """One `LinearConstraint`, or a list of them, as plain arrays."""
    matrix, lower, upper = constraint_rows(constraints, width)
    return Polytope(matrix, lower, upper) if len(matrix) else None


def bounded(
    stages: tuple[Stage, ...],
    box: Interval,
    integer: Bools,
    method: str,
    budget: Budget | None = None,
    region: Polytope | None = None,
) -> list[Interval]:
    """Bounds for a batch of boxes. Each cheaper method covers all layers before the next starts."""
    if method not in get_args(Method):
        raise EmlError(f"There is no bounding method {method!r}. Use one of {get_args(Method)}.")
    budget = budget or Budget()
    chosen = (
        [] if method == "interval" else [lagrangian(stages, 0, budget), _divisors(stages, budget)]
    )
    spans = propagate(stages, box, chosen)
    if method == "lagrangian":
        return improve(stages, spans, [lagrangian(stages, _LAGRANGIAN_STEPS, budget)], budget)
    for exact in {"lp": [False], "milp": [False, True]}.get(method, []):
        chosen.append(SolverBounds(stages, integer, exact, budget, region))
        spans = improve(stages, spans, chosen, budget)
    return spans


def _divisors(stages: Sequence[Stage], budget: Budget) -> Tightener:
    """Linear bounds let a variance reach zero, and then all that is divided by it explodes."""
    patiently = lagrangian(stages, _LAGRANGIAN_STEPS, budget)

    def tighten(spans: list[Interval], wanted: Bools) -> Interval:
        following = (*stages, None)[len(spans) - 1]
        wanted = wanted & (isinstance(following, Activation) and following.curves == Curve.RSQRT)
        return patiently(spans, wanted) if wanted.any() else spans[-1]

    return tighten


def open_neurons(stages: Sequence[Stage], spans: Sequence[Interval]) -> list[int]:
    pairs = zip(stages, spans, strict=False)
    return [
        int(undecided(stage, span).sum()) for stage, span in pairs if isinstance(stage, Activation)
    ]


def _same(one: Stage, other: Stage) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Affine) and isinstance(other, Affine):
        alike = one.matrix.shape == other.matrix.shape and np.array_equal(one.bias, other.bias)
        return alike and not (one.matrix != other.matrix).sum()
    pairs = ((getattr(one, field.name), getattr(other, field.name)) for field in fields(one))
    return all(a is b or np.array_equal(a, b, equal_nan=True) for a, b in pairs)
