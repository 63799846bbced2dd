"""A model's uncertainty as further outputs, which can be limited like any other.

Each function returns a `Predictor`. Statistics of trees become further values in the same leaves,
so they add no binary variable to an embedding.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import helmert
from scipy.special import logit

from eml.embedding.derived import (
    around_trees,
    one_output,
    rebuilt,
    source_output,
    through,
    with_leaf_values,
)
from eml.encoders.softmax import without_softmax
from eml.errors import EmlError, UnsupportedError
from eml.predictors import (
    LEAF,
    Activation,
    Affine,
    Argmax,
    Curve,
    Feature,
    Output,
    Predictor,
    Trees,
    WeightedMedian,
    evaluate,
)
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table
from eml.readers import read
from eml.readers.averaging import averages_its_trees
from eml.readers.layering import layer_from
from eml.readers.signals import Node, Signal, join

_PAIRS_AT_ONCE = 1 << 20  # (row, tree) pairs


def probability_margin(model: Any, label: Any, probability: float) -> Predictor:
    """One output that is 0 or more where the class `label` has at least this probability.

    It is a difference of log-odds where the model ends in a sigmoid or softmax, which spares the
    solver that curve, and otherwise a difference of probabilities.
    """
    if not 0 < probability < 1:
        raise EmlError(f"The probability must lie strictly between 0 and 1, not {probability!r}.")
    predictor = read(model)
    predictor.stages_for("probability")  # refuses a model that gives none
    stages, column = one_output(predictor, label)
    link, pick = (None, *stages)[-2:]
    assert isinstance(pick, Affine)
    taken = np.flatnonzero(pick.weights[0])
    if not (isinstance(link, Activation) and link.curves[taken].tolist() == [Curve.SIGMOID]):
        excess = Affine(pick.weights, pick.bias - probability)
        return rebuilt(predictor, (*stages[:-1], excess), lambda t: column(t) - probability)

    # The other one of two classes has 1 - sigmoid(z), which is sigmoid(-z).
    margin = *stages[:-2], Affine(pick.weights, -logit([probability]))

    def original(table: Table) -> Floats:
        # Near 0 or 1, a rounded probability only settles its log-odds to within a range.
        reach = np.clip(column(table) + 8 * predictor.precision * np.array([-1, 1]), 0, 1)
        lowest, highest = np.hsplit(logit(reach) - logit(probability), 2)
        return np.clip(evaluate(margin, predictor.encode(table)), lowest, highest)

    return rebuilt(predictor, margin, original)


def leaf_statistics(model: Any, X: Any, y: Any, output: Output | None = "value") -> Predictor:
    """The outputs (prediction…, spread…, support) of a tree model.

    A leaf's support is the number of rows of `X` that reach it, and its spread the standard
    deviation of their `y` (of all `y`, if none does). Both are averaged over the trees.
    `output=None` leaves the prediction out.
    """
    predictor = read(model)
    before, trees, after = around_trees(predictor.stages_for(output or "value"))
    after = without_softmax(after)
    if output and any(isinstance(stage, Argmax | WeightedMedian) for stage in after):
        raise UnsupportedError(
            "A label or a median cannot stand beside other outputs. Pass output=None, and embed "
            "the model itself on the same inputs."
        )
    rows = evaluate(before, predictor.encode(predictor.table(X)))
    statistics = _statistics(trees, rows, _targets(y, len(rows)))
    if output is None:
        alone = replace(trees, value=statistics, base=0 * statistics[0], slopes=None)
        return replace(predictor, stages=(*before, alone), classifier=None, original=None)
    return with_leaf_values(
        predictor, (before, trees, after), statistics, lambda t: source_output(predictor, t, output)
    )


def member_share(
    members: Any,
    at_least: float = -np.inf,
    at_most: float = np.inf,
    *,
    label: Any = None,
    position: int | None = None,
) -> Predictor:
    """The outputs (prediction, share of the members whose prediction is within the limits).

    `members` is a random forest, or a list of models whose mean is the prediction. Classifiers
    predict the probability of the class `label`; `position` picks one of several values.
    """
    if not at_least <= at_most or np.isinf([at_least, at_most]).all():
        raise EmlError("Give `at_least`, `at_most` or both, and the first not above the second.")
    if isinstance(members, list | tuple):
        return _mean_and(
            members,
            label,
            position,
            lambda values: values.through(_share_within(values.size, at_least, at_most)),
            lambda each: ((each >= at_least) & (each <= at_most)).mean(axis=1),
        )
    predictor = read(members)
    if not averages_its_trees(members):
        raise UnsupportedError(
            f"This {type(members).__name__} is not known to be a mean of trees that each predict "
            "the target; in boosting, a tree only corrects those before it. Pass a random forest "
            "or a list of models, or use leaf_statistics."
        )
    stages, column = one_output(predictor, label, position)
    before, trees, after = around_trees(stages)
    count = len(trees.roots)
    alone = evaluate(after, trees.base + count * trees.value)
    # Leaves are stored divided by the count, and that rounding must not decide a tie.
    slack = 4 * predictor.precision * np.abs(alone)
    meets = (alone + slack >= at_least) & (alone - slack <= at_most)
    return with_leaf_values(predictor, (before, trees, after), meets / count, column)


def member_spread(members: Any, *, label: Any = None, position: int | None = None) -> Predictor:
    """The outputs (mean, standard deviation) of the predictions of a list of models.

    Classifiers predict the probability of the class `label`; `position` picks among values.
    """
    if not isinstance(members, list | tuple) or len(members) < 2:
        raise EmlError("Give a list of two or more models. For one forest, use leaf_statistics.")
    count = len(members)

    def spread(values: Signal) -> Signal:
        if count == 2:  # half their distance, which is exact on any solver
            half = values.linear(np.array([[0.5, -0.5]]))
            return half.curved(Curve.RELU) * 2.0 - half
        # These contrasts are one fewer than the deviations, and their squares have the same sum.
        squares = values.linear(helmert(count)).curved(Curve.SQUARE)
        return squares.linear(np.full((1, count - 1), 1 / count)).curved(Curve.SQRT)

    return _mean_and(members, label, position, spread, lambda each: each.std(axis=1))


def _mean_and(
    members: Sequence[Any],
    label: Any,
    position: int | None,
    statistic: Callable[[Signal], Signal],
    of_source: Callable[[Floats], Floats],
) -> Predictor:
    """The members' mean prediction, and a statistic of their predictions."""
    predictors = [read(model) for model in members]
    picked = [one_output(member, label, position) for member in predictors]
    features, count = _shared_features(predictors), len(predictors)
    chains, columns = zip(*picked, strict=True)
    inputs = Node(len(features))
    values = join([through(inputs.output(), stages) for stages in chains])
    mean = values.linear(np.full((1, count), 1 / count))
    stages = layer_from(inputs, join([mean, statistic(values)]))

    def original(table: Table, _: Output) -> Floats:
        each = np.hstack([column(table) for column in columns])
        return np.column_stack([each.mean(axis=1), of_source(each)])

    precision = max(member.precision for member in predictors)
    return Predictor(features, stages, original=original, precision=precision)


