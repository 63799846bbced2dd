"""The fields and objectives of XGBoost's saved models that eml knows, up to version 3.4."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.readers.boosters import LinkKind
from eml.readers.refusals import reading, require_known

_OBJECTIVES: dict[LinkKind, str] = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror binary:logitraw rank:ndcg rank:map rank:pairwise",
    "sigmoid": "binary:logistic reg:logistic",
    "exp": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "softmax": "multi:softprob",
    "argmax": "multi:softmax",
    "sign": "binary:hinge",
    "sorted": "reg:quantileerror",
    "increments": "reg:expectileerror",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_SORTS_QUANTILES_FROM = _STORES_UNICODE_FROM = (3, 4)

# The fields of each object, by the name that it stands under.
_FIELDS = {
    "document": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param "
    "objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": "name aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param "
    "poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param "
    "softmax_multiclass_param tweedie_regression_param ti+ tj-",
    "aft_loss_param": "aft_loss_distribution aft_loss_distribution_scale",
    "expectile_loss_param": "expectile_alpha",
    "poisson_regression_param": "max_delta_step",
    "pseudo_huber_param": "huber_slope",
    "quantile_loss_param": "quantile_alpha",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "tweedie_regression_param": "tweedie_variance_power",
    "gradient_booster": "name model gbtree weight_drop",
    "gbtree": "name model",
    "model": "boosted_rounds weights cats gbtree_model_param iteration_indptr tree_info trees "
    "weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type values",
    "trees": "base_weights categories categories_nodes categories_segments categories_sizes "
    "default_left id leaf_child_counts leaf_weights left_children loss_changes parents "
    "right_children split_conditions split_indices split_type sum_hessian tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}
_KNOWN = {name: frozenset(fields.split()) for name, fields in _FIELDS.items()}
_NUMERIC_SPLIT, _CATEGORY_SPLIT = 0, 1


def check_known(document: dict[str, Any]) -> None:
    learner = document["learner"]
    booster = learner["gradient_booster"]
    with reading("this XGBoost model", ""):
        require_known("booster", [booster["name"]], ("gbtree", "dart", "gblinear"))
        require_known("objective", [learner["objective"]["name"]], _LINKS)
        _check_fields("document", document)
        splits = [tree.get("split_type", ()) for tree in tree_model(booster).get("trees", ())]
        kinds = np.unique(np.concatenate([(), *splits])).astype(int).tolist()
        require_known("split type", kinds, (_NUMERIC_SPLIT, _CATEGORY_SPLIT))
    _check_labels_whole(tree_model(booster), document["version"])


def _check_labels_whole(model: dict[str, Any], version: Sequence[int]) -> None:
    """Older versions measure a label in letters but store it in bytes."""
    for i, column in enumerate(model.get("cats", {}).get("enc", ())):
        text = np.asarray(column["values"] if "offsets" in column else ()).astype(np.uint8)
        if tuple(version) < _STORES_UNICODE_FROM and (text > 127).any():
            raise UnsupportedError(
                f"XGBoost has stored the categories of column {i} cut short, as it does with "
                "letters outside ASCII. Rename them, use an OrdinalEncoder in a pipeline, or "
                "train with XGBoost 3.4 or later."
            )


def _check_fields(name: str, fields: dict[str, Any]) -> None:
    require_known(f"{name} field", fields, _KNOWN[name])
    for key in fields.keys() & _KNOWN.keys():
        for part in [fields[key]] if isinstance(fields[key], dict) else fields[key]:
            _check_fields(key, part)


def link_of(objective: str, version: Sequence[int]) -> LinkKind:
    """The link that a version of XGBoost applies when it predicts."""
    link = _LINKS[objective]
    return "identity" if link == "sorted" and tuple(version) < _SORTS_QUANTILES_FROM else link


def tree_model(booster: dict[str, Any]) -> dict[str, Any]:
    """Older versions wrap the trees of a dart booster in a further object."""
    return booster.get("gbtree", booster)["model"]


def dropout_weights(booster: dict[str, Any]) -> Any:
    """Each tree's weight after dropout, or None. Newer versions store it beside the trees."""
    return booster.get("weight_drop", tree_model(booster).get("weight_drop"))
