"""Many rows of one tree ensemble, laid out for the kernel that scans their cells."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from eml.anytime import Kernels
from eml.predictors import LEAF, Affine, Impute, Stage, Trees, evaluate
from eml.predictors.arrays import Floats
from eml.solver import enclosure, scanning
from eml.solver.blocks import Blocks, decompose
from eml.solver.partition import no_prices, split_edges, toy_program, widths_after
from eml.solver.program import CONSTANT, ModelProgram, ModelRows
from eml.solver.scanning import AXES, RankedTrees, ScanSpace, TreeRows

FEWEST_BLOCKS = 100  # fewer keep so few boxes that a later price is cheaper on those
MOST_CELLS = 3e7  # of one row


class Scannable(NamedTuple):
    trees: RankedTrees
    rows: TreeRows

    def space(self) -> ScanSpace:
        """For one thread."""
        trees, nodes = self.trees, len(self.trees.numbers) + 2
        cells = int(np.diff(trees.first_cut)[self.rows.inputs].max()) + 2
        return ScanSpace(
            axis_of=np.zeros(self.rows.tested.shape[1], np.int64),
            stack=np.zeros((nodes, 1 + 2 * AXES), np.int64),
            leaves=np.zeros((nodes, 1 + 2 * AXES), np.int64),
            is_used=np.zeros((AXES, cells), bool),
            place=np.zeros((AXES, cells + 1), np.int64),
            at=np.zeros((AXES, cells)),
            worth=np.zeros((AXES, cells)),
            latest=np.zeros(cells**2, np.int64),
            corners=np.zeros((4 * nodes, 4), np.int64),
            plane=np.zeros(cells**2),
            line=np.zeros(cells),
            cell=np.zeros(AXES, np.int64),
        )


def scannable(
    program: ModelProgram, blocks: Blocks, fewest: int = FEWEST_BLOCKS
) -> Scannable | None:
    """None unless each block is one row of the same trees, rising in each variable's one input."""
    model, layout = program.models[0], blocks.layout
    at = next((i for i, stage in enumerate(model.stages) if isinstance(stage, Trees)), 0)
    front, trees, rest = model.stages[:at], model.stages[at], model.stages[at + 1 :]
    if not (
        len(program.models) == 1
        and fewest <= blocks.count == len(model.outputs)
        and isinstance(trees, Trees)
        and trees.n_outputs == model.outputs.shape[1] == 1
        and all(isinstance(stage, Affine | Impute) for stage in (*front, *rest))
        and (np.diff(layout.start) == layout.width + 1).all()
        and layout.width.max() <= AXES
        and not len(layout.rows)
    ):
        return None
    rows = model.at(order := np.argsort(blocks.block_of))
    slopes = np.stack([_slopes(rows, front, blocks, j) for j in range(AXES)], axis=1)
    inputs, is_free = slopes.argmax(axis=2), np.arange(AXES) < layout.width[:, None]
    ranked = _ranked(trees, widths_after(front, rows, program))
    cells = np.where(is_free, np.diff(ranked.first_cut)[inputs] + 1.0, 1.0)
    is_plain = (np.count_nonzero(slopes, axis=2) == is_free).all() and (slopes >= 0).all()
    is_apart = (np.count_nonzero(slopes, axis=1) <= 1).all()
    if not (is_plain and is_apart) or cells.prod(axis=1).max() > MOST_CELLS or cells.max() > 4000:
        return None
    mix = blocks.features.sum(axis=1)[order]
    at_zero, at_one = evaluate(rest, trees.base + np.array([[0.0], [1.0]]))[:, 0]
    own = TreeRows(
        tested=np.ascontiguousarray(evaluate(front, rows.constant)),
        inputs=np.where(is_free, inputs, inputs[:, :1]),
        slope=slopes.max(axis=2),
        gain=mix * (at_one - at_zero),
        offset=mix * at_zero,
    )
    return Scannable(ranked, own)


def _slopes(rows: ModelRows, front: tuple[Stage, ...], blocks: Blocks, j: int) -> Floats:
    """How each block's variable j moves the trees' inputs."""
    layout = blocks.layout
    variable = np.where(
        j < layout.width, blocks.variable[layout.start[:-1] + np.minimum(j, layout.width)], CONSTANT
    )
    slopes = rows.coefficient * (rows.variable == variable[:, None])
    for stage in front:
        slopes = slopes @ stage.weights.T if isinstance(stage, Affine) else slopes
    return slopes


def _ranked(trees: Trees, widths: Floats) -> RankedTrees:
    is_split, edges = trees.feature != LEAF, split_edges(trees, widths)
    keys = np.column_stack([trees.feature, trees.threshold])[is_split]
    distinct, cut = np.unique(keys, axis=0, return_inverse=True)
    first_cut = np.searchsorted(distinct[:, 0], np.arange(trees.n_inputs + 1))
    cuts, rank = np.zeros((len(distinct), 3)), np.zeros(len(is_split), np.int64)
    cuts[cut] = np.column_stack([trees.threshold, edges])[is_split]
    rank[is_split] = cut - first_cut[trees.feature[is_split]]
    missing = np.where(trees.missing_left, trees.left, trees.right)
    return RankedTrees(
        roots=trees.roots.copy(),
        links=np.column_stack([trees.feature, rank, trees.left, trees.right, missing]),
        numbers=np.where(is_split, trees.threshold, trees.value[:, 0]),
        first_cut=first_cut,
        cuts=cuts,
    )


def _rehearse(kernels: SimpleNamespace) -> None:
    """Scan one row of a tree that is a single leaf."""
    none: Any = np.zeros(1)  # Trees gives each array its type
    tree = Trees(1, none, np.full(1, LEAF), none, none, none, none, none, np.zeros((1, 1)), none)
    blocks = decompose(program := toy_program(tree))
    layout, toy = blocks.layout, scannable(program, blocks, fewest=1)
    assert toy is not None
    kernels.scan(*toy, layout, no_prices(layout), toy.space(), 1, 0, 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    (scanning.scan,),
    scanning.HELPERS,
    _rehearse,
    enclosure.OPTIONS,
    {"forceinline": True, "no_cpython_wrapper": True},
)
