"""Model files that are damaged or too large. Several of these end the process if not caught."""

import json
import os
import re
from contextlib import suppress

import lightgbm as lgb
import numpy as np
import onnx
import pytest
import xgboost as xgb
from sklearn.ensemble import GradientBoostingClassifier

import eml
from tests.readers.exports import exported
from tests.readers.helpers import assert_close, classes, mixed, numbers

TRIALS = int(os.environ.get("EML_FUZZ_TRIALS", "60"))
ODD = (b"0", b"1", b"3", b"99", b"-1", b"-9", b"2000000000", b"1e99", b"", b"x")
HEADER = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'


@pytest.fixture(scope="module")
def saved():
    X, y = mixed(gaps=True)
    X, label = X.astype({"kind": "category"}), classes(y, 3)
    small = {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
    extreme = xgb.XGBClassifier(enable_categorical=True, max_cat_to_onehot=1, **small).fit(X, label)
    light = lgb.LGBMClassifier(min_data_per_group=5, linear_tree=True, verbose=-1, **small)
    return {
        "json": bytes(extreme.get_booster().save_raw("json")),
        "ubj": bytes(extreme.get_booster().save_raw("ubj")),
        "text": light.fit(X, label).booster_.model_to_string().encode(),
    }


def boosted_trees():
    X, y = numbers(n=300)
    return exported(GradientBoostingClassifier(n_estimators=2).fit(X, classes(y, 3)), 4)


def network(name, width):
    from tests.readers.networks import NETWORKS, seeded

    return exported(seeded(NETWORKS[name]), width)


def read(data, folder):
    (folder / "model").write_bytes(data)
    return eml.read(folder / "model")


def spoilt(data, is_text, rng):
    """With one whole number, or one byte, replaced."""
    if not is_text:
        at = rng.integers(len(data))
        return data[:at] + bytes([rng.choice([0, 1, 2, 57, 127, 255])]) + data[at + 1 :]
    wholes = list(re.finditer(rb"(?<![\w.-])-?\d+(?![\w.])", data))
    chosen = wholes[rng.integers(len(wholes))]
    return data[: chosen.start()] + ODD[rng.integers(len(ODD))] + data[chosen.end() :]


@pytest.mark.parametrize("kind", ["json", "ubj", "text", "trees", "network"])
def test_spoilt_files_are_read_or_refused(saved, kind, tmp_path):
    protos = {"trees": boosted_trees, "network": lambda: network("convolution", 9)}
    data = saved.get(kind) or protos[kind]().SerializeToString()
    rng = np.random.default_rng(0)
    read(data, tmp_path)
    for _ in range(TRIALS):
        with suppress(eml.EmlError):
            read(spoilt(data, kind in ("json", "text"), rng), tmp_path)
    for share in 0.1, 0.5, 0.9:
        with pytest.raises(eml.EmlError, match="damaged"):
            read(data[: int(share * len(data))], tmp_path)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("json", b'"parents":[2147483647,0', b'"parents":[2147483647,-9'),
        ("json", b'"id":0', b'"id":3'),
        ("json", b'"categories_segments":[0', b'"categories_segments":[-1'),
        ("json", b'"iteration_indptr":[0', b'"iteration_indptr":[-9'),
        ("text", b"split_feature=", b"split_feature=-"),
        ("text", b"num_leaves=", b"num_leaves=1"),
        ("text", b"num_class:3", b"num_class:99"),
    ],
)
def test_a_wrong_index_never_reaches_the_library(saved, kind, before, after, tmp_path):
    with pytest.raises(eml.EmlError, match="damaged"):
        read(saved[kind].replace(before, after), tmp_path)


