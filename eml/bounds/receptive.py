"""Receptive fields: the part of sparse layers that a few of their outputs depend on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import Activation, Affine, Product
from eml.predictors.arrays import Floats, Ints, nonzeros

_NEIGHBOURS = 128  # outputs that share one field

Layer = Affine | Activation | Product


class ReceptiveField(NamedTuple):
    chosen: Ints  # among the targets, in the order of the last layer's outputs
    layers: list[Layer]
    inputs: list[Ints]  # for each layer, those of the whole layer that it keeps


def receptive_fields(layers: Sequence[Layer], targets: Ints) -> Iterator[ReceptiveField]:
    """The targets in groups of neighbours, each with the layers cut down to what it reads."""
    order = np.argsort(_centres(layers)[targets], kind="stable")
    for chosen in np.split(order, np.arange(_NEIGHBOURS, len(order), _NEIGHBOURS)):
        field, used = ReceptiveField(chosen=chosen, layers=[], inputs=[]), targets[chosen]
        for layer in reversed(layers):
            part, used = _cropped(layer, used)
            field.layers.insert(0, part)
            field.inputs.insert(0, used)
        yield field


def _centres(layers: Sequence[Layer]) -> Floats:
    """For each output, about the mean position of the inputs that it depends on."""
    centres = np.arange(layers[0].n_inputs, dtype=float)
    for layer in layers:
        if isinstance(layer, Affine):
            reads = layer.matrix != 0
            centres = reads @ centres / np.maximum(reads.sum(axis=1), 1)
        elif isinstance(layer, Product):
            centres = centres[layer.left]
    return centres


def _cropped(layer: Layer, outputs: Ints) -> tuple[Layer, Ints]:
    if np.array_equal(outputs, np.arange(layer.n_outputs)):
        return layer, np.arange(layer.n_inputs)
    if isinstance(layer, Activation):
        return Activation(layer.curves[outputs]), outputs
    if isinstance(layer, Product):
        left, right = layer.left[outputs], layer.right[outputs]
        read = np.union1d(left, right[right >= 0])
        right = np.where(right < 0, -1, np.searchsorted(read, right))
        return Product(len(read), np.searchsorted(read, left), right), read
    rows = layer.matrix[outputs]
    read = np.flatnonzero(nonzeros(rows, 0))
    read = read if len(read) else np.arange(1)
    return Affine(rows[:, read], layer.bias[outputs]), read
