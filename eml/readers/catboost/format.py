"""CatBoost's JSON format, with every field known and every count and index checked.

A damaged document raises one of `refusals.DAMAGE`.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from eml.readers.catboost.statistics import Counts, Statistic
from eml.readers.limits import MOST_INPUTS, check_limit
from eml.readers.refusals import require, require_known

_FEATURE = "feature_id feature_index feature_name flat_feature_index"
_FIELDS = {
    "field": "ctr_data features_info model_info oblivious_trees scale_and_bias trees",
    "kind of feature": "cat_features_hash categorical_features ctrs float_features",
    "number field": f"{_FEATURE} borders has_nans nan_value_treatment",
    "category field": f"{_FEATURE} string_values values",
    "statistic field": "borders ctr_type elements identifier prior_denomerator prior_numerator "
    "scale shift target_border_idx",
    "table field": "counter_denominator hash_map hash_stride",
    "combination field": "border cat_feature_index combination_element float_feature_index value",
    "combination": "cat_feature_exact_value cat_feature_value float_feature",
    "tree field": "leaf_values leaf_weights splits",
    "node field": "left right split value weight",
    "split field": "border cat_feature_index ctr_target_border_idx float_feature_index "
    "split_index split_type value",
    "split type": "FloatFeature OneHotFeature OnlineCtr",
    "treatment of missing values": "AsFalse AsIs AsTrue",
}
_KNOWN = {kind: frozenset(names.split()) for kind, names in _FIELDS.items()}


class NumberSplit(NamedTuple):
    """Goes right if float32(x) > border."""

    column: int
    border: float
    missing_left: bool


class LabelSplit(NamedTuple):
    """Goes right if the label has this hash."""

    column: int
    hash: int


class StatisticSplit(NamedTuple):
    """Goes right if the statistic is above the border."""

    statistic: Statistic
    border: float


Split = NumberSplit | LabelSplit | StatisticSplit


def check_known(kind: str, found: Any) -> None:
    require_known(kind, found, _KNOWN[kind])


class CatBoostDocument:
    """The model's columns, and all its splits in the order that its trees number them."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields, self.info, features = fields, fields["model_info"], fields["features_info"]
        check_known("field", fields)
        check_known("kind of feature", features)
        numbers = _in_order(features.get("float_features", []), "number field")
        categories = _in_order(features.get("categorical_features", []), "category field")
        columns = sorted(numbers + categories, key=lambda feature: feature["flat_feature_index"])
        check_limit(len(columns), MOST_INPUTS, "inputs")
        require(columns, [f["flat_feature_index"] for f in columns] == list(range(len(columns))))
        self.names = [str(f.get("feature_id") or j) for j, f in enumerate(columns)]
        self.categorical: list[int] = [f["flat_feature_index"] for f in categories]
        self.saved_labels = [
            str(entry["value"]) for entry in features.get("cat_features_hash") or ()
        ]
        self.splits: list[Split] = []
        self._described: list[dict[str, Any]] = []  # each split as a tree states it
        self._plain: dict[tuple[str, int, float], int] = {}
        for feature in numbers:
            self._add_number(feature)
        for feature in categories:
            self._add_labels(feature)
        tables = {}
        for identifier, table in (fields.get("ctr_data") or {}).items():
            check_known("table field", table)
            tables[self._table_key(**json.loads(identifier))] = table
        self.counts = {key: Counts.of(*key, table) for key, table in tables.items()}
        for statistic in features.get("ctrs", ()):
            self._add_statistic(statistic)

    @property
    def loss(self) -> str | None:
        return self.info.get("params", {}).get("loss_function", {}).get("type")

    def index_of(self, split: dict[str, Any]) -> int:
        """A tree states a split twice, by its number and by its parts. They must agree."""
        index = split["split_index"]
        require(0 <= index < len(self.splits))
        if split != (described := self._described[index]):
            check_known("split field", split)
            check_known("split type", [split["split_type"]])
            require(split | {"border": _single(split["border"])} == described)
        return int(index)

    def _add(self, split: Split, kind: str, **parts: Any) -> None:
        self._described.append({"split_index": len(self.splits), "split_type": kind, **parts})
        self.splits.append(split)

    def _add_number(self, feature: dict[str, Any]) -> None:
        treatment, index = feature["nan_value_treatment"], feature["feature_index"]
        check_known("treatment of missing values", [treatment])
        missing_left = not (feature["has_nans"] and treatment == "AsTrue")
        for border in _borders(feature):
            self._plain["number", index, border] = len(self.splits)
            split = NumberSplit(
                column=feature["flat_feature_index"], border=border, missing_left=missing_left
            )
            self._add(split, "FloatFeature", float_feature_index=index, border=border)

    def _add_labels(self, feature: dict[str, Any]) -> None:
        index, values = feature["feature_index"], feature.get("values") or ()
        require(len(set(values)) == len(values))
        for value in values:
            require(isinstance(value, int), -(1 << 31) <= value < 1 << 31)
            self._plain["label", index, value] = len(self.splits)
            split = LabelSplit(column=feature["flat_feature_index"], hash=value)
            self._add(split, "OneHotFeature", cat_feature_index=index, value=value)

    def _add_statistic(self, fields: dict[str, Any]) -> None:
        check_known("statistic field", fields)
        counts = self.counts[self._table_key(fields["elements"], fields["ctr_type"])]
        statistic = Statistic(counts=counts, values=counts.values(fields))
        for border in _borders(fields):
            split = StatisticSplit(statistic=statistic, border=border)
            target = fields["target_border_idx"]
            self._add(split, "OnlineCtr", ctr_target_border_idx=target, border=border)

    def _table_key(
        self, identifier: Any, type: str
    ) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
        """A table's kind, its categorical columns, and the plain splits that it also depends on."""
        columns, numbers, labels = [], [], []
        for element in identifier:
            check_known("combination field", element)
            check_known("combination", [kind := element["combination_element"]])
            if kind == "float_feature":
                border = _single(element["border"])
                numbers.append(self._plain["number", element["float_feature_index"], border])
            elif kind == "cat_feature_exact_value":
                labels.append(self._plain["label", element["cat_feature_index"], element["value"]])
            else:
                require(element["cat_feature_index"] >= 0)
                columns.append(self.categorical[element["cat_feature_index"]])
        require(columns)
        return type, tuple(columns), (*numbers, *labels)


def _in_order(features: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    for place, feature in enumerate(features):
        check_known(kind, feature)
        require(feature["feature_index"] == place, isinstance(feature["flat_feature_index"], int))
    places = [feature["flat_feature_index"] for feature in features]
    require(places == sorted(places))
    return features


def _borders(feature: dict[str, Any]) -> list[float]:
    borders = np.array(feature["borders"] or [], np.float32)
    require(borders.ndim == 1, np.isfinite(borders).all(), (borders[1:] > borders[:-1]).all())
    return borders.tolist()


def _single(number: float) -> float:
    return float(np.float32(number))