@pytest.mark.parametrize(
    ("kind", "before", "after", "message"),
    [
        ("json", b'"multi:softprob"', b'"multi:sparsemax"', "objective 'multi:sparsemax'"),
        ("json", b'"name":"gbtree"', b'"name":"gboblique"', "booster 'gboblique'"),
        ("json", b'"tree_info"', b'"tree_scale":[2],"tree_info"', "field 'tree_scale'"),
        ("json", b'"sum_hessian"', b'"slopes":[],"sum_hessian"', "field 'slopes'"),
        ("json", b'"num_target"', b'"cap":"9","num_target"', "field 'cap'"),
        ("json", b'"split_type":[', b'"split_type":[2,', "split type 2"),
        ("text", b"objective=multiclass", b"objective=ordinal", "objective 'ordinal'"),
        ("text", b"num_class:3", b"num_class:3 cap:9", "option 'cap'"),
        ("text", b"label_index=", b"cap=9\nlabel_index=", "field 'cap'"),
        ("text", b"shrinkage=", b"leaf_cap=9\nshrinkage=", "field 'leaf_cap'"),
        ("text", b"version=v4", b"version=v5", "version 'v5'"),
    ],
)
def test_unknown_parts_are_refused_by_name(saved, kind, before, after, message, tmp_path):
    with pytest.raises(eml.EmlError, match=f"{message}, which eml does not know.*upgrade eml"):
        read(saved[kind].replace(before, after), tmp_path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            b'{"features_info": {}, "model_info": {}, "oblivious_trees": []}',
            "damaged.*a CatBoost model",
        ),
        (b'{"features_info": {}, "model_info": {}, "trees": []}', "damaged.*a CatBoost model"),
        (b"CBM1\x10\x00\x00\x00", "damaged.*a CatBoost model"),
        (b'<?xml version="1.0"?>\n<PMML version="4.4">', "PMML.*ONNX"),
    ],
)
def test_other_formats_are_named(data, message, tmp_path):
    with pytest.raises(eml.EmlError, match=message):
        read(data, tmp_path)


def test_dumps_are_told_from_saved_models(tmp_path):
    extreme = xgb.XGBRegressor(n_estimators=1, n_jobs=1).fit(*numbers()).get_booster()
    light = lgb.LGBMRegressor(n_estimators=1, verbose=-1).fit(*numbers()).booster_
    texts = [extreme.save_config(), json.dumps(light.dump_model())]
    for style in "text", "json":
        extreme.dump_model(tmp_path / "dump", dump_format=style)
        texts.append((tmp_path / "dump").read_text())
    for text in texts:
        with pytest.raises(eml.EmlError, match="Save it with save_model"):
            read(text.encode(), tmp_path)


def test_a_tree_with_a_cycle():
    proto = boosted_trees()
    attributes = {a.name: a for node in proto.graph.node for a in node.attribute}
    attributes["nodes_falsenodeids"].ints[0] = 0
    with pytest.raises(eml.EmlError, match="do not form trees"):
        eml.read(proto)


@pytest.mark.parametrize(("start", "size"), [(b"tree", 257), (b"{", 257), (b"\x08", 1025)])
def test_large_files_are_refused_unread(start, size, tmp_path):
    with (tmp_path / "model").open("wb") as file:
        file.write(start)
        file.truncate(size << 20)
    with pytest.raises(eml.EmlError, match=f"larger than {size - 1} MB"):
        eml.read(tmp_path / "model")


@pytest.mark.parametrize(
    "body",
    [
        "big = ConstantOfShape(n)",
        "big = Expand(x, n)",
        "big = Tile(x, n)",
        "pads = Concat <axis = 0> (n, n) big = Pad(x, pads)",
    ],
)
def test_expansions_are_refused_before_they_run(body):
    proto = onnx.parser.parse_model(f"""{HEADER}
        g (float[N, 1] x) => (float[N, 1] y) <int64[2] n = {{1000000, 1000000}}> {{
            {body} total = ReduceSum(big) y = Add(x, total) }}""")
    with pytest.raises(eml.EmlError, match="past the limit"):
        eml.read(proto)


def test_functions_that_multiply_are_refused():
    functions = [
        f'<domain: "local", opset_import: ["": 17, "local": 1]> f{i} (a) => (c) '
        + (f"{{ b = local.f{i - 1}(a) c = local.f{i - 1}(b) }}" if i else "{ c = Relu(a) }")
        for i in range(40)
    ]
    graph = "g (float[N, 1] x) => (float[N, 1] y) { y = local.f39(x) }"
    with pytest.raises(eml.EmlError, match="operators, past the limit"):
        eml.read(onnx.parser.parse_model(" ".join([HEADER, graph, *functions])))


def test_external_weights_are_read_only_from_the_models_folder(tmp_path):
    path, X = tmp_path / "inner" / "net.onnx", numbers()[0][:, :3]
    path.parent.mkdir()
    proto = network("plain", 3)
    expected = eml.read(proto).predict(X)
    onnx.save(proto, path, save_as_external_data=True, location="w", size_threshold=0)
    assert_close(eml.read(path).predict(X), expected)
    bare = onnx.load(path, load_external_data=False)
    with pytest.raises(eml.EmlError, match="Pass its path"):
        eml.read(bare)
    outside = (path.parent / "w").rename(tmp_path / "w")
    (path.parent / "link").symlink_to(outside)
    for location in "../w", str(outside), "link":
        for tensor in bare.graph.initializer:
            tensor.external_data[0].value = location
        with pytest.raises(eml.EmlError, match="outside its folder"):
            read(bare.SerializeToString(), path.parent)
