"""Exact bounds and enclosing planes for a ReLU network, from the vertices of its linear regions.

A linear function of the inputs and the neurons peaks at a vertex, so one product with the vertices
proves a plane. A plane around the whole graph stops helping once a solver has branched. So each
*half*, the part of the box where one neuron is on or where it is off, gets a plane of its own. And
every plane is lifted: in each half it drops as far as the vertices allow. With binaries t,

    ±y  <=  λ·x + μ·t + c.
"""

from collections.abc import Sequence

import numpy as np

from eml.bounds.chain import undecided
from eml.bounds.hull import Planes, covering_slopes, slopes_at
from eml.bounds.interval import Interval
from eml.predictors import Activation, Stage
from eml.predictors.arrays import Bools, Floats

_SAMPLE = 1000  # vertices that choose the slopes; all of them prove the limits
_NEAREST = 1000  # about as many vertices as a lift looks at one by one
_NEURONS, _LIFTS = 48, 16  # at most: with planes of their own, and in one plane
_NEGLIGIBLE = 2e-3  # of the output's range: a smaller coefficient only makes a row denser
_ROUNDING, _KINK = 1e-9, 1e-7  # of a value's magnitude


def values_at(stages: Sequence[Stage], points: Floats) -> list[Floats]:
    """The inputs of every stage, and the outputs."""
    values = [points]
    for stage in stages:
        values.append(stage(values[-1]))
    return values


def exact_spans(
    stages: Sequence[Stage], values: Sequence[Floats], known: Sequence[Interval]
) -> list[Interval]:
    """Narrow one row's bounds to the ranges of the values at the vertices."""
    spans = [known[0]]
    for stage, own, span in zip(stages, values[1:], known[1:], strict=True):
        if isinstance(stage, Activation):  # a neuron that is always off must be exactly constant
            spans.append(Interval(*stage(np.array(spans[-1]))))
        else:
            exact = Interval(own.min(axis=0), own.max(axis=0))
            spans.append(span.within(exact.widened(_ROUNDING * span.magnitude)))
    return spans


def planes_around(
    stages: Sequence[Stage],
    values: Sequence[Floats],
    spans: Sequence[Interval],
    count: int,
    lifted: bool,
) -> Planes:
    """`count` planes on each side of each output, and if `lifted`, those for the neurons too."""
    box, outputs, rng = spans[0], values[-1], np.random.default_rng(0)
    width = np.where(box.lower < box.upper, box.width, np.inf)
    x, k = np.asfortranarray((values[0] - box.lower) / width), outputs.shape[1]
    phases = _phases(stages, values, spans)
    most_even = np.argsort(-phases.sum(axis=2).min(axis=0), kind="stable")
    neurons = most_even[: _NEURONS if lifted else 0]
    halves = phases[:, neurons].reshape(-1, len(x))
    found = []
    for side in np.vstack([np.eye(k), -np.eye(k)]):
        size = float(np.ptp(outputs @ side)) or 1.0
        y = outputs @ side / size
        for own, slope in _slopes(x, y, halves if k == 1 else halves[:0], count, rng):
            top, drops = _lift(y - x @ slope, halves, own)
            when_off, when_on = drops.reshape(2, -1)
            switches = np.bincount(neurons, when_off - when_on, phases.shape[1])
            limit = top - when_off.sum() - (slope / width) @ box.lower
            found.append((side, size * slope / width, size * limit, size * switches))
    planes = Planes(*map(np.array, zip(*found, strict=True)))
    return planes if lifted else planes._replace(switches=None)


def _phases(stages: Sequence[Stage], values: Sequence[Floats], spans: Sequence[Interval]) -> Bools:
    """[t, neuron, vertex]: whether an open neuron's binary can be t there. On its kink, both."""
    phases = []
    for stage, own, span in zip(stages, values, spans, strict=False):
        if isinstance(stage, Activation):
            kink = _KINK * span.magnitude
            both = np.array([(own <= kink).T, (own >= -kink).T])
            phases.append(both[:, undecided(stage, span)])
    return np.concatenate(phases, axis=1)


def _slopes(
    x: Floats, y: Floats, halves: Bools, count: int, rng: np.random.Generator
) -> list[tuple[int | None, Floats]]:
    """The hull's slope at the middle of each half, with its number; then slopes for the whole."""
    sample = rng.permutation(len(x))[:_SAMPLE]
    x, y, among = x[sample], y[sample], halves[:, sample]
    seen = np.flatnonzero(among.any(axis=1))
    middles = among[seen] @ x / among[seen].sum(axis=1, keepdims=True)
    whole = np.unique(covering_slopes(x, y, count, rng), axis=0)
    slopes = np.vstack([slopes_at(middles, x, y, among[seen]), whole])
    slopes[np.abs(slopes) < _NEGLIGIBLE] = 0
    return list(zip([*seen.tolist(), *[None] * len(whole)], slopes, strict=True))


def _lift(heights: Floats, halves: Bools, own: int | None) -> tuple[float, Floats]:
    """The greatest height, and how far it drops in each half of the vertices, its own first.

    A plane can drop in a half by the least slack of the vertices there, which uses that slack up.
    """
    top, drops = heights.max(), np.zeros(len(halves))
    slack = top - heights
    if own is not None and (drop := slack[halves[own]].min()) > _NEGLIGIBLE:
        drops[own] = drop
        slack -= drop * halves[own]
    # One stand-in, which lies in every half, takes the place of the vertices with much slack.
    few = np.sort(slack[:: len(slack) // _NEAREST + 1])
    far = few[min(len(few) * _NEAREST // len(slack), len(few) - 1)]
    near = np.flatnonzero(slack < far)
    slack, members = np.append(slack[near], far), np.ones((len(halves), len(near) + 1), bool)
    members[:, :-1] = halves[:, near]
    outside = np.where(members, 0.0, np.inf)
    for half in np.argsort(-(slack + outside).min(axis=1))[:_LIFTS]:
        if (drop := (slack + outside[half]).min()) > _NEGLIGIBLE:
            drops[half] += drop
            slack -= drop * members[half]
    return top, drops
