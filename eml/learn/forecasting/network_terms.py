"""Terms added to a network, as further ReLU neurons, so that the whole stays a network."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from eml.learn.forecasting.ramps import Ramps
from eml.predictors import Activation, Affine, Curve, OneHot, Stage, evaluate, fuse
from eml.predictors.arrays import Floats, Ints

Layers = tuple[Stage, ...]

_RADII = 0.01, 0.25  # the least and the most of a tent, in standard deviations of the inputs
_KNOTS = slice(None, None, 10)  # of a ramp's points


class DurationNetwork(NamedTuple):
    """The stages that fill gaps, spread categories out and take logarithms; and the layers."""

    front: Layers
    body: Layers

    @classmethod
    def of(cls, stages: Layers) -> Self:
        def is_front(stage: Stage) -> bool:
            if isinstance(stage, Activation):
                return Curve.LOG in stage.curves
            return not isinstance(stage, Affine)

        cut = 1 + max(place for place, stage in enumerate(stages) if is_front(stage))
        return cls(stages[:cut], stages[cut:])

    def with_lookup(self, x: Floats, amounts: Floats) -> Layers:
        """A tent around each row with an amount, which reaches half way to the nearest other."""
        inputs = evaluate(self.front, x)
        is_flag = np.isin(inputs, (0, 1)).all(axis=0)
        scale = 1 / np.where(is_flag | (np.ptp(inputs, axis=0) == 0), 1, inputs.std(axis=0))
        chosen = np.flatnonzero(amounts)
        centres = inputs[chosen] * scale
        distances = cdist(centres, inputs * scale, "cityblock")
        radii = np.where(distances > 0, distances / 2, np.inf).min(axis=1).clip(*_RADII)[:, None]
        overlap = (1 - distances[:, chosen] / radii).clip(0).sum(axis=0)
        # The distance is a sum of |t| = 2 relu(t) - t, and for a flag it is linear.
        rows, columns = np.nonzero(np.broadcast_to(~is_flag, centres.shape))
        kinks, kink = np.unique([columns, centres[rows, columns]], axis=1, return_inverse=True)
        uses = np.zeros((len(chosen), kinks.shape[1]))
        uses[rows, kink.ravel()] = 2
        slopes = np.hstack([uses, np.where(is_flag, 1 - 2 * centres, -1)])
        scaling = np.diag(scale)
        return self._plus(
            Affine(
                np.vstack([scaling[kinks[0].astype(int)], scaling]),
                np.append(-kinks[1], 0 * scale),
            ),
            Activation(np.repeat([Curve.RELU, Curve.IDENTITY], [kinks.shape[1], len(scale)])),
            Affine(-slopes / radii, 1 - centres.sum(axis=1) / radii[:, 0]),
            Activation.of(Curve.RELU, len(chosen)),
            Affine((amounts[chosen] / overlap)[None], np.zeros(1)),
        )

    def with_ramps(self, ramps: Ramps) -> Layers:
        """A hinge at each knot of each curve, which the other labels push below zero."""
        sizes, rises = ramps.sizes[:, _KNOTS], ramps.rises[:, _KNOTS]
        places = np.concatenate([*map(self._places, ramps.columns)])
        knots = np.array([*map(self._inputs, ramps.columns, sizes)])
        knots = knots[np.arange(len(places)), :, places]
        # Divided by its span, no hinge's input passes 1, which a flag then cancels.
        spans = np.array([[np.ptp(knots[places == place])] for place in places])
        heights = np.column_stack([0 * rises[:, 0], rises[:, 1:]])
        bends = np.diff(np.diff(heights) / np.diff(knots), prepend=0, append=0) * spans
        weights, bias = np.eye(self.body[0].n_inputs)[places] / spans, -knots / spans
        if ramps.label is not None:
            flags = self._places(ramps.label)[ramps.codes.astype(int)]
            weights[0, flags], weights[1 + np.arange(len(flags)), flags] = -1, 1
            bias[1:] -= 1
        stages = self._plus(
            Affine(np.repeat(weights, knots.shape[1], axis=0), bias.ravel()),
            Activation.of(Curve.RELU, knots.size),
            Affine(bends.reshape(1, -1), np.zeros(1)),
        )
        columns = np.unique(ramps.columns).tolist()
        limits = np.array([sizes[ramps.columns == column].max() for column in columns])
        return self.of(stages).levelled_off(columns, limits)

    def with_offset_for_new_labels(self, column: int, amount: float) -> Layers:
        weights = np.zeros((1, self.body[0].n_inputs))
        weights[0, self._places(column)] = -amount
        return self._plus(Affine(weights, np.array([amount])))

    def levelled_off(self, columns: list[int], limits: Floats) -> Layers:
        """The network, with each of these inputs counting as no more than its limit."""
        places = np.concatenate([self._places(column) for column in columns])
        tops = np.array([*map(self._inputs, columns, limits[:, None])])[:, 0]
        tops = tops[np.arange(len(places)), places]
        same = np.eye(self.body[0].n_inputs)
        excess = (
            Affine(np.vstack([same, same[places]]), np.append(np.zeros(len(same)), -tops)),
            Activation(np.repeat([Curve.IDENTITY, Curve.RELU], [len(same), len(places)])),
            Affine(np.hstack([same, -same[:, places]]), np.zeros(len(same))),
        )
        return self.front + fuse(excess + self.body)

    def _places(self, column: int) -> Ints:
        """Where one of the model's inputs stands among those of the first layer."""
        spread = [stage.source for stage in self.front if isinstance(stage, OneHot)]
        return np.flatnonzero(spread[0] == column) if spread else np.array([column])

    def _inputs(self, column: int, values: Floats) -> Floats:
        x = np.zeros((len(values), self.front[0].n_inputs))
        x[:, column] = values
        return evaluate(self.front, x)

    def _plus(self, *term: Stage) -> Layers:
        """The sum with a second network on the same inputs, layer beside layer."""
        idle = Activation.of(Curve.IDENTITY, 1), Affine(np.ones((1, 1)), np.zeros(1))
        depth = max(len(self.body), len(term))
        ours, theirs = (part + idle * ((depth - len(part)) // 2) for part in (self.body, term))
        layers: list[Stage] = []
        for one, other in zip(ours, theirs, strict=True):
            if isinstance(one, Affine) and isinstance(other, Affine):
                join = block_diag if layers else lambda *parts: np.vstack(parts)
                layers.append(
                    Affine(join(one.weights, other.weights), np.append(one.bias, other.bias))
                )
            else:
                assert isinstance(one, Activation)
                assert isinstance(other, Activation)
                layers.append(Activation(np.append(one.curves, other.curves)))
        return self.front + fuse((*layers, Affine(np.ones((1, 2)), np.zeros(1))))
