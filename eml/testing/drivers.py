"""A modelling layer as its users drive it, behind one small interface."""

from collections.abc import Container, Iterable
from typing import Any

import highspy
import numpy as np

from eml.predictors.arrays import Floats


class Driver:
    """Each instance makes a new, empty `model`. A subclass writes the first five methods."""

    model: Any  # what `eml.embed` and `eml.solve` take
    solver: Any = None  # what `check` takes, where the model does not hold its solution

    def variable(self, lower: float, upper: float, integer: bool = False) -> Any:
        raise NotImplementedError

    def add(self, relation: Any) -> Any:
        """Add a constraint, such as x == 1.5."""
        raise NotImplementedError

    def set_objective(self, objective: Any, sense: str) -> None:
        """`sense` is "min" or "max"."""
        raise NotImplementedError

    def solve(self) -> bool:
        """Call the library's own solver. Returns whether it found an optimum."""
        raise NotImplementedError

    def value(self, x: Any) -> float:
        """Of a variable or an expression."""
        raise NotImplementedError

    def optimise(self, objective: Any, sense: str) -> float | None:
        self.set_objective(objective, sense)
        return self.value(objective) if self.solve() else None

    def variables(self, lower: Any, upper: Any, integer: Container[int] = ()) -> list[Any]:
        pairs = enumerate(zip(map(float, lower), map(float, upper), strict=True))
        return [self.variable(low, high, j in integer) for j, (low, high) in pairs]

    def pin(self, x: Any, value: float) -> None:
        self.add(x == float(value))

    def read(self, xs: Iterable[Any]) -> Floats:
        return np.array([self.value(x) for x in xs], float)


class HighsDriver(Driver):
    def __init__(self, gap: float = 1e-7, seconds: float = 120) -> None:
        self.model = highspy.Highs()
        self.model.silent()
        self.model.setOptionValue("mip_rel_gap", gap)
        self.model.setOptionValue("time_limit", float(seconds))

    def variable(self, lower: float, upper: float, integer: bool = False) -> Any:
        return (self.model.addIntegral if integer else self.model.addVariable)(lower, upper)

    def add(self, relation: Any) -> Any:
        return self.model.addConstr(relation)

    def set_objective(self, objective: Any, sense: str) -> None:
        self.model.setObjective(objective)
        (self.model.setMaximize if sense == "max" else self.model.setMinimize)()

    def solve(self) -> bool:
        self.model.run()
        return self.model.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def value(self, x: Any) -> float:
        return self.model.val(x)
