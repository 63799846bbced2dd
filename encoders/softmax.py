"""Softmax as network layers whose slopes never exceed 1, so that errors cannot grow.

p_i = sigmoid(-log Σ_{j≠i} exp(z_j - z_i)), and log(e^a + e^b) = b + softplus(a - b).
"""

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Activation, Affine, Argmax, Curve, Softmax, Stage, Trees, fuse
from eml.predictors.stages import without_idle_neurons

MAX_CLASSES = 32


def without_softmax(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    rewritten: list[Stage] = []
    for stage, following in zip(stages, (*stages[1:], None), strict=False):
        if not isinstance(stage, Softmax):
            rewritten.append(stage)
        elif not isinstance(following, Argmax):  # softmax keeps the order of the scores
            rewritten += _layers(stage.n_inputs)
    return fuse(rewritten)


def as_layers(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    """A network's softmax as neurons, which the search takes. Other models stay as they are."""
    widest = max((s.n_inputs for s in stages if isinstance(s, Softmax)), default=0)
    if not 0 < widest <= MAX_CLASSES or any(isinstance(stage, Trees) for stage in stages):
        return stages
    return without_idle_neurons(without_softmax(stages))


def _layers(k: int) -> list[Stage]:
    if k > MAX_CLASSES:
        raise UnsupportedError(
            f"A softmax over {k} classes is past the limit of {MAX_CLASSES}. "
            'Use output="label", or embed the scores before the softmax.'
        )
    if k == 1:
        return [Affine(np.zeros((1, 1)), np.ones(1))]

    def for_each_class(block: np.ndarray) -> Affine:
        return Affine(np.kron(np.eye(k), block), np.zeros(k * len(block)))

    own, other = np.nonzero(1 - np.eye(k))
    layers: list[Stage] = [Affine(np.eye(k)[other] - np.eye(k)[own], np.zeros(len(own)))]
    terms = k - 1
    while terms > 1:
        pairs, left = terms // 2, terms - terms // 2
        # Term i pairs with term i + left; an odd one out just passes through.
        differences = np.eye(terms)[left:] - np.eye(terms)[:pairs]
        layers += [
            for_each_class(np.vstack([np.eye(terms)[:left], differences])),
            Activation(np.tile([Curve.IDENTITY] * left + [Curve.SOFTPLUS] * pairs, k)),
            for_each_class(np.hstack([np.eye(left), np.eye(left)[:, :pairs]])),
        ]
        terms = left
    return [*layers, for_each_class(-np.eye(1)), Activation.of(Curve.SIGMOID, k)]
