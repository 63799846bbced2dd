"""Load XGBoost and LightGBM files.

Both libraries trust every count and index in a file, and a wrong one ends the process. So those
are checked here before a library sees them. A damaged file raises one of `refusals.DAMAGE`.
"""

import json
import re
from math import prod
from typing import Any

import numpy as np

from eml.errors import UnsupportedError, import_extra
from eml.predictors import Predictor
from eml.readers import lightgbm, ubjson, xgboost
from eml.readers.limits import MOST_CATEGORY_CODES, MOST_INPUTS, MOST_NUMBERS, check_limit
from eml.readers.refusals import require
from eml.readers.xgboost_format import check_known, dropout_weights, link_of, tree_model

_XGBOOST_PER_NODE = "right_children parents split_indices split_conditions default_left"
_LIGHTGBM_PER_SPLIT = "split_feature threshold decision_type left_child right_child"


def parsed(data: bytes) -> dict[str, Any]:
    """A JSON or UBJSON object."""
    is_binary = data[1:2].isalpha()  # the type of the first key's length, where JSON has a quote
    return ubjson.loads(data) if is_binary else json.loads(data)


def read_xgboost(data: bytes, document: dict[str, Any]) -> Predictor:
    check_known(document)
    _check_learner(document["learner"])
    library = import_extra("xgboost", "xgboost")
    saved_by = [int(part) for part in document["version"]]
    installed = [int(part) for part in re.findall(r"\d+", library.__version__)[:3]]
    remedy = f"Install XGBoost {'.'.join(map(str, saved_by))}, which saved it."
    try:
        booster = library.Booster(model_file=bytearray(data))
        reloaded = ubjson.loads(bytes(booster.save_raw("ubj"))) if installed < saved_by else None
    except library.core.XGBoostError as error:
        if installed[:2] == saved_by[:2]:
            raise
        raise UnsupportedError(
            f"XGBoost {library.__version__} cannot load this model. {remedy}"
        ) from error
    if reloaded and _version_dependent(reloaded) != _version_dependent(document):
        raise UnsupportedError(
            f"XGBoost {library.__version__} would ignore this model's dropout weights or the "
            f"order of its quantiles. {remedy}"
        )
    return xgboost.read_booster(booster, stop_early=booster.attr("scikit_learn") is not None)


def _version_dependent(document: dict[str, Any]) -> tuple[Any, ...]:
    """What an older XGBoost drops in silence when it loads a newer one's file."""
    learner = document["learner"]
    link = link_of(learner["objective"]["name"], document["version"])
    if link == "sorted" and int(learner["learner_model_param"]["num_target"]) == 1:
        link = "identity"
    return link, dropout_weights(learner["gradient_booster"]) is None


def read_lightgbm(data: bytes) -> Predictor:
    library = import_extra("lightgbm", "lightgbm")
    text = data.decode().replace("\r\n", "\n")
    saved = lightgbm.Saved.parse(text)
    _check_lightgbm(saved)
    saved.check_known()
    # Leave out `tree_sizes`, with which LightGBM parses in threads where an error ends the
    # process, and the training parameters, which it loads unchecked and does not predict from.
    trees = re.sub(r"\ntree_sizes=.*", "", text.partition("\nend of trees")[0], count=1)
    categories = "".join(re.findall(r"\npandas_categorical:.*", text))
    try:
        booster = library.Booster(model_str=f"{trees}\nend of trees\n{categories}\n")
    except library.basic.LightGBMError as error:
        raise ValueError(error) from None
    return lightgbm.read_booster(booster, text)


def _within(values: Any, low: Any, end: Any) -> bool:
    array = np.asarray(values)
    return bool(((low <= array) & (array < end)).all())


def _cuts_up(cuts: Any, total: int) -> bool:
    """Whether these are the edges of consecutive runs that cover so many items."""
    return bool(cuts[0] == 0 and cuts[-1] == total and (np.diff(cuts) >= 0).all())


def _check_learner(learner: dict[str, Any]) -> None:
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    width, counts = int(sizes["num_feature"]), [sizes["num_class"], sizes.get("num_target", 1)]
    outputs = prod(max(1, int(count)) for count in counts)
    check_limit(width, MOST_INPUTS, "inputs")
    check_limit(outputs, MOST_INPUTS, "outputs")
    stated = learner["objective"].get("softmax_multiclass_param", sizes)["num_class"]
    require(width > 0, min(map(int, counts)) >= 0, stated == sizes["num_class"])
    require(len(learner.get("feature_types", ())) in (0, width))
    if booster["name"] == "gblinear":
        require(len(booster["model"]["weights"]) == (width + 1) * outputs)
        return
    model, dropout = tree_model(booster), dropout_weights(booster)
    trees, numbers = model["trees"], model["gbtree_model_param"]
    require(
        [tree["id"] for tree in trees] == list(range(len(trees))),
        int(numbers["num_trees"]) == len(model["tree_info"]) == len(trees),
        int(numbers.get("num_parallel_tree", 1)) > 0,
        dropout is None or len(dropout) == len(trees),
        _within(model["tree_info"], 0, outputs),
        _cuts_up(model.get("iteration_indptr", [0, len(trees)]), len(trees)),
    )
    if trees:
        _check_nodes(trees, width, outputs)
    for tree in trees:
        _check_category_splits(tree)
    if model.get("cats", {}).get("enc"):
        _check_category_names(model["cats"], width)


