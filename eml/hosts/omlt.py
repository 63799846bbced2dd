"""ReLU layers formulated by OMLT inside a Pyomo block, with the bounds that eml found."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.neuralnet import (
    FullSpaceNNFormulation,
    NetworkDefinition,
    ReluPartitionFormulation,
    activations,
)
from omlt.neuralnet.layer import DenseLayer, InputLayer
from omlt.neuralnet.layers.partition_based import default_partition_split_func

from eml.encoders.fragment import Fragment, Layer

_PARTITIONS = 2
_LOG = logging.getLogger("pyomo.core")


def add_layers(block: Any, layers: list[Layer], fragment: Fragment, columns: list[Any]) -> None:
    block.omlt, block.omlt_links = OmltBlock(range(len(layers))), pyo.ConstraintList()
    for own, layer in zip(block.omlt.values(), layers, strict=True):
        _LOG.addFilter(_not_about_first_values)
        try:
            own.build_formulation(_formulation(layer, fragment))
        finally:
            _LOG.removeFilter(_not_about_first_values)
        for ends, members in ((own.inputs, layer.inputs), (own.outputs, layer.outputs)):
            for position, column in enumerate(members):
                block.omlt_links.add(ends[position] == columns[column])
        own._eml_layer = layer, [columns[column] for column in layer.inputs]


def _not_about_first_values(record: logging.LogRecord) -> bool:
    """OMLT starts every variable at 0, and Pyomo warns of each whose bounds exclude that."""
    return getattr(record, "id", None) != "W1002"


def _formulation(layer: Layer, fragment: Fragment) -> Any:
    lower, upper = fragment.lower[layer.inputs].tolist(), fragment.upper[layer.inputs].tolist()
    network = NetworkDefinition(scaled_input_bounds=dict(enumerate(zip(lower, upper, strict=True))))
    height, width = layer.weights.shape
    first = InputLayer([width])
    dense = DenseLayer([width], [height], layer.weights.T, layer.bias, activation="relu")
    network.add_layer(first)
    network.add_layer(dense)
    network.add_edge(first, dense)
    if layer.method == "partition":
        return ReluPartitionFormulation(network, _split)
    rule = {
        "bigm": activations.bigm_relu_activation_constraint,
        "complementarity": activations.ComplementarityReLUActivation(),
    }[layer.method]
    return FullSpaceNNFormulation(network, activation_constraints={"relu": _within(layer, rule)})


def _split(weights: Any) -> Any:
    return default_partition_split_func(weights, _PARTITIONS)


def _within(layer: Layer, rule: Callable[..., None]) -> Callable[..., None]:
    """OMLT's rule for an activation, applied after eml's bounds replace OMLT's own."""

    def bounded(net_block: Any, net: Any, layer_block: Any, dense: Any) -> None:
        for argument, lower, upper in zip(layer_block.zhat.values(), *layer.span, strict=True):
            argument.setlb(float(lower))
            argument.setub(float(upper))
        rule(net_block, net, layer_block, dense)

    return bounded


def complete_start(model: Any) -> None:
    """Give OMLT's variables the values that follow from their layers' inputs."""
    for own in model.block_data_objects():
        layer, inputs = getattr(own, "_eml_layer", (None, []))
        if layer is None or any(variable.value is None for variable in inputs):
            continue
        x = np.array([variable.value for variable in inputs], float)
        argument = layer.weights @ x + layer.bias
        y = np.maximum(argument, 0.0)
        first, dense = own.layer.values()
        settings = [(own.inputs, x), (own.scaled_inputs, x), (first.z, x), (dense.zhat, argument)]
        settings += [(own.outputs, y), (own.scaled_outputs, y), (dense.z, y)]
        if layer.method == "bigm":
            settings.append((dense.q_relu, 1.0 * (argument > 0)))
        if layer.method == "complementarity":
            pairs = zip(dense._complementarity.values(), y - argument, strict=True)
            settings += [(pair.v, np.array([value])) for pair, value in pairs]
        if layer.method == "partition":  # its binary is 1 where a neuron is off
            for node, weights, on in zip(
                dense.output_node_block.values(), layer.weights, argument > 0, strict=True
            ):
                sums = np.array([weights[part] @ x[part] for part in _split(weights)])
                settings += [(node.sig, np.array([1.0 - on])), (node.z2, on * sums)]
        for variables, values in settings:
            for variable, value in zip(variables.values(), values.tolist(), strict=True):
                variable.set_value(value, skip_validation=True)
