"""LightGBM boosters and estimators, from their text format."""

import re
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF, Predictor
from eml.predictors.arrays import Floats, Ints
from eml.readers.boosters import BoosterLink, LinkKind, classifier_of, predicting, with_categories
from eml.readers.columns import Frame, ModelInputs
from eml.readers.forests import CategorySet, SourceForest, spread_over
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.refusals import reading, require_known
from eml.readers.sentinels import with_missing_between
from eml.readers.signals import Signal
from eml.readers.tabular import DOUBLE, Head, finish
from eml.readers.thresholds import below

Section = dict[str, str]
_ZERO = float(np.float32(1e-35))  # LightGBM takes anything up to this size for 0
# A node's decision type has these two bits, and then two that say what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1
_DECISION_TYPES = range(12)
_OBJECTIVES: dict[LinkKind, str] = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom",
    "sigmoid": "binary cross_entropy",
    "exp": "poisson gamma tweedie",
    "softplus": "cross_entropy_lambda",
    "softmax": "multiclass",
    "one_vs_rest": "multiclassova",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_HEADER_FIELDS = (
    "tree version num_class num_tree_per_iteration label_index max_feature_idx objective "
    "average_output feature_names monotone_constraints feature_infos tree_sizes"
)
_TREE_FIELDS = (
    "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child "
    "leaf_value leaf_weight leaf_count internal_value internal_weight internal_count "
    "cat_boundaries cat_threshold is_linear leaf_const num_features leaf_features leaf_coeff "
    "shrinkage"
)


