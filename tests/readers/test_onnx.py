import gzip

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import eml
from tests.readers.exports import exported, run_onnx, to_onnx
from tests.readers.helpers import around_thresholds, assert_close, classes, kinds, mixed, numbers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FEW = {"n_estimators": 4, "max_depth": 4, "random_state": 0}


def one_node(kind, width, opset, **attributes):
    node = helper.make_node(kind, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, width])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", opset)]
    return helper.make_model(
        helper.make_graph([node], "g", [x], [y]), opset_imports=imports, ir_version=10
    )


@pytest.mark.parametrize("folder", ["onnx/acasxu", "onnx/omlt", "thermal/platform"])
def test_public_models_agree_with_onnxruntime(data_dir, folder):
    paths = sorted((data_dir / folder).glob("*.onnx"))
    assert paths
    rng = np.random.default_rng(0)
    for path in paths:
        if path.name == "maxpool_2d.onnx":  # not valid ONNX: onnxruntime refuses it too
            with pytest.raises(eml.EmlError, match="kernel has 3 axes"):
                eml.read(path)
            continue
        proto, predictor = onnx.load(path), eml.read(path)
        weights = {tensor.name for tensor in proto.graph.initializer}
        first = next(value for value in proto.graph.input if value.name not in weights)
        shape = [axis.dim_value or 1 for axis in first.type.tensor_type.shape.dim]
        for _ in range(2):
            x = (
                rng.integers(3, size=shape)
                if "categorical" in path.name
                else rng.normal(size=shape)
            )
            ours = predictor.predict(x.reshape(-1, predictor.n_inputs))
            assert_close(ours, run_onnx(proto, x)[-1], 1e-4)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(**FEW),
        make_pipeline(StandardScaler(), ensemble.GradientBoostingRegressor(**FEW)),
    ],
)
def test_trees_are_exact_on_both_sides_of_thresholds(model):
    X, y = numbers([1e-5, 1, 1e3, 1e9])
    proto = exported(model.fit(X, y), 4)
    predictor = eml.read(proto)
    assert kinds(predictor) == ["Trees"]
    rows = around_thresholds(predictor, X)
    assert_close(predictor.predict(rows), run_onnx(proto, rows)[0], 1e-5)


@pytest.mark.parametrize("model", [linear_model.Ridge(), svm.SVR(kernel="linear")])
def test_linear_operators(model):
    X, y = numbers()
    assert_close(eml.read(exported(model.fit(X, y), 4)).predict(X), model.predict(X), 1e-5)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        neural_network.MLPClassifier((5,), max_iter=9, random_state=0),
        ensemble.RandomForestClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
    ],
)
def test_stock_classifier_exports(model, count):
    X, y = numbers()
    model.fit(X, 10 + classes(y, count))
    predictor = eml.read(to_onnx(model, X[:1].astype(np.float32)))
    assert_close(predictor.predict(X, "probability"), model.predict_proba(X), 1e-5)
    assert (predictor.predict(X, "label") == model.predict(X)).mean() > 0.98  # ties may differ


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_comparison_in_both_tree_operators(mode, tracks_true):
    old = one_node(
        "TreeEnsembleRegressor",
        1,
        3,
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 2, 1],
        nodes_featureids=[0, 0, 0],
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"],
        nodes_values=[2.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        nodes_missing_value_tracks_true=[tracks_true, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=[5.0, 7.0],
    )
    number = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"].index(mode)
    new = one_node(
        "TreeEnsemble",
        1,
        5,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[0],
        nodes_modes=numpy_helper.from_array(np.array([number], np.uint8)),
        nodes_splits=numpy_helper.from_array(np.array([2], np.float32)),
        nodes_truenodeids=[0],
        nodes_trueleafs=[1],
        nodes_falsenodeids=[1],
        nodes_falseleafs=[1],
        nodes_missing_value_tracks_true=[tracks_true],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.array([5, 7], np.float32)),
    )
    near = [] if mode.endswith("EQ") and mode != "LEQ" else [2 - 1e-7, 2 - 1e-8, 2 + 1e-7, 2 + 2e-7]
    X = np.array([1, 2, 3, 9, np.nan, *near])[:, None]
    for proto in old, new:
        assert_close(eml.read(proto).predict(X), run_onnx(proto, X)[0])


@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(), OneHotEncoder(handle_unknown="ignore"), OrdinalEncoder()], ids=str
)
def test_named_inputs_with_categories(encoder):
    X, y = mixed()
    X = X.astype({"size": np.float32, "load": np.float32})
    columns = make_column_transformer(
        (StandardScaler(), ["size", "load"]), (encoder, ["nodes"]), (encoder, ["kind"])
    )
    model = make_pipeline(columns, ensemble.GradientBoostingRegressor(**FEW)).fit(X, y)
    predictor = eml.read(to_onnx(model, X[:1]))
    assert predictor.feature_names == ["size", "load", "nodes", "kind"]
    assert [f.labels for f in predictor.features[2:]] == [(2, 4, 8, 16), tuple("abcde")]
    assert_close(predictor.predict(X), model.predict(X), 1e-5)
    assert_close(predictor.original(predictor.table(X), "value"), model.predict(X), 1e-5)


