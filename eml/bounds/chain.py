"""Bounds on the input of every stage of a chain, and on its output."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval, image
from eml.bounds.lagrangian import lagrangian_bounds
from eml.bounds.receptive import Layer
from eml.predictors import Activation, Affine, Curve, Product, Stage
from eml.predictors.arrays import Bools

# Given the bounds so far and the values worth the effort, returns a tighter last interval.
Tightener = Callable[[list[Interval], Bools], Interval]
_SIGNED = Curve.SIGNED_SQUARE, Curve.LOG, Curve.EXP, Curve.SQRT, Curve.RSQRT


def propagate(
    stages: Sequence[Stage], box: Interval, tighteners: Sequence[Tightener] = ()
) -> list[Interval]:
    """One interval more than there are stages: interval arithmetic, improved by each tightener."""
    spans = [box]
    for stage in stages:
        spans.append(image(stage, spans[-1]))
        _tighten_last(stages, spans, tighteners)
    return spans


def improve(
    stages: Sequence[Stage], known: list[Interval], tighteners: Sequence[Tightener], budget: Budget
) -> list[Interval]:
    """Another pass, from known bounds. The stages that it has no time for keep those."""
    spans = known[:1]
    for stage, (before, old) in zip(stages, pairwise(known), strict=True):
        # The two sides of an activation must agree on which neurons are constant.
        if not budget.left and not isinstance(stage, Activation | Product):
            return spans + known[len(spans) :]
        unchanged = np.array_equal(spans[-1], before)
        spans.append(old if unchanged else old.within(image(stage, spans[-1])))
        _tighten_last(stages, spans, tighteners)
    return spans


def _tighten_last(
    stages: Sequence[Stage], spans: list[Interval], tighteners: Sequence[Tightener]
) -> None:
    stage, following = (*stages, None)[len(spans) - 2 : len(spans)]
    if isinstance(stage, Activation) or isinstance(following, Affine):
        return
    for tighten in tighteners:
        if (wanted := undecided(following, spans[-1])).any():
            spans[-1] = spans[-1].within(tighten(spans, wanted))


def undecided(stage: Stage | None, span: Interval) -> Bools:
    """Which of a stage's inputs it treats non-linearly on these bounds."""
    varying = span.lower < span.upper
    if isinstance(stage, Product):
        paired = [stage.left[stage.right >= 0], stage.right[stage.right >= 0]]
        return varying & np.isin(np.arange(stage.n_inputs), paired)
    if not isinstance(stage, Activation):
        return varying
    unstable = (span.lower < 0) & (span.upper > 0)
    return np.where(stage.curves == Curve.RELU, unstable, varying & (stage.curves > Curve.RELU))


def lagrangian(stages: Sequence[Stage], steps: int, budget: Budget | None = None) -> Tightener:
    """Bound back through the network layers that lead up to the latest interval."""

    def tighten(spans: list[Interval], wanted: Bools) -> Interval:
        layers: list[Layer] = []
        for position in reversed(range(len(spans) - 1)):
            stage, finite = stages[position], np.isfinite(spans[position]).all()
            if not (finite and isinstance(stage, Layer)):
                break
            layers.insert(0, stage)
        last = spans[-1]
        if len(layers) < 2:
            return last
        targets = np.flatnonzero(wanted.any(axis=0))
        lower, upper = last.lower.copy(), last.upper.copy()
        for slope in (None, *_exact_slopes((*stages, None)[len(spans) - 1])):
            inner = spans[-1 - len(layers) : -1]
            found = lagrangian_bounds(layers, inner, targets, steps, budget or Budget(), slope)
            lower[:, targets] = np.fmax(lower[:, targets], found.lower)
            upper[:, targets] = np.fmin(upper[:, targets], found.upper)
        tighter = Interval(lower, upper).widened(1e-10 * last.magnitude)
        return Interval(*np.where(last.lower < last.upper, tighter, last))

    return tighten


def _exact_slopes(following: Stage | None) -> tuple[float, ...]:
    """Slopes that prove signs exactly, where a curve beyond the usual activations depends on them.

    A square takes |x| = 2 relu(x) - x, which 1/2 shows to be 0 or more; 1 does so for relu(x) - x.
    """
    return (
        (0.5, 1.0)
        if isinstance(following, Activation) and np.isin(following.curves, _SIGNED).any()
        else ()
    )
