"""Several networks on shared inputs as one, and layers that take the least of their outputs."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from eml.encoders.softmax import as_layers
from eml.predictors import Activation, Affine, Curve, OneHot, Stage, fuse
from eml.predictors.arrays import Floats
from eml.search.networks.network import CURVES
from eml.solver.joint import Score, one_hot_first

Layers = list[tuple[Affine, Activation]]


def side_by_side(scores: Sequence[Score], n: int) -> tuple[Stage, ...] | None:
    """Stages from `n` inputs to those inputs and the scores. None unless all are networks."""
    shared: dict[tuple[int, ...], list[int]] = {}
    for k, score in enumerate(scores):
        shared.setdefault((id(score.front), *map(id, score.core)), []).append(k)
    copy = OneHot(n, np.arange(n), np.full(n, np.nan))
    chains, tests = [[_idle(n)]], [copy]
    for members in shared.values():
        front, core, test = scores[members[0]].front, scores[members[0]].core, copy
        if core and isinstance(core[0], OneHot):
            (test, front), core = one_hot_first(front, core[0]), core[1:]
        heads = [scores[k].head for k in members]
        head = Affine(np.vstack([h.weights for h in heads]), np.hstack([h.bias for h in heads]))
        if (layers := _layers((front, *core, head))) is None:
            return None
        chains.append(layers)
        tests.append(test)
    source, match = (np.hstack([getattr(t, name) for t in tests]) for name in ("source", "match"))
    is_plain = np.isnan(match).all()
    stages: list[Stage] = [_linear([np.eye(n)[source]]) if is_plain else OneHot(n, source, match)]
    for depth in range(max(map(len, chains))):
        level = [c[depth] if depth < len(c) else _idle(c[-1][0].n_outputs) for c in chains]
        weights = linalg.block_diag(*(affine.weights for affine, _ in level))
        stages.append(Affine(weights, np.hstack([affine.bias for affine, _ in level])))
        stages.append(Activation(np.hstack([activation.curves for _, activation in level])))
    order = np.argsort([*range(-n, 0), *(k for members in shared.values() for k in members)])
    return fuse((*stages, _linear([np.eye(len(order))[order]])))


def _layers(stages: tuple[Stage, ...]) -> Layers | None:
    layers: Layers = []
    for stage in as_layers(stages):
        if isinstance(stage, Affine):
            layers.append((stage, _idle(stage.n_outputs)[1]))
        elif not (isinstance(stage, Activation) and CURVES.issuperset(stage.curves.tolist())):
            return None
        elif layers[-1][1].curves.any():
            layers.append((_idle(stage.n_inputs)[0], stage))
        else:
            layers[-1] = layers[-1][0], stage
    return layers


def _idle(width: int) -> tuple[Affine, Activation]:
    return _linear([np.eye(width)]), Activation.of(Curve.IDENTITY, width)


def sum_of_least(sizes: list[int]) -> list[Stage]:
    """Layers that add up the least value of each group, by min(a, b) = a - relu(a - b)."""
    stages: list[Stage] = []
    while max(sizes) > 1:
        splits, joins, curves = [], [], []
        for size in sizes:
            pairs, left, eye = size // 2, size - size // 2, np.eye(size)
            splits.append(np.vstack([eye[:left], eye[:pairs] - eye[left:]]))
            joins.append(np.hstack([np.eye(left), -np.eye(left, pairs)]))
            curves += [Curve.IDENTITY] * left + [Curve.RELU] * pairs
        stages += [_linear(splits), Activation(np.array(curves)), _linear(joins)]
        sizes = [size - size // 2 for size in sizes]
    return [*stages, _linear([np.ones((1, len(sizes)))])]


def _linear(blocks: Sequence[Floats]) -> Affine:
    weights = linalg.block_diag(*blocks)
    return Affine(weights, np.zeros(len(weights)))
