"""Keras's layers, on signals whose first axis is a batch of one."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from inspect import signature
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.readers import layers, products, recurrent
from eml.readers.keras.functions import ACTIVATIONS, OPERATIONS, concatenated, rectified
from eml.readers.keras.parts import KerasPart, numbers, title_of
from eml.readers.keras.spatial import SPATIAL
from eml.readers.refusals import require_known, way_out
from eml.readers.signals import Signal

NOT_READ = "eml does not read that kind of layer"
_LEAST_DEVIATION = 1e-7


def graph_of(model: Any) -> Any:
    """The Functional model that a model is, or runs."""
    if not type(model).call.__module__.startswith("keras."):
        raise UnsupportedError(
            f"{type(model).__name__} is a Keras model with its own `call`, which eml cannot "
            "follow. Pass its layers as a Sequential or Functional model, or export it to ONNX."
        )
    graph = getattr(model, "_functional", model)
    if not hasattr(graph, "_nodes_by_depth"):
        raise EmlError(f"The Keras model {model.name!r} has never been run. Train it first.")
    return graph


def follow(graph: Any, inputs: Sequence[Signal]) -> tuple[list[Signal], list[tuple[Any, Signal]]]:
    """A graph's outputs, and each of its nodes with its first output."""
    from keras import tree

    values = {id(tensor): signal for tensor, signal in zip(graph.inputs, inputs, strict=True)}
    followed = []
    for _, nodes in sorted(graph._nodes_by_depth.items(), reverse=True):
        for node in nodes:
            if not node.is_input and id(node.outputs[0]) not in values:
                args, options = node.arguments.fill_in(values)
                results = tree.flatten(applied(node.operation, *args, **options))
                values |= {id(y): result for y, result in zip(node.outputs, results, strict=True)}
                followed.append((node, results[0]))
    return [values[id(tensor)] for tensor in graph.outputs], followed


def applied(layer: Any, *args: Any, **options: Any) -> Any:
    import keras

    if isinstance(layer, keras.Model):
        inputs = keras.tree.flatten(args)
        graph = graph_of(layer)
        return keras.tree.pack_sequence_as(graph.output, follow(graph, inputs)[0])
    part, is_layer = KerasPart(layer), isinstance(layer, keras.Layer)
    lower = (LAYERS if is_layer else OPERATIONS).get(type(layer).__name__)
    options = {k: v for k, v in options.items() if any(map(_is_set, keras.tree.flatten(v)))}
    try:
        if lower is None or not type(layer).__module__.startswith("keras."):
            raise UnsupportedError(NOT_READ)
        if getattr(layer, "quantization_mode", None):
            raise UnsupportedError("it is quantised")
        require_known("argument", options, signature(lower).parameters)
        if not is_layer:
            args = tuple(numbers(x) if keras.ops.is_tensor(x) else x for x in args)
        result = lower(part, *args, **options)
        part.check_options()
    except UnsupportedError as error:
        raise refusal(title_of(layer), error) from None
    return result


def refusal(title: str, cause: Any) -> UnsupportedError:
    if str(cause).endswith("."):  # an inner layer's, and complete
        return UnsupportedError(str(cause))
    return UnsupportedError(f"eml cannot read {title}: {cause}. {way_out(f'{title} {cause}')}")


def _is_set(value: Any) -> bool:
    return value is not None and value is not False


def _activation(function: Any) -> recurrent.Function:
    import keras

    if isinstance(function, keras.Layer):
        return partial(applied, function)
    name = getattr(function, "__name__", type(function).__name__)
    if name not in ACTIVATIONS or function is not getattr(keras.activations, name, None):
        raise UnsupportedError(f"its activation is {name}")
    return ACTIVATIONS[name]


def _activated(lower: Callable[[KerasPart, Signal], Signal]) -> Callable[..., Signal]:
    return lambda part, x: _activation(part["activation"])(lower(part, x))


def _dense(part: KerasPart, x: Signal) -> Signal:
    return layers.matmul(x, part.weights("kernel")) + part.weights("bias", 0.0)


def _axes(part: KerasPart, x: Signal) -> list[int]:
    return sorted(axis % x.ndim for axis in np.ravel(part["axis"]))


def _spread(values: Any, axes: list[int], x: Signal) -> Any:
    """Weights with one axis for each of `axes`, shaped to broadcast against x."""
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    return np.reshape(values, shape) if np.ndim(values) else values


