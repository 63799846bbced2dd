"""The forward pass: from the decisions to every variable that they settle.

An output may be another row's input, directly or through an equation such as
state[t + 1] = state[t] + output[t]. Then the rows are evaluated level by level.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.predictors.arrays import Bools, Floats, Ints
from eml.solver.program import CONSTANT, ModelProgram, ModelRows


class Equations(NamedTuple):
    """z[variables] = matrix @ z + constant."""

    variables: Ints
    matrix: sparse.csr_array
    constant: Floats


class ForwardPass:
    def __init__(self, program: ModelProgram) -> None:
        self.steps: list[ModelRows | Equations] = list(program.models)
        self.settled: Bools = program.is_output.copy()
        known = program.is_input | program.is_output
        equations = np.flatnonzero(program.row_lower == program.row_upper)
        has_outputs = program.magnitudes[equations] @ program.is_output > 0
        if (program.is_input & program.is_output).any() or has_outputs.any():
            order = _Order(program, equations[has_outputs])
            self.steps, self.settled = order.steps(), order.level > 0
            known = order.level >= 0
        self.decisions: Bools = known & ~self.settled
        self.others: Bools = ~known  # which no model sees or settles
        self.is_chain = bool((program.is_input & self.settled).any())

    def __call__(self, z: Floats) -> Floats:
        """For one point, or a point in each row."""
        z = z.copy()
        for step in self.steps:
            if isinstance(step, ModelRows):
                z[..., step.outputs] = step.outputs_at(z)
            else:
                z[..., step.variables] = (step.matrix @ z.T).T + step.constant
        return z


class _Order:
    """Takes the embedded rows in the order of their outputs. A decision has level 0."""

    def __init__(self, program: ModelProgram, equations: Ints) -> None:
        self.program, self.level = program, np.full(program.n_variables, -1)
        self.equations_of = program.matrix[equations].T.tocsr()
        self.equations, self.unused = equations, np.ones(len(equations), bool)
        self.rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        self.solved: dict[int, list[tuple[int, int]]] = defaultdict(list)
        embedded = [
            (first, number, row)
            for number, rows in enumerate(program.models)
            for row, first in enumerate(rows.outputs.min(axis=1).tolist())
        ]
        for _, number, row in sorted(embedded):
            rows = program.models[number]
            inputs = rows.variable[row][rows.variable[row] != CONSTANT].tolist()
            level = 1 + max(map(self._level_of, inputs), default=0)
            self.level[rows.outputs[row]] = level
            self.rows[level, number].append(row)

    def _level_of(self, variable: int) -> int:
        """An input that is not yet known is solved from an equation in known outputs, or chosen."""
        program, matrix = self.program, self.program.matrix
        if self.level[variable] >= 0:
            return int(self.level[variable])
        self.level[variable] = 0
        for number in _columns(self.equations_of, variable):
            row = int(self.equations[number])
            terms = _columns(matrix, row)
            awaited = (program.is_output[terms] & (self.level[terms] < 0)).any()
            if self.unused[number] and not (awaited or program.integer[variable]):
                self.unused[number] = False
                self.level[terms] = np.maximum(self.level[terms], 0)
                self.level[variable] = level = 1 + int(self.level[terms].max())
                self.solved[level].append((variable, row))
                break
        return int(self.level[variable])

    def steps(self) -> list[ModelRows | Equations]:
        models = self.program.models
        levelled: list[tuple[int, ModelRows | Equations]] = [
            (level, models[number].at(np.array(rows)))
            for (level, number), rows in self.rows.items()
        ]
        levelled += [(level, self._equations(pairs)) for level, pairs in self.solved.items()]
        return [step for _, step in sorted(levelled, key=lambda pair: pair[0])]

    def _equations(self, pairs: list[tuple[int, int]]) -> Equations:
        variables, rows = np.array(pairs).T
        terms = self.program.matrix[rows].tocoo()
        own = terms.col == variables[terms.row]
        pivot = np.bincount(terms.row[own], terms.data[own])
        solved = np.where(own, 0.0, -terms.data / pivot[terms.row])
        matrix = sparse.csr_array((solved, (terms.row, terms.col)), shape=terms.shape)
        matrix.eliminate_zeros()
        return Equations(variables, matrix, self.program.row_lower[rows] / pivot)


def _columns(matrix: sparse.csr_array, row: int) -> Ints:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
