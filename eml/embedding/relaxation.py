"""Tighten bounds by optimising over the encoding of the stages so far, as an LP or a MILP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram, in_time
from eml.bounds.chain import undecided
from eml.bounds.interval import Interval
from eml.encoders import relu
from eml.encoders.allowances import Accuracy
from eml.encoders.chain import StageEncoders, encode
from eml.encoders.forms import Forms
from eml.encoders.fragment import Abilities, Builder, PrecisionError
from eml.encoders.lowering import lower
from eml.encoders.signal import ColumnSignal, row_scale
from eml.encoders.trees.thresholds import thresholds
from eml.errors import EmlError
from eml.predictors import Activation, Affine, Impute, OneHot, Stage
from eml.predictors.arrays import Bools, Floats

_SAFETY = 1e-6  # of a bound's width: covers the solver's optimality tolerances
_SOLVER_SHARE = 0.8  # of a MILP's time: HiGHS stops late, and a bound after the deadline is lost
_CURVE_TOLERANCE = 1e-3  # of a bound's width


@dataclass(frozen=True, eq=False)
class Polytope:
    """Linear constraints on one row of inputs: lower <= matrix @ x <= upper."""

    matrix: Floats
    lower: Floats
    upper: Floats

    def impose(self, builder: Builder, inputs: Forms) -> None:
        """Add the constraints on each row of a batch."""
        n_rows = len(inputs) // self.matrix.shape[1]
        blocks = sparse.kron(sparse.eye_array(n_rows), self.matrix, "csr")
        blocks.eliminate_zeros()
        forms = Forms.from_matrix(blocks @ inputs.matrix(builder.n_columns), blocks @ inputs.offset)
        ends = np.tile(self.lower, n_rows), np.tile(self.upper, n_rows)
        scale = row_scale(builder.range_of(forms).width)
        builder.rows("input_constraint", forms * scale, ends[0] * scale, ends[1] * scale)


@dataclass(frozen=True, eq=False)
class SolverBounds:
    """A tightener that minimises and maximises each wanted value with HiGHS."""

    stages: Sequence[Stage]
    integer: Bools  # for each row of boxes, its whole-numbered inputs
    exact: bool  # keep the binaries
    budget: Budget
    region: Polytope | None = None

    def __call__(self, spans: list[Interval], wanted: Bools) -> Interval:
        before = self.stages[: len(spans) - 1]
        # Split margins cut slivers off the box, so an encoding of trees bounds nothing exactly.
        smooth = all(isinstance(stage, Affine | Activation | OneHot | Impute) for stage in before)
        gains = self.region or any(not isinstance(stage, Affine) for stage in before)
        if not (smooth and gains) or np.isinf(spans[0]).any():
            return spans[-1]
        tight = Interval(spans[-1].lower.copy(), spans[-1].upper.copy())
        for row in np.flatnonzero(wanted.any(axis=1)).tolist():
            if self.budget.left:
                rows = slice(row, row + 1)
                own = [span.at(rows) for span in spans]
                job = _RowJob(self, own, self.integer[row], wanted[row], tight.at(rows))
                in_time(job.run, self.budget, job.cancel)
        return tight


class _RowJob:
    """The LPs or MILPs of one row, which write their bounds into `tight` as they go."""

    def __init__(
        self,
        task: SolverBounds,
        spans: list[Interval],
        integer: Bools,
        wanted: Bools,
        tight: Interval,
    ) -> None:
        self.task, self.spans, self.integer = task, spans, integer
        self.wanted, self.tight = wanted, tight
        self.cancelled = self.is_milp = False
        self.solver = LinearProgram(threads=1).highs
        self.solver.HandleUserInterrupt = task.exact  # on an LP, the callback would cost too much

    def cancel(self) -> None:
        self.cancelled = True
        self.solver.cancelSolve()

    def run(self) -> None:
        try:
            signal = self._post()
        except PrecisionError:
            return
        costs = signal.forms.matrix(self.solver.getNumCol())
        columns = np.arange(self.solver.getNumCol(), dtype=np.int32)
        following, *later = (*self.task.stages, None)[len(self.spans) - 1 :]
        width, tight = self.spans[-1].width[0], self.tight
        # Two solves a value, and as many again for each layer (two stages) that is still to come.
        solves_left = self.wanted.sum() * (len(later) + 2)
        for sign, end in ((1, tight.lower[0]), (-1, tight.upper[0])):
            for j in np.flatnonzero(self.wanted & undecided(following, tight)[0]).tolist():
                if self.cancelled or not (seconds := self.task.budget.left):
                    return
                scale = float(row_scale(width[j]))
                self.solver.changeColsCost(len(columns), columns, sign * scale * _dense(costs, j))
                least = self._minimum(seconds, max(solves_left, 1)) / scale
                least += sign * signal.forms.offset[j] - signal.error[j] - _SAFETY * width[j]
                end[j], solves_left = sign * max(sign * end[j], least), solves_left - 1

    def _post(self) -> ColumnSignal:
        """Encode the stages so far. Returns their outputs."""
        from eml.hosts.highs import HighsHost

        task, spans, solver = self.task, self.spans, self.solver
        box = spans[0].flat()
        free = np.flatnonzero(box.lower < box.upper)
        builder = Builder(Abilities(tolerance=1e-6), box.at(slice(0)), np.zeros(0, bool), 0.0)
        inputs = Forms.constant(box.lower)
        for whole in (True, False):
            own = free[self.integer[free] == whole]
            unit = np.ones(len(own)) if whole else box.width[own]
            steps = Interval(0 * unit, box.width[own] / unit)
            columns = builder.columns("input", steps, np.zeros_like, whole)
            inputs += (Forms.of(columns) * unit).summed(own, len(inputs))
        if task.region:
            task.region.impose(builder, inputs)
        stages, formulations = task.stages[: len(spans) - 1], StageEncoders(relu.big_m, thresholds)
        accuracy = Accuracy(_CURVE_TOLERANCE * spans[-1].width.max(), _CURVE_TOLERANCE)
        signal = encode(builder, stages, ColumnSignal.exact(inputs), spans, formulations, accuracy)
        lower(builder)
        builder.integer = builder.integer & task.exact
        self.is_milp = bool(builder.integer.any())
        if not self.is_milp:
            solver.setOptionValue("presolve", "off")
            solver.setOptionValue("simplex_strategy", 4)  # primal: only the objective changes
        HighsHost(solver).post(builder.finish(), [])
        return signal

    def _minimum(self, seconds: float, solves: int) -> float:
        """A proven lower bound on the objective. A MILP gets its share of the time, an LP all."""
        solver = self.solver
        # HiGHS counts its earlier runs against the limit of an LP, but not of a MILP.
        limit = _SOLVER_SHARE * seconds / solves if self.is_milp else solver.getRunTime() + seconds
        solver.setOptionValue("time_limit", min(limit, 1e9))
        solver.run()
        status = solver.getModelStatus().name
        if status == "kInfeasible" and self.task.region:
            raise EmlError("No input within the bounds meets the constraints. Loosen them.")
        if self.is_milp and status in ("kOptimal", "kTimeLimit"):
            info = solver.getInfo()
            return info.mip_dual_bound if info.mip_node_count >= 0 else -np.inf
        return solver.getObjectiveValue() if status == "kOptimal" else -np.inf


def _dense(matrix: sparse.csr_array, row: int) -> Floats:
    dense, terms = np.zeros(matrix.shape[1]), slice(*matrix.indptr[row : row + 2])
    dense[matrix.indices[terms]] = matrix.data[terms]
    return dense
