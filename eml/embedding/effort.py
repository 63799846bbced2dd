"""How much work goes into an embedding's bounds: as much as its difficulty repays."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.bounds.leaves import reachable
from eml.bounds.mesh import mesh_of
from eml.embedding.tighten import Bounds, open_neurons, tighteners
from eml.encoders.planes import Enclosure
from eml.encoders.vertices import Meshes
from eml.errors import UnsupportedError
from eml.predictors import Activation, Affine, Box, Curve, Impute, OneHot, Stage, Trees
from eml.predictors.arrays import Bools, Ints

_LP_NEURONS = 400  # open neurons past the first layer, over all distinct rows
_LP_SECONDS = 20.0
_SEARCH_ROWS, _SEARCH_OUTPUTS, _SEARCH_INPUTS = 16, 4, 32  # at most
_SEARCH_NEURONS, _SEARCH_LEAVES = 18, 120  # at least, in one row
_SEARCH_SECONDS = 1.0
_PLANES = 12  # for each side of each output; an ensemble's relaxation gains nothing from them
_MESH_ROWS = 64
# The most vertices by number of free inputs: where a mesh pays, and where it is asked for.
_MESH_LIMITS = {False: {1: 2000, 2: 2000, 3: 600}, True: dict.fromkeys(range(1, 9), 50_000)}


class RowBounds(NamedTuple):
    spans: list[Interval]
    core: Enclosure | Meshes | None = None


def bound_rows(
    stages: tuple[Stage, ...],
    box: Interval,
    integer: Bools,
    how: str | Bounds,
    vertices: bool | None,
) -> RowBounds:
    """Bounds for each row of a batch. Rows with the same box share the work.

    `vertices` asks for a network's mesh always, never, or (None) where it pays.
    """
    keys = np.nan_to_num(np.hstack([*box, integer]), nan=np.pi * 1e300)
    _, first, position = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    box, integer, core = box.at(first), integer[first], _core(stages)
    if isinstance(how, Bounds):
        chosen = [lagrangian(stages, 0), how.reused(stages, box, integer)]
    else:
        chosen = tighteners("linear" if how == "auto" else how, stages, integer, np.inf)
    found = RowBounds(propagate(stages, box, chosen))
    wants_mesh = vertices or (vertices is None and len(position) <= _MESH_ROWS)
    if wants_mesh and core and not isinstance(stages[core.start], Trees):
        found = _meshed(stages, core, found.spans, position, bool(vertices))
    if how == "auto" and found.core is None:
        if 0 < sum(open_neurons(stages, found.spans)[1:]) <= _LP_NEURONS:
            deadline = time.monotonic() + _LP_SECONDS
            found = RowBounds(propagate(stages, box, tighteners("lp", stages, integer, deadline)))
        if core and _worth_searching(stages[core], found.spans[core.start :]):
            found = _searched(stages, core, found.spans, integer, position)
    return RowBounds([span.at(position) for span in found.spans], found.core)


def _core(stages: Sequence[Stage]) -> slice | None:
    """The ensemble or the network, without the encodings before it or the link after it."""
    first = next((i for i, s in enumerate(stages) if isinstance(s, Trees | Activation)), None)
    if first is None:
        return None
    if isinstance(stages[first], Trees):
        last = first + 1 + (first + 1 < len(stages) and isinstance(stages[first + 1], Affine))
        return slice(first, last) if last < len(stages) else None  # only what follows gains
    last = first
    while last < len(stages) and isinstance(stages[last], Affine | Activation):
        last += 1
    while last > first and (
        isinstance(stages[last - 1], Activation) or _is_link(stages[last - 2 : last])
    ):
        last -= 1
    has_layers = last > first > 0 and isinstance(stages[first - 1], Affine)
    return slice(first - 1, last) if has_layers else None


def _is_link(pair: Sequence[Stage]) -> bool:
    """Whether these are one smooth curve and the affine map that spreads it over the outputs."""
    curve = pair[0]
    return isinstance(curve, Activation) and curve.n_inputs == 1 and curve.curves[0] > Curve.RELU


def _meshed(
    stages: Sequence[Stage], core: slice, spans: list[Interval], position: Ints, asked: bool
) -> RowBounds:
    layers, box = stages[core], spans[core.start]
    plain = all(isinstance(s, Affine | OneHot | Impute) for s in stages[: core.start]) and all(
        (stage.curves <= Curve.RELU).all() for stage in layers if isinstance(stage, Activation)
    )
    meshes = []
    if plain and np.isfinite(box).all():
        for row, n_free in enumerate((box.lower < box.upper).sum(axis=1).tolist()):
            limit = _MESH_LIMITS[asked].get(n_free)
            if not (limit and (mesh := mesh_of(layers, box.at(row), limit))):
                break
            meshes.append(mesh)
    if len(meshes) < len(box.lower):
        if asked:
            raise UnsupportedError(
                'The "vertices" encoding needs a ReLU network on a few bounded inputs, with at '
                'most 50,000 vertices in general position. Use encoding="auto".'
            )
        return RowBounds(spans)
    ranges = [Interval(mesh.outputs.min(axis=0), mesh.outputs.max(axis=0)) for mesh in meshes]
    spans = _with_ranges(stages, core, spans, ranges)
    return RowBounds(spans, Meshes(core.start, core.stop, [meshes[row] for row in position]))


def _worth_searching(core: Sequence[Stage], spans: Sequence[Interval]) -> bool:
    box, first = spans[0], core[0]
    small = (
        len(box.lower) <= _SEARCH_ROWS
        and core[-1].n_outputs <= _SEARCH_OUTPUTS
        and (box.lower < box.upper).sum(axis=1).max() <= _SEARCH_INPUTS
    )
    if not (small and np.isfinite(box).all()):
        return False
    if isinstance(first, Trees):
        leaves = len(reachable(first, *box).leaf_node) - len(first.roots) * len(box.lower)
        return first.slopes is None and leaves >= _SEARCH_LEAVES * len(box.lower)
    return sum(open_neurons(core, spans)) >= _SEARCH_NEURONS * len(box.lower)


def _searched(
    stages: Sequence[Stage], core: slice, spans: list[Interval], integer: Bools, position: Ints
) -> RowBounds:
    from eml.embedding.envelope import enclose

    before, ranges, planes = spans[core.start], [], []
    count = 0 if isinstance(stages[core.start], Trees) else _PLANES
    for row in range(len(integer)):
        whole = integer[row] if core.start == 0 else np.zeros(before.lower.shape[1], bool)
        deadline = time.monotonic() + _SEARCH_SECONDS / np.sqrt(len(integer))
        span, found = enclose(
            stages[core], Box(before.lower[row], before.upper[row], whole), count, deadline
        )
        ranges.append(span)
        if len(found.limits):
            planes.append((np.flatnonzero(position == row), found))
    enclosure = Enclosure(core.start, core.stop, planes) if planes else None
    return RowBounds(_with_ranges(stages, core, spans, ranges), enclosure)


def _with_ranges(
    stages: Sequence[Stage], core: slice, spans: list[Interval], ranges: list[Interval]
) -> list[Interval]:
    """The bounds, once each row's range of the core's outputs is known."""
    known = spans[core.stop]
    exact = Interval(*np.swapaxes(ranges, 0, 1)).widened(1e-10 * known.magnitude)
    rest = propagate(stages[core.stop :], known.within(exact))
    after = [old.within(new) for old, new in zip(spans[core.stop :], rest, strict=True)]
    return [*spans[: core.stop], *after]