class Saved(NamedTuple):
    """A model's text, which ends at its best iteration as `predict` does."""

    header: Section
    trees: list[Section]
    footer: str

    @classmethod
    def parse(cls, text: str) -> "Saved":
        body, _, footer = text.partition("\nend of trees")
        header, *trees = map(_section, re.split(r"\nTree=.*", body))
        return cls(header, trees, footer)

    def check_known(self) -> None:
        objective, options = _objective(self.header)
        tree_fields = sorted(set[str]().union(*self.trees))
        decisions = np.unique(self.numbers("decision_type", int)).tolist()
        with reading("this LightGBM model", ""):
            require_known("format version", [self.header.get("version")], ("v2", "v3", "v4"))
            require_known("objective", [objective], _LINKS)
            require_known("objective option", options, ("sqrt", "sigmoid", "num_class"))
            require_known("field", self.header, _HEADER_FIELDS.split())
            require_known("tree field", tree_fields, _TREE_FIELDS.split())
            require_known("decision type", decisions, _DECISION_TYPES)

    @property
    def outputs(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def averaged_rounds(self) -> int:
        """In forest mode the raw score is the trees' sum, while the link takes their mean."""
        return max(1, len(self.trees) // self.outputs) if "average_output" in self.header else 1

    def numbers(self, field: str, kind: type = float) -> Any:
        """One field of every tree, end to end."""
        text = " ".join(tree.get(field, "") for tree in self.trees)
        return np.fromstring(text.strip(), kind, sep=" ")


def read_booster(booster: Any, text: str | None = None) -> Predictor:
    saved, names = Saved.parse(text or booster.model_to_string()), booster.feature_name()
    unnamed = names == [f"Column_{j}" for j in range(len(names))]
    inputs = ModelInputs(len(names), None if unnamed else names)
    with reading("this LightGBM model", "Train it on the columns as they are."):
        margin = _raw_score(booster, saved, inputs.frame()) / saved.averaged_rounds
    link = _link(saved.header)
    head = predicting(margin, link, lambda X: booster.predict(X, num_threads=1), DOUBLE)
    return finish(booster, inputs, head, "LightGBM")


def read_estimator(model: Any, frame: Frame) -> Head:
    saved = Saved.parse(model.booster_.model_to_string())
    score, link = _raw_score(model.booster_, saved, frame), _link(saved.header)
    if not hasattr(model, "classes_"):
        head = predicting(score / saved.averaged_rounds, link, model.predict, DOUBLE)
        return head._replace(classifier=None)
    if str(model.get_params().get("pred_early_stop")).lower() in ("true", "1", "+"):
        raise UnsupportedError(
            "With pred_early_stop, LightGBM skips some trees for some rows. Call "
            "set_params(pred_early_stop=False) on the model."
        )
    link = link._replace(factor=link.factor / saved.averaged_rounds)
    classifier = classifier_of(model.classes_, score.size, link)
    classifier = None if callable(model.objective) else classifier
    return Head(score, lambda X: model.predict(X, raw_score=True), classifier)


def _raw_score(booster: Any, saved: Saved, frame: Frame) -> Signal:
    saved.check_known()
    if not saved.trees:
        return Signal.of(np.zeros(saved.outputs))
    forest = _forest(saved, len(frame.columns))
    return forest.on(with_categories(frame, forest, _categories(booster, saved)))


def _section(text: str) -> Section:
    lines = map(str.partition, filter(str.strip, text.split("\n")), repeat("="))
    return {field: value for field, _, value in lines}


def _objective(header: Section) -> tuple[str, dict[str, str]]:
    name, *options = header.get("objective", "custom").split()
    return name, dict(option.partition(":")[::2] for option in options)


def _link(header: Section) -> BoosterLink:
    name, options = _objective(header)
    kind = "square" if "sqrt" in options else _LINKS[name]
    return BoosterLink(kind, factor=float(options.get("sigmoid", 1)))


def _categories(booster: Any, saved: Saved) -> dict[int, Any]:
    """The pandas categories of each column that had them. LightGBM stores them without places."""
    stored = booster.pandas_categorical or []
    if not stored:
        return {}
    # A column's training values: "none" if constant, "[low:high]", or category codes "-1:0:2:1".
    seen = saved.header["feature_infos"].split()
    largest = [max(map(float, span.strip("[]").replace("none", "0").split(":"))) for span in seen]
    listed = saved.footer.partition("[categorical_feature: ")[2].partition("]")[0].split(",")
    columns = {i for i, span in enumerate(seen) if span != "none" and not span.startswith("[")}
    columns |= {int(entry) for entry in listed if entry.isdigit()}
    columns = {i for i in columns if largest[i] < max(map(len, stored))}
    if len(columns) < len(stored):  # ordered categories are split as numbers that span their codes
        spans = {f"[0:{len(labels) - 1}]" for labels in stored}
        columns |= {i for i, span in enumerate(seen) if span in spans}
    places = dict(zip(sorted(columns), stored, strict=False))
    if len(columns) != len(stored) or any(largest[i] >= len(places[i]) for i in columns):
        raise UnsupportedError(
            "LightGBM does not record which of this model's columns were pandas categories. Train "
            "it with every categorical column as an unordered category, or as whole numbers."
        )
    return places


def _forest(saved: Saved, width: int) -> SourceForest:
    """Each tree's splits come first, then its leaves; a child ~k is leaf k."""
    trees, outputs, leaves = saved.trees, saved.outputs, saved.numbers("num_leaves", int)
    sizes = 2 * leaves - 1
    tree = np.repeat(np.arange(len(trees)), sizes)
    first_leaf = (leaves - 1)[tree]
    is_split = np.arange(len(tree)) - (np.cumsum(sizes) - sizes)[tree] < first_leaf

    def placed(field: str, kind: type, nodes: Any = is_split) -> Any:
        array: Any = np.zeros(len(tree), kind)
        array[nodes] = saved.numbers(field, kind)
        return array

    def children(field: str) -> Ints:
        child = placed(field, int)
        return np.where(is_split, np.where(child < 0, first_leaf + ~child, child), LEAF)

    nominal, decision = placed("threshold", float), placed("decision_type", int)
    categorical, missing = decision & _CATEGORICAL != 0, decision >> 2
    default_left = np.where(
        missing == _NOTHING_MISSING, nominal >= 0, decision & _DEFAULT_LEFT != 0
    )
    threshold = np.where(
        np.abs(nominal) <= _ZERO, np.where(nominal < 0, below(-_ZERO), _ZERO), nominal
    )
    forest = SourceForest.of(
        sizes,
        children("left_child"),
        children("right_child"),
        placed("split_feature", int),
        threshold=np.where(nominal >= 1e300, np.inf, threshold),
        missing_left=default_left & ~categorical,
        tie_left=nominal <= threshold,
        value=spread_over(outputs, tree % outputs, placed("leaf_value", float, ~is_split)),
        base=np.zeros(outputs),
        sets=_category_sets(trees, tree, np.flatnonzero(categorical), nominal),
    )
    zero_is_missing = (missing == _ZERO_MISSING) & ~categorical
    if any(section.get("is_linear") == "1" for section in trees):
        return _with_linear_leaves(forest, saved, tree % outputs, width).ordered()
    return with_missing_between(forest, float(below(-_ZERO)), _ZERO, zero_is_missing)


def _category_sets(trees: list[Section], tree: Ints, nodes: Ints, nominal: Floats) -> Any:
    sets = np.full(len(tree), None)
    for node in nodes:
        section, index = trees[tree[node]], int(nominal[node])
        start, end = map(int, section["cat_boundaries"].split()[index : index + 2])
        sets[node] = CategorySet.of_bits(
            list(map(int, section["cat_threshold"].split()[start:end]))
        )
    return sets


def _with_linear_leaves(
    forest: SourceForest, saved: Saved, output: Ints, width: int
) -> SourceForest:
    """A leaf uses its plain value if a feature of its line is missing, so each is tested first."""
    leaves = np.flatnonzero(forest.feature == LEAF)
    counts, features = saved.numbers("num_features", int), saved.numbers("leaf_features", int)
    owner, first_new = np.repeat(leaves, counts), len(forest.feature)
    onward = first_new + np.arange(len(owner))  # where a test goes on to: a test, or the line
    fallback = onward + len(owner)
    is_first = np.diff(owner, prepend=-1) != 0
    tests = np.where(is_first, owner, onward - 1)
    lines = leaves.copy()
    lines[counts > 0] = onward[np.cumsum(counts)[counts > 0] - 1]
    origin = np.concatenate([np.arange(first_new), owner, owner])
    grown = forest.take(origin, part_of=origin)
    grown.feature[tests], grown.left[tests], grown.right[tests] = features, onward, fallback
    grown.threshold[tests], grown.missing_left[tests], grown.tie_left[tests] = np.inf, False, True
    grown.value[lines, output[leaves]] = saved.numbers("leaf_const")
    check_limit(grown.value.size * width, MOST_NUMBERS, "slopes in its linear leaves")
    slopes = np.zeros((*grown.value.shape, width))
    slopes[np.repeat(lines, counts), output[owner], features] = saved.numbers("leaf_coeff")
    return replace(grown, slopes=slopes)
