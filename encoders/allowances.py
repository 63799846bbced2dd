"""Share a tolerance on a model's outputs out among the stages that add error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval, factors
from eml.bounds.lagrangian import Layer
from eml.bounds.lines import leeway, steepest
from eml.predictors import (
    Activation,
    Affine,
    Argmax,
    Curve,
    Impute,
    OneHot,
    Product,
    Stage,
    Trees,
    WeightedMedian,
)
from eml.predictors.arrays import Bools, Floats, batch_product, largest_size, nonzeros, picking

_DEEP, _MOST_OUTPUTS = 3, 16  # stages that add error, at least; and outputs, for one budget each
# An error also widens the ranges after it, where slopes may be steeper. These leave room for that.
_SPENT, _LEAST_SLOPE = 0.8, 1e-2


class Accuracy(NamedTuple):
    tolerance: float  # absolute, in the outputs
    resolution: float  # relative to its range, in a computed value that is then compared


def approximates(stage: Stage, integer_only: bool) -> bool:
    """Whether encoding this stage adds error."""
    if isinstance(stage, Activation):
        return integer_only or bool((stage.curves > Curve.RELU).any())
    if isinstance(stage, Product):
        return bool((stage.right >= 0).any())
    return integer_only and isinstance(stage, Trees | WeightedMedian)


def allowances(
    stages: Sequence[Stage],
    spans: Sequence[Interval],
    accuracy: Accuracy,
    integer_only: bool = False,
) -> list[Floats]:
    """The error that each output of each stage may add."""
    claims = [approximates(stage, integer_only) for stage in stages]
    is_deep = sum(claims) >= _DEEP
    found = _by_gain(stages, spans, accuracy.tolerance, integer_only) if is_deep else None
    return found or _by_stage(stages, spans, accuracy, claims)


def _by_gain(
    stages: Sequence[Stage], spans: Sequence[Interval], tolerance: float, integer_only: bool
) -> list[Floats] | None:
    """One budget an output, shared by all neurons. None unless each has a finite gain on it.

    Splitting the budget anew at every stage would shrink it geometrically in a deep model. Chords
    grow with the root of range / error, so cube roots as shares take the fewest.
    """
    first = next(i for i, stage in enumerate(stages) if not isinstance(stage, OneHot | Impute))
    (n_rows, k), gains, roots = spans[-1].lower.shape, [], []
    if k > _MOST_OUTPUTS or not np.isfinite(np.concatenate(spans[first:], axis=2)).all():
        return None
    gain = np.repeat(np.eye(k)[:, None], n_rows, axis=1)
    for position in reversed(range(first, len(stages))):
        stage, before, after = stages[position], spans[position], spans[position + 1]
        if not (isinstance(stage, Layer) and np.isfinite(gain).all()):
            return None
        gains.append(gain)
        roots.append(np.cbrt(gain * after.width) * _adds_error(stage, integer_only))
        with np.errstate(invalid="ignore"):
            gain = _gain_before(stage, before, gain)
    total = np.maximum(np.concatenate(roots, axis=2).sum(axis=2, keepdims=True), 1e-300)
    found = []
    for gain, root in zip(gains[::-1], roots[::-1], strict=True):
        allowed = np.where(root > 0, root / total / np.maximum(gain, 1e-300), np.inf).min(axis=0)
        found.append(_SPENT * tolerance * np.where(np.isinf(allowed), 1.0, allowed))
    return [np.full(span.lower.shape, tolerance) for span in spans[1 : first + 1]] + found


def _adds_error(stage: Layer, integer_only: bool) -> Bools | bool:
    if isinstance(stage, Activation):
        return stage.curves > (Curve.IDENTITY if integer_only else Curve.RELU)
    return isinstance(stage, Product) and stage.right >= 0


def _gain_before(stage: Layer, span: Interval, gain: Floats) -> Floats:
    """The most that each output moves with a stage's inputs, given that for the stage's outputs."""
    if isinstance(stage, Affine):
        return batch_product(gain, abs(stage.matrix))
    if isinstance(stage, Product):
        left, right = factors(stage, span)
        terms = (stage.left, right.magnitude), (stage.right, left.magnitude)
        parts = [batch_product(gain * by, picking(at, stage.n_inputs)) for at, by in terms]
        return parts[0] + parts[1]
    slope = np.ones(span.lower.shape)
    for curve, neurons in stage.groups():
        slope[:, neurons] = steepest(curve, Interval(*(end[:, neurons] for end in span)))
    return gain * np.where(span.width > 0, np.maximum(slope, _LEAST_SLOPE), 0.0)


def _by_stage(
    stages: Sequence[Stage], spans: Sequence[Interval], accuracy: Accuracy, claims: list[bool]
) -> list[Floats]:
    """Share the tolerance out, from the outputs backward, by how much each error is amplified."""
    allowed = np.full(spans[-1].lower.shape, accuracy.tolerance)
    shares: list[Floats] = []
    for position, stage in reversed(list(enumerate(stages))):
        own = allowed / max(sum(claims[: position + 1]), 1)
        shares.insert(0, own)
        before = spans[position]
        if not any(claims[:position]):
            allowed = np.full(before.lower.shape, accuracy.tolerance)
        elif isinstance(stage, Trees | Argmax | OneHot):
            # These compare their inputs, whose error widens the margins. Votes cost little to keep.
            votes = any(isinstance(earlier, Trees) for earlier in stages[:position])
            width = np.where(before.width > 0, before.width, before.width.max() or 1.0)
            allowed = accuracy.resolution * width / (100 if votes else 1)
        else:
            allowed = _before(stage, before, allowed - own if claims[position] else allowed)
    return shares


def _before(stage: Stage, span: Interval, allowed: Floats) -> Floats:
    """The error in a stage's inputs that keeps the error in its outputs within `allowed`."""
    gain = np.ones(span.lower.shape)
    if isinstance(stage, Affine):
        varying = (span.lower < span.upper).any(axis=0)
        size = abs(stage.matrix) * varying
        demand = size * (nonzeros(size, 1) / allowed.min(axis=0))[:, None]
        return gain / np.maximum(largest_size(demand, 0), 1e-6 / allowed.min())
    if isinstance(stage, Activation):
        allowed = allowed.copy()
        for curve, neurons in stage.groups():
            part = Interval(span.lower[:, neurons], span.upper[:, neurons])
            allowed[:, neurons] = leeway(curve, part, allowed[:, neurons])
    if isinstance(stage, Product):
        left, right = (np.nan_to_num(f.magnitude, posinf=1e6) for f in factors(stage, span))
        paired, demand = stage.right >= 0, gain.T * 1e-6 / allowed.min()
        np.maximum.at(demand, stage.left, ((1 + paired) * right / allowed).T)
        np.maximum.at(demand, stage.right[paired], (2 * left / allowed).T[paired])
        return 1 / demand.T
    return allowed * gain
