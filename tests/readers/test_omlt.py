import numpy as np
import pytest
import torch
from omlt import OffsetScaling
from omlt.neuralnet import NetworkDefinition
from omlt.neuralnet.layer import ConvLayer2D, DenseLayer, IndexMapper, InputLayer, PoolingLayer2D

import eml
from eml.readers import to_omlt
from tests.readers.helpers import assert_close
from tests.readers.networks import NETWORKS, seeded
from tests.zoo import CASES

RNG = np.random.default_rng(0)


def connected(*layers, **options):
    network = NetworkDefinition(**options)
    for i, layer in enumerate(layers):
        network.add_layer(layer)
        if i:
            network.add_edge(layers[i - 1], layer)
    return network


def evaluate(network, x):
    for layer in network.layers:
        x = layer.eval_single_layer(x)
    return x


def test_scaling_is_part_of_the_model():
    weights, bias, X = RNG.normal(size=(2, 1)), RNG.normal(size=1), RNG.normal(size=(9, 2))
    network = connected(
        InputLayer([2]),
        DenseLayer([2], [1], weights, bias, activation="softplus"),
        scaling_object=OffsetScaling([1, 2], [3, 4], [5], [6]),
    )
    inner = np.logaddexp(0, (X - [1, 2]) / [3, 4] @ weights + bias)
    assert_close(eml.read(network).predict(X), 6 * inner + 5)


def test_convolution_and_pooling():
    flatten = IndexMapper([2, 2, 2], [8])
    network = connected(
        InputLayer([1, 5, 5]),
        ConvLayer2D([1, 5, 5], [2, 3, 3], [1, 1], RNG.normal(size=(2, 1, 3, 3)), activation="relu"),
        PoolingLayer2D([2, 3, 3], [2, 2, 2], [2, 2], "max", [2, 2], 2),
        DenseLayer([8], [1], RNG.normal(size=(8, 1)), np.ones(1), input_index_mapper=flatten),
    )
    X = RNG.normal(size=(5, 1, 5, 5))
    assert_close(eml.read(network).predict(X), [evaluate(network, x) for x in X])


@pytest.mark.parametrize("name", ["plain", "tanh", "leaky", "residual"])
def test_networks_go_out(name):
    module, X = seeded(NETWORKS[name]), RNG.normal(size=(9, 3))
    network = to_omlt(module, -3, [1, 2, 3])
    assert network.scaled_input_bounds == {0: (-3, 1), 1: (-3, 2), 2: (-3, 3)}
    ours = np.array([evaluate(network, x) for x in X])
    assert_close(ours, module(torch.tensor(X).float()).detach(), 1e-5)


def test_trees_do_not_go_out():
    with pytest.raises(eml.EmlError, match="cannot hold this model's Trees"):
        to_omlt(CASES["sk_tree"]().model)
