"""Look for good points, by many climbs at once on the network without its dead neurons."""

import numpy as np

from eml.predictors.arrays import Floats, Ints, dense
from eml.search.wide.descent import BIAS, LOWER, UPPER
from eml.search.wide.relaxation import Aims, NetworkRelaxation, Singles

FIRST_STRIDE, LAST_STRIDE = 0.5, 0.01  # of the way to the best corner
BLUR = 0.2  # of a neuron's half range: at first a gradient passes a ReLU that is this far off
MOMENTUM = 0.5


def climb(
    relaxation: NetworkRelaxation,
    aims: Aims,
    which: Ints,
    limits: Singles,
    starts: Singles,
    steps: int,
) -> tuple[Singles, Floats]:
    """Frank-Wolfe steps from each start, on its aim or else on a limit that it breaks.

    `limits` is a root node for each start. Returns each one's best point and about its value there,
    or its last point and -inf if it never met the limits.
    """
    goal = np.ascontiguousarray(dense(aims.gains[which]).T)
    limits = np.where(relaxation.is_relu[:, None], [-np.inf, np.inf], limits[..., [LOWER, UPPER]]).T
    points, best = starts.T.copy(), starts.T.copy()
    values, heading = np.full(len(which), -np.inf), np.zeros_like(points)
    for step, stride in enumerate(np.geomspace(FIRST_STRIDE, LAST_STRIDE, steps).tolist()):
        h, sums, pushes = points, [], []
        for layer in relaxation.layers:
            sums.append(z := layer.matrix @ h + layer.constants[: len(layer.bend), BIAS, None])
            h = np.maximum(z, layer.bend)
        if relaxation.is_relu.all():
            is_feasible = np.ones(len(which), bool)
        else:
            z = np.vstack(
                [z[: layer.n_open] for z, layer in zip(sums, relaxation.layers, strict=True)]
            )
            push = np.maximum(limits[0] - z, 0) - np.maximum(z - limits[1], 0)
            is_feasible = np.abs(push).max(axis=0) < 1e-6
            push *= ~is_feasible / (np.abs(push).max(axis=0) + 1e-20)
            pushes = np.split(push, np.cumsum([layer.n_open for layer in relaxation.layers]))
        reached = np.where(is_feasible, (goal * h).sum(axis=0), -np.inf)
        better = reached >= values
        best[:, better], values[better] = points[:, better], reached[better]
        if step == steps - 1 or not relaxation.budget.left:
            break
        gains, blur = goal * is_feasible, BLUR * max(1 - 2 * step / steps, 1e-6) ** 2
        for k, layer in reversed(list(enumerate(relaxation.layers))):
            gains *= np.clip((sums[k] - layer.bend) * (0.5 / blur) + 0.5, 1e-4, 1)
            if pushes:
                gains[: layer.n_open] += pushes[k]
            gains = layer.matrix.T @ gains
        heading = MOMENTUM * heading + gains / (np.abs(gains).sum(axis=0) + np.float32(1e-30))
        points += stride * (relaxation.inputs.best(heading.T).T - points)
    return best.T, aims.scale[which] * values + aims.offset[which]
