"""Build a predictor from parts of another, so that it can still be checked against the source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.encoders.softmax import without_softmax
from eml.errors import EmlError, UnsupportedError
from eml.predictors import (
    Affine,
    Argmax,
    Feature,
    OneHot,
    Output,
    Predictor,
    Product,
    Stage,
    Trees,
    WeightedMedian,
    evaluate,
    fuse,
)
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table
from eml.readers import read
from eml.readers.layering import layer_from
from eml.readers.signals import Node, Signal, join

# Stages that end by picking one output, and the same column from the source model.
Column = tuple[tuple[Stage, ...], Callable[[Table], Floats]]
AroundTrees = tuple[tuple[Stage, ...], Trees, tuple[Stage, ...]]


def times(
    model: Any,
    factor: str | int,
    *,
    new: bool = False,
    output: Output = "value",
    with_prediction: bool = False,
) -> Predictor:
    """A decision times a prediction: `times(demand, "price")` predicts the revenue.

    `factor` is the name or position of one of the model's inputs. With `new`, it names a further,
    last input, which the model does not see. `with_prediction` appends the plain outputs.
    """
    predictor = read(model)
    own = without_softmax(predictor.stages_for(output))
    if any(isinstance(stage, Argmax | WeightedMedian) for stage in own):
        raise UnsupportedError(
            'A label or a median cannot be multiplied. For a class, use output="probability".'
        )
    n, position = predictor.n_inputs, _factor_position(predictor, factor, new)
    features = (*predictor.features, Feature(str(factor))) if new else predictor.features
    prelude = predictor.prelude
    if prelude and position in prelude.columns:
        raise UnsupportedError(
            f"{factor!r} goes through {prelude.name}, which cannot be encoded. Pass it again as "
            "a further input, with new=True."
        )
    inputs = Node(len(features) + (prelude.width if prelude else 0))
    seen = np.delete(np.arange(inputs.width), [n] if new else [])
    values = through(inputs.output().take(seen), own)
    k, stages = values.size, layer_from(inputs, join([values, inputs.output().take([position])]))
    left, right = np.tile(np.arange(k), 2), np.repeat([k, -1], k)
    wanted = slice(k * (1 + with_prediction))
    product = Product(k + 1, left[wanted], right[wanted])

    def original(table: Table, _: Output) -> Floats:
        decision = features[position].encode(table[:, position])
        return product(np.column_stack([source_output(predictor, table[:, :n], output), decision]))

    if prelude and new:
        transform = prelude.transform
        prelude = replace(prelude, transform=lambda table: transform(table[:, :n]))
    return Predictor(
        features=features,
        stages=(*stages, product),
        prelude=prelude,
        original=original,
        precision=predictor.precision,
    )


def _factor_position(predictor: Predictor, factor: str | int, new: bool) -> int:
    names = predictor.feature_names
    if new:
        if factor in names or not isinstance(factor, str):
            raise EmlError(f"A new input needs a name that the model lacks, not {factor!r}.")
        return len(names)
    if isinstance(factor, bool) or factor not in (*names, *range(len(names))):
        raise EmlError(
            f"The model has no input {factor!r}; it has {', '.join(names[:20])}. Give a name or "
            "a position, or pass new=True for a factor that the model does not see."
        )
    position = names.index(factor) if isinstance(factor, str) else int(factor)
    if predictor.features[position].by_position:
        raise EmlError(f"Input {factor!r} is a category, not a number. Multiply by another input.")
    return position


def around_trees(stages: tuple[Stage, ...]) -> AroundTrees:
    """The stages before the model's first trees, those trees, and the stages after them."""
    for position, stage in enumerate(stages):
        if isinstance(stage, Trees):
            return stages[:position], stage, stages[position + 1 :]
    raise UnsupportedError(
        "This model has no trees. Train several of its kind and use member_share on the list."
    )


def with_leaf_values(
    predictor: Predictor, parts: AroundTrees, values: Floats, prediction: Callable[[Table], Floats]
) -> Predictor:
    """The prediction, followed by the sums of further values over the leaves that are reached."""
    before, trees, after = parts
    own, extra = trees.n_outputs, values.shape[1]
    wider = replace(
        trees,
        value=np.hstack([trees.value, values]),
        base=np.pad(trees.base, (0, extra)),
        slopes=None if trees.slopes is None else np.pad(trees.slopes, ((0, 0), (0, extra), (0, 0))),
    )
    sums = Node(own + extra)
    outputs = through(sums.output().take(np.arange(own)), after)
    last = layer_from(sums, join([outputs, sums.output().take(own + np.arange(extra))]))

    def original(table: Table) -> Floats:
        further = evaluate((*before, wider), predictor.encode(table))[:, own:]
        return np.hstack([prediction(table), further])

    return rebuilt(predictor, (*before, wider, *last), original)


def one_output(predictor: Predictor, label: Any, position: int | None = None) -> Column:
    """A class's probability or a value: by default, the second of two classes or the only one."""
    classifier = predictor.classifier if position is None else None
    name, wanted = ("label", label) if classifier else ("position", position)
    output: Output = "probability" if classifier else "value"
    choices = list(classifier.classes if classifier else range(predictor.n_outputs))
    if wanted is None and len(choices) == (2 if classifier else 1):
        wanted = choices[-1]
    if wanted not in choices or (label is not None and not classifier):
        raise EmlError(f"Give just `{name}`, as one of {choices[:12]}.")
    column = [choices.index(wanted)]
    pick = Affine(np.eye(len(choices))[column], np.zeros(1))
    stages = fuse((*without_softmax(predictor.stages_for(output)), pick))
    return stages, lambda table: source_output(predictor, table, output)[:, column]


def source_output(predictor: Predictor, table: Table, output: Output) -> Floats:
    if predictor.original:
        return predictor.original(table, output)
    return evaluate(predictor.stages_for(output), predictor.encode(table))


def through(signal: Signal, stages: Sequence[Stage]) -> Signal:
    for stage in stages:
        if isinstance(stage, OneHot):  # as a node, it must have one input an output
            places = np.arange(stage.n_outputs)
            signal, stage = signal.take(stage.source), OneHot(len(places), places, stage.match)
        signal = signal.through(stage)
    return signal


def rebuilt(
    predictor: Predictor, stages: Sequence[Stage], original: Callable[[Table], Floats]
) -> Predictor:
    """A predictor over the same inputs, without the neurons that no output needs any more."""
    inputs = Node(stages[0].n_inputs)
    needed = layer_from(inputs, through(inputs.output(), stages))
    return replace(
        predictor, stages=needed, classifier=None, original=lambda table, _: original(table)
    )
