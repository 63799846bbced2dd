"""highspy. A handle is a column's index."""

from collections.abc import Sequence
from typing import Any

import highspy
import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment
from eml.errors import EmlError
from eml.hosts.host import STRICT_TOLERANCE, Domain, Limits, Linear, MilpHost, Outcome, status_of
from eml.predictors.arrays import Floats
from eml.search.linear import run_aside

_Kind = highspy.HighsVarType


def options_for(limits: Limits) -> dict[str, Any]:
    options = {
        "time_limit": float(limits.seconds),
        "mip_rel_gap": float(limits.gap),
        "threads": limits.threads,
    }
    if limits.proving:
        heuristics = "rins", "rens", "root_reduced_cost", "feasibility_jump"
        options |= {f"mip_heuristic_run_{name}": False for name in heuristics}
    if limits.strict:
        tolerances = "mip_feasibility", "primal_feasibility", "dual_feasibility"
        options |= {f"{name}_tolerance": STRICT_TOLERANCE for name in tolerances}
        options["mip_abs_gap"] = 0.0
    return options | {"mip_pscost_minreliable": 2}  # strong branching on neurons seldom pays


class HighsHost(MilpHost):
    name = "HiGHS"
    abilities = Abilities(tolerance=1e-6, raw_integers=True)

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, highspy.highs_var):
            if expression.highs != self.model:
                raise self.foreign()
            return Linear([int(expression.index)], [1.0], 0.0)
        if isinstance(expression, highspy.highs_linear_expression) and expression.bounds is None:
            indices = [int(index) for index in expression.idxs]
            return Linear(indices, list(expression.vals), expression.constant or 0.0)
        return None

    def variable(self, handle: int) -> Any:
        return highspy.highs_var(handle, self.model)

    def label(self, handle: int) -> str:
        names = self.model.getLp().col_names_
        return (names[handle] if handle < len(names) else "") or f"column {handle}"

    def domains(self, handles: Sequence[int]) -> list[Domain]:
        if max(handles, default=-1) >= self.model.getNumCol():
            raise self.foreign()
        columns, position = np.unique(np.array(handles, np.int32), return_inverse=True)
        _, _, _, lower, upper, _ = self.model.getCols(len(columns), columns)
        domains = []
        for handle, low, high in zip(handles, lower[position], upper[position], strict=True):
            kind = self.model.getColIntegrality(handle)[1]
            may_be_zero = kind in (_Kind.kSemiContinuous, _Kind.kSemiInteger)
            whole = kind in (_Kind.kInteger, _Kind.kSemiInteger)
            domains.append((min(low, 0.0) if may_be_zero else low, high, whole))
        return domains

    def post(self, fragment: Fragment, ports: Sequence[int]) -> Sequence[int]:
        own = slice(fragment.n_ports, None)
        added = self.model.getNumCol() + np.arange(len(fragment.lower[own]), dtype=np.int32)
        index = np.concatenate([np.array(ports, np.int32), added])
        whole, matrix = added[fragment.integer[own]], fragment.matrix
        # HiGHS ignores such entries too, but prints a warning.
        data = np.where(np.abs(matrix.data) > 1e-9, matrix.data, 0.0)
        rows = len(fragment.row_lower), fragment.row_lower, fragment.row_upper
        statuses = (
            self.model.addVars(len(added), fragment.lower[own], fragment.upper[own]),
            self.model.addRows(*rows, matrix.nnz, matrix.indptr[:-1], index[matrix.indices], data),
        )
        if highspy.HighsStatus.kError in statuses:
            self.model.deleteVars(len(added), added)
            raise EmlError("HiGHS refused coefficients this large. Narrow the inputs' bounds.")
        if len(whole):
            self.model.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
        return index.tolist()

    def values(self, handles: Sequence[int], solver: Any) -> Floats:
        feasible = self.model.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
        if not feasible and self.model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            raise self.unsolved()
        return np.array(self.model.getSolution().col_value)[np.array(handles, np.int64)]

    def start(self, handles: Sequence[int], values: Floats) -> None:
        self.model.setSolution(len(handles), np.array(handles, np.int32), values)

    @property
    def maximising(self) -> bool:
        return self.model.getObjectiveSense()[1] == highspy.ObjSense.kMaximize

    def all_variables(self) -> Sequence[int]:
        return range(self.model.getNumCol())

    def redefine(self, binaries: Sequence[int], span: Interval, integer: bool) -> None:
        count, columns = len(binaries), np.array(binaries, np.int32)
        self.model.changeColsBounds(count, columns, *span)
        self.model.changeColsIntegrality(count, columns, np.full(count, integer, np.uint8))

    def solve(self, limits: Limits) -> Outcome:
        model, options = self.model, options_for(limits)
        saved = {name: model.getOptionValue(name)[1] for name in options}
        try:
            for name, value in options.items():
                model.setOptionValue(name, value)
            run_aside(model, limits.threads)
        finally:
            for name, value in saved.items():
                model.setOptionValue(name, value)
        info, status = model.getInfo(), model.getModelStatus().name
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        value = info.objective_function_value if found else np.nan
        bound = (
            info.mip_dual_bound
            if info.mip_node_count >= 0
            else value
            if status == "kOptimal"
            else np.nan
        )
        return Outcome(
            status_of(status == "kOptimal", found, status == "kInfeasible"), value, bound
        )

    def write(self, path: str) -> None:
        if self.model.writeModel(path) == highspy.HighsStatus.kError:
            raise EmlError("HiGHS could not write the model. Name the file .mps or .lp.")
