"""eml's column in docs/peers.md says what eml does."""

import warnings
from pathlib import Path

import highspy
import numpy as np
import pytest
from sklearn import cluster, gaussian_process, linear_model, multioutput, preprocessing, svm
from sklearn.pipeline import make_pipeline

import eml
from tests.embedding.solvers import DRIVERS
from tests.zoo import CASES

ROOT = Path(__file__).parents[1]
MODELS, HOSTS = (
    {
        cells[0]: cells[1:]
        for line in section.splitlines()
        if line.startswith("| ") and (cells := line.strip("| ").split(" | "))[1] != "eml"
    }
    for section in (ROOT / "docs/peers.md").read_text("utf-8").split("\n## ")[1:]
)
X = np.random.default_rng(0).uniform(0.1, 1, (12, 2))
Y = X.sum(axis=1)
# Cases of the zoo, which other tests solve on every host.
IN_THE_ZOO = {
    "Linear regression, ridge": "sk_linear",
    "Partial least squares": "sk_pls",
    "Poisson regression": "sk_poisson",
    "Logistic regression": "pipe_logistic",
    "Linear support vector machines": "sk_svr",
    "scikit-learn trees, forests and boosting: regressors": "sk_boosting",
    "scikit-learn trees, forests and boosting: classifiers": "sk_boosting_classifier",
    "Histogram boosting": "sk_histogram",
    "XGBoost regressors": "xgb_plain",
    "XGBoost classifiers": "xgb_classifier",
    "LightGBM regressors": "lgb_plain",
    "LightGBM classifiers": "lgb_classifier",
    "CatBoost": "cat_target_statistics",
    "scikit-learn networks": "sk_mlp",
    "torch networks": "torch_residual",
    "ONNX networks": "onnx_torch_plain",
    "tanh and sigmoid layers": "torch_tanh",
    "Softplus layers": "torch_softplus",
    "Convolution and max pooling": "torch_convolution",
    "GELU, SiLU, layer norm": "torch_gelu",
    "`StandardScaler`": "pipe_scaled_mlp",
    "Other scalers, PCA": "pipe_pca_trees",
    "`ColumnTransformer`": "pipe_reordered",
    "One-hot and ordinal encoders": "pipe_one_hot",
}


def after(step):
    return make_pipeline(step, linear_model.Ridge()).fit(X, Y)


def torch_network(name):
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = torch.nn.GRU(1, 1, batch_first=True)

        def forward(self, x):
            return self.cell(x)[0][:, -1]

    class Graph(torch.nn.Module):
        def forward(self, x, edge_index):
            return x.index_add(0, edge_index[1], x[edge_index[0]].relu())

    if name == "graph":
        return eml.read(Graph(), shape=(2, 1), edge_index=[[0], [1]])
    return eml.read(Network(), shape=(2, 1))


def keras_network():
    from eml.readers.keras.archive import imported_keras

    keras = imported_keras()
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "relu")])


def linear_tree():
    from omlt.linear_tree import LinearTreeDefinition

    leaf = {"models": linear_model.Ridge().fit(X, Y)}
    summary = {0: {"col": 0, "th": 0.5, "children": (1, 2)}, 1: dict(leaf), 2: dict(leaf)}
    return LinearTreeDefinition(summary, unscaled_input_bounds={0: (0, 1), 1: (0, 1)})


def open_graph():
    from omlt.neuralnet import NetworkDefinition
    from omlt.neuralnet.layer import GNNLayer, InputLayer

    network, layers = NetworkDefinition(), (InputLayer([2]), GNNLayer([2], [2], X[:2], Y[:2], 2))
    for layer in layers:
        network.add_layer(layer)
    network.add_edge(*layers)
    return network


OF_TWO_INPUTS = {
    "Lasso": lambda: linear_model.Lasso(0.001).fit(X, Y),
    "Kernel support vector regression": lambda: svm.SVR().fit(X, Y),
    "Kernel support vector classification": lambda: svm.SVC(kernel="poly", degree=2).fit(X, Y > 1),
    "Gaussian processes": lambda: gaussian_process.GaussianProcessRegressor(alpha=0.1).fit(X, Y),
    "k-means": lambda: cluster.KMeans(2, random_state=0).fit(X),
    "Multi-output wrappers": lambda: multioutput.MultiOutputRegressor(svm.LinearSVR()).fit(X, X),
    "Linear model trees": linear_tree,
    "Keras networks": keras_network,
    "Softmax outputs": lambda: eml.from_weights([X[:3].T], [Y[:3]], ["softmax"]),
    "LSTM and GRU": lambda: torch_network("recurrent"),
    "Graph networks on a fixed graph": lambda: torch_network("graph"),
    "Graph networks whose graph is a decision": open_graph,
    "`PolynomialFeatures`": lambda: after(preprocessing.PolynomialFeatures()),
    "`Binarizer`": lambda: after(preprocessing.Binarizer(threshold=0.5)),
    "`Normalizer`": lambda: after(preprocessing.Normalizer()),
}


def embeds(model):
    host = highspy.Highs()
    host.silent()
    try:
        eml.embed(host, model, [host.addVariable(0.4, 0.6) for _ in range(2)])
    except eml.EmlError:
        return False
    return True


@pytest.mark.parametrize("row", MODELS)
def test_each_row_of_models(row, monkeypatch, tmp_path):
    ours, *theirs = (cell.rstrip("¹²³") != "no" for cell in MODELS[row])
    assert ours or sum(theirs) < 2
    if row in IN_THE_ZOO:
        assert ours
        assert IN_THE_ZOO[row] in CASES
        return
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert embeds(OF_TWO_INPUTS[row]()) == ours


def test_each_host_is_one_that_the_tests_drive():
    drivers = {"gurobipy": "gurobi", "pyscipopt": "scip", "highspy": "highs", "cp-sat": "cpsat"}
    names = [row.removeprefix("OR-Tools ").strip("`").lower() for row in HOSTS]
    assert {cells[0] for cells in HOSTS.values()} == {"yes"}
    assert {drivers.get(name, name) for name in names} <= DRIVERS.keys()
