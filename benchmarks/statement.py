"""A problem as plain data that any modelling layer can copy, and its model in HiGHS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import highspy
import numpy as np

import eml
from benchmarks.harness import Problem
from benchmarks.peers import highs


class Use(NamedTuple):
    """A model on some rows. An input is the variable of that number, or at -1 the constant."""

    model: Any
    variables: np.ndarray  # (rows, inputs)
    constants: np.ndarray
    outputs: np.ndarray  # (rows, outputs): the variables that stand for the predictions
    output: str = "value"
    trust: np.ndarray | None = None  # data whose convex hull holds the inputs


class Constraint(NamedTuple):
    variables: np.ndarray
    coefficients: np.ndarray
    lower: float
    upper: float


@dataclass
class Statement:
    """Optimise a linear objective over variables, of which some are a model's outputs."""

    maximise: bool
    gap: float = 1e-4  # at which the problem counts as solved
    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)
    integer: list[bool] = field(default_factory=list)
    cost: list[float] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    def variables(self, shape, lower, upper, cost=0.0, integer=False) -> np.ndarray:
        numbers = len(self.lower) + np.arange(np.prod(shape)).reshape(shape)
        columns = (self.lower, lower), (self.upper, upper), (self.cost, cost)
        for column, given in (*columns, (self.integer, integer)):
            column += np.broadcast_to(given, shape).ravel().tolist()
        return numbers

    def predict(self, model, variables, constants=0.0, cost=0.0, width=1, **options) -> np.ndarray:
        variables = np.atleast_2d(variables)
        outputs = self.variables((len(variables), width), -np.inf, np.inf, cost)
        constants = np.broadcast_to(constants, variables.shape)
        self.uses.append(Use(model, variables, constants, outputs, **options))
        return outputs

    def require(self, variables, coefficients=1.0, lower=-np.inf, upper=np.inf) -> None:
        variables = np.ravel(variables)
        coefficients = np.broadcast_to(coefficients, variables.shape).astype(float)
        self.constraints.append(Constraint(variables, coefficients, float(lower), float(upper)))


def statement_of(problem: Any) -> Statement:
    """Any other kind of problem states itself, by a method `statement`."""
    if isinstance(problem, Statement):
        return problem
    if isinstance(problem, Problem):
        stated = Statement(maximise=True)
        x = stated.variables(problem.lower.shape, problem.lower, problem.upper)
        stated.predict(problem.model, x, cost=1.0)
        return stated
    if not hasattr(problem, "statement"):
        raise eml.EmlError(f"A {type(problem).__name__} has no `statement` method, so no MILP.")
    return problem.statement()


def build(problem: Statement, add: Callable[..., Any]) -> highspy.Highs:
    """`add(host, use, inputs)` embeds a model on rows of inputs, and returns its outputs."""
    host, is_output = highs.new_host(), np.zeros(len(problem.lower), bool)
    for use in problem.uses:
        is_output[use.outputs] = True
    own = np.flatnonzero(~is_output)
    host.addVars(len(own), np.array(problem.lower)[own], np.array(problem.upper)[own])
    whole = np.flatnonzero(np.array(problem.integer)[own]).astype(np.int32)
    host.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
    variables = np.empty(len(is_output), object)
    variables[own] = host.getVariables()
    for use in problem.uses:
        inputs = np.where(use.variables < 0, use.constants, variables[use.variables])
        variables[use.outputs] = add(host, use, inputs)
    column = np.array([variable.index for variable in variables], np.int32)
    for row in problem.constraints:
        host.addRow(
            row.lower, row.upper, len(row.variables), column[row.variables], row.coefficients
        )
    host.changeColsCost(len(column), column, np.array(problem.cost))
    if problem.maximise:
        host.setMaximize()
    return host


def add_with_eml(host: highspy.Highs, use: Use, inputs: Any, encoding: str = "auto") -> Any:
    return eml.embed(host, use.model, inputs, use.output, encoding, trust=use.trust).outputs
