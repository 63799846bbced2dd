"""A box of the inputs, and the work of tightening the bounds of its neurons, layer by layer.

The relaxation of a deep network is loose because errors compound. So the bounds of a neuron get a
branch and bound of their own, with as many nodes as they are worth to the final bound.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.search.wide.descent import GAIN, LOWER, MEAN, PRICE, UPPER
from eml.search.wide.forest import SplitForest, split_scores
from eml.search.wide.inputs import ShareBox
from eml.search.wide.layers import NeuronLayer, settled
from eml.search.wide.relaxation import NetworkRelaxation

FEWEST_NODES = 4  # of a neuron's own tree
STEPS = 4  # of the descent at one of its nodes
GROUP_MEMORY = 1 << 27


class NeuronBounds:
    """The last of the `layers` holds the aims. `relaxations[k]` is that of the layers before k."""

    def __init__(self, inputs: ShareBox, layers: Sequence[NeuronLayer], budget: Budget) -> None:
        self.inputs, self.layers, self.budget = inputs, list(layers), budget
        self.relaxations: list[NetworkRelaxation] = []
        self._nodes = 0

    def take_nodes(self) -> int:
        nodes, self._nodes = self._nodes, 0
        return nodes

    def by_intervals(self) -> Floats:
        """A first bound on each aim."""
        layer = self.inputs.bounded(self.layers[0])
        for following in self.layers[1:]:
            layer = following.after(*layer.outputs)
        return layer.upper

    @property
    def n_weights(self) -> int:
        return sum(layer.matrix.size for layer in self.layers)

    @property
    def n_neurons(self) -> int:
        return sum(len(layer.bias) for layer in self.layers)

    def share_to_halve(self) -> int:
        return int((self.layers[0].magnitudes.sum(axis=0) * self.inputs.unit).argmax())

    def tighten(self, steps: int, effort: float = 0.0) -> bool:
        """One pass over the layers, which shares `effort` by worth. False if no point is left.

        With no `steps` of descent, the bounds are only those of interval arithmetic.
        """
        layers, relaxation = self.layers, NetworkRelaxation(self.inputs, [], self.budget)
        self.relaxations = [relaxation]
        layers[0] = self.inputs.bounded(layers[0])
        for k in range(len(layers) - 1):
            if not self.budget.left:
                break
            if steps and (k or self.inputs.has_knapsack):
                layers[k] = _descended(relaxation, layers[k], steps)
                layers[k] = self._branched(relaxation, layers[k], effort)
            if (layers[k].lower > layers[k].upper).any():
                return False
            layers[k + 1] = layers[k + 1].after(*layers[k].outputs)
            layers[k], layers[k + 1] = settled(layers[k], layers[k + 1])
            self.relaxations.append(relaxation := relaxation.then(layers[k].straightened()))
        return True

    def _branched(
        self, relaxation: NetworkRelaxation, layer: NeuronLayer, effort: float
    ) -> NeuronLayer:
        """Trees grow in groups that take little memory."""
        allowances = layer.worth * effort / (relaxation.work * STEPS)
        wanted = np.argwhere((allowances >= FEWEST_NODES) & layer.is_undecided[:, None])
        memory = np.cumsum(allowances[tuple(wanted.T)]) * relaxation.root.nbytes
        for group in np.split(wanted, np.flatnonzero(np.diff(memory // GROUP_MEMORY)) + 1):
            neurons, sides = group[layer.is_undecided[group[:, 0]]].T
            if len(neurons) and self.budget.left:
                aims = relaxation.aims(layer, neurons, signs := 2.0 * sides - 1)
                forest = SplitForest(relaxation, aims, np.zeros(len(neurons)), STEPS)
                while forest.wave(allowances[neurons, sides]):
                    pass
                self._nodes += int(forest.spent.sum())
                layer = _with_bounds(layer, neurons, signs, forest.bounds())
        return layer

    def weigh(self, weights: Floats) -> float:
        """Set each bound's worth, for that mix of the aims. Returns their own, on that scale.

        Twice the nodes lower a bound by about its best split's score, and the chain rule says what
        that does to the aims. Effort in proportion to the product gains the most.
        """
        rates = [np.zeros((len(layer.bias), 2)) for layer in self.layers]
        rates[-1][:, 1] = weights
        gains = [0 * rate for rate in rates]
        for k in range(len(rates) - 1, 0, -1):
            if k < len(rates) - 1:
                rates[k][~self.layers[k].is_undecided] = 0.0
            self._pass_back(k, rates, gains[k])
        total = sum(gain.sum() for gain in gains[:-1]) or 1e-300
        for k, gain in enumerate(gains[:-1]):
            self.layers[k] = replace(self.layers[k], worth=gain / total)
        return float(gains[-1].sum() / total)

    def _pass_back(self, k: int, rates: list[Floats], gains: Floats) -> None:
        """Add to the rates at which earlier bounds move the aims, by way of those of layer k."""
        relaxation, (neurons, sides) = self.relaxations[k], np.nonzero(rates[k])
        if not len(relaxation.root) or not len(neurons):
            return
        aims = relaxation.aims(self.layers[k], neurons, 2.0 * sides - 1)
        weights = rates[k][neurons, sides] * aims.scale

        def task(part: slice) -> Floats:
            done = relaxation.descend(aims, np.arange(len(neurons))[part], None, STEPS)
            best = np.fmax(split_scores(relaxation, done).max(axis=1), 0)
            gains[neurons[part], sides[part]] = weights[part] * best
            below, above = -done.nodes[..., LOWER], done.nodes[..., UPPER]
            share = np.clip((done.found[MEAN] + below) / (above + below + 1e-20), 0, 1)
            pull = np.maximum(done.found[GAIN], 0) / (above + below + 1e-20)
            by_lower = pull * above * (1 - share) + np.maximum(done.nodes[..., PRICE], 0)
            by_upper = pull * below * share - np.minimum(done.nodes[..., PRICE], 0)
            return np.column_stack([weights[part] @ by_lower, weights[part] @ by_upper])

        moved = sum(
            relaxation.in_tasks(task, len(neurons), STEPS), np.zeros((len(relaxation.root), 2))
        )
        for rate, layer in zip(rates, relaxation.layers, strict=False):
            own, moved = np.split(moved, [layer.n_open])
            rate[: layer.n_open] += np.fmax(own, 0) / layer.frame.unit[: layer.n_open, None]


def _descended(relaxation: NetworkRelaxation, layer: NeuronLayer, steps: int) -> NeuronLayer:
    """Upper bounds go first, since a neuron that is never active needs no other."""
    for sign in 1.0, -1.0:
        neurons = np.flatnonzero(layer.is_undecided | ~layer.is_relu)
        signs = np.full(len(neurons), sign)
        layer = _with_bounds(
            layer, neurons, signs, _root_bounds(relaxation, layer, neurons, signs, steps)
        )
    return layer


def _root_bounds(
    relaxation: NetworkRelaxation, layer: NeuronLayer, neurons: Ints, signs: Floats, steps: int
) -> Floats:
    aims, bounds = relaxation.aims(layer, neurons, signs), np.full(len(neurons), np.inf)
    steps = steps if len(relaxation.root) else 1

    def task(part: slice) -> None:
        bounds[part] = relaxation.descend(aims, np.arange(len(neurons))[part], None, steps).bound

    relaxation.in_tasks(task, len(neurons), steps)
    return bounds


def _with_bounds(layer: NeuronLayer, neurons: Ints, signs: Floats, bounds: Floats) -> NeuronLayer:
    ends = np.full((2, len(layer.bias)), np.inf)
    ends[(signs > 0).astype(int), neurons] = bounds
    return layer.within(-ends[0], ends[1])
