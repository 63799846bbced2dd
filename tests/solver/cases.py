"""Small seeded problems of every shape, with a reference optimum from enumeration or the MILP."""

from itertools import product

import highspy
import numpy as np

import eml
from eml.predictors import Activation, Affine, Argmax, Curve, Predictor, Softmax
from eml.testing.models import layers, one_hot, trees

SHAPES = [
    "limit",
    "band",
    "two",
    "budgets",
    "own_rows",
    "scenarios",
    "overlap",
    "chain",
    "others",
    "worst",
]


def random_model(rng, kind, n):
    stages = {
        "relu": lambda: layers(rng, [n, 6, 4, 1]),
        "tanh": lambda: layers(rng, [n, 4, 1], Curve.TANH),
        "trees": lambda: [trees(rng, n, 5)],
        "linked_trees": lambda: [trees(rng, n, 4), Activation.of(Curve.SIGMOID, 1)],
        "tree_label": lambda: [trees(rng, n, 3, n_outputs=3), Argmax([0, 1, 2])],
        "network_label": lambda: [*layers(rng, [n, 5, 3]), Argmax([0, 1, 2])],
        "softmax": lambda: [*layers(rng, [n, 4, 3]), Softmax(3), Affine([[0, 1, 0]], [0])],
        "one_hot_trees": lambda: [one_hot(), trees(rng, 5, thresholds=[-0.7, 0.5, 0.6])],
        "one_hot_network": lambda: [one_hot(), *layers(rng, [5, 4, 1])],
    }[kind]()
    return Predictor.of(*stages)


class Case:
    """A problem that can be written to HiGHS, and evaluated at any values of its decisions.

    Every term is a pair: an expression of the host, and its values at all points of a grid.
    """

    def __init__(self, shape, kind, n, integer, seed, encoding="auto"):
        self.rng, self.kind, self.n, self.encoding = np.random.default_rng(seed), kind, n, encoding
        self.host = highspy.Highs()
        self.host.silent()
        count = {"budgets": 2 * n, "own_rows": 2 * n, "overlap": 2 * n - 1, "chain": n + 1}.get(
            shape, n
        )
        reach = 2 if count < 7 else 1
        self.is_exact = integer
        grid = np.array(list(product(range(-reach, reach + 1), repeat=count)), float)
        self.points = grid if integer else self.rng.uniform(-reach, reach, (4000, count))
        add = self.host.addIntegral if integer else self.host.addVariable
        self.x = [(add(-reach, reach), column) for column in self.points.T]
        self.feasible = np.ones(len(self.points), bool)
        expression, self.values = getattr(self, shape)()
        self.host.setObjective(expression + 3, highspy.ObjSense.kMaximize)
        self.best = (self.values + 3).max(where=self.feasible, initial=-np.inf)

    def predict(self, inputs, model=None):
        model = model or random_model(self.rng, self.kind, self.n)
        entries, columns = zip(*inputs, strict=True)
        embedding = eml.embed(self.host, model, list(entries), encoding=self.encoding)
        return embedding.outputs[0], model.predict(np.column_stack(columns))

    def sum(self, terms, weights=None):
        weights = self.rng.normal(size=len(terms)).round(2) if weights is None else weights
        weights = np.broadcast_to(weights, len(terms)).tolist()
        return tuple(
            sum(w * term[k] for w, term in zip(weights, terms, strict=True)) for k in (0, 1)
        )

    def require(self, term, low=None, high=None):
        """The ends are quantiles of the term, moved off any value that it takes."""
        if low is not None:
            end = float(np.quantile(term[1], low)) - 1e-3
            self.host.addConstr(term[0] >= end)
            self.feasible &= term[1] >= end
        if high is not None:
            end = float(np.quantile(term[1], high)) + 1e-3
            self.host.addConstr(term[0] <= end)
            self.feasible &= term[1] <= end

    def limit(self):
        self.require(self.predict(self.x), low=0.9)
        return self.sum(self.x)

    def band(self):
        self.require(self.predict(self.x), low=0.4, high=0.5)
        self.require(self.sum(self.x), high=0.6)
        return self.sum(self.x)

    def two(self):
        self.require(self.predict(self.x), high=0.2)
        return self.sum([self.predict(self.x)], 1.0)

    def budgets(self):
        n = self.n
        for j in range(2):
            self.require(self.sum([self.x[j], self.x[n + j]], 1.0), high=0.3)
        return self.sum([self.predict(self.x[:n]), self.predict(self.x[n:])], 1.0)

    def own_rows(self):
        first, second = self.x[: self.n], self.x[self.n :]
        outputs = [self.predict(first), self.predict(second)]
        self.require(self.sum(first), high=0.5)
        self.require(self.sum([*second, outputs[1]]), low=0.4)
        self.require(self.sum(outputs, 1.0), low=0.6)
        return self.sum(self.x)

    def scenarios(self):
        model, ones = random_model(self.rng, self.kind, self.n), np.ones(len(self.points))
        outputs = [self.predict([(c, c * ones), *self.x[1:]], model) for c in (-1.0, 0.0, 0.6, 2.0)]
        return self.sum([*outputs, *self.x], [0.25] * 4 + [0.1] * self.n)

    def overlap(self):
        return self.sum([self.predict(self.x[: self.n]), self.predict(self.x[self.n - 1 :])])

    def chain(self):
        state = self.predict(self.x[: self.n])
        self.require(state, high=0.8)
        return self.sum([state, self.predict([state, *self.x[2:]])], [0.3, 1.0])

    def others(self):
        """An absolute deviation, and a fixed charge for raising the first input above zero."""
        host, (y, predicted), (x, given) = self.host, self.predict(self.x), self.x[0]
        deviation, charged = (
            host.addVariable(),
            host.addBinary() if self.rng.random() < 0.5 else 1.0,
        )
        host.addConstrs(deviation >= self.x[1][0] - 0.3, deviation >= 0.3 - self.x[1][0])
        host.addConstr(x - 2 * charged <= 0)
        charge = (given > 0) | isinstance(charged, float)
        return y - 0.5 * deviation - 0.2 * charged, predicted - 0.5 * abs(
            self.x[1][1] - 0.3
        ) - 0.2 * charge

    def worst(self):
        """The least of two predictions, as a variable with no bounds of its own."""
        least, outputs = self.host.addVariable(-np.inf), [self.predict(self.x) for _ in range(2)]
        for output, _ in outputs:
            self.host.addConstr(least <= output)
        return 1.0 * least, np.minimum(outputs[0][1], outputs[1][1])
