"""OR-Tools CP-SAT. A handle is a variable's index in the model's proto."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from eml.anytime import run_all
from eml.bounds.interval import Interval
from eml.encoders.fragment import (
    Abilities,
    Bisect,
    Diagram,
    Fragment,
    Implies,
    Relu,
    Structured,
    Table,
)
from eml.errors import EmlError
from eml.hosts.copies import follow_copies, inherit
from eml.hosts.host import (
    Domain,
    Host,
    Limits,
    Linear,
    Outcome,
    Placement,
    Row,
    implied_rows,
    merged,
    new_columns,
    plain_rows,
    status_of,
)
from eml.predictors.arrays import Floats, Ints

_TINY = 1e-2  # a hundred times CP-SAT's default gap, which is absolute
_COVERED = 0.5  # from this size of an objective, that gap is as fine as other solvers' relative one


class CpSatHost(Host):
    name = "CP-SAT"
    solve_calls = ((cp_model.CpSolver, "solve"),)
    abilities = Abilities(frozenset({Implies, Relu, Table, Diagram, Bisect}), integer_only=True)

    def linear(self, expression: Any) -> Linear | None:
        if not isinstance(expression, cp_model.LinearExpr):
            return None
        flat = cp_model.cmh.FlatFloatExpr(expression)
        if any(variable.model_proto is not self.model.proto for variable in flat.vars):
            raise self.foreign()
        return Linear([variable.index for variable in flat.vars], list(flat.coeffs), flat.offset)

    def variable(self, handle: int) -> Any:
        return self.model.get_int_var_from_proto_index(handle)

    def domains(self, handles: Sequence[int]) -> list[Domain]:
        ends = (list(self.model.proto.variables[handle].domain) for handle in handles)
        return [(float(domain[0]), float(domain[-1]), True) for domain in ends]

    def place(self, fragment: Fragment, given: Mapping[int, int]) -> Placement:
        proto, own = self.model.proto, new_columns(fragment, given)
        first = len(proto.constraints)
        domains = np.column_stack([fragment.lower[own], fragment.upper[own]]).astype(np.int64)
        index = merged(given, range(len(proto.variables), len(proto.variables) + len(domains)))
        for domain in domains.tolist():
            proto.variables.add().domain.extend(domain)
        rows = [self._add_row(row, index) for row in plain_rows(fragment)]
        if stem := fragment.name:
            names = fragment.column_names(stem)
            for j in own.tolist():
                proto.variables[index[j]].name = names[j]
            for row, name in zip(rows, fragment.row_names(stem), strict=True):
                row.name = name
        self._follow_copies()
        for part in fragment.structured:
            self._add_structured(part, fragment, index)
        return Placement(fragment, index, range(first, len(proto.constraints)))

    def withdraw(self, placement: Placement) -> None:
        """Deleting would renumber the user's objects, so rows are emptied and variables fixed."""
        proto, inner = self.model.proto, placement.inner
        for row in placement.rows:
            proto.constraints[row].copy_from(cp_model.cmh.ConstraintProto())
        for column in inner:
            domain = proto.variables[column].domain
            domain[1] = domain[0]
        hint, gone = proto.solution_hint, set(inner)
        kept = {j: value for j, value in zip(hint.vars, hint.values, strict=True) if j not in gone}
        self.model.clear_hints()
        if kept:
            self.start(list(kept), np.array(list(kept.values())))

    def redefine(self, handles: Sequence[int], span: Interval, integer: bool) -> None:
        for handle, lower, upper in zip(handles, *span, strict=True):
            domain = self.model.proto.variables[handle].domain
            domain[0], domain[len(domain) - 1] = int(lower), int(upper)

    def _follow_copies(self) -> None:
        follow_copies(self, _copy, "clone", "__deepcopy__")
        if "Clone" in vars(self.model):
            self.model.Clone = self.model.clone

    def guard_scales(self, placement: Placement, scales: Floats) -> None:
        if ((scales > 0) & (scales < _TINY)).any():
            self.model._set_objective = partial(_set_guarded_objective, self.model)

    def _add_row(self, row: Row, index: list[int]) -> Any:
        constraint = self.model.proto.constraints.add()
        linear = constraint.linear
        linear.vars.extend([index[column] for column in row.columns])
        linear.coeffs.extend([int(coefficient) for coefficient in row.coefficients])
        if row.lower <= row.upper:  # an empty domain is false, as it should be
            ends = max(row.lower, cp_model.INT_MIN), min(row.upper, cp_model.INT_MAX)
            linear.domain.extend([int(end) for end in ends])
        return constraint

    def _add_structured(self, part: Structured, fragment: Fragment, index: list[int]) -> None:
        def variables(columns: Ints) -> list[Any]:
            return [self.variable(index[column]) for column in columns.tolist()]

        match part:
            case Implies():
                for column, row in implied_rows(part, fragment):
                    literal = index[column] if part.when else ~index[column]
                    self._add_row(row, index).enforcement_literal.append(literal)
            case Relu():
                for pair in zip(variables(part.output), variables(part.argument), strict=True):
                    self.model.add_max_equality(pair[0], [pair[1], 0])
            case Table():
                tuples = part.tuples.astype(np.int64).tolist()
                self.model.add_allowed_assignments(variables(part.columns), tuples)
            case Bisect():
                order = cp_model.CHOOSE_MAX_DOMAIN_SIZE, cp_model.SELECT_LOWER_HALF
                self.model.add_decision_strategy(variables(part.columns), *order)
            case Diagram():
                self.model.add_automaton(variables(part.columns), 0, [part.final], part.arcs)

    def values(self, handles: Sequence[int], solver: Any) -> Floats:
        if solver is None:
            raise EmlError("A CP-SAT model holds no values. Pass the solver: check(solver).")
        try:
            solution = solver.response_proto.solution
        except RuntimeError:
            raise self.unsolved() from None
        if len(solution) <= max(handles, default=-1):
            raise self.unsolved()
        return np.array([solution[handle] for handle in handles], float)

    def start(self, handles: Sequence[int], values: Floats) -> None:
        hint = self.model.proto.solution_hint
        hints = dict(zip(hint.vars, hint.values, strict=True))
        hints |= zip(handles, np.round(values).astype(np.int64).tolist(), strict=True)
        self.model.clear_hints()
        self.model.proto.solution_hint.vars.extend(list(hints))
        self.model.proto.solution_hint.values.extend(list(hints.values()))

    def solve(self, limits: Limits) -> Outcome:
        solver, budget = cp_model.CpSolver(), limits.budget
        solver.parameters.max_time_in_seconds = budget.left
        solver.parameters.catch_sigint_signal = False  # it would not put Python's handler back
        solver.parameters.relative_gap_limit = limits.gap * _gap_share(self.model)
        solver.parameters.absolute_gap_limit = 0
        # From eight workers on, CP-SAT runs its own neighbourhood searches beside the proof.
        solver.parameters.num_workers = max(8, budget.threads) if budget.threads > 1 else 1
        model = self.model
        if model.proto.has_objective() and model.proto.has_floating_point_objective():
            model = type(model).clone(model)  # guarded against a gap that is not the one used here
            model.proto.clear_objective()
        (ending,) = run_all([lambda: solver.solve(model)], budget, cancel=solver.stop_search)
        if ending == cp_model.MODEL_INVALID:
            raise EmlError(f"CP-SAT refuses the model: {model.validate()}")
        found = ending in (cp_model.OPTIMAL, cp_model.FEASIBLE)
        status = status_of(ending == cp_model.OPTIMAL, found, ending == cp_model.INFEASIBLE)
        if not found:
            return Outcome(status, solver=solver)
        return Outcome(status, solver.objective_value, solver.best_objective_bound, solver)

    def write(self, path: str) -> None:
        if not path.endswith((".pb", ".txt")) or not self.model.export_to_file(path):
            raise EmlError("CP-SAT writes only its own format. Name the file .pb or .pb.txt.")


