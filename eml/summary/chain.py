"""Markov chains over phases: learning, posteriors and the likeliest path.

A path's weight is Π_t steps[y_(t-1), y_t] · exp(emissions[t, y_t]), where the first task takes
`first[y_0]` in place of a step. Leading axes run several chains at once.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.summary.tasks import UNLABELLED, Order, Tasks

_PSEUDO_COUNT = 2.0  # how many steps' worth of trust the fallback gets


class Chain(NamedTuple):
    first: Floats  # (..., phases)
    steps: Floats  # (..., phases, phases), from row to column

    def weighted(self, weight: float, prior: Floats) -> "Chain":
        """At 0 every task draws its phase from the prior; at 1 this is the chain as learned."""
        rows = (prior * (row / prior) ** weight for row in self)
        return Chain(*(row / row.sum(-1, keepdims=True) for row in rows))


def stacked(chains: list[Chain]) -> Chain:
    return Chain(*map(np.stack, zip(*chains, strict=True)))


def learn_chain(tasks: Tasks, order: Order, phases: int, fallback: Chain | None = None) -> Chain:
    """Count the steps between neighbours that are both labelled."""
    if fallback is None:
        prior = tasks.prior(phases)
        fallback = Chain(prior, (np.eye(phases) + prior) / 2)
    rows = tasks.ordered(order)
    label, opens = tasks.label[rows], np.diff(tasks.unit[rows], prepend=-1) != 0
    known = label != UNLABELLED
    counted = known[:-1] & known[1:] & ~opens[1:]
    first, steps = (_PSEUDO_COUNT * part for part in fallback)
    np.add.at(first, label[opens & known], 1)
    np.add.at(steps, (label[:-1][counted], label[1:][counted]), 1)
    return Chain(first / first.sum(), steps / steps.sum(1, keepdims=True))


def posteriors(emissions: Floats, chain: Chain) -> tuple[Floats, Floats]:
    """Each phase's probability for each task, and the log of the weight of all paths.

    `emissions` is (tasks, ..., phases). Forward-backward, rescaled at each task.
    """
    peaks = emissions.max(-1, keepdims=True)
    likelihoods = np.exp(emissions - peaks)
    shape = np.broadcast_shapes(emissions.shape[1:], chain.first.shape)
    beliefs, scales = np.empty((len(emissions), *shape)), np.empty((len(emissions), *shape[:-1], 1))
    expected = chain.first
    for task, likelihood in enumerate(likelihoods):
        joint = expected * likelihood
        scales[task] = joint.sum(-1, keepdims=True)
        beliefs[task] = joint / scales[task]
        expected = (beliefs[task, ..., None, :] @ chain.steps)[..., 0, :]
    future = np.ones(shape)
    for task in range(len(emissions) - 1, 0, -1):
        future = (chain.steps @ (future * likelihoods[task] / scales[task])[..., None])[..., 0]
        beliefs[task - 1] *= future
    return beliefs, (np.log(scales) + peaks).sum(0)[..., 0]


def viterbi(emissions: Floats, chain: Chain) -> Ints:
    """The path of greatest weight through one chain. `emissions` is (tasks, phases)."""
    into, phases = np.log(chain.steps).T.copy(), np.arange(len(chain.first))
    origins = np.zeros(emissions.shape, np.int16)
    best = np.log(chain.first) + emissions[0]
    for task in range(1, len(emissions)):
        scores = into + best
        origins[task] = origin = scores.argmax(1)
        best = scores[phases, origin] + emissions[task]
    path = np.full(len(emissions), best.argmax())
    for task in range(len(emissions) - 1, 0, -1):
        path[task - 1] = origins[task, path[task]]
    return path


def held_back(path: Ints, beliefs: Floats, threshold: float) -> Ints:
    """The path, changing phase only where the new one is likelier than the old by `threshold`."""
    held = path.copy()
    for task in range(1, len(path)) if threshold else ():
        if beliefs[task, path[task]] - beliefs[task, held[task - 1]] < threshold - 1e-9:
            held[task] = held[task - 1]
    return held


def decode_mixture(emissions: Floats, chains: Chain) -> tuple[Floats, Ints, float]:
    """Posteriors, path and log weight where one of several equally likely models made it all.

    `emissions` is (tasks, models, phases). The path is that of the likeliest model.
    """
    beliefs, evidence = posteriors(emissions, chains)
    best = int(evidence.argmax())
    shares = np.exp(evidence - evidence[best])
    path = viterbi(emissions[:, best], Chain(chains.first[best], chains.steps[best]))
    return shares @ beliefs / shares.sum(), path, float(evidence[best] + np.log(shares.mean()))