def _shared_features(predictors: list[Predictor]) -> tuple[Feature, ...]:
    for prelude in (member.prelude for member in predictors if member.prelude):
        raise UnsupportedError(
            f"A member has a {prelude.name}, which cannot be encoded. Apply it outside the models."
        )
    meanings = {
        tuple((f.name, f.by_position and f.labels) for f in member.features)
        for member in predictors
    }
    if len(meanings) != 1:
        raise EmlError("Give at least one member, and train all on the same inputs and categories.")
    shared = []
    for versions in zip(*(member.features for member in predictors), strict=True):
        known = [f.labels for f in versions if f.labels and f.strict]
        common = tuple(x for x in known[0] if all(x in labels for labels in known)) if known else ()
        shared.append(Feature(versions[0].name, common) if known else versions[0])
    return tuple(shared)


def _share_within(count: int, at_least: float, at_most: float) -> Trees:
    """A tree an input: it splits on the lower limit, then on the upper, and node 3 is within."""
    roots, node = 5 * np.arange(count), np.tile(np.arange(5), count)
    splits, place = np.isin(node, (0, 2)), np.arange(5 * count)
    return Trees(
        n_inputs=count,
        roots=roots,
        feature=np.where(splits, place // 5, LEAF),
        threshold=np.where(node == 0, np.nextafter(at_least, -np.inf), at_most),
        left=np.where(splits, place + 1, LEAF),
        right=np.where(splits, place + 2, LEAF),
        missing_left=node == 0,
        tie_left=node == 2,
        value=(node == 3)[:, None] / count,
        base=np.zeros(1),
    )


def _statistics(trees: Trees, rows: Floats, y: Floats) -> Floats:
    """For each node, what it adds to the mean spreads and to the mean support."""
    nodes, centred = len(trees.feature), y - y.mean(axis=0)
    powers = np.column_stack([centred, centred**2, np.ones(len(y))])
    totals = np.zeros((nodes, powers.shape[1]))
    # A lone leaf tells no region from another; it also carries values past the other trees.
    counted = trees.feature[trees.roots] != LEAF
    counted |= not counted.any()
    step = max(1, _PAIRS_AT_ONCE // len(counted))
    for first in range(0, len(rows), step):
        leaves = trees.leaves_of(rows[first : first + step])[:, counted]
        for total, power in zip(totals.T, powers[first : first + step].T, strict=True):
            total += np.bincount(leaves.ravel(), np.repeat(power, leaves.shape[1]), nodes)
    totals = _over_whole_leaves(trees, totals)
    support = totals[:, -1:]
    means, squares = np.hsplit(totals[:, :-1] / np.maximum(support, 1), 2)
    spread = np.where(support > 0, np.sqrt(np.maximum(squares - means**2, 0)), y.std(axis=0))
    spread[trees.roots[~counted]] = 0
    return np.hstack([spread, support]) / counted.sum()


def _over_whole_leaves(trees: Trees, totals: Floats) -> Floats:
    """Each part of a leaf that a reader has cut gets the totals of them all."""
    if trees.part_of is None:
        return totals
    tree, level = np.zeros(len(totals), np.int64), trees.roots
    tree[level] = np.arange(len(level))
    while len(level := level[trees.feature[level] != LEAF]):
        tree[trees.left[level]] = tree[trees.right[level]] = tree[level]
        level = np.append(trees.left[level], trees.right[level])
    _, leaf = np.unique(np.column_stack([tree, trees.part_of]), axis=0, return_inverse=True)
    return np.column_stack([np.bincount(leaf, total)[leaf] for total in totals.T])


def _targets(y: Any, count: int) -> Floats:
    try:
        targets = np.array(y, float)
    except (TypeError, ValueError):
        raise EmlError("`y` must be numbers. For a class, pass `y == label`.") from None
    if not count or targets.shape[:1] != (count,) or not np.isfinite(targets).all():
        raise EmlError(f"`y` needs a finite value for each of the {count} rows of `X`.")
    return targets.reshape(count, -1)