def test_exports_in_double_precision():
    X, y = numbers()
    trees = ensemble.RandomForestRegressor(**FEW).fit(X, y)
    assert_close(eml.read(to_onnx(trees, X[:1])).predict(X), trees.predict(X), 1e-5)
    logistic = linear_model.LogisticRegression().fit(X, classes(y, 2))
    predictor = eml.read(to_onnx(logistic, X[:1]))
    assert_close(predictor.predict(X, "probability"), logistic.predict_proba(X))


def test_a_branch_on_a_shape_and_an_einsum():
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {3, -1}, int64[1] two = {2}> {
            h = Einsum <equation = "bi,ij->bj"> (x, w)
            width = Shape <start = 1> (x)
            wide = Equal(width, two)
            y = If (wide) <
                then_branch = a () => (float[N, 1] kept) { kept = Relu(h) },
                else_branch = b () => (float[N, 1] turned) { turned = Neg(h) }>
        }""")
    assert_close(eml.read(proto).predict([[1, 1], [0, 1]]), [2, 0])


@pytest.mark.parametrize("opset", [6, onnx.defs.onnx_opset_version()])
def test_opsets_that_onnxruntime_may_lack(opset):
    proto = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": {opset}]>
        g (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {{3, -1}}, float[1] b = {{1}}> {{
            h = Gemm {"<broadcast = 1>" if opset < 7 else ""} (x, w, b)
            y = Relu(h)
        }}""")
    assert_close(eml.read(proto).predict([[1, 1], [0, 2]]), [3, 0])


def graph(body, opset=17, kind="float", version=8):
    return onnx.parser.parse_model(f"""
        <ir_version: {version}, opset_import: ["": {opset}, "ai.onnx.ml": 3, "other": 1]>
        g ({kind}[N, 2] x) => ({kind}[N, 2] y) {{ {body} }}""")


@pytest.mark.parametrize("options", [{"kind": "double"}, {"version": 99}])
def test_the_reference_evaluator_stands_in_for_what_onnxruntime_lacks(options):
    predictor = eml.read(graph("y = Elu(x)", **options))
    assert_close(predictor.original(np.array([[-1.0, 2.0]]), "value"), [np.expm1(-1), 2], 1e-6)


def test_a_graph_that_onnxruntime_finds_invalid_is_refused():
    with pytest.raises(eml.EmlError, match="does not run"):
        eml.read(graph("y = Celu(x)", opset=11))


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (graph("y = Relu <ceiling = 1000.0> (x)"), "attribute 'ceiling'"),
        (graph("y = other.Relu(x)"), "domain 'other'"),
        (graph("y = Relu(x)", opset=999), "opset 999"),
        (graph('y = Pad <pads = [0, 0, 0, 0], mode = "mean"> (x)', opset=10), "mode 'mean'"),
        (graph("on = Constant <value = bool {1}> () y = Dropout(x, , on)"), "training mode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unknown_settings_are_refused(proto, message):
    with pytest.raises(eml.EmlError, match=message):
        eml.read(proto)


@pytest.mark.parametrize("last", [0, 1])
def test_argmax_breaks_ties_as_told(last):
    body = f"at = ArgMax <axis = 1, select_last_index = {last}> (x) y = Cast <to = 1> (at)"
    assert eml.read(graph(body)).predict([[1, 1], [2, 1], [1, 2]]).tolist() == [last, 0, 1]


@pytest.mark.parametrize(
    "options",
    [{"direction": "reverse"}, {"direction": "bidirectional", "clip": 0.5}, {"layout": 1}],
    ids=str,
)
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_options_that_torch_does_not_export(kind, gates, options):
    rng, ways = np.random.default_rng(0), 1 + ("clip" in options)
    sizes = {"W": (gates * 3, 2), "R": (gates * 3, 3), "B": (gates * 6,)}
    weights = [
        numpy_helper.from_array(rng.normal(size=(ways, *size)).astype(np.float32), name)
        for name, size in sizes.items()
    ]
    node = helper.make_node(kind, ["x", *sizes], ["", "y"], hidden_size=3, **options)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, None, 2])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    proto = helper.make_model(
        helper.make_graph([node], "g", [x], [y], weights),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    predictor, rows = eml.read(proto, (4, 2)), rng.normal(size=(3, 8))
    assert (predictor.n_inputs, predictor.n_outputs) == (8, 3 * ways)
    assert_close(predictor.predict(rows), predictor.original(rows, "value"), 1e-5)


def test_a_gzipped_file(tmp_path):
    packed = gzip.compress(graph("y = Relu(x)").SerializeToString())
    (path := tmp_path / "net.onnx.gz").write_bytes(packed)
    assert eml.read(path).predict([[-1, 2]]).tolist() == [[0, 2]]
    path.write_bytes(packed[:-9])
    with pytest.raises(eml.EmlError, match="damaged"):
        eml.read(path)


def test_unsupported_operators_and_damaged_files_are_refused(tmp_path):
    proto = graph("y = Sin(x)")
    with pytest.raises(eml.EmlError, match="the Sin node"):
        eml.read(proto)
    for content in proto.SerializeToString()[:30], b"", b"a,b\n1,2\n":
        (tmp_path / "net.onnx").write_bytes(content)
        with pytest.raises(eml.EmlError, match="damaged"):
            eml.read(tmp_path / "net.onnx")