def _scaled(part: KerasPart, y: Signal, axes: list[int]) -> Signal:
    scale = part.weights("gamma") if part["scale"] else 1.0
    shift = part.weights("beta") if part["center"] else 0.0
    return y * _spread(scale, axes, y) + _spread(shift, axes, y)


def _batch_norm(part: KerasPart, x: Signal) -> Signal:
    axes = _axes(part, x)
    mean, variance = (_spread(part.weights(f"moving_{s}"), axes, x) for s in ("mean", "variance"))
    return _scaled(part, (x - mean) / np.sqrt(variance + part["epsilon"]), axes)


def _layer_norm(part: KerasPart, x: Signal) -> Signal:
    if part["rms_scaling"]:
        raise UnsupportedError("it has the option 'rms_scaling', which Keras has deprecated")
    axes = _axes(part, x)
    return _scaled(part, layers.normalised(x, axes, part["epsilon"]), axes)


def _rms_norm(part: KerasPart, x: Signal) -> Signal:
    y = layers.normalised(x, _axes(part, x), part["epsilon"], centred=False)
    return y * part.weights("scale")


def _group_norm(part: KerasPart, x: Signal) -> Signal:
    (axis,) = _axes(part, x)
    channels_first = x.take(np.moveaxis(x.positions(), axis, 1))
    groups = x.shape[axis] if part["groups"] == -1 else part["groups"]
    y = layers.group_norm(channels_first, groups, 1.0, 0.0, part["epsilon"])
    return _scaled(part, y.take(np.moveaxis(y.positions(), 1, axis)), [axis])


def _normalization(part: KerasPart, x: Signal) -> Signal:
    part.honoured |= {"axis", "mean", "variance"}
    mean = part.weights("mean")
    deviation = np.maximum(np.sqrt(part.weights("variance")), _LEAST_DEVIATION)
    return x * deviation + mean if part["invert"] else (x - mean) / deviation


def _flatten(part: KerasPart, x: Signal) -> Signal:
    if part["data_format"] == "channels_first" and x.ndim > 1:
        x = x.take(np.moveaxis(x.positions(), 1, -1))
    return x.reshape((x.shape[0], -1))


def _merged(combine: Callable[[Signal, Signal], Signal], part: KerasPart, xs: Any) -> Signal:
    """Keras lines up operands of different ranks by adding axes after the batch."""
    rank = max(x.ndim for x in xs)
    padded = (x.reshape((x.shape[0], *[1] * (rank - x.ndim), *x.shape[1:])) for x in xs)
    return reduce(combine, padded)


def _dot(part: KerasPart, xs: Any) -> Signal:
    left, right = (
        x.take(np.moveaxis(x.positions(), axis, -1))
        for x, axis in zip(xs, np.broadcast_to(part["axes"], 2), strict=True)
    )
    rows, columns = (x.reshape((x.shape[0], -1, x.shape[-1])) for x in (left, right))
    shape = (*left.shape[1:-1], *right.shape[1:-1]) or (1,)
    return layers.matmul(rows, columns.transposed((0, 2, 1))).reshape((-1, *shape))


def _each_step(part: KerasPart, x: Signal) -> Signal:
    steps = [applied(part["layer"], x[:, time]) for time in range(x.shape[1])]
    return layers.rearranged(lambda *at: np.stack(at, 1), *steps)


def _step(part: KerasPart) -> recurrent.Step:
    kind = type(part.layer).__name__
    if kind not in CELLS or not type(part.layer).__module__.startswith("keras."):
        raise UnsupportedError(f"its cell is a {kind}")
    of_input, of_state = part.weights("kernel"), part.weights("recurrent_kernel")
    biases = np.zeros((2, of_input.shape[1]))
    given = np.atleast_2d(part.weights("bias", 0.0))
    biases[: len(given)] = given
    inner, arrays = _activation(part["activation"]), (of_input, of_state, *biases)
    if kind == "SimpleRNNCell":
        return recurrent.plain_step(*recurrent.gates([inner], *arrays))
    gate = _activation(part["recurrent_activation"])
    if kind == "GRUCell":
        keep, reset, candidate = recurrent.gates([gate, gate, inner], *arrays)
        return recurrent.gru_step(keep, reset, candidate, part["reset_after"])
    admit, forget, candidate, emit = recurrent.gates([gate, gate, inner, gate], *arrays)
    return recurrent.lstm_step(admit, forget, candidate, emit, inner)


