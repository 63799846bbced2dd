"""Encode a predictor's stages one after another, within a budget of error."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.bounds.chain import undecided
from eml.bounds.interval import Interval, factors, refuse_stage
from eml.encoders.allowances import Accuracy, allowances
from eml.encoders.argmax import argmax
from eml.encoders.cases import CaseFinder, Cases, keep_clear, on_each_step
from eml.encoders.forms import Forms
from eml.encoders.fragment import Bisect, Builder
from eml.encoders.inputs import relative_weights, rescaled
from eml.encoders.median import weighted_median
from eml.encoders.one_hot import one_hot
from eml.encoders.piecewise import piecewise
from eml.encoders.planes import Enclosure, enclosed
from eml.encoders.product import ProductEncoder, by_cases, by_digits, is_whole
from eml.encoders.signal import USUAL_ARGUMENT, ColumnSignal, Site
from eml.encoders.trees import TreeEncoder, ensemble
from eml.encoders.trees.steps import after_steps, steps
from eml.encoders.vertices import Meshes, on_vertices
from eml.predictors import (
    Activation,
    Affine,
    Argmax,
    Curve,
    Impute,
    KernelSum,
    OneHot,
    Product,
    Softmax,
    Stage,
    Trees,
    WeightedMedian,
)
from eml.predictors.arrays import Bools, Ints, largest_size, nonzeros, weighted_sums


class StageEncoders(NamedTuple):
    relu: Callable[[Builder, ColumnSignal, Site], ColumnSignal]
    trees: TreeEncoder
    curve: Callable[[Builder, Curve, ColumnSignal, Site], ColumnSignal] = piecewise
    product: ProductEncoder = by_digits


def encode(
    builder: Builder,
    stages: Sequence[Stage],
    signal: ColumnSignal,
    spans: Sequence[Interval],
    formulations: StageEncoders,
    accuracy: Accuracy,
    core: Enclosure | Meshes | None = None,
) -> ColumnSignal:
    """The outputs for a batch of inputs, given bounds on each stage's input and on the output."""
    allowed_errors = allowances(stages, spans, accuracy, builder.abilities.integer_only)
    stepwise = False  # whether the signal is constant between the cuts of some trees
    entering: list[ColumnSignal] = []
    finder = CaseFinder()
    if any(isinstance(stage, Activation) for stage in stages):
        # Left alone, a CP solver steps through the neurons' huge fixed-point domains.
        columns = np.unique(signal.forms.column)
        if len(wide := columns[(builder.upper - builder.lower)[columns] > 1]):
            builder.structured.append(Bisect(wide))
    for position, (stage, allowed) in enumerate(zip(stages, allowed_errors, strict=True)):
        site = Site(spans[position].flat(), spans[position + 1].flat(), allowed.ravel())
        entering.append(signal)
        if isinstance(core, Meshes) and core.first <= position < core.last:
            if position == core.first:
                ends = spans[core.first], spans[core.last]
                signal = on_vertices(
                    builder, stages[core.first : core.last], core.meshes, signal, *ends
                )
            continue
        match stage:
            case Affine():
                if all(isinstance(s, OneHot | Impute) for s in stages[:position]):
                    signal = _first_affine(
                        builder, stage, stages[position + 1 :], signal, site.before
                    )
                else:
                    signal = _affine(builder, stage, signal)
            case Activation():
                span = spans[position]
                signal = _activation(builder, stage, signal, span, site, formulations, finder.cases)
            case Product():
                span = spans[position]
                signal = _product(builder, stage, signal, span, site, formulations, finder.cases)
            case Trees():
                stepwise, later = stage.slopes is None, stages[position + 1 :]
                following = next((s for s in later if not isinstance(s, Affine | Activation)), None)
                trees = finder if isinstance(following, Product) else formulations.trees
                signal = ensemble(builder, stage, signal, site, trees)
                if stepwise and _are_steps(formulations, spans[position], later, spans[-1]):
                    n_rows = len(spans[0].lower)
                    return ColumnSignal.exact(
                        after_steps(later, signal.forms, n_rows, builder.n_columns)
                    )
            case OneHot():
                signal = one_hot(builder, stage, signal, site)
                builder.need(bears_probing=not any(isinstance(s, Trees) for s in stages))
            case Impute():
                missing = np.flatnonzero(np.isnan(site.before.lower))
                signal = _with_constants(signal, missing, site)
            case WeightedMedian():
                signal = weighted_median(builder, stage, signal, site)
            case Argmax():
                signal = argmax(builder, stage, signal, site, votes=stepwise)
            case Softmax() | KernelSum():
                raise AssertionError("this stage is rewritten as layers beforehand")
            case _:
                refuse_stage(stage)
        if isinstance(core, Enclosure) and core.last == position + 1:
            ends = spans[core.first], spans[core.last]
            enclosed(builder, core, entering[core.first], signal, *ends)
    return signal


def _are_steps(
    formulations: StageEncoders, inputs: Interval, later: Sequence[Stage], outputs: Interval
) -> bool:
    """Whether an ensemble was written as one step function a row, which decides the outputs."""
    return bool(
        formulations.trees is steps
        and formulations.curve is piecewise
        and ((inputs.width > 0).sum(axis=1) <= 1).all()
        and all(isinstance(stage, Affine | Activation) for stage in later)
        and np.isfinite(outputs).all()
    )


def _with_constants(signal: ColumnSignal, index: Ints, site: Site) -> ColumnSignal:
    return signal.replaced(index, ColumnSignal.exact(Forms.constant(site.after.lower[index])))


