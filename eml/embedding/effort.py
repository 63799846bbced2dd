"""How much work goes into an embedding's bounds: as much as its difficulty repays.

Work is counted, never timed, so the same call builds the same model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eml.bounds.chain import lagrangian, propagate, undecided
from eml.bounds.envelope import enclose
from eml.bounds.extremes import output_range
from eml.bounds.hull import Planes
from eml.bounds.interval import Interval
from eml.bounds.leaves import reachable
from eml.bounds.lifting import exact_spans, planes_around, values_at
from eml.bounds.mesh import Mesh, mesh_of
from eml.embedding.choice import EncodingChoice
from eml.embedding.tighten import Bounds, bounded, open_neurons
from eml.encoders.planes import Enclosure
from eml.encoders.tracing import open_curves, traceable_from
from eml.encoders.vertices import Meshes
from eml.errors import UnsupportedError
from eml.predictors import Activation, Affine, Argmax, Curve, Impute, OneHot, Stage, Trees
from eml.predictors.arrays import Bools, Ints

_LP_NEURONS = 400  # open neurons past the first layer, over all distinct rows
_LP_WORK = 1.5e7  # see _lp_work; about a fifth of a second
_CURVE_ROWS, _CURVE_TERMS = 8, 100  # that a neuron's chords add to an LP
_ENCLOSED_ROWS, _ENCLOSED_OUTPUTS, _ENCLOSED_INPUTS = 16, 4, 32  # at most
_ENCLOSED_NEURONS, _ENCLOSED_LEAVES = 12, 120  # at least, in one row
_SPLIT_NEURONS = 18  # the least that repays splitting the box
_SPLIT_WORK = 5e6  # see _box_work; about a twentieth of a second
_RANGE_WORK, _RANGE_INPUTS = 1e8, 6  # for a global nonlinear solver; about a second at most
_FEWEST_BOXES = 16  # for each free input, or splitting gains nothing
# Past this range of a neuron, the bounds may be loose. Vertices and planes would then lie so far
# out that the solver's tolerances blur the part of the box that matters.
_LOOSE_ARGUMENT = 2.0**12
_PLANES = 12  # for each side of each output; an ensemble's relaxation gains nothing from them
_MESH_VALUES = 40_000_000  # at most, in one row: the values of all neurons at all vertices
_MESH_ROWS, _MESH_VERTICES = 500, 130_000  # at most, in a batch that gets meshes by default
# The most vertices of a mesh, by the number of free inputs, for each of its uses.
_AS_DEFAULT_ENCODING = {1: 2000, 2: 2000, 3: 600}
_AS_CHOSEN_ENCODING = dict.fromkeys(range(1, 9), 50_000)
_FOR_PLANES = dict.fromkeys(range(1, 9), 150_000)
# With more open neurons than this, a mesh is seldom within that last limit, and is not tried.
_MESHED_NEURONS = {1: 1000, 2: 300, 3: 110, 4: 56, 5: 36, 6: 26, 7: 20, 8: 14}


class RowBounds(NamedTuple):
    spans: list[Interval]
    core: Enclosure | Meshes | None = None
    traced: int | None = None  # the stage from which each row is one polyline


def bound_rows(
    stages: tuple[Stage, ...],
    box: Interval,
    integer: Bools,
    how: str | Bounds,
    choice: EncodingChoice,
) -> RowBounds:
    """Bounds for each row of a batch. Rows with the same box share the work."""
    keys = np.nan_to_num(np.hstack([*box, integer]), nan=np.pi * 1e300)
    _, first, position = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    box, integer, core = box.at(first), integer[first], _core(stages)
    if isinstance(how, Bounds):
        spans = propagate(stages, box, [lagrangian(stages, 0), how.reused(stages, box, integer)])
    else:
        spans = bounded(stages, box, integer, "linear" if how == "auto" else how)
    loose = widest_argument(stages, spans) > _LOOSE_ARGUMENT
    if choice.is_smooth and not choice.vertices:
        rows = _DistinctRows(stages, spans, integer, position)
        if choice.is_global and how == "auto" and not loose:
            rows.prove_range(_RANGE_WORK / (np.sqrt(len(position)) * (1 + choice.crowd)))
        return RowBounds([span.at(position) for span in rows.spans])
    relus = choice.vertices is None and not loose
    traced = traceable_from(stages, spans, relus) if choice.traces else None
    if traced is not None and not (core and core.stop <= traced):
        return RowBounds([span.at(position) for span in spans], traced=traced)
    rows = _DistinctRows(stages, spans, integer, position)
    found: Enclosure | Meshes | None = None
    if core and not choice.vertices and loose:
        core = None
    if core and not isinstance(stages[core.start], Trees):
        found = rows.as_meshes(core, choice.vertices, tightening=how == "auto")
    if how == "auto" and found is None:
        found = rows.tighten(core, in_milp=choice.relu == "bigm" and choice.abilities.is_milp)
    return RowBounds([span.at(position) for span in rows.spans], found, traced)


@dataclass
class _DistinctRows:
    """The distinct boxes of a batch, whose bounds the methods narrow."""

    stages: tuple[Stage, ...]
    spans: list[Interval]
    integer: Bools
    position: Ints  # of each row of the batch among them
    fine_meshes: list[Mesh] | None = None  # too large to be the encoding, but good for bounds

    def as_meshes(self, core: slice, asked: bool | None, tightening: bool) -> Meshes | None:
        """The meshes for the `vertices` encoding: always, never, or (None) where it pays."""
        if not (asked or (asked is None and len(self.position) <= _MESH_ROWS)):
            return None
        share = _MESH_VERTICES // len(self.position)
        by_default = {inputs: min(most, share) for inputs, most in _AS_DEFAULT_ENCODING.items()}
        if not asked and tightening and self._worth_meshing(core):
            meshes = self.fine_meshes = self._meshes(core, _FOR_PLANES) or []
            n_free = (self.spans[core.start].width > 0).sum(axis=1).tolist()
            if any(
                len(m.points) > by_default.get(n, 0) for m, n in zip(meshes, n_free, strict=False)
            ):
                return None
        else:
            meshes = self._meshes(core, _AS_CHOSEN_ENCODING if asked else by_default) or []
        if meshes:
            ranges = [Interval(m.outputs.min(axis=0), m.outputs.max(axis=0)) for m in meshes]
            self._narrow(core.stop, ranges)
            return Meshes(core.start, core.stop, [meshes[row] for row in self.position])
        if asked:
            raise UnsupportedError(
                'The "vertices" encoding needs a ReLU network on a few bounded inputs, with at '
                'most 50,000 vertices in general position. Use encoding="auto".'
            )
        return None

    def tighten(self, core: slice | None, in_milp: bool) -> Enclosure | None:
        """Use the vertices where they are few enough, and else LPs and splitting.

        `in_milp` says that the ReLUs become big-M rows, whose binaries the planes can use.
        """
        if core and self._worth_meshing(core):
            if self.fine_meshes is None:
                self.fine_meshes = self._meshes(core, _FOR_PLANES)
            if self.fine_meshes:
                return self._enclosure(core, self._from_vertices(core, self.fine_meshes, in_milp))
        few = 0 < sum(open_neurons(self.stages, self.spans)[1:]) <= _LP_NEURONS
        if few and _lp_work(self.stages, self.spans) <= _LP_WORK:
            self.spans = bounded(self.stages, self.spans[0], self.integer, "lp")
        if not (core and self._worth_enclosing(core)):
            return None
        inputs, neurons = self._size(core)
        # With fewer neurons than inputs squared, plain planes cap a MILP's relaxation for many
        # levels of branching, during which the solver cannot tell good branches from bad.
        if 0 < neurons < max(_SPLIT_NEURONS, inputs**2 if in_milp else 0):
            return None
        n_boxes = int(_SPLIT_WORK / _box_work(self.stages[core]) / np.sqrt(len(self.integer)))
        if neurons and n_boxes < _FEWEST_BOXES * inputs:
            return None
        return self._enclosure(core, self._from_splitting(core, n_boxes))

    def prove_range(self, work: float) -> None:
        """Narrow the outputs of a smooth model in few inputs to the values that it takes."""
        box, opened = self.spans[0], np.array(open_neurons(self.stages, self.spans))
        few = (box.width > 0).sum(axis=1).max() <= _RANGE_INPUTS and np.isfinite(box).all()
        if few and self.stages and self.stages[-1].n_outputs <= _ENCLOSED_OUTPUTS:
            opened = opened / len(box.lower)
            n_boxes = int(work / ((opened.sum() + 30) * (opened[1:].sum() + 8)))
            if n_boxes >= _FEWEST_BOXES * len(box.lower):
                self.spans[-1] = self.spans[-1].within(output_range(self.stages, box, n_boxes))

    def _size(self, core: slice) -> tuple[int, float]:
        """The most free inputs that a row has, and the mean number of open neurons."""
        spans = self.spans[core.start :]
        neurons = sum(open_neurons(self.stages[core], spans)) / len(self.integer)
        return int((spans[0].lower < spans[0].upper).sum(axis=1).max()), neurons

    def _meshes(self, core: slice, limits: dict[int, int]) -> list[Mesh] | None:
        """None unless the core is a ReLU network and each row's mesh is within the limits."""
        layers, box = self.stages[core], self.spans[core.start]
        plain = all(isinstance(s, Affine | OneHot | Impute) for s in self.stages[: core.start])
        relus = all(
            isinstance(stage, Affine)
            or (isinstance(stage, Activation) and (stage.curves <= Curve.RELU).all())
            for stage in layers
        )
        if not (plain and relus and np.isfinite(box).all()):
            return None
        meshes, fitting = [], _MESH_VALUES // sum(stage.n_inputs for stage in layers)
        for row, n_free in enumerate((box.lower < box.upper).sum(axis=1).tolist()):
            limit = min(limits.get(n_free, 0), fitting)
            if not (limit and (mesh := mesh_of(layers, box.at(row), limit))):
                return None
            meshes.append(mesh)
        return meshes

    def _worth_meshing(self, core: slice) -> bool:
        inputs, neurons = self._size(core)
        return neurons <= _MESHED_NEURONS.get(inputs, 0) and self._worth_enclosing(core)

    def _worth_enclosing(self, core: slice) -> bool:
        first, box, n_rows = self.stages[core.start], self.spans[core.start], len(self.integer)
        inputs, neurons = self._size(core)
        small = (
            n_rows <= _ENCLOSED_ROWS
            and self.stages[core.stop - 1].n_outputs <= _ENCLOSED_OUTPUTS
            and inputs <= _ENCLOSED_INPUTS
        )
        if not (small and np.isfinite(box).all()):
            return False
        if isinstance(first, Trees):
            leaves = len(reachable(first, *box).leaf_node) - len(first.roots) * n_rows
            return first.slopes is None and leaves >= _ENCLOSED_LEAVES * n_rows
        return neurons >= _ENCLOSED_NEURONS

    def _plane_count(self, core: slice) -> int:
        """Planes along each of several outputs say little of their combinations."""
        several = self.stages[core.stop - 1].n_outputs > 1
        return 0 if several or isinstance(self.stages[core.start], Trees) else _PLANES

    def _from_vertices(self, core: slice, meshes: list[Mesh], lifted: bool) -> list[Planes]:
        layers, exact, planes = self.stages[core], [], []
        for row, mesh in enumerate(meshes):
            values = values_at(layers, mesh.points)
            known = [span.at(row) for span in self.spans[core.start : core.stop + 1]]
            exact.append(exact_spans(layers, values, known))
            if count := self._plane_count(core):
                planes.append(planes_around(layers, values, exact[-1], count, lifted))
        stacked = [Interval(*np.swapaxes(spans, 0, 1)) for spans in zip(*exact, strict=True)]
        self.spans[core.start : core.stop] = stacked[:-1]
        self._narrow(core.stop, [spans[-1] for spans in exact])
        return planes

    def _from_splitting(self, core: slice, n_boxes: int) -> list[Planes]:
        count = self._plane_count(core)
        boxes = map(self.spans[core.start].at, range(len(self.integer)))
        found = [enclose(self.stages[core], box, count, n_boxes) for box in boxes]
        self._narrow(core.stop, [span for span, _ in found])
        return [planes for _, planes in found]

    def _narrow(self, position: int, ranges: list[Interval]) -> None:
        """Take in each row's range at one position, and what follows from it."""
        known = self.spans[position]
        exact = Interval(*np.swapaxes(ranges, 0, 1)).widened(1e-10 * known.magnitude)
        rest = propagate(self.stages[position:], known.within(exact))
        self.spans[position:] = map(Interval.within, self.spans[position:], rest)

    def _enclosure(self, core: slice, planes: list[Planes]) -> Enclosure | None:
        by_rows = [
            (np.flatnonzero(self.position == row), own)
            for row, own in enumerate(planes)
            if len(own.limits)
        ]
        if not by_rows:
            return None
        owners = [
            np.nonzero(undecided(stage, span)[self.position])[0]
            for stage, span in zip(self.stages[core], self.spans[core], strict=True)
            if isinstance(stage, Activation)
        ]
        return Enclosure(core.start, core.stop, by_rows, np.concatenate(owners))


