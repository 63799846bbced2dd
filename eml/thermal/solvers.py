"""The few words in which the exact models state their objective, for HiGHS, CP-SAT and z3."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eml.anytime import Budget, LinearProgram
from eml.embedding.embedding import Embedding
from eml.errors import import_extra
from eml.hosts import host_for
from eml.hosts.host import Limits, Outcome
from eml.predictors.arrays import Ints
from eml.thermal.assignment import Assignment
from eml.thermal.problem import GAP, BestMapping

Findings = Iterator[tuple[Outcome, float]]  # each solve's outcome, and the bound that it proves


class EmbeddedCore(NamedTuple):
    embedding: Embedding
    lowest: float  # of its output
    bar: float  # the output from which it counts as efficient
    idle: Any  # 1 if the core has a placeholder

    @property
    def output(self) -> Any:
        return self.embedding.outputs[0]


class ExactSolver(ABC):
    def __init__(self, model: Any) -> None:
        self.model, self.host = model, host_for(model)

    @abstractmethod
    def prepare(self, assignment: Assignment, start: Ints) -> None:
        """Called before the cores' models are embedded."""

    @abstractmethod
    def new_flag(self) -> Any: ...

    @abstractmethod
    def new_level(self, cores: Sequence[EmbeddedCore], lowest: float, highest: float) -> Any:
        """A variable that can be compared with these cores' outputs."""

    def count(self, flags: Sequence[Any]) -> Any:
        return sum(flags)

    def require(self, rule: Any) -> None:
        self.model.add(rule)

    @abstractmethod
    def require_level(self, core: EmbeddedCore, level: Any, flag: Any) -> None:
        """If the flag is set, the core's output reaches the level."""

    def require_bar(self, core: EmbeddedCore, flag: Any) -> None:
        self.require_level(core, core.bar, flag)

    @abstractmethod
    def maximise(self, objective: Any, best: BestMapping, error: float, budget: Budget) -> Findings:
        """The caller hands each finding to `best`. The objective is within `error` of the truth."""

    def _solve(self, budget: Budget) -> Outcome:
        return self.host.solve(Limits(budget=budget, gap=GAP / 10))


class MilpSolver(ExactSolver):
    def __init__(self) -> None:
        super().__init__(LinearProgram(maximise=True).highs)
        self._highest: float | None = None  # of the level

    def prepare(self, assignment: Assignment, start: Ints) -> None:
        """HiGHS gets no start: it would complete it in a solve that takes the time limit again."""

    def new_flag(self) -> Any:
        return self.model.addBinary()

    def new_level(self, cores: Sequence[EmbeddedCore], lowest: float, highest: float) -> Any:
        self._highest = highest
        return self.model.addVariable(lowest, highest)

    def require(self, rule: Any) -> None:
        self.model.addConstr(rule)

    def require_level(self, core: EmbeddedCore, level: Any, flag: Any) -> None:
        highest = core.bar if self._highest is None else self._highest
        self.require(core.output >= level - max(highest - core.lowest, 1e-3) * (1 - flag))

    def maximise(self, objective: Any, best: BestMapping, error: float, budget: Budget) -> Findings:
        self.model.setObjective(objective)
        self.require(objective >= best.value - error - GAP * abs(best.value))
        # The best mapping meets that row, so "infeasible" can only be a numerical failure.
        if (outcome := self._solve(budget)).status != "infeasible":
            yield outcome, outcome.bound


class CpSatSolver(ExactSolver):
    def __init__(self) -> None:
        from ortools.sat.python import cp_model

        super().__init__(cp_model.CpModel())
        self._scale: float | None = None  # of the level: the finest of any core's output

    def prepare(self, assignment: Assignment, start: Ints) -> None:
        chosen = start[:, None] == np.arange(len(assignment.sums))
        for variable, value in zip(assignment.on, chosen.ravel().tolist(), strict=True):
            self.model.add_hint(variable, value)

    def new_flag(self) -> Any:
        return self.model.new_bool_var("reaches")

    def new_level(self, cores: Sequence[EmbeddedCore], lowest: float, highest: float) -> Any:
        self._scale = scale = max(core.embedding.scale for core in cores)
        return self.model.new_int_var(int(lowest * scale) - 1, int(highest * scale) + 1, "level")

    def require_level(self, core: EmbeddedCore, level: Any, flag: Any) -> None:
        ratio = Fraction((self._scale or 1.0) / core.embedding.scale).limit_denominator(10**6)
        rule = ratio.denominator * level <= ratio.numerator * _whole_output(core)
        self.model.add(rule).only_enforce_if(flag)

    def require_bar(self, core: EmbeddedCore, flag: Any) -> None:
        rule = _whole_output(core) >= math.ceil(core.bar * core.embedding.scale)
        self.model.add(rule).only_enforce_if(flag)

    def maximise(self, objective: Any, best: BestMapping, error: float, budget: Budget) -> Findings:
        self.model.maximize(objective)
        if (outcome := self._solve(budget)).found:  # a level is rounded down, by less than 1
            yield outcome, (outcome.bound + 1) / self._scale if self._scale else outcome.bound


def _whole_output(core: EmbeddedCore) -> Any:
    assert core.embedding.integer_outputs is not None
    return core.embedding.integer_outputs[0]


class SmtSolver(ExactSolver):
    def __init__(self) -> None:
        self._z3 = import_extra("z3", "z3")
        super().__init__(self._z3.Solver())

    def prepare(self, assignment: Assignment, start: Ints) -> None:
        """z3's variables have no bounds of their own, so `embed` reads them from assertions."""
        sums = (variable for row in assignment.sums for variable in row)
        for variable, low, high in zip(sums, *assignment.span.flat(), strict=True):
            self.require(variable >= self._z3.RealVal(Fraction(low)))
            self.require(variable <= self._z3.RealVal(Fraction(high)))

    def new_flag(self) -> Any:
        return self._z3.FreshBool("reaches")

    def new_level(self, cores: Sequence[EmbeddedCore], lowest: float, highest: float) -> Any:
        return self._z3.FreshReal("level")

    def count(self, flags: Sequence[Any]) -> Any:
        return self._z3.Sum([self._z3.If(flag, 1, 0) for flag in flags])

    def require_level(self, core: EmbeddedCore, level: Any, flag: Any) -> None:
        self.require(self._z3.Implies(flag, core.output >= level))

    def maximise(self, objective: Any, best: BestMapping, error: float, budget: Budget) -> Findings:
        """Ask for a better mapping than the last, until there is none. z3 runs on one thread."""
        counting, goal = best.problem.objective == "count", -math.inf
        while budget.left and not best.proven:
            goal = max(goal, best.value) + (1 if counting else GAP / 4 * abs(best.value) + 1e-9)
            self.require(objective >= (int(goal) if counting else goal))
            outcome = self._solve(budget)
            yield outcome, goal - counting if outcome.status == "infeasible" else math.inf
            if not outcome.found:
                return


SOLVERS: dict[str, type[MilpSolver | CpSatSolver | SmtSolver]] = {
    "milp": MilpSolver,
    "cpsat": CpSatSolver,
    "smt": SmtSolver,
}
