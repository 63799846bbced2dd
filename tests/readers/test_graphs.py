"""Graph networks on a fixed graph."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

import eml
from tests.readers.exports import exported
from tests.readers.helpers import assert_close
from tests.readers.networks import seeded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
EDGES = torch.tensor([[0, 1, 1, 2, 3, 0], [1, 0, 2, 1, 1, 2]])  # nothing leads to node 3
BATCH = torch.zeros(4, dtype=torch.int64)


def assert_reads(predictor, function):
    X = seeded(lambda: 2 * torch.randn(6, 4, 3))
    wanted = torch.stack([function(x) for x in X]).detach()
    assert_close(predictor.predict(X.numpy()), wanted, 1e-5)
    copied = pickle.loads(pickle.dumps(predictor))
    assert_close(copied.original(X.flatten(1).numpy(), "value"), wanted, 1e-5)


@pytest.mark.parametrize("pool", ["mean", "add", "max"])
def test_torch_geometric_layers_and_pooling(pool):
    from torch_geometric import nn as layers

    def make():
        convolutions = [
            layers.GCNConv(3, 4),
            layers.SAGEConv(4, 4, aggr=pool),
            layers.GINConv(nn.Linear(4, 2)),
        ]
        parts = [part for conv in convolutions for part in ((conv, "x, edges -> x"), nn.Tanh())]
        pooling = getattr(layers, f"global_{pool}_pool"), "x, batch -> x"
        return layers.Sequential("x, edges, batch", [*parts, pooling, nn.Linear(2, 1)])

    module = seeded(make)
    assert_reads(eml.read(module, edge_index=EDGES), lambda x: module(x, EDGES, BATCH))
    with pytest.raises(eml.EmlError, match="edge_index=edges"):
        eml.read(module)


def test_a_forward_that_takes_a_data_object_and_nodes_without_edges():
    from torch_geometric.data import Data
    from torch_geometric.nn import GCNConv

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = GCNConv(3, 2)

        def forward(self, data):
            return self.convolution(data.x, data.edge_index).relu().mean(0)

    module, edges = seeded(Network), EDGES[:, :3]
    predictor = eml.read(module, shape=(4, 3), edge_index=edges.tolist())
    assert_reads(predictor, lambda x: module(Data(x, edges)))
    with pytest.raises(eml.EmlError, match="transpose"):
        eml.read(module, edge_index=EDGES.T)
    with pytest.raises(eml.EmlError, match="names node 3"):
        eml.read(module, shape=(3, 3), edge_index=EDGES)


class ByHand(nn.Module):
    """Holds its graph, and needs no graph library."""

    def __init__(self):
        super().__init__()
        self.message = nn.Linear(3, 3)

    def forward(self, x):
        sources, targets = EDGES
        messages = self.message(x[sources]).relu()
        return x.scatter_add(0, targets[:, None].expand(-1, 3), messages).tanh().sum(0)


def test_gathering_and_scattering_at_constant_places():
    module = seeded(ByHand)
    assert_reads(eml.read(module, shape=(4, 3)), module)
    assert_reads(eml.read(exported(module, 3, batch=4)), module)
    for model in module, np.ones(3):
        with pytest.raises(eml.EmlError, match=r"Leave (it )?out"):
            eml.read(model, edge_index=EDGES)
