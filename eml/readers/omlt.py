"""OMLT's `NetworkDefinition`, in and out."""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Activation, Affine, Box, Curve, Predictor, fuse
from eml.predictors.arrays import Floats
from eml.readers.columns import ModelInputs
from eml.readers.layers import largest, matmul
from eml.readers.networks import finish_network
from eml.readers.refusals import reading
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head
from eml.readers.windows import KernelWindow, convolve

_CURVES = {
    "linear": Curve.IDENTITY,
    "relu": Curve.RELU,
    "tanh": Curve.TANH,
    "sigmoid": Curve.SIGMOID,
    "softplus": Curve.SOFTPLUS,
}
_NAMES = {curve: name for name, curve in _CURVES.items()}


def read_omlt(network: Any) -> Predictor:
    """The predictor takes and gives unscaled values, as OMLT's blocks do."""
    layers = list(network.layers)
    if len(layers) < 2 or any(list(network.predecessors(b)) != [a] for a, b in pairwise(layers)):
        raise UnsupportedError("This NetworkDefinition is not one chain of layers. Connect them.")
    first, *rest = layers
    scaling, inputs = network.scaling_object, ModelInputs(prod(first.input_size), None)
    scale_in = scaling and by_index(scaling.get_scaled_input_expressions, first.input_indexes)
    scale_out = scaling and by_index(
        scaling.get_unscaled_output_expressions, rest[-1].output_indexes
    )

    def follow(values: Any, apply: Callable[[Any, Any], Any], stack: Callable[[Any], Any]) -> Any:
        values = stack(scale_in(elements(values))) if scale_in else values
        for layer in rest:
            values = apply(layer, values.reshape(layer.input_size))
        return stack(scale_out(elements(values))) if scale_out else values.reshape(-1)

    def value(rows: Floats) -> Floats:
        return np.array([follow(row, _evaluate, np.hstack) for row in rows])

    with reading("this NetworkDefinition", "Use dense, convolution and max pooling layers."):
        signal = follow(inputs.signal, _layer, join)
    return finish_network(inputs, Head(signal, value), "This NetworkDefinition")


def elements(values: Any) -> list[Any]:
    return [values.take([i]) for i in range(values.size)]


def by_index(scale: Callable[[Any], Any], indexes: list[Any]) -> Callable[[list[Any]], list[Any]]:
    """OMLT's scaling, on lists. Its keys are numbers for one axis and tuples for more."""
    keys = [index[0] if len(index) == 1 else index for index in indexes]

    def scaled(values: list[Any]) -> list[Any]:
        try:
            result = scale(dict(zip(keys, values, strict=True)))
        except (ValueError, TypeError) as error:
            raise EmlError(
                f"The network's scaling does not fit it ({error}). Correct it."
            ) from None
        return [result[key] for key in keys]

    return scaled


def _evaluate(layer: Any, x: Floats) -> Floats:
    """OMLT's own evaluation, which lacks the softplus that its formulations have."""
    softplus = layer.activation == "softplus"
    return np.logaddexp(0, layer._eval(x)) if softplus else layer._apply_activation(layer._eval(x))


def _layer(layer: Any, x: Signal) -> Signal:
    if layer.activation not in _CURVES:
        raise UnsupportedError(f"it has the activation {layer.activation!r}")
    kinds = {kind.__name__ for kind in type(layer).__mro__}
    if "GNNLayer" in kinds:
        raise UnsupportedError(
            "This NetworkDefinition has a GNNLayer, whose graph is left open. Give the graph, as "
            "in load_torch_geometric_sequential(network, N, A), or pass the torch module."
        )
    if "DenseLayer" in kinds:
        y = matmul(x, Signal.of(layer.weights)) + layer.biases
    elif kinds & {"ConvLayer2D", "PoolingLayer2D"}:
        y = _windowed(layer, x.reshape((1, *x.shape)))
    else:
        raise UnsupportedError(f"it has a {type(layer).__name__}")
    return y.reshape(-1).curved(_CURVES[layer.activation])


def _windowed(layer: Any, x: Signal) -> Signal:
    """OMLT's windows may overhang at the far edges, and all start at the first channel."""
    depth, *sides = layer.output_size
    reach = (np.array(sides) - 1) * layer.strides + layer.kernel_shape
    window = KernelWindow(
        layer.kernel_shape, layer.strides, (0, 0), np.maximum(reach - x.shape[2:], 0), (1, 1)
    )
    x = x.take(x.positions()[:, : layer.kernel_depth])
    if hasattr(layer, "kernel"):
        y = convolve(x, layer.kernel, None, window, 1)
    else:
        under = np.moveaxis(window.over(x), 1, -2)
        y = largest(x, under.reshape(1, 1, *under.shape[1:3], -1))
    return y.take(np.broadcast_to(y.positions()[0, :, : sides[0], : sides[1]], (depth, *sides)))


def write_omlt(predictor: Predictor, lower: Any, upper: Any) -> Any:
    from omlt.neuralnet import NetworkDefinition
    from omlt.neuralnet.layer import DenseLayer, InputLayer

    bounds = None
    if lower is not None or upper is not None:
        box = Box.over(predictor.features, lower, upper)
        bounds = dict(enumerate(zip(box.lower.tolist(), box.upper.tolist(), strict=True)))
    network = NetworkDefinition(scaled_input_bounds=bounds)
    previous = InputLayer([predictor.n_inputs])
    network.add_layer(previous)
    for affine, curve in _dense_layers(predictor):
        sizes = [affine.n_inputs], [affine.n_outputs]
        layer = DenseLayer(
            *sizes, affine.weights.T.copy(), affine.bias.copy(), activation=_NAMES[curve]
        )
        network.add_layer(layer)
        network.add_edge(previous, layer)
        previous = layer
    return network


def _dense_layers(predictor: Predictor) -> list[tuple[Affine, Curve]]:
    """An OMLT layer has one activation, so beside ReLUs x passes as relu(x) - relu(-x)."""
    if predictor.prelude is not None:
        raise _not_for_omlt(predictor.prelude.name)
    layers, pending = [], _identity(predictor.n_inputs)
    for stage in fuse(predictor.stages):
        if isinstance(stage, Affine):
            pending = pending.then(stage)
            continue
        if not isinstance(stage, Activation):
            raise _not_for_omlt(type(stage).__name__)
        (curve, _), *others = stage.groups()
        passed, same = stage.curves == Curve.IDENTITY, np.eye(stage.n_inputs)
        if (
            others
            or curve not in _NAMES
            or (passed.any() and curve not in (Curve.RELU, Curve.SOFTPLUS))
        ):
            raise _not_for_omlt(f"{curve.name.lower()} neurons in this arrangement")
        mirrored = np.vstack([same, -same[passed]])
        layers.append((pending.then(Affine(mirrored, np.zeros(len(mirrored)))), curve))
        pending = Affine(mirrored.T, np.zeros(stage.n_inputs))
    return [*layers, (pending, Curve.IDENTITY)]


def _identity(width: int) -> Affine:
    return Affine(np.eye(width), np.zeros(width))


def _not_for_omlt(part: str) -> UnsupportedError:
    return UnsupportedError(
        f"A NetworkDefinition cannot hold this model's {part}. Embed the model with eml.embed."
    )