def widest_argument(stages: Sequence[Stage], spans: Sequence[Interval]) -> float:
    """The widest finite range of an open neuron in the first layer, or of scores that compete."""
    for stage, span in zip(stages, spans, strict=False):
        if isinstance(stage, Activation | Argmax):
            return float(
                span.width[undecided(stage, span) & np.isfinite(span.width)].max(initial=0)
            )
    return 0.0


def _lp_work(stages: Sequence[Stage], spans: Sequence[Interval]) -> float:
    """Each open value takes two LPs, whose cost is their rows times their terms."""
    work, rows, terms, fan_in = np.zeros((4, len(spans[0].lower)))
    for stage, span in zip((*stages, None), spans, strict=True):
        if isinstance(stage, Affine):
            fan_in = np.minimum(rows + (spans[0].width > 0).sum(axis=1), _fan_in(stage))
        elif stage is None or isinstance(stage, Activation):
            opened = undecided(stage, span).sum(axis=1)
            work += opened * rows * terms
            curved = 0 if stage is None else open_curves(stage, span)
            rows += opened + _CURVE_ROWS * curved
            terms += opened * (fan_in + 1) + _CURVE_TERMS * curved
    return float(work.sum())


def _fan_in(stage: Affine) -> float:
    return float((stage.matrix != 0).sum()) / stage.n_outputs


def _box_work(stages: Sequence[Stage]) -> float:
    """The cost of bounding one box: an ensemble's nodes, or a network's neurons squared."""
    if isinstance(stages[0], Trees):
        return 2.0 * len(stages[0].feature)
    return (sum(s.n_inputs for s in stages if isinstance(s, Activation)) + 4.0 * _PLANES) ** 2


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
