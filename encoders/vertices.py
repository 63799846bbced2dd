"""A ReLU network with few free inputs as a convex mix of the vertices of its linear regions.

Each neuron's binary t rules out the vertices on its other side,

    Σ_{v above} λ_v  <=  t  <=  1 - Σ_{v below} λ_v,

so the mix stays inside one region. There is no big-M, and the relaxation is the convex hull of the
network's graph, at the root and after any branching.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.mesh import Mesh
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import rescaled
from eml.encoders.signal import ColumnSignal, held, row_scale
from eml.predictors import Stage
from eml.predictors.arrays import Floats


class Meshes(NamedTuple):
    """For each row of a batch, the mesh of stages[first:last]."""

    first: int
    last: int
    meshes: list[Mesh]


def on_vertices(
    builder: Builder,
    stages: Sequence[Stage],
    meshes: list[Mesh],
    x: ColumnSignal,
    before: Interval,
    after: Interval,
) -> ColumnSignal:
    d, k = before.lower.shape[1], after.lower.shape[1]
    x = rescaled(builder, x, before.flat(), np.ones(len(x.error), bool))
    y = Forms.constant(np.zeros(after.lower.size))
    for row, mesh in enumerate(meshes):
        point = x.forms[row * d + np.arange(d)]
        mixed = _mix(builder, stages, mesh, point, before.at(row))
        y += mixed.summed(row * k + np.arange(k), len(y))
    return held(builder, "network", ColumnSignal.exact(y), after.flat(), np.zeros(len(y)))


def _mix(builder: Builder, stages: Sequence[Stage], mesh: Mesh, x: Forms, box: Interval) -> Forms:
    free = np.flatnonzero(box.lower < box.upper)

    def sides(at: Floats) -> Floats:
        return mesh.sides_at(stages, x.at(at))

    def barycentric(at: Floats) -> Floats:
        from scipy.optimize import nnls

        inside, weights = (mesh.signs * sides(at) >= 0).all(axis=1), np.zeros(len(mesh.points))
        offsets = (mesh.points[inside] - x.at(at))[:, free] / box.width[free]
        if inside.any():
            equations = np.vstack([offsets.T, np.ones(len(offsets))])
            weights[inside] = nnls(equations, np.append(np.zeros(len(free)), 1))[0]
        return weights

    weight = builder.shares("vertex", len(mesh.points), barycentric, binary=False)

    def mixed(table: Floats) -> Forms:
        least = table.min(axis=0)
        vertex, column = np.nonzero(table - least)
        return Forms(column, weight[vertex], (table - least)[vertex, column], least)

    builder.rows("vertex_weights", Forms.of(weight).summed(0 * weight, 1), 1, 1)
    placed = (x[free] - mixed(mesh.points[:, free])) * row_scale(box.width[free])
    builder.rows("vertex_position", placed, 0, 0)
    # Stating both rows on a neuron's smaller side keeps them short.
    smaller = np.where((mesh.signs > 0).sum(axis=0) <= (mesh.signs < 0).sum(axis=0), 1, -1)
    signs = mesh.signs * smaller
    on = Forms.of(
        builder.shares("relu_side", len(smaller), lambda at: 1.0 * (sides(at) == smaller))
    )
    builder.rows("off_this_side", mixed((signs > 0).astype(float)) - on, upper=0)
    builder.rows("on_this_side", mixed((signs >= 0).astype(float)) - on, lower=0)
    return mixed(mesh.outputs)
