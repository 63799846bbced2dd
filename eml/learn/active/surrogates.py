"""Small networks for a simulator's outputs, fitted by Levenberg-Marquardt.

A loop refits after every run, on a few hundred rows at most. At that size a second-order method
converges in tens of steps, and in a few when it starts from the last fit.
"""

from dataclasses import dataclass

import numpy as np

from eml.predictors import Activation, Affine, Curve, Predictor, fuse
from eml.predictors.arrays import Floats
from eml.predictors.curves import SHAPES

_STEPS = {"fresh": 60, "warm": 12}
_LEAST_GAIN = 1e-3  # a step that lowers the loss by a smaller share is the last


def fit_surrogate(
    X: Floats,
    y: Floats,
    size: int,
    weights: Floats | None = None,
    start: Predictor | None = None,
    curve: Curve = Curve.RELU,
    seed: int = 0,
    decay: float = 3e-3,
) -> Predictor:
    """A network with one hidden layer of `size` neurons, or a linear model for size 0.

    `weights` say how much each row matters. `start` is an earlier fit of the same size. `decay`
    weighs the squared parameters against the squared errors, both standardised.
    """
    root = np.ones(len(y)) if weights is None else np.sqrt(weights / weights.max())
    (centre, unit), (level, spread) = _moments(X, root**2), _moments(y, root**2)
    rows, target = np.column_stack([(X - centre) / unit, np.ones(len(y))]), (y - level) / spread
    if not size or not np.ptp(y):
        line = np.linalg.lstsq(rows * root[:, None], target * root, rcond=1e-8)[0]
        layers: list[Affine | Activation] = [Affine(line[None, :-1], line[-1:])]
    else:
        network = _Network(rows, target, root, size, curve, decay)
        if start is not None and len(start.stages) == 3:
            first, _, last = start.stages
            assert isinstance(first, Affine)
            assert isinstance(last, Affine)
            inner = np.column_stack([first.weights * unit, first(centre[None])[0]])
            known = np.concatenate(
                [inner.ravel(), last.weights[0] / spread, (last.bias - level) / spread]
            )
            layers = network.layers(network.descend(known, _STEPS["warm"]))
        else:
            layers = network.layers(network.descend(network.random(seed), _STEPS["fresh"]))
    scaling = Affine(np.diag(1 / unit), -centre / unit)
    return Predictor.of(*fuse([scaling, *layers, Affine(np.array([[spread]]), np.array([level]))]))


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and deviation, so that a fit to nearby rows is made at their scale."""
    mean = np.average(values, 0, weights)
    deviation = np.sqrt(np.average((values - mean) ** 2, 0, weights))
    return mean, np.where(np.ptp(values, axis=0) > 0, deviation, 1.0)


def through(model: Predictor, x: Floats, y: float) -> Predictor:
    """The model, shifted to predict exactly y at x."""
    return model.then(Affine(np.ones((1, 1)), y - model.predict(x)))


@dataclass(frozen=True)
class _Network:
    """Parameters are flat: each hidden neuron's weights and bias, then the output's."""

    rows: Floats  # standardised, with a column of ones
    target: Floats
    root: Floats  # of the rows' weights
    size: int
    curve: Curve
    decay: float

    def random(self, seed: int) -> Floats:
        rng, width = np.random.default_rng(seed), self.rows.shape[1]
        inner = rng.normal(0, width**-0.5, self.size * width)
        return np.concatenate([inner, rng.normal(0, 0.3, self.size), [0.0]])

    def layers(self, parameters: Floats) -> list[Affine | Activation]:
        inner, outer = self._split(parameters)
        hidden = Affine(inner[:, :-1], inner[:, -1]), Activation.of(self.curve, self.size)
        return [*hidden, Affine(outer[None], parameters[-1:])]

    def descend(self, parameters: Floats, steps: int) -> Floats:
        damping, identity = 1.0, np.eye(len(parameters))
        loss, errors, jacobian = *self._loss(parameters), None
        for _ in range(steps):
            if jacobian is None:
                jacobian = self._jacobian(parameters)
                curvature = jacobian.T @ jacobian
                gradient = jacobian.T @ errors + self.decay * parameters
            damped = curvature + (damping + self.decay) * identity
            trial = parameters - np.linalg.solve(damped, gradient)
            trial_loss, trial_errors = self._loss(trial)
            if trial_loss >= loss:
                damping *= 5
                continue
            if damping < 1 and trial_loss > (1 - _LEAST_GAIN) * loss:
                return trial
            parameters, loss, errors, jacobian = trial, trial_loss, trial_errors, None
            damping /= 3
        return parameters

    def _split(self, parameters: Floats) -> tuple[Floats, Floats]:
        return parameters[: -self.size - 1].reshape(self.size, -1), parameters[-self.size - 1 : -1]

    def _loss(self, parameters: Floats) -> tuple[float, Floats]:
        inner, outer = self._split(parameters)
        predicted = SHAPES[self.curve].value(self.rows @ inner.T) @ outer + parameters[-1]
        errors = self.root * (predicted - self.target)
        return float(errors @ errors + self.decay * parameters @ parameters), errors

    def _jacobian(self, parameters: Floats) -> Floats:
        (inner, outer), shape = self._split(parameters), SHAPES[self.curve]
        before = self.rows @ inner.T
        by_inner = (shape.slope(before) * outer)[:, :, None] * self.rows[:, None]
        parts = by_inner.reshape(len(before), -1), shape.value(before), np.ones(len(before))
        return np.column_stack(parts) * self.root[:, None]
