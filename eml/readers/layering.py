"""Order a signal's nodes into one chain of stages.

Each round takes the nodes whose arguments are known and runs them side by side. Whatever later
nodes still need from before rides along as pass-through values.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Activation, Affine, Curve, Impute, OneHot, Product, Stage, Trees, fuse
from eml.predictors.arrays import (
    Bools,
    Floats,
    Ints,
    Matrix,
    compact,
    has_weights,
    is_small,
    matrix_product,
    nonzeros,
    picking,
    sparse,
    stack_columns,
    stack_rows,
    zero_matrix,
)
from eml.readers.merging import absorb_into_leaves, on_inputs, side_by_side, with_factors_at
from eml.readers.signals import Node, Signal, Unfinished

_PER_VALUE = (Impute, OneHot, Activation)  # as nodes, their output i reads their input i alone


@dataclass(eq=False)
class _Demand:
    """What a node, or the output, takes: `held` @ the current values + the nodes yet to run."""

    node: Node | None
    stage: Stage | None
    waiting: dict[Node, Matrix]
    bias: Floats
    held: Matrix | None = None

    def turn(self) -> int:
        """Ready nodes of the lowest turn run together."""
        if isinstance(self.stage, Activation) and not self.stage.curves.any():
            return 0
        kinds = (*_PER_VALUE, Product, Trees, object)
        return 1 + next(i for i, kind in enumerate(kinds) if isinstance(self.stage, kind))


def live_outputs(output: Signal) -> dict[Node, Bools]:
    """The nodes behind a signal, each after its readers, and which of their outputs matter."""
    live: dict[Node, Bools] = {}

    def mark(signal: Signal, rows: Bools | None) -> None:
        for node, matrix in signal.terms.items():
            read = matrix if rows is None or rows.all() else matrix[np.flatnonzero(rows)]
            used = nonzeros(read, 0) > 0
            live[node] = live[node] | used if node in live else used

    mark(output, None)
    order = _readers_first(output)
    for node in order:
        if node.argument is not None and node in live and live[node].any():
            if isinstance(node, Unfinished):
                raise UnsupportedError(node.refusal)
            if not isinstance(node.stage, (*_PER_VALUE, Product)):
                live[node][:] = True
            mark(node.argument, _inputs_behind(node.stage, live[node]))
    return {node: live[node] for node in order if node in live and live[node].any()}


def layer(output: Signal, places: dict[Node, Ints], width: int) -> tuple[Stage, ...]:
    """Stages from `width` values, among which each block of inputs has its places, to a signal."""
    live = live_outputs(output)
    result = _demand(None, output.reshape(-1), live)
    pending = [_demand(node, node.argument, live) for node in live if node.argument is not None]
    pending = [*pending[::-1], result]
    for demand in pending:
        blocks = [node for node in demand.waiting if node in places]
        _hold(demand, width, [(places[n][live[n]], demand.waiting.pop(n)) for n in blocks])
    stages: list[Stage] = []
    while len(pending) > 1:
        ready = [demand for demand in pending[:-1] if not demand.waiting]
        turn = min(demand.turn() for demand in ready)
        batch = [demand for demand in ready if demand.turn() == turn]
        pending = [demand for demand in pending if demand not in batch]
        stages += _run(batch, pending, width)
        width = stages[-1].n_outputs
    last = _gather([result], np.zeros((0, width)))
    if not stages or not _is_identity(last):
        stages.append(last)
    return absorb_into_leaves(_narrow_skips(list(fuse(stages))))


def layer_from(inputs: Node, output: Signal) -> tuple[Stage, ...]:
    return layer(output, {inputs: np.arange(inputs.width)}, inputs.width)


def copied_inputs(affine: Affine) -> Ints:
    """The input that each output copies unchanged, or -1."""
    matrix = affine.matrix
    copies = (nonzeros(matrix, 1) == 1) & (matrix.sum(axis=1) == 1) & (affine.bias == 0)
    return np.where(copies, matrix @ np.arange(affine.n_inputs, dtype=float), -1).astype(np.int64)


def _inputs_behind(stage: Stage | None, outputs: Bools) -> Bools:
    """The inputs that some of a node's outputs read."""
    if isinstance(stage, Product):
        return np.isin(np.arange(stage.n_inputs), [stage.left[outputs], stage.right[outputs]])
    return (
        outputs if stage is None or isinstance(stage, _PER_VALUE) else np.ones(stage.n_inputs, bool)
    )