def _copy(host: CpSatHost, plain: Callable[..., Any], *arguments: Any) -> Any:
    """A copy has the same numbering."""
    twin = CpSatHost(plain(*arguments))
    inherit(twin, host, replace)
    twin._follow_copies()
    return twin.model


def _objective_range(model: Any) -> tuple[float, float]:
    """Of a floating-point objective; (0, 0) for any other."""
    if not model.proto.has_floating_point_objective():
        return 0.0, 0.0
    goal = model.proto.floating_point_objective
    domains = np.array(CpSatHost(model).domains(list(goal.vars))).reshape(-1, 3)[:, :2]
    least, most = np.sort(domains * np.array(list(goal.coeffs))[:, None]).sum(axis=0)
    return least + goal.offset, most + goal.offset


def _gap_share(model: Any) -> float:
    """CP-SAT measures a relative gap against 1 where the objective is smaller than that."""
    least, most = _objective_range(model)
    return min(max(least, -most, (most - least) / 100), 1.0) or 1.0


def _set_guarded_objective(model: Any, objective: Any, maximize: bool) -> None:
    """Set an objective. If CP-SAT's default gap would swallow it, make the solver refuse it.

    A model with two objectives is invalid, and the next objective clears both.
    """
    type(model)._set_objective(model, objective, maximize)
    least, most = _objective_range(model)
    if 0 < most - least < _TINY and max(-least, most) < _COVERED:
        model.proto.objective.offset = 0
        warnings.warn(
            f"This objective spans {most - least:.2g}, too little for CP-SAT's default gap, so "
            "your own call to the solver will end in MODEL_INVALID. Multiply the objective so "
            "that it spans about 1, or solve with eml.solve.",
            stacklevel=3,
        )
