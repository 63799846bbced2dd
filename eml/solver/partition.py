"""The blocks' trees of boxes: their memory, and the calls into the kernels that search them."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, Kernels, run_all
from eml.bounds.chain import propagate
from eml.encoders.softmax import MAX_CLASSES, without_softmax
from eml.predictors import (
    LEAF,
    Softmax,
    Stage,
    Trees,
    WeightedMedian,
    unfolded,
)
from eml.predictors.arrays import Floats, Ints, spans
from eml.predictors.compiled import Program
from eml.search.links import scaling
from eml.solver import enclosure, pricing
from eml.solver.blocks import Blocks, decompose
from eml.solver.enclosure.forms import ABOVE, BELOW, EMPTY, FORMS, SLOPES, SPLIT, Members
from eml.solver.enclosure.layout import multiplies, program_for, space_for
from eml.solver.pricing import CHILDREN, BlockLayout, BoxStore, Prices
from eml.solver.program import CONSTANT, ModelProgram, ModelRows

MEMORY = 400 << 20  # bytes of stored boxes
HALVINGS = 60  # of each variable, that a path of boxes has room for
MARGIN = 1e-7  # on the open side of a split, as a share of its input's range
WORTH_THREADS = 2e-3  # seconds that the last pricing took


class Cut(NamedTuple):
    variable: int  # counted within the block; negative if the box cannot be split
    below: float
    above: float


def can_enclose(stages: Sequence[Stage]) -> bool:
    return not any(
        isinstance(stage, WeightedMedian)
        or (isinstance(stage, Softmax) and stage.n_inputs > MAX_CLASSES)
        for stage in stages
    )


def label_leads(rows: ModelRows) -> tuple[float, float]:
    """How far an earlier and a later class must lead, relative to the scores, to win in the source.

    Trees' votes really do tie, and then the earlier class wins.
    """
    clear = max(16 * rows.precision, 1e-9)
    votes = rows.precision < 1e-9 and any(isinstance(stage, Trees) for stage in rows.stages)
    return -1e-14 if votes else clear, clear


def no_prices(layout: BlockLayout) -> Prices:
    return Prices(
        weights=np.zeros(len(layout.lower)),
        lower=layout.lower.copy(),
        upper=layout.upper.copy(),
        point=np.full(len(layout.lower), np.nan),
        value=np.zeros(len(layout.width)),
        bound=np.zeros(len(layout.width)),
        tolerance=np.zeros(len(layout.width)),
        stop=np.zeros(1, bool),
    )


class Partition:
    """`prices` holds the question and the answer of the last `price`."""

    def __init__(self, program: ModelProgram, blocks: Blocks, kernels: Any, threads: int) -> None:
        self.blocks, self.kernels = blocks, kernels
        models = [without_softmax(rows.stages) for rows in program.models]
        self.program = program_for(models)
        self.members = _members(program, blocks, models, self.program)
        layout, count = blocks.layout, blocks.count
        self.prices = no_prices(layout)
        self.sizes = FORMS + (np.diff(layout.start) - layout.width) * (SLOPES + layout.width)
        self.ends = np.linspace(0, count, min(threads, count) + 1).astype(int).tolist()
        self.spaces = [space_for(models, int(layout.width.max())) for _ in self.ends[1:]]
        self.stores = [self._store() for _ in self.ends[1:]]
        self._seconds = 0.0

    def price(self, weights: Floats, tolerance: Floats | float) -> None:
        """Maximise each block within the present bounds, to that tolerance."""
        self.prices.weights[:], self.prices.tolerance[:] = weights, tolerance
        shared = self.program, self.members, self.blocks.layout, self.prices
        own = zip(self.spaces, self.stores, strict=True)
        self.run([partial(self.kernels.price, *shared, space, store) for space, store in own])

    def run(self, kernels: Sequence[Callable[[int, int], object]]) -> None:
        """Give each its own range of blocks, and a thread if that is worth starting."""
        tasks = [partial(kernel, *self.ends[k : k + 2]) for k, kernel in enumerate(kernels)]
        began = time.monotonic()
        if len(tasks) > 1 and self._seconds > WORTH_THREADS:
            run_all(tasks, Budget())
        else:
            for task in tasks:
                task()
        self._seconds = time.monotonic() - began

    def stop(self) -> None:
        self.prices.stop[0] = True

    def features_at(self, block: int, point: Floats) -> Floats:
        """NaN where the point has no clear label."""
        out = self._enclose(block, point, point)
        return out[FORMS :: SLOPES + len(point)] + (np.nan if out[SPLIT] == EMPTY else 0.0)

    def cut(self, block: int, lower: Floats, upper: Floats) -> Cut:
        out = self._enclose(block, lower, upper)
        return Cut(int(out[SPLIT]), out[BELOW], out[ABOVE])

    def _enclose(self, block: int, lower: Floats, upper: Floats) -> Floats:
        layout, out = self.blocks.layout, np.zeros(self.sizes[block])
        integer = layout.integer[layout.start[block] :][: len(lower)]
        model = self.program, self.members, self.spaces[0]
        self.kernels.enclose_box(*model, block, lower, upper, integer, out)
        return out

    def _store(self) -> BoxStore:
        width = int(self.blocks.layout.width.max())
        depth, size = HALVINGS * width + 4, max(CHILDREN + int(self.sizes.max()), width)
        room = MEMORY // 8 // (len(self.ends) - 1)
        return BoxStore(
            boxes=np.empty(room + (depth + 1) * size),  # backed only as far as it is used
            used=np.ones(1, np.int64),
            root=np.zeros(self.blocks.count, np.int64),
            places=np.zeros(depth, np.int64),
            bounds=np.zeros(depth),
            corners=np.zeros((depth, 3, width)),
            vectors=np.zeros((7, size)),
        )


def _members(
    program: ModelProgram, blocks: Blocks, models: Sequence[Sequence[Stage]], flat: Program
) -> Members:
    def gathered(name: str) -> Any:
        return np.concatenate([getattr(rows, name).ravel() for rows in program.models])

    order, start = np.argsort(blocks.block_of, kind="stable"), blocks.layout.start
    model = np.repeat(np.arange(len(models)), [len(rows.outputs) for rows in program.models])
    n_inputs = np.array([rows.variable.shape[1] for rows in program.models])[model]
    n_outputs = np.array([rows.outputs.shape[1] for rows in program.models])[model]
    inputs = spans(_starts(n_inputs)[order], n_inputs[order])
    variable, block = gathered("variable"), np.repeat(blocks.block_of, n_inputs)
    slots = np.flatnonzero(blocks.variable != CONSTANT)
    keys = blocks.owner[slots] * program.n_variables + blocks.variable[slots]
    slot = np.append(slots, 0)[np.searchsorted(keys, block * program.n_variables + variable)]

    mixed, n_coordinates = blocks.features.tocoo(), len(blocks.owner)
    row = np.repeat(np.arange(len(model)), n_outputs)[mixed.row]
    terms, term = np.unique(np.argsort(order)[row] * n_coordinates + mixed.col, return_inverse=True)
    member, coordinate = np.divmod(terms, n_coordinates)
    mix_start, owner = _starts(n_outputs[order[member]]), blocks.owner[coordinate]
    mix = np.zeros(mix_start[-1])
    mix[mix_start[term] + mixed.row - _starts(n_outputs)[row]] = mixed.data

    edges = [np.zeros((0, 2))] * len(flat.steps)
    for rows, stages, first in zip(program.models, models, flat.span[:, 0], strict=True):
        for at, stage in enumerate(stages):
            if isinstance(stage, Trees):
                edges[first + at] = split_edges(stage, widths_after(stages[:at], rows, program))
    return Members(
        member_start=np.searchsorted(blocks.block_of[order], np.arange(blocks.count + 1)),
        model=model[order],
        input_start=_starts(n_inputs[order]),
        variable=np.where(variable == CONSTANT, CONSTANT, slot - start[block])[inputs],
        coefficient=gathered("coefficient")[inputs],
        constant=gathered("constant")[inputs],
        term_start=np.searchsorted(member, np.arange(len(model) + 1)),
        feature=coordinate - start[owner] - blocks.layout.width[owner],
        mix_start=mix_start,
        mix=mix,
        leads=np.array([label_leads(rows) for rows in program.models]),
        has_intervals=np.array([multiplies(stages) for stages in models]),
        edge_start=_starts(np.array([len(some) for some in edges])),
        edges=np.concatenate(edges),
    )


def _starts(counts: Ints) -> Ints:
    return np.append(0, np.cumsum(counts))


def widths_after(stages: Sequence[Stage], rows: ModelRows, program: ModelProgram) -> Floats:
    """The widest range that each of the stages' outputs has in any row."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            propagate(unfolded(stages), rows.input_box(program.bounds))[-1].width
        ).max(axis=0)


