"""XGBoost boosters and estimators, from the model that they save as UBJSON."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import LEAF, Impute, Predictor
from eml.predictors.arrays import Floats
from eml.readers import ubjson
from eml.readers.boosters import (
    LEAST_INCREMENT,
    BoosterLink,
    classifier_of,
    predicting,
    with_categories,
)
from eml.readers.columns import Frame, ModelInputs
from eml.readers.forests import CategorySet, SourceForest, spread_over
from eml.readers.links import BOTH_CLASSES
from eml.readers.refusals import reading
from eml.readers.sentinels import with_missing_between
from eml.readers.signals import Signal
from eml.readers.tabular import SINGLE, Head, finish
from eml.readers.thresholds import below, float32_boundary
from eml.readers.xgboost_format import check_known, dropout_weights, link_of, tree_model


def read_booster(booster: Any, stop_early: bool = False) -> Predictor:
    """A booster predicts with all its trees; a saved estimator stops at its best round."""
    from xgboost import DMatrix

    learner = _learner(booster)
    stop_early = stop_early and "best_iteration" in learner["attributes"]
    rounds = int(learner["attributes"]["best_iteration"]) + 1 if stop_early else 0

    def predict(X: Any) -> Any:
        types = None if hasattr(X, "columns") else booster.feature_types
        data = DMatrix(X, feature_types=types, enable_categorical=True, nthread=1)
        return booster.predict(data, iteration_range=(0, rounds))

    inputs = ModelInputs(booster.num_features(), booster.feature_names)
    with reading("this XGBoost model", "Train it on the columns as they are."):
        margin = _margin(learner, inputs.frame(), rounds, np.nan)
    return finish(booster, inputs, predicting(margin, _link(learner), predict, SINGLE), "XGBoost")


def read_estimator(model: Any, frame: Frame) -> Head:
    learner = _learner(model.get_booster())
    rounds = int(learner["attributes"].get("best_iteration", -1)) + 1
    missing = np.nan if model.missing is None else model.missing
    margin = _margin(learner, frame, rounds, missing)
    if not hasattr(model, "classes_"):
        head = predicting(margin, _link(learner), model.predict, SINGLE)
        return head._replace(classifier=None)
    classifier = classifier_of(model.classes_, margin.size, _link(learner))
    if classifier and learner["objective"]["name"] == "binary:logitraw":
        # The estimator compares this margin with one half, as if it were a probability.
        classifier = replace(classifier, scores=(BOTH_CLASSES,))
    return Head(
        margin,
        lambda X: model.predict(X, output_margin=True),
        classifier,
        precision=SINGLE,
        dtype=np.float32,
    )


def is_one_forest(booster: Any) -> bool:
    """Whether the model is a single round of trees for a single output."""
    learner = _learner(booster)
    of_trees = learner["gradient_booster"]["name"] != "gblinear"
    return of_trees and booster.num_boosted_rounds() == 1 and len(_base_margin(learner)) == 1


def _learner(booster: Any) -> dict[str, Any]:
    try:
        saved = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise EmlError("This XGBoost booster is not trained. Train or load it first.") from error
    document = ubjson.loads(saved)
    check_known(document)
    return document["learner"] | {"version": document["version"]}


def _link(learner: dict[str, Any]) -> BoosterLink:
    return BoosterLink(link_of(learner["objective"]["name"], learner["version"]))


def _base_margin(learner: dict[str, Any]) -> Floats:
    """The base score is stored after the link, as one number or a bracketed list."""
    sizes = learner["learner_model_param"]
    outputs = max(1, int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    score = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(float)
    if _link(learner).kind == "sigmoid":
        score = np.log(score / (1 - score))
    elif _link(learner).kind == "exp":
        score = np.log(score)
    elif _link(learner).kind == "increments":
        gaps = np.maximum(np.diff(score) - LEAST_INCREMENT, LEAST_INCREMENT)
        score[1:] = gaps + np.log(-np.expm1(-gaps))  # the inverse of softplus
    return np.broadcast_to(score, outputs)


def _margin(learner: dict[str, Any], frame: Frame, rounds: int, missing: float) -> Signal:
    booster, base = learner["gradient_booster"], _base_margin(learner)
    if booster["name"] == "gblinear":
        if not (np.isnan(missing) or missing == 0):
            raise UnsupportedError(
                f"A linear XGBoost model jumps where an input equals missing={missing:g}. "
                "Train it with NaN for missing values."
            )
        weights = np.array(booster["model"]["weights"], float).reshape(-1, len(base))
        filled = frame.signal.through(Impute(np.zeros(frame.signal.size)))
        return (
            filled.linear(weights[:-1].T) + weights[-1] + base[0]
        )  # XGBoost adds this base to all
    model = tree_model(booster)
    trees = model["trees"][: model["iteration_indptr"][rounds] if rounds else None]
    if not trees:
        return Signal.of(base)
    forest = _forest(trees, model["tree_info"], dropout_weights(booster), base)
    frame = with_categories(frame, forest, _categories(model))
    if not np.isnan(missing):
        forest, frame = _with_sentinel(forest, frame, *_rounding_to(missing))
    elif frame.sparse:  # to XGBoost, the zeros that a sparse matrix leaves out are missing
        forest, frame = _with_sentinel(forest, frame, float(below(0.0)), 0.0)
    return forest.on(frame)


def _with_sentinel(
    forest: SourceForest, frame: Frame, low: float, high: float
) -> tuple[SourceForest, Frame]:
    """Where low < x <= high stands for a missing value: lookups get NaN, other columns splits."""
    lookups = {
        i: np.where((low < column.lookup) & (column.lookup <= high), np.nan, column.lookup)
        for i, column in enumerate(frame.columns)
        if column.lookup is not None
    }
    numeric = ~np.isin(forest.feature, list(lookups))
    return with_missing_between(forest, low, high, numeric), frame.with_lookups(lookups)


def _rounding_to(value: float) -> tuple[float, float]:
    """The values x that are cast to this float32 are those with low < x <= high."""
    single = np.array([value], np.float32).astype(float)
    return float32_boundary(single, strict=True)[0], float32_boundary(single)[0]


def _forest(trees: list[Any], outputs: Any, dropout: Any, base: Floats) -> SourceForest:
    def chained(field: str) -> Any:
        return np.concatenate([tree[field] for tree in trees])

    sizes = [len(tree["left_children"]) for tree in trees]
    left, conditions = chained("left_children"), chained("split_conditions").astype(float)
    leaves = np.where(left < 0, conditions, 0.0)
    value = spread_over(len(base), np.repeat(outputs[: len(sizes)], sizes), leaves)
    for tree, end, size in zip(trees, np.cumsum(sizes), sizes, strict=True):
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            value[end - size : end] = _vector_leaves(tree, len(base))
    if dropout is not None:
        value *= np.repeat(dropout[: len(sizes)], sizes)[:, None]
    forest = SourceForest.of(
        sizes,
        left,
        chained("right_children"),
        chained("split_indices"),
        threshold=float32_boundary(np.nan_to_num(conditions, posinf=np.inf), strict=True),
        missing_left=chained("default_left") != 0,
        tie_left=np.zeros(len(left), bool),
        value=value,
        base=base,
        sets=_category_sets(trees, sizes),
    )
    pruned = any(tree["tree_param"].get("num_deleted", "0") != "0" for tree in trees)
    early = (forest.left <= np.arange(len(left))) & (forest.feature != LEAF)
    return forest.ordered() if pruned or early.any() else forest


def _vector_leaves(tree: dict[str, Any], outputs: int) -> Floats:
    is_leaf = tree["left_children"] < 0  # a leaf's `right` is its row among the leaf weights
    value = np.zeros((len(is_leaf), outputs))
    rows = np.reshape(tree["leaf_weights"], (-1, outputs))
    value[is_leaf] = rows[tree["right_children"][is_leaf]]
    return value


def _category_sets(trees: list[Any], sizes: list[int]) -> Any:
    sets = np.full(sum(sizes), None)
    for tree, root in zip(trees, np.cumsum([0, *sizes]), strict=False):
        if len(tree["categories_nodes"]):
            spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
            for node, start, size in zip(*spans, strict=True):
                if tree["left_children"][node] >= 0:
                    codes = tree["categories"][start : start + size].tolist()
                    sets[root + node] = CategorySet(codes, go_left=False)
    return sets


def _categories(model: dict[str, Any]) -> dict[int, Any]:
    """The pandas categories of each column, which XGBoost stores from version 3.1."""
    labels = {}
    for i, column in enumerate(model.get("cats", {}).get("enc", ())):
        values = np.asarray(column["values"])
        if len(values) and "offsets" in column:
            text, cuts = values.astype(np.uint8).tobytes(), column["offsets"]
            labels[i] = [text[a:b].decode() for a, b in pairwise(cuts)]
        elif len(values):
            labels[i] = values.tolist()
    return labels
