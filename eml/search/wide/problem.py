"""From stages, a query and clauses to layers whose last holds one aim for each clause."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from eml.predictors import Activation, Affine, Curve, Impute, Stage, evaluate, fuse
from eml.predictors.arrays import (
    Floats,
    Matrix,
    compact,
    from_entries,
    matrix_product,
    nonzeros,
    picking,
    stack_columns,
    stack_rows,
    zero_matrix,
)
from eml.search.query import Clause, Query, Question
from eml.search.wide.inputs import Shares
from eml.search.wide.layers import SMOOTH, NeuronLayer

MANY_INPUTS, LARGE = 12, 750  # free inputs, and their product with the neurons
INPUTS_A_LAYER, MANY_NEURONS = 6, 2000


def is_wide(question: Question) -> bool:
    """Whether this search is likely to be the quickest, if it takes the stages.

    That of `eml.search.networks` bounds every neuron afresh at each node, which pays where inputs
    and neurons are few. It knows no ball, and no conditions beside an objective.
    """
    stages, box = question.stages, question.query.box
    neurons = sum(np.count_nonzero(s.curves) for s in stages if isinstance(s, Activation))
    if neurons > MANY_NEURONS or any(isinstance(s, Affine) and s.is_sparse for s in stages):
        return True
    free = np.count_nonzero(box.lower < box.upper)
    is_limited = question.weights is not None and any(len(c.least) for c in question.clauses)
    has_no_rival = is_limited or question.ball is not None
    depth = sum(isinstance(stage, Activation) for stage in stages)
    is_large = free * neurons >= LARGE and free >= INPUTS_A_LAYER * depth
    return bool(free >= MANY_INPUTS and (has_no_rival or is_large))


def chain_of(
    stages: Sequence[Stage], query: Query, may_be_smooth: bool = False
) -> tuple[Affine | Activation, ...] | None:
    """Affine maps with ReLUs between them. None for other stages, or inputs that are discrete."""
    curves = Curve.IDENTITY, Curve.RELU, *SMOOTH * may_be_smooth
    box, chain = query.box, fuse(stage for stage in stages if not isinstance(stage, Impute))
    free = box.lower < box.upper
    if not free.any() or (box.integer & free).any() or query.allowed:
        return None
    if not np.isfinite(box.upper - box.lower).all():
        return None
    kept: list[Affine | Activation] = []
    for stage in chain:
        if isinstance(stage, Activation) and np.isin(stage.curves, curves).all():
            if not kept or isinstance(kept[-1], Activation):
                kept.append(_identity(stage.n_inputs))
        elif not isinstance(stage, Affine):
            return None
        kept.append(stage)
    if len(kept) < 2:
        return None
    return (*kept, _identity(kept[-1].n_outputs)) if len(kept) % 2 == 0 else tuple(kept)


def _identity(count: int) -> Affine:
    return Affine(picking(np.arange(count), count), np.zeros(count))


class LayeredProblem:
    """An aim is the objective. Without one it is a clause's hardest condition, which must reach 0.

    The other conditions are limited neurons in the layer before the aims, and `floors` has their
    least values in each clause. The inputs' rows are limited neurons in the first layer.
    """

    def __init__(self, question: Question, chain: Sequence[Affine | Activation]) -> None:
        self.question, self.chain = question, chain
        self.shares = shares = Shares.of(question.query, question.ball)
        maps = [stage for stage in chain if isinstance(stage, Affine)]
        bends = [stage.curves for stage in chain if isinstance(stage, Activation)]
        layers = [
            NeuronLayer.of(one.matrix, one.bias, curves)
            for one, curves in zip(maps, bends, strict=False)
        ]
        layers += self._heads(maps[-1])
        for k in range(len(bends)):
            layers[k], layers[k + 1] = _without_twins(layers[k], layers[k + 1])
        box = question.query.box
        layers[0] = replace(
            layers[0],
            matrix=matrix_product(layers[0].matrix, shares.steps),
            bias=layers[0].matrix @ shares.base + layers[0].bias,
            drift=layers[0].error(2 * np.maximum(-box.lower, box.upper)),
        )
        if len(shares.rows):
            layers[:2] = _with_rows(layers[0], layers[1], shares)
        self.layers = layers
        self.is_smooth = any((curves > Curve.RELU).any() for curves in bends)

    def _heads(self, last: Affine) -> list[NeuronLayer]:
        weights, clauses = self.question.weights, self.question.clauses
        if weights is None:
            clauses = [self._hardest_first(clause) for clause in clauses]
            aims = Affine(
                np.array([c.rows[0] for c in clauses]), np.array([-c.least[0] for c in clauses])
            )
            clauses = [Clause(clause.rows[1:], clause.least[1:]) for clause in clauses]
        else:
            aims = Affine(np.tile(weights, (len(clauses), 1)), np.zeros(len(clauses)))
        sides, index = np.unique(np.vstack([c.rows for c in clauses]), axis=0, return_inverse=True)
        owner = np.repeat(np.arange(len(clauses)), [len(clause.least) for clause in clauses])
        self.floors = np.full((len(clauses), len(sides)), -np.inf)
        np.maximum.at(
            self.floors, (owner, index.ravel()), np.concatenate([c.least for c in clauses])
        )
        if not len(sides):
            return [_straight(last.then(aims))]
        both = Affine(stack_rows([sides, aims.matrix]), np.r_[np.zeros(len(sides)), aims.bias])
        is_limited = np.arange(both.n_outputs) < len(sides)
        picked = Affine(picking(np.flatnonzero(~is_limited), both.n_outputs), 0 * aims.bias)
        return [replace(_straight(last.then(both)), is_limited=is_limited), _straight(picked)]

    def _hardest_first(self, clause: Clause) -> Clause:
        if len(clause.least) < 2:
            return (
                clause
                if len(clause.least)
                else Clause(np.zeros((1, clause.rows.shape[1])), -np.ones(1))
            )
        margins = self._sample @ clause.rows.T - clause.least
        order = np.argsort(margins.max(axis=0) / (margins.std(axis=0) + 1e-300))
        return Clause(clause.rows[order], clause.least[order])

    @cached_property
    def _sample(self) -> Floats:
        return evaluate(self.chain, self.question.query.box.sample(16, np.random.default_rng(0)))

    def typical_value(self) -> float:
        """The median size of the objective in a small sample, where it is not zero."""
        weights = self.question.weights
        sizes = np.zeros(1) if weights is None else np.sort(np.abs(self._sample @ weights))
        return float(sizes[-1 - np.count_nonzero(sizes) // 2])

    def caps(self) -> Floats:
        """For each clause, a bound on its aim from any condition that limits the objective itself.

        Many points may reach such a limit, and no amount of branching would show that.
        """
        weights, caps = self.question.weights, np.full(len(self.question.clauses), np.inf)
        for k, (rows, least) in enumerate(self.question.clauses):
            if weights is not None and weights.any():
                factors = -rows[:, (j := np.abs(weights).argmax())] / weights[j]
                is_cap = (factors > 0) & (rows == -factors[:, None] * weights).all(axis=1)
                ends = -least[is_cap] / factors[is_cap]
                caps[k] = np.min(ends + 1e-14 * np.abs(ends), initial=np.inf)
        return caps

    def inputs_at(self, shares: Floats) -> Floats:
        box = self.question.query.box
        return np.clip(self.shares.base + self.shares.steps @ shares, box.lower, box.upper)

    def value_at(self, x: Floats) -> float:
        """-inf where no clause holds."""
        outputs, weights = evaluate(self.chain, x[None])[0], self.question.weights
        if not any(clause.margin(outputs) >= 0 for clause in self.question.clauses):
            return -np.inf
        return 0.0 if weights is None else float(weights @ outputs)


def _straight(affine: Affine) -> NeuronLayer:
    return NeuronLayer.of(affine.matrix, affine.bias)


def _with_rows(first: NeuronLayer, second: NeuronLayer, shares: Shares) -> list[NeuronLayer]:
    count = len(shares.rows)
    rows = replace(
        NeuronLayer.of(shares.rows, np.zeros(count)),
        is_limited=np.ones(count, bool),
        lower=shares.row_lower,
        upper=shares.row_upper,
    )
    unread = zero_matrix(len(second.bias), count)
    return [rows.joined(first), replace(second, matrix=stack_columns([unread, second.matrix]))]


def _without_twins(layer: NeuronLayer, following: NeuronLayer) -> tuple[NeuronLayer, NeuronLayer]:
    """One ReLU for all that have the same z or its negative, since relu(-z) = relu(z) - z.

    Networks build max, min and abs from such pairs, and relaxing both loses far more.
    """
    count = len(layer.bias)
    marks = layer.matrix @ np.random.default_rng(0).normal(size=layer.matrix.shape[1]) + layer.bias
    marks = np.where(layer.is_relu, marks.astype(np.float32), np.nan)
    _, firsts, group = np.unique(
        np.abs(marks), return_index=True, return_inverse=True, equal_nan=False
    )
    if len(firsts) == count:
        return layer, following
    twin = firsts[group]
    sign = np.where(marks == -marks[twin], -1.0, 1.0)
    signed = from_entries(sign, np.arange(count), twin, (count, count))
    differs = nonzeros(compact(matrix_product(signed, layer.matrix)) - compact(layer.matrix), 1) > 0
    alone = differs | (sign * layer.bias[twin] != layer.bias) | (twin == np.arange(count))
    twin, opposed = np.where(alone, np.arange(count), twin), np.flatnonzero(~alone & (sign < 0))
    straight, place = np.unique(twin[opposed], return_inverse=True)
    old: Matrix = from_entries(
        np.r_[np.ones(count), -np.ones(len(opposed))],
        np.r_[np.arange(count), opposed],
        np.r_[twin, count + place],
        (count, count + len(straight)),
    )
    added = replace(layer.only(straight), curves=0 * layer.curves[straight])
    matrix = matrix_product(following.matrix, old)
    read = np.flatnonzero(nonzeros(matrix, 0))
    return layer.joined(added).only(read), replace(following, matrix=compact(matrix[:, read]))