def _first_affine(
    builder: Builder, stage: Affine, later: Sequence[Stage], signal: ColumnSignal, span: Interval
) -> ColumnSignal:
    """Weights go on well-scaled copies of the inputs, but an input is handed on as it is."""
    n_rows = len(signal.error) // stage.n_inputs
    hands_on = (nonzeros(stage.matrix, 1) == 1) & (stage.matrix.sum(axis=1) == 1)
    weight = np.tile(largest_size(stage.matrix[~hands_on], 0), n_rows)
    # Linear leaves take a line through the inputs, and keep its constant themselves.
    constants = stage.bias
    if later and isinstance(later[0], Trees) and later[0].slopes is not None:
        constants = np.concatenate([constants, later[0].base, later[0].value.ravel()])
    scaled = rescaled(builder, signal, span, weight > 0, relative_weights(weight, constants))
    output = _affine(builder, stage, scaled)
    if scaled is signal or not len(own := np.flatnonzero(np.tile(hands_on, n_rows))):
        return output
    return output.replaced(own, _affine(builder, stage, signal)[own])


def _affine(builder: Builder, stage: Affine, signal: ColumnSignal) -> ColumnSignal:
    offset = signal.forms.offset.reshape(-1, stage.n_inputs)
    weights = sparse.csr_array(stage.matrix)
    if len(offset) > 1:
        weights = sparse.kron(sparse.eye_array(len(offset)), weights, "csr")
    matrix = weights @ signal.forms.matrix(builder.n_columns)
    error = weighted_sums(signal.error.reshape(offset.shape), abs(stage.matrix))
    return ColumnSignal(Forms.from_matrix(matrix, stage(offset).ravel()), error.ravel())


def _activation(
    builder: Builder,
    stage: Activation,
    signal: ColumnSignal,
    before: Interval,
    site: Site,
    formulations: StageEncoders,
    cases: Cases | None,
) -> ColumnSignal:
    """Neurons that the bounds decide cost nothing: they pass their input on, or are constant."""
    curves, open_ = np.tile(stage.curves, len(before.lower)), undecided(stage, before).ravel()
    output = _with_constants(signal, np.flatnonzero(site.after.lower == site.after.upper), site)
    if cases is not None:
        stepped = open_ & cases.are_steps(signal) & np.isfinite(site.after.width)
        for curve, _ in stage.groups():
            if len(own := np.flatnonzero(stepped & (curves == curve))):
                output = output.replaced(own, on_each_step(builder, curve, signal.forms[own]))
        open_ &= ~stepped
    # A curve that hardly moves is a constant too. Rows scaled to its range would be all rounding.
    flat = np.flatnonzero(open_ & (curves > Curve.RELU) & (site.after.width <= site.allowed))
    reach, open_[flat] = site.after.at(flat), False
    middle = Forms.constant(reach.lower + reach.width / 2)
    output = output.replaced(flat, ColumnSignal(middle, reach.width / 2))
    builder.resolve(site.before.width[open_] / USUAL_ARGUMENT)
    for curve, _ in stage.groups():
        neurons = np.flatnonzero(open_ & (curves == curve))
        if not len(neurons):
            continue
        part = Site(site.before.at(neurons), site.after.at(neurons), site.allowed[neurons])
        if curve == Curve.RELU:
            output = output.replaced(neurons, formulations.relu(builder, signal[neurons], part))
        else:
            output = output.replaced(
                neurons, formulations.curve(builder, curve, signal[neurons], part)
            )
    return output


def _product(
    builder: Builder,
    stage: Product,
    signal: ColumnSignal,
    before: Interval,
    site: Site,
    formulations: StageEncoders,
    cases: Cases | None,
) -> ColumnSignal:
    """A copy or a constant factor costs nothing, and a square is a curve."""
    first = np.arange(len(before.lower))[:, None] * stage.n_inputs
    left, right = ((first + np.maximum(side, 0)).ravel() for side in (stage.left, stage.right))
    a, b = (span.flat() for span in factors(stage, before))
    constant = ~(site.after.lower < site.after.upper)
    fixed_left, fixed_right = a.lower == a.upper, b.lower == b.upper
    scaled = signal[np.where(fixed_right, left, right)]
    by = np.where(constant, 0.0, np.where(fixed_right, b.lower, np.where(fixed_left, a.lower, 0)))
    output = ColumnSignal(scaled.forms * by, scaled.error * np.abs(by))
    output = _with_constants(output, np.flatnonzero(constant), site)

    def take(chosen: Bools) -> tuple[Ints, Site]:
        own = np.flatnonzero(open_ & chosen)
        open_[own] = False
        return own, Site(a.at(own), site.after.at(own), site.allowed[own])

    open_ = ~(constant | fixed_left | fixed_right)
    if cases is not None:
        keep_clear(builder, cases, signal.forms[np.append(left[open_], right[open_])])
    for sums, value, ends in ((left, right, (a, b)), (right, left, (b, a))) if cases else ():
        assert cases is not None
        own, part = take(cases.cover(signal.forms)[sums])
        if len(own):
            pair = signal[sums[own]], signal[value[own]], (ends[0].at(own), ends[1].at(own))
            output = output.replaced(own, by_cases(builder, *pair, part, cases))
    own, part = take((left == right) & ~is_whole(builder, signal.forms)[left])
    if len(own):
        squares = formulations.curve(builder, Curve.SQUARE, signal[left[own]], part)
        output = output.replaced(own, squares)
    own, part = take(open_)
    if len(own):
        pair = signal[left[own]], signal[right[own]], (a.at(own), b.at(own))
        output = output.replaced(own, formulations.product(builder, *pair, part))
    return output