def _recurrent(part: KerasPart, x: Signal, initial_state: Any = None) -> Any:
    if part["stateful"]:
        raise UnsupportedError("it is stateful, so its outputs depend on earlier calls")
    cell = KerasPart(part["cell"])
    step = _step(cell)
    cell.check_options()
    part.honoured |= cell.honoured
    if initial_state is None:
        initial_state = [np.zeros((x.shape[0], size)) for size in np.ravel(cell.layer.state_size)]
    states = [initial_state] if isinstance(initial_state, Signal) else initial_state
    steps = x.transposed((1, 0, 2))[:: -1 if part["go_backwards"] else 1]
    outputs, states = recurrent.unrolled(step, steps, [*map(Signal.of, states)])
    y = outputs.transposed((1, 0, 2)) if part["return_sequences"] else states[0]
    return [y, *states] if part["return_state"] else y


def _both_ways(part: KerasPart, x: Signal, initial_state: Any = None) -> Any:
    from keras import tree

    part.honoured.add("layer")
    half = len(initial_state or ()) // 2
    starts = (initial_state[:half], initial_state[half:]) if half else (None, None)
    (forward, *first), (backward, *second) = (
        tree.flatten(applied(part[f"{way}_layer"], x, initial_state=start))
        for way, start in zip(("forward", "backward"), starts, strict=True)
    )
    backward = backward[:, ::-1] if backward.ndim == 3 else backward
    merges: dict[str | None, Callable[[Signal, Signal], Any]] = {
        "concat": lambda a, b: layers.rearranged(lambda *at: np.concatenate(at, -1), a, b),
        "sum": layers.add,
        "ave": lambda a, b: layers.add(a, b) / 2,
        "mul": products.product,
        None: lambda a, b: [a, b],
    }
    outputs = tree.flatten([merges[part["merge_mode"]](forward, backward), first, second])
    return outputs if len(outputs) > 1 else outputs[0]


def _unchanged(part: KerasPart, x: Any) -> Any:
    part.honoured |= {"data_format", "l1", "l2"}
    return x


CELLS = ("SimpleRNNCell", "GRUCell", "LSTMCell")
_IDLE = "Identity Dropout AlphaDropout GaussianDropout GaussianNoise ActivityRegularization"
LAYERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([*_IDLE.split(), *(f"SpatialDropout{n}D" for n in (1, 2, 3))], _unchanged),
    **{name: _activated(lower) if "Conv" in name else lower for name, lower in SPATIAL.items()},
    "Dense": _activated(_dense),
    "Activation": _activated(_unchanged),
    "ReLU": rectified,
    "LeakyReLU": lambda part, x: layers.leaky(x, part["negative_slope"]),
    "PReLU": lambda part, x: layers.leaky(x, part.weights("alpha")),
    "ELU": lambda part, x: layers.elu(x, part["alpha"]),
    "Softmax": lambda part, x: layers.softmax(x, _axes(part, x)[-1]),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "GroupNormalization": _group_norm,
    "Normalization": _normalization,
    "Rescaling": lambda part, x: x * numbers(part["scale"]) + numbers(part["offset"]),
    "Flatten": _flatten,
    "Reshape": lambda part, x: x.reshape((x.shape[0], *part["target_shape"])),
    "Permute": lambda part, x: x.transposed((0, *part["dims"])),
    "RepeatVector": lambda part, x: x.take(x.positions()[:, None].repeat(part["n"], 1)),
    "Add": partial(_merged, layers.add),
    "Subtract": partial(_merged, lambda a, b: layers.add(a, -b)),
    "Multiply": partial(_merged, products.product),
    "Average": lambda part, xs: _merged(layers.add, part, xs) / len(xs),
    "Maximum": partial(_merged, layers.maximum),
    "Minimum": partial(_merged, layers.minimum),
    "Concatenate": concatenated,
    "Dot": _dot,
    "TimeDistributed": _each_step,
    **dict.fromkeys(("RNN", "SimpleRNN", "GRU", "LSTM"), _recurrent),
    "Bidirectional": _both_ways,
}
