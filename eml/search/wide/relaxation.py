"""The first layers of a network, ready to bound linear functions of the last of them."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eml.anytime import Budget, Kernels, run_all
from eml.predictors.arrays import Floats, Ints, dense
from eml.search.wide import descent
from eml.search.wide.descent import BLEND, PER_COST, NodeBatch, Packed
from eml.search.wide.inputs import ShareBox
from eml.search.wide.layers import NeuronLayer
from eml.search.wide.packing import SINGLE, LayerFrame, PackedLayer, row_groups, scaled
from eml.search.wide.words import LANES

Singles = Any  # an array of float32
Value = TypeVar("Value")
TASK_WORK = 6e8  # multiplications between looks at the clock
TASK_CELLS = 1 << 21  # numbers in one array of a task
NEURON_WORK = 60  # an open neuron costs as much as this many multiplications
WORK_A_SECOND = 2e10  # roughly, in NumPy
LAST_PACE = 0.4  # of a descent, as a share of its first


def _rehearse(kernels: SimpleNamespace) -> None:
    table, none = np.zeros((0, 1, LANES), np.float32), np.zeros((0, 0, 1, LANES), np.float32)
    layers, constants = np.zeros((1, 4), np.int64), np.zeros((1, 3), np.float32)
    batch = NodeBatch(none, none, none, np.zeros((0, 1, LANES)), table, table)
    kernels.descend(Packed(layers, constants, row_groups([], 0), 0.0), batch, np.zeros(1))


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[descent.descend],
    helpers=descent.HELPERS,
    rehearse=_rehearse,
    options={"error_model": "numpy", "_nrt": False},  # nothing is allocated, so nothing is counted
    helper_options={"no_cpython_wrapper": True},
    lazy_modules=[f"{__package__}.intrinsics", f"{__package__}.words"],
)


class Aims(NamedTuple):
    """Functions to maximise, each at most scale * (gains @ the last layer) + offset."""

    gains: Any  # a matrix in single precision
    scale: Floats
    offset: Floats


class Descended(NamedTuple):
    nodes: Singles  # (nodes, open neurons, fields), with the multipliers that were reached
    found: Singles  # (fields, nodes, open neurons)
    bound: Floats
    points: Singles  # the maximisers of the first few, in the inputs' frame


class NetworkRelaxation:
    """`work` is that of one step at one node, in multiplications."""

    def __init__(self, inputs: ShareBox, layers: Sequence[PackedLayer], budget: Budget) -> None:
        self.inputs, self.layers, self.budget = inputs, tuple(layers), budget
        self.input_frame = LayerFrame(
            origin=inputs.origin, unit=inputs.unit, size=np.ones(len(inputs.unit))
        )
        self.frame = layers[-1].frame if layers else self.input_frame
        roots = np.concatenate(
            [np.zeros((0, BLEND + 1), np.float32), *(one.root for one in layers)]
        )
        self.root = roots if inputs.has_knapsack else roots[:, :BLEND].copy()
        is_relu = [one.layer.is_relu[: one.n_open] for one in layers]
        self.is_relu = np.concatenate([np.zeros(0, bool), *is_relu])
        counts = np.array([len(inputs.unit), *(len(one.constants) for one in layers)])
        n_open = np.array([0, *(one.n_open for one in layers)])
        self._layout = np.column_stack(
            [counts.cumsum() - counts, counts, n_open, n_open.cumsum() - n_open]
        )
        costs = inputs.costs * (1 - 4 * SINGLE) * (inputs.costs > 1e-10)
        of_inputs = np.column_stack([costs, 1 / np.maximum(costs, 1e-10), 0 * costs])
        of_inputs[costs == 0, PER_COST] = 1.0
        self._constants = np.concatenate(
            [of_inputs, *(one.constants for one in layers)], dtype=np.float32
        )
        self._capacity = inputs.capacity * (1 + 4 * SINGLE) + 1e-30 if inputs.has_knapsack else -1.0
        weights = sum(one.n_weights for one in layers)
        self.work = float(2 * weights + NEURON_WORK * len(self.root) + 16 * counts.sum() + 500)
        self.most_at_once = max(TASK_CELLS // (len(self._constants) + self.root.size), LANES)

    def then(self, layer: NeuronLayer) -> "NetworkRelaxation":
        packed = PackedLayer(layer, self.frame, None if self.layers else self.inputs)
        return NetworkRelaxation(self.inputs, [*self.layers, packed], self.budget)

    def aims(self, following: NeuronLayer, neurons: Ints, signs: Floats) -> Aims:
        """The z of neurons in the next layer, times the signs."""
        chosen, (origin, unit, size) = following.only(neurons), self.frame
        reach = chosen.magnitudes @ (unit * size)
        scale = np.where(reach > 1e-150, reach, 1.0)
        error = chosen.error(np.abs(origin) + unit * size) + 4 * SINGLE * reach
        offset = signs * (chosen.matrix @ origin + chosen.bias) + error
        return Aims(scaled(chosen.matrix, signs / scale, unit), scale, offset)

    def in_tasks(self, task: Callable[[slice], Value], count: int, steps: int) -> list[Value]:
        """Share out so many nodes among the threads. Once time is up, tasks are left out."""
        most = min(TASK_WORK / (self.work * steps), self.most_at_once)
        threads = self.budget.threads if count * self.work * steps > TASK_WORK / 8 else 1
        n_tasks = threads * int(count / most / threads + 1)
        size = LANES * max(-(-count // (n_tasks * LANES)), 1)
        parts = iter([slice(start, start + size) for start in range(0, count, size)])

        @np.errstate(all="ignore")
        def work() -> list[Value]:
            return [task(part) for part in parts if self.budget.left]

        if threads == 1 or count <= size:
            return work()
        return [value for values in run_all([work] * threads, self.budget) for value in values]

    def descend(
        self, aims: Aims, which: Ints, nodes: Singles | None, steps: int, pace: float = 1.0
    ) -> Descended:
        """Bound the aims at the nodes, or at the root. One step is a plain backward pass."""
        count, n_open = len(which), len(self.root)
        seconds = steps * (count * self.work / WORK_A_SECOND + 1e-4 * len(self._layout))
        kernels = KERNELS.pick(min(seconds, 0.1), 0.0, self.budget) or KERNELS.interpreted
        is_compiled = kernels is not KERNELS.interpreted
        lanes = LANES if is_compiled else count
        blocks, n_found = -(-count // lanes), 4 if self.inputs.has_knapsack else 2
        padded = np.minimum(np.arange(blocks * lanes), count - 1)
        if nodes is None:
            nodes = np.broadcast_to(self.root, (len(padded), *self.root.shape))
        batch = NodeBatch(
            gains=_in_lanes(dense(aims.gains[which[padded]])[:, :, None], lanes),
            nodes=_in_lanes(nodes if len(nodes) == len(padded) else nodes[padded], lanes),
            found=_aligned((blocks, n_open, n_found, lanes)),
            bounds=np.zeros((blocks, steps, lanes)),
            flow=_aligned((2 * len(self._constants) + 1, 1, lanes)),  # see `RowGroups`
            scratch=_aligned((n_open, 5, lanes)),
        )
        products = (
            self._row_groups if is_compiled else [m for one in self.layers for m in one.matrices]
        )
        paces = pace * (steps > 1) * LAST_PACE ** (np.arange(steps) / max(steps - 1, 1))
        kernels.descend(
            Packed(self._layout, self._constants, products, self._capacity), batch, paces
        )
        bounds = (
            np.where(np.abs(batch.bounds) < 1e25, batch.bounds, np.inf).min(axis=1).ravel()[:count]
        )
        found = np.ascontiguousarray(batch.found.transpose(2, 0, 3, 1))
        return Descended(
            nodes=batch.nodes.transpose(0, 3, 1, 2).reshape(len(padded), *self.root.shape)[:count],
            found=found.reshape(n_found, len(padded), n_open)[:, :count],
            bound=aims.scale[which] * (bounds + 1e-9 * np.abs(bounds) + 1e-12) + aims.offset[which],
            points=batch.flow[: len(self.inputs.unit), 0, : min(LANES, count)].T,
        )

    @cached_property
    def _row_groups(self) -> Any:
        return row_groups(self.layers, len(self.inputs.unit))


def _aligned(shape: tuple[int, ...]) -> Singles:
    """An empty array that starts at a cache line, as a vector of lanes should."""
    count = math.prod(shape)
    spare = np.empty(count + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + count].reshape(shape)


def _in_lanes(by_node: Singles, lanes: int) -> Singles:
    count, *rest = by_node.shape
    blocks = _aligned((count // lanes, *rest, lanes))
    blocks[:] = by_node.reshape(count // lanes, lanes, *rest).transpose(0, 2, 3, 1)
    return blocks
