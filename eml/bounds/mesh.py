"""The vertices of a ReLU network's linear regions, on a box with few free inputs.

Start from the box's corners and edges. Each neuron in turn puts a vertex on every edge along which
it changes sign, and joins the new vertices that share a face. A vertex records its side of every
wall so far (the box's faces, then the neurons), with 0 for the walls that it lies on.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eml.bounds.interval import Interval
from eml.predictors import Activation, Curve, Stage, evaluate
from eml.predictors.arrays import Floats, Ints

Signs = NDArray[np.int8]


class Mesh(NamedTuple):
    """The network is linear between any vertices that are on opposite sides of no neuron."""

    points: Floats  # (vertices, inputs)
    outputs: Floats
    signs: Signs  # (vertices, neurons that change sign)
    neurons: list[tuple[int, int]]  # the stage and position of each

    def sides_at(self, stages: Sequence[Stage], point: Floats) -> Floats:
        """1 or -1 for each neuron."""
        values = [evaluate(stages[:position], point[None])[0] for position in range(len(stages))]
        return np.array([1.0 if values[stage][j] > 0 else -1.0 for stage, j in self.neurons])


def mesh_of(stages: Sequence[Stage], box: Interval, limit: int) -> Mesh | None:
    """None past `limit` vertices, or if rounding leaves the regions' faces in doubt."""
    free = np.flatnonzero(box.lower < box.upper)
    corners = np.array(list(product([False, True], repeat=len(free))), bool)
    points = np.tile(box.lower, (len(corners), 1))
    points[:, free] = np.where(corners, box.upper[free], box.lower[free])
    signs = np.hstack([corners, ~corners]).astype(np.int8)
    edges = np.argwhere(np.triu((corners[:, None] != corners).sum(axis=2) == 1))
    n_faces, values, neurons = signs.shape[1], points, []
    for position, stage in enumerate(stages):
        relus = np.flatnonzero(stage.curves == Curve.RELU) if isinstance(stage, Activation) else ()
        for j in relus:
            positive = values[:, j] > 0
            crossed = positive[edges[:, 0]] != positive[edges[:, 1]]
            if not crossed.any():
                continue
            a, b = edges[crossed].T
            along = (values[a, j] / (values[a, j] - values[b, j]))[:, None]
            added, own = len(points) + np.arange(len(a)), np.sign(signs[a] + signs[b])
            if added[-1] >= limit or (joined := _sharing_a_face(own, n_faces)) is None:
                return None
            points, values = (
                np.vstack([v, v[a] + along * (v[b] - v[a])]) for v in (points, values)
            )
            side = np.append(np.where(positive, 1, -1), 0 * added).astype(np.int8)
            signs = np.column_stack([np.vstack([signs, own]), side])
            edges[crossed, 1] = added
            edges = np.vstack([edges, np.column_stack([b, added]), added[joined]])
            neurons.append((position, int(j)))
        values = stage(values)
    return Mesh(points, values, signs[:, n_faces:], neurons)


def _sharing_a_face(signs: Signs, n_faces: int) -> Ints | None:
    """Pairs of edges around one face, or None if some face is not cut in exactly two places.

    Leaving one of an edge's walls names a face beside it. A name is a 64-bit hash of the signs.
    """
    keys: Ints = np.random.default_rng(0).integers(-(2**63), 2**63, (signs.shape[1],))
    edge, wall = np.nonzero(signs == 0)
    names, both_sides = (signs @ keys)[edge], wall >= n_faces
    names = np.append(names + keys[wall], (names - keys[wall])[both_sides])
    order = np.argsort(names)
    in_twos = len(names) % 2 == 0 and (names[order[::2]] == names[order[1::2]]).all()
    if not (in_twos and np.diff(names[order[::2]]).all()):
        return None
    return np.append(edge, edge[both_sides])[order].reshape(-1, 2)