def _readers_first(output: Signal) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in output.terms]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(n, False) for n in (node.argument.terms if node.argument else ())]
    return order[::-1]


def _demand(node: Node | None, argument: Signal, live: dict[Node, Bools]) -> _Demand:
    stage = node.stage if node else None
    if node and not live[node].all():
        kept = np.flatnonzero(live[node])
        read = np.flatnonzero(_inputs_behind(stage, live[node]))
        argument = argument.take(read)
        if isinstance(stage, Product):
            left, right = (np.searchsorted(read, side[kept]) for side in (stage.left, stage.right))
            stage = Product(len(read), left, np.where(stage.right[kept] < 0, -1, right))
        elif isinstance(stage, OneHot):
            stage = OneHot(len(kept), np.arange(len(kept)), stage.match[kept])
        elif isinstance(stage, Impute):
            stage = Impute(stage.fill[kept])
        elif isinstance(stage, Activation):
            stage = Activation(stage.curves[kept])
    terms = {n: _columns(matrix, live[n]) for n, matrix in argument.terms.items() if n in live}
    return _Demand(node, stage, {n: m for n, m in terms.items() if has_weights(m)}, argument.bias)


def _columns(matrix: Matrix, kept: Bools) -> Matrix:
    return matrix if kept.all() else matrix[:, np.flatnonzero(kept)]


def _hold(demand: _Demand, width: int, parts: list[tuple[Ints, Matrix]]) -> None:
    """Each part is a matrix, and the places of its columns among the current values."""
    demand.held = None
    if not parts:
        return
    columns = np.concatenate([places for places, _ in parts])
    matrix = stack_columns([matrix for _, matrix in parts])
    if np.array_equal(columns, np.arange(width)):
        demand.held = matrix
    elif is_small(len(demand.bias), width) and isinstance(matrix, np.ndarray):
        demand.held = np.zeros((len(demand.bias), width))
        demand.held[:, columns] = matrix
    else:
        demand.held = compact(sparse(matrix) @ sparse(picking(columns, width)))


def _run(batch: list[_Demand], later: list[_Demand], width: int) -> list[Stage]:
    """The stages of one round. Later demands are rewritten in terms of its outputs."""
    stages = [demand.stage for demand in batch if demand.stage is not None]
    held = [demand.held for demand in later if demand.held is not None]
    carried, shares = _carry(held, width, may_mix=not isinstance(stages[0], Impute | OneHot))
    emitted, places = _emit(_gather(batch, carried), side_by_side(stages, carried.shape[0]))
    ends = np.cumsum([stage.n_outputs for stage in stages])
    *own, riding = np.split(places, ends)
    for demand in later:
        parts = [] if demand.held is None else [(riding, shares.pop(0))]
        for done, columns in zip(batch, own, strict=True):
            if done.node in demand.waiting:
                parts.append((columns, demand.waiting.pop(done.node)))
        _hold(demand, emitted[-1].n_outputs, parts)
    return emitted


def _carry(needs: list[Matrix], width: int, may_mix: bool) -> tuple[Matrix, list[Matrix]]:
    """Few rows to carry, and each need in terms of them: the values read, or the sums wanted."""
    if not needs:
        return np.zeros((0, width)), []
    wanted = stack_rows(needs)
    read = nonzeros(wanted, 0) > 0
    sums, shares = _distinct_rows(wanted)
    if not may_mix or read.sum() <= sums.shape[0]:
        return picking(np.flatnonzero(read), width), [_columns(need, read) for need in needs]
    ends = np.cumsum([0, *(need.shape[0] for need in needs)])
    return sums, [shares[start:end] for start, end in pairwise(ends)]