def split_edges(trees: Trees, widths: Floats) -> Floats:
    """The values nearest to each split on its two sides. No margin passes another threshold."""
    edges = np.zeros((len(trees.feature), 2))
    for feature in np.unique(trees.feature[trees.feature != LEAF]):
        nodes = np.flatnonzero((trees.feature == feature) & np.isfinite(trees.threshold))
        cuts, rank = np.unique(trees.threshold[nodes], return_inverse=True)
        if len(nodes):
            widest = MARGIN * min(widths[feature], 20 * np.abs(cuts).max())  # bounds can be loose
            margins = np.minimum(np.diff(cuts, prepend=-np.inf, append=np.inf) / 2, widest)
            closed = trees.tie_left[nodes]
            edges[nodes, 0] = cuts[rank] - margins[rank] * ~closed
            edges[nodes, 1] = np.nextafter(cuts[rank] + margins[rank + 1] * closed, np.inf)
    return edges


def toy_program(stage: Stage) -> ModelProgram:
    """One row of one input, on which to rehearse a kernel."""
    rows = ModelRows(
        stages=(stage,),
        variable=np.zeros((1, 1), np.int64),
        coefficient=np.ones((1, 1)),
        constant=np.zeros((1, 1)),
        outputs=np.ones((1, 1), np.int64),
        precision=0.0,
    )
    return ModelProgram(
        lower=np.array([0.0, -np.inf]),
        upper=np.array([1.0, np.inf]),
        integer=np.zeros(2, bool),
        matrix=sparse.csr_array((0, 2)),
        row_lower=np.zeros(0),
        row_upper=np.zeros(0),
        gains=np.ones(2),
        models=(rows,),
    )


def _rehearse(kernels: SimpleNamespace) -> None:
    program = toy_program(scaling(1.0))
    partition = Partition(program, decompose(program), kernels, 1)
    partition.price(np.ones(2), 1.0)
    partition.features_at(0, np.zeros(1))


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    (pricing.price, pricing.enclose_box),
    (*pricing.HELPERS, *enclosure.HELPERS),
    _rehearse,
    enclosure.OPTIONS,
    {"forceinline": True, "no_cpython_wrapper": True},
)
