"""Good points without any bounding: projected gradient ascent from many starts at once."""

from collections.abc import Callable, Sequence

import numpy as np

from eml.predictors import Activation, Affine, Curve, OneHot, evaluate
from eml.predictors.arrays import Bools, Floats
from eml.predictors.curves import SHAPES
from eml.search.networks.inputs import InputColumns
from eml.search.networks.network import Layer

SAMPLES_PER_START = 8
MOMENTUM = 0.6
LONGEST_STEP, SHORTEST_STEP = 0.4, 0.004  # as shares of each input's range


class GradientAscent:
    """Climbs in the unit cube. Whole numbers are relaxed until the end; categories stay put."""

    def __init__(self, layers: Sequence[Layer], inputs: InputColumns) -> None:
        self.layers, self.inputs = layers, inputs
        self.width = inputs.upper - inputs.lower
        self.movable = self.width > 0
        if isinstance(first := layers[0], OneHot):
            self.movable[first.source[~np.isnan(first.match)]] = False
        self.stride = np.sqrt(max(1.0, self.movable.sum() / 2))  # half the inputs may move fully
        self.rng = np.random.default_rng(0)

    def climb(
        self, starts: int, steps: int, near: Floats | None, stopped: Callable[[], bool]
    ) -> Floats:
        """Points in the inputs' domains, best first. Rows may be missed."""
        u, strides = self._starts(starts, near)
        velocity = np.zeros_like(u)
        for step in LONGEST_STEP * (SHORTEST_STEP / LONGEST_STEP) ** np.linspace(0, 1, steps):
            if stopped():
                break
            velocity = MOMENTUM * velocity + self._gradient(self._point(u)) * self.width
            free = velocity * (self.movable & (u != (velocity > 0)))
            size = np.sqrt((free**2).sum(axis=1, keepdims=True)) / self.stride + 1e-300
            u += free * (step * strides / size)
            u = self._project(u, self.movable, sweeps=2)
        u = self._rounded(u, self.inputs.discrete)
        u = self._project(u, self.movable & ~self.inputs.discrete, sweeps=30)
        x = self.inputs.rounded(np.clip(self._point(u), self.inputs.lower, self.inputs.upper))
        return x[np.argsort(-evaluate(self.layers, x)[:, 0])]

    def _point(self, u: Floats) -> Floats:
        x = self.inputs.lower + self.width * u
        return x if self.movable.all() else np.where(self.movable, x, self.inputs.rounded(x))

    def _rounded(self, u: Floats, chosen: Bools) -> Floats:
        x = self.inputs.rounded(self.inputs.lower + self.width * u)
        return np.where(chosen, (x - self.inputs.lower) / (self.width + 1e-300), u)

    def _starts(self, count: int, near: Floats | None) -> tuple[Floats, Floats]:
        """Points, and a factor on each one's steps.

        They are the best of a sample of inner points and corners, and copies of `near` that range
        from unchanged with short steps to half redrawn with full ones.
        """
        u = self.rng.random((count * SAMPLES_PER_START, len(self.width)))
        u[::2] = u[::2].round()
        u = self._project(self._rounded(u, ~self.movable), self.movable, sweeps=4)
        u = u[np.argsort(-evaluate(self.layers, self._point(u))[:, 0])[:count]]
        strides = np.ones((count, 1))
        if near is not None:
            strides[::2, 0] = np.geomspace(0.01, 1, len(u[::2]))
            kept = self.rng.random(u[::2].shape) > strides[::2] / 2
            u[::2] = np.where(kept, (near - self.inputs.lower) / (self.width + 1e-300), u[::2])
        return u, strides

    def _gradient(self, x: Floats) -> Floats:
        slopes: list[Floats | Bools] = []
        for layer in self.layers:
            if isinstance(layer, Affine):
                slopes.append(layer.weights)
                x = x @ layer.weights.T + layer.bias
            elif isinstance(layer, OneHot):
                slopes.append(np.eye(layer.n_inputs)[layer.source] * np.isnan(layer.match)[:, None])
                x = layer(x)
            else:
                x, slope = _with_slopes(layer, x)
                slopes.append(slope)
        gradient = np.ones_like(x)
        for layer, slope in zip(self.layers[::-1], slopes[::-1], strict=True):
            gradient = gradient * slope if isinstance(layer, Activation) else gradient @ slope
        return np.where(np.isfinite(gradient), gradient, 0.0)

    def _project(self, u: Floats, moving: Bools, sweeps: int) -> Floats:
        """Clip to the cube, and step towards the side constraints that each point misses."""
        inputs, u = self.inputs, np.minimum(np.maximum(u, 0.0), 1.0)
        for _ in range(sweeps if len(inputs.rows) else 0):
            sums = self._point(u) @ inputs.rows.T
            misses = np.clip(sums, inputs.row_lower, inputs.row_upper) - sums
            if not misses.any():
                break
            normals = inputs.rows * (self.width * moving)
            shares = misses / ((normals**2).sum(axis=1) + 1e-300) * normals.any(axis=1)
            move = shares @ normals
            move *= u != (move > 0)
            length = (shares * misses).sum(axis=1) / ((move**2).sum(axis=1) + 1e-300)
            u = np.clip(u + np.minimum(length, 1e6)[:, None] * move, 0, 1)
        return u


def _with_slopes(layer: Activation, z: Floats) -> tuple[Floats, Floats | Bools]:
    if (layer.curves == Curve.RELU).all():
        return np.maximum(z, 0.0), z > 0
    slopes = np.ones_like(z)
    for curve, neurons in layer.groups():
        slopes[:, neurons] = SHAPES[curve].slope(z[:, neurons])
    return layer(z), slopes