def _distinct_rows(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """The distinct rows that are not zero, and the 0-1 matrix that puts them back."""
    origins, filled = _first_equal_rows(matrix), nonzeros(matrix, 1) > 0
    kept = np.unique(origins[filled])
    return matrix[kept], picking(np.where(filled, np.searchsorted(kept, origins), -1), len(kept))


def _first_equal_rows(matrix: Matrix) -> Ints:
    keys = (matrix * np.cos(np.arange(matrix.shape[1]))).sum(axis=1)  # equal for equal rows
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    origins = firsts[groups]
    twins = np.flatnonzero(origins != np.arange(len(keys)))
    unequal = twins[nonzeros(matrix[twins] - matrix[origins[twins]], 1) > 0]
    origins[unequal] = unequal
    return origins


def _gather(batch: list[_Demand], carried: Matrix) -> Affine:
    width = carried.shape[1]
    parts = [zero_matrix(len(d.bias), width) if d.held is None else d.held for d in batch]
    bias = np.concatenate([*(demand.bias for demand in batch), np.zeros(carried.shape[0])])
    return Affine(stack_rows([*parts, carried] if carried.shape[0] else parts), bias)


def _is_identity(affine: Affine) -> bool:
    square = affine.n_inputs == affine.n_outputs
    return square and np.array_equal(copied_inputs(affine), np.arange(affine.n_inputs))


def _emit(gather: Affine, stage: Stage) -> tuple[list[Stage], Ints]:
    """A round's stages and where its outputs stand. A gather that only picks is folded in."""
    places = np.arange(stage.n_outputs)
    if isinstance(stage, Product):  # a factor that several products share is computed once
        origins = _first_equal_rows(stack_columns([gather.matrix, gather.bias[:, None]]))
        rows, picks = np.unique(origins, return_inverse=True)
        gather = Affine(gather.matrix[rows], gather.bias[rows])
        if ((copied := copied_inputs(gather)) >= 0).all():
            return [with_factors_at(stage, copied[picks], gather.n_inputs)], places
        return [gather, with_factors_at(stage, picks, len(rows))], places
    if isinstance(stage, Impute | OneHot | Trees) and ((picks := copied_inputs(gather)) >= 0).all():
        if isinstance(stage, Trees):
            return [on_inputs(stage, picks, gather.n_inputs)], places
        if isinstance(stage, OneHot):
            return [OneHot(gather.n_inputs, picks[stage.source], stage.match)], places
        if len(set(picks.tolist())) == len(picks):
            fill = np.full(gather.n_inputs, np.nan)
            fill[picks] = stage.fill
            return [Impute(fill)], picks
    return [stage] if _is_identity(gather) else [gather, stage], places


def _narrow_skips(stages: list[Stage]) -> list[Stage]:
    """Where the next layer wants fewer sums than there are values passed through, pass those."""
    for i in range(len(stages) - 2, 0, -1):
        before, middle, after = stages[i - 1 : i + 2]
        if not (isinstance(before, Affine) and isinstance(after, Affine)):
            continue
        if not isinstance(middle, Activation) or middle.curves.all():
            continue
        idle = middle.curves == Curve.IDENTITY
        sums, shares = _distinct_rows(_columns(after.matrix, idle))
        if sums.shape[0] < idle.sum():
            active, passed = (before.matrix[np.flatnonzero(rows)] for rows in (~idle, idle))
            stages[i - 1 : i + 2] = (
                Affine(
                    stack_rows([active, matrix_product(sums, passed)]),
                    np.concatenate([before.bias[~idle], sums @ before.bias[idle]]),
                ),
                Activation(np.pad(middle.curves[~idle], (0, sums.shape[0]))),
                Affine(stack_columns([_columns(after.matrix, ~idle), shares]), after.bias),
            )
    return stages
