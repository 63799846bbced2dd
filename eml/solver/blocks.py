"""Split a program into blocks, which only the master's rows tie together.

A block is some embedded rows on the same few variables. What the rest of the program sees of it
are its coordinates: those variables, and its features, which are the sums of outputs that the
rows mention. So 10,000 scenarios on two shared inputs have three coordinates. A variable that
several blocks use stays in the master, with a row that ties each block's copy to it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.linear_part import LinearPart
from eml.solver.pricing import BlockLayout
from eml.solver.program import CONSTANT, ModelProgram

JOINED_WIDTH = 3  # rows whose variables overlap form one block, if that has no more than these


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks:
    """Embedded rows are counted through the models in turn, and so are their outputs."""

    block_of: Ints  # of each embedded row
    layout: BlockLayout
    owner: Ints  # the block of each coordinate
    variable: Ints  # the program's variable at each coordinate; CONSTANT at a feature
    features: sparse.csr_array  # (outputs, coordinates)
    master: LinearPart  # over the coordinates, then the `kept` variables
    kept: Ints
    row_of: Ints  # the program's row behind each of the master's; past its last for a tie

    @property
    def count(self) -> int:
        return len(self.layout.width)


class _Slots(NamedTuple):
    """The variables or the outputs of all blocks, with their entries in every row."""

    block: Ints
    entries: sparse.csc_array


def group_rows(program: ModelProgram) -> tuple[Ints, sparse.csr_array]:
    """The block of each embedded row, and which variables each block has."""
    uses = sparse.vstack([_uses(rows.variable, program.n_variables) for rows in program.models])
    graph = sparse.block_array([[None, uses], [uses.T, None]])
    part = connected_components(graph, directed=False)[1]
    of_row, widths = part[: uses.shape[0]], np.diff(uses.tocsr().indptr)
    widest = np.full(len(part), JOINED_WIDTH)
    np.maximum.at(widest, of_row, widths)
    joined = np.bincount(part[uses.shape[0] :], minlength=len(part)) <= widest
    # Elsewhere only rows on the very same variables join, which equal random sums tell.
    marks = uses @ np.random.default_rng(0).integers(1, 2**40, program.n_variables)
    block_of = np.unique(np.where(joined[of_row], -1 - of_row, marks), return_inverse=True)[1]
    block_of = block_of.max() - block_of
    members = sparse.csr_array((np.ones(len(block_of)), (block_of, np.arange(len(block_of)))))
    variables = sparse.csr_array(members @ uses > 0)
    variables.sort_indices()
    return block_of, variables


def _uses(variable: Ints, count: int) -> sparse.csr_array:
    row, place = np.nonzero(variable != CONSTANT)
    entries = np.ones(len(row), np.int64), (row, variable[row, place])
    return (sparse.csr_array(entries, shape=(len(variable), count)) > 0).astype(np.int64)


def decompose(program: ModelProgram) -> Blocks:
    block_of, variables = group_rows(program)
    count, inputs = variables.shape[0], variables.indices.astype(np.int64)
    outputs = np.concatenate([rows.outputs.ravel() for rows in program.models])
    per_row = np.concatenate([[m.outputs.shape[1]] * len(m.outputs) for m in program.models])
    slots = np.append(inputs, outputs)
    is_private = np.bincount(slots, minlength=program.n_variables) == 1
    kept = np.flatnonzero(~is_private)
    entries, row_lower, row_upper = _all_rows(program, slots, len(inputs), is_private, kept)
    input_block = np.repeat(np.arange(count), np.diff(variables.indptr))
    mixes, features = _features(
        _Slots(np.repeat(block_of, per_row), entries[:, len(inputs) : len(slots)]), count
    )

    owner = np.append(input_block, features.block)
    order = np.argsort(owner, kind="stable")
    owner, variable = owner[order], np.pad(inputs, (0, len(features.block)), constant_values=-1)
    variable, start = variable[order], np.searchsorted(owner, np.arange(count + 1))
    coordinates = sparse.hstack([entries[:, : len(inputs)], features.entries], format="csc")
    matrix = sparse.hstack([coordinates[:, order], entries[:, len(slots) :]], format="csr")
    gains, matrix = matrix[[-1]].toarray()[0], matrix[:-1]
    columns = np.append(variable, kept)
    lower = np.where(columns < 0, -np.inf, program.lower[columns])
    upper = np.where(columns < 0, np.inf, program.upper[columns])
    integer = (columns >= 0) & program.integer[columns]

    home = _home_of_rows(matrix, np.append(owner, np.full(len(kept), -1)), row_lower == row_upper)
    row_start, rows = _own_rows(matrix, row_lower, row_upper, home, start)
    shared, own = np.flatnonzero(home < 0), slice(len(owner))
    no_mix = sparse.csr_array((len(outputs), len(inputs)))
    return Blocks(
        block_of=block_of,
        layout=BlockLayout(
            start=start,
            width=np.diff(variables.indptr).astype(np.int64),
            lower=lower[own],
            upper=upper[own],
            integer=integer[own],
            row_start=row_start,
            rows=rows,
        ),
        owner=owner,
        variable=variable,
        features=sparse.hstack([no_mix, mixes], format="csc")[:, order].tocsr(),
        master=LinearPart(
            lower=lower,
            upper=upper,
            integer=integer,
            matrix=matrix[shared],
            row_lower=row_lower[shared],
            row_upper=row_upper[shared],
            gains=gains,
            offset=program.offset,
        ),
        kept=kept,
        row_of=shared,
    )


def _all_rows(
    program: ModelProgram, slots: Ints, n_inputs: int, is_private: Bools, kept: Ints
) -> tuple[sparse.csc_array, Floats, Floats]:
    """Over the slots and the kept variables: the rows, ties, limits on outputs and objective."""
    columns = np.append(slots, kept)
    stands_for = np.flatnonzero(np.append(is_private[slots], np.ones(len(kept), bool)))
    identity = sparse.eye_array(len(columns), format="csr")
    replacing = identity[stands_for[np.argsort(columns[stands_for])]]
    copies = np.flatnonzero(~is_private[slots])
    is_limited = np.isfinite(program.bounds).any(axis=0) & is_private
    limited = n_inputs + np.flatnonzero(is_limited[slots[n_inputs:]])
    parts = [
        program.matrix @ replacing,
        identity[copies] - replacing[slots[copies]],
        identity[limited],
        sparse.csr_array(program.gains[None]) @ replacing,
    ]
    return (
        sparse.vstack(parts, format="csc"),
        np.concatenate([program.row_lower, np.zeros(len(copies)), program.lower[slots[limited]]]),
        np.concatenate([program.row_upper, np.zeros(len(copies)), program.upper[slots[limited]]]),
    )


def _features(outputs: _Slots, count: int) -> tuple[sparse.csr_array, _Slots]:
    """Each row's sum of a block's outputs, or the outputs themselves where those are fewer."""
    terms, (n_rows, n_outputs) = outputs.entries.tocoo(), outputs.entries.shape
    block = outputs.block[terms.col]
    sums, used = block * n_rows + terms.row, np.unique(terms.col)
    by_row = np.bincount(np.unique(sums) // n_rows, minlength=count)
    summed = (by_row <= np.bincount(outputs.block[used], minlength=count))[block]
    keys = np.where(summed, n_outputs + sums, terms.col)
    _, first, feature = np.unique(keys, return_index=True, return_inverse=True)
    # Of the terms that repeat an entry of either matrix, only the first is taken.
    is_first = np.isin(np.arange(len(keys)), first)
    mix = np.where(summed, terms.data, is_first)
    entry = np.where(summed, is_first, terms.data)
    mixes = sparse.csr_array((mix, (terms.col, feature)), shape=(n_outputs, len(first)))
    entries = sparse.csc_array((entry, (terms.row, feature)), shape=(n_rows, len(first)))
    return mixes, _Slots(block[first], entries)


def _home_of_rows(matrix: sparse.csr_array, owner: Ints, is_equation: Bools) -> Ints:
    """The block that can keep each row by itself, or -1. Pricing can meet one equation at most."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    owners, starts = owner[matrix.indices], matrix.indptr[filled]
    home = np.full(matrix.shape[0], -1)
    if len(filled):
        least, most = np.minimum.reduceat(owners, starts), np.maximum.reduceat(owners, starts)
        home[filled] = np.where(least == most, least, -1)
    equations = np.flatnonzero(is_equation)
    home[np.delete(equations, np.unique(home[equations], return_index=True)[1])] = -1
    return home


def _own_rows(
    matrix: sparse.csr_array, lower: Floats, upper: Floats, home: Ints, start: Ints
) -> tuple[Ints, Floats]:
    """The blocks' own rows as `BlockLayout` has them."""
    side, row = np.nonzero(np.isfinite([upper, lower]) & (home >= 0))
    order = np.argsort(home[row], kind="stable")
    sign, row = 1.0 - 2 * side[order], row[order]
    block = home[row]
    ends = np.append(0, np.cumsum(np.diff(start)[block] + 1))
    rows, terms = np.zeros(ends[-1]), matrix[row].tocoo()
    rows[ends[terms.row] + terms.col - start[block[terms.row]]] = sign[terms.row] * terms.data
    rows[ends[1:] - 1] = np.where(sign > 0, upper[row], -lower[row])
    return ends[np.searchsorted(block, np.arange(len(start)))], rows