def _check_nodes(trees: list[Any], width: int, outputs: int) -> None:
    sizes = [len(tree["left_children"]) for tree in trees]
    check_limit(sum(sizes) * outputs, MOST_NUMBERS, "nodes × outputs")
    require(min(sizes) > 0, [int(tree["tree_param"]["num_nodes"]) for tree in trees] == sizes)
    for field in _XGBOOST_PER_NODE.split():
        require([len(tree[field]) for tree in trees] == sizes)
    left, right, parents, features = (
        np.concatenate([tree[field] for tree in trees])
        for field in ("left_children", "right_children", "parents", "split_indices")
    )
    size, is_split = np.repeat(sizes, sizes), left != -1
    parents[np.cumsum(sizes) - sizes] = 0  # a root's is a placeholder
    require(
        _within([left[is_split], right[is_split]], 1, size[is_split]),
        _within(parents, 0, size),
        _within(features[is_split], 0, width),
    )
    for tree in trees:
        if (length := int(tree["tree_param"]["size_leaf_vector"])) not in (0, 1):
            rows = np.asarray(tree["right_children"])[np.equal(tree["left_children"], -1)]
            require(
                length == outputs and {"base_weights", "loss_changes", "sum_hessian"} <= set(tree),
                _within(rows, 0, len(tree["leaf_weights"]) // length),
            )


def _check_category_splits(tree: dict[str, Any]) -> None:
    nodes, codes = tree.get("categories_nodes", ()), tree.get("categories", ())
    require(np.array_equal(np.flatnonzero(tree.get("split_type", ())), nodes))
    if len(nodes):
        starts, sizes = tree["categories_segments"], tree["categories_sizes"]
        check_limit(max(codes), MOST_CATEGORY_CODES, "codes for one category")
        require(
            len(starts) == len(sizes) == len(nodes),
            min(codes) >= 0 and min(starts) >= 0 and min(sizes) > 0,
            np.add(starts, sizes, dtype=float).max() <= len(codes),
        )


def _check_category_names(names: dict[str, Any], width: int) -> None:
    """Each column's labels, as numbers or as text with offsets, and their sorted order."""
    cuts, order = names["feature_segments"], names["sorted_idx"]
    require(len(names["enc"]) == width, len(cuts) == width + 1, _cuts_up(cuts, len(order)))
    for column, start, end in zip(names["enc"], cuts, cuts[1:], strict=False):
        offsets, count = column.get("offsets", ()), len(column["values"])
        if len(offsets):
            require(_cuts_up(offsets, count))
            count = len(offsets) - 1
        require(sorted(order[start:end]) == list(range(count)))


def _check_lightgbm(saved: lightgbm.Saved) -> None:
    header, trees = saved.header, saved.trees
    width, outputs = int(header["max_feature_idx"]) + 1, saved.outputs
    check_limit(width, MOST_INPUTS, "inputs")
    check_limit(outputs, MOST_INPUTS, "outputs")
    stated = [header["num_class"], *re.findall(r"num_class:(\S*)", header.get("objective", ""))]
    require(
        "end of parameters" in saved.footer or "pandas_categorical:" in saved.footer,
        outputs > 0 and len(trees) % outputs == 0 and set(stated) == {str(outputs)},
        header.get("objective", "custom").strip(),
        len(header.get("tree_sizes", "").split()) in (0, len(trees)),
        _within(saved.numbers("split_feature", int), 0, width),
        _within(saved.numbers("leaf_features", int), 0, width),
        _within(saved.numbers("decision_type", int), 0, 12),
    )
    for tree in trees:
        _check_lightgbm_tree(tree)


def _check_lightgbm_tree(tree: lightgbm.Section) -> None:
    def count(field: str) -> int:
        return len(tree.get(field, "").split())

    def integers(field: str) -> list[int]:
        return list(map(int, tree[field].split()))

    leaves, sets = int(tree["num_leaves"]), int(tree["num_cat"])
    require(count("leaf_value") == leaves, tree.get("is_linear", "0") in ("0", "1"), sets >= 0)
    require(*(count(field) == leaves - 1 for field in _LIGHTGBM_PER_SPLIT.split()))
    if leaves > 1:  # every node but the root is one split's child; ~k is leaf k
        children = sorted(integers("left_child") + integers("right_child"))
        require(children == [*range(-leaves, 0), *range(1, leaves - 1)])
        tests = zip(integers("decision_type"), tree["threshold"].split(), strict=True)
        require(*(0 <= int(index) < sets for kind, index in tests if kind % 2))
    if sets:
        cuts = integers("cat_boundaries")
        require(len(cuts) == sets + 1, _cuts_up(cuts, count("cat_threshold")))
    if tree.get("is_linear") == "1":
        terms = integers("num_features")
        require(len(terms) == count("leaf_const") == leaves, min(terms) >= 0)
        require(count("leaf_features") == count("leaf_coeff") == sum(terms))
