"""State `eml.optimize`'s costs, limits and further models as a small model for `eml.solve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eml.anytime import Budget
from eml.embedding.embed import embed
from eml.embedding.goals import Distance, count_outputs, linear_cost
from eml.embedding.progress import Progress, Reporter
from eml.embedding.region import InputRegion
from eml.embedding.solution import Solution
from eml.embedding.solve import solve_within
from eml.errors import EmlError
from eml.hosts.host import Limits
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.search.linear import program_over
from eml.search.query import Clause


@dataclass(frozen=True)
class Decided:
    """`x` is a point of the region's query."""

    solution: Solution
    x: Floats | None
    outputs: Floats
    cost: float


class StatedDecision:
    """`outputs` are the columns of the models' outputs. `rates` holds each column's cost."""

    def __init__(
        self, region: InputRegion, predictors: Sequence[Predictor], output: Output, trust: Any
    ) -> None:
        assert region.query is not None
        self.region, self.box = region, region.query.box
        count = len(self.box.lower)
        self.program = program_over(region.query, np.zeros(count), np.ones(count))
        self.inputs = self._inputs()
        columns = [
            self._embed(model, output, None if k else trust) for k, model in enumerate(predictors)
        ]
        self.outputs, self.n_models = np.concatenate(columns), len(predictors)
        self.rates: dict[int, float] = {}
        self.predicted_cost: list[int] = []
        self.clause_rows = np.zeros(0, np.int64)

    def _inputs(self) -> dict[str, Any]:
        predictor, box = self.region.predictor, self.box
        fixed, variables = self.region.point(box.lower)[1][0], self.program.highs.getVariables()
        return {
            name: variables[j] if box.lower[j] < box.upper[j] else fixed[j]
            for j, name in enumerate(predictor.feature_names)
        }

    def _embed(self, predictor: Predictor, output: Output, trust: Any) -> list[int]:
        first = self.region.predictor
        for feature, j in zip(
            predictor.features, predictor.positions(list(self.inputs)), strict=True
        ):
            own = first.features[j]
            if (feature.by_position or own.by_position) and feature.labels != own.labels:
                raise EmlError(
                    f"The models know different categories of {own.name!r}. Train them on the "
                    "same ones."
                )
        row = [list(self.inputs.values())[j] for j in predictor.positions(list(self.inputs))]
        embedding = embed(self.program.highs, predictor, row, output, "whole", trust=trust)
        return [variable.index for variable in embedding.outputs]

    def add_cost(self, cost: Any) -> None:
        if (rates := linear_cost(self.region.predictor, cost)) is not None:
            self.rates |= dict(enumerate(rates.tolist()))
            return
        if count_outputs(predictor := read(cost), "value") != 1:
            raise EmlError("A model of the cost must have one output. Pick it in the model.")
        self.predicted_cost = self._embed(predictor, "value", None)
        self.rates[self.predicted_cost[0]] = 1.0

    def add_distance(self, distance: Distance) -> None:
        box, program, changes = self.box, self.program, {}
        for j in np.flatnonzero(distance.rates).tolist():
            origin, is_category = distance.origin[j], distance.is_category[j]
            furthest = max(origin - box.lower[j], box.upper[j] - origin)
            step = furthest if is_category else 1.0
            (change,) = program.add_columns(0.0, 0.0, furthest / step, integer=is_category).tolist()
            for sign in 1.0, -1.0:
                self._add_row([j, change], [sign, -step], -np.inf, sign * origin)
            changes[change] = distance.rates[j]
        if distance.radius is None:
            self.rates |= changes
        else:
            self._add_row(list(changes), list(changes.values()), -np.inf, distance.radius)

    def require(self, clause: Clause) -> None:
        """Conditions on the outputs, in place of the last such."""
        program, first_row = self.program, self.program.n_rows
        program.set_row_bounds(-np.inf, np.inf, self.clause_rows)  # a solve may add rows after them
        lower, upper = np.full((2, len(self.outputs)), [[-np.inf], [np.inf]])
        for row, least in zip(*clause, strict=True):
            used = np.flatnonzero(row)
            if len(used) == 1 and lower[k := used[0]] <= (end := least / row[k]) <= upper[k]:
                (lower if row[k] > 0 else upper)[k] = end
            else:
                self._add_row(self.outputs[used], row[used], least, np.inf)
        program.set_bounds(lower, upper, self.outputs)
        self.clause_rows = np.arange(first_row, program.n_rows)

    def _add_row(self, columns: Any, values: Any, lower: float, upper: float) -> None:
        entries = np.array(columns, np.int32), np.array(values, float)
        self.program.highs.addRow(lower, upper, len(columns), *entries)

    def solve(
        self, gains: Floats, cost_share: float, budget: Budget, gap: float, goal: float | None
    ) -> Decided:
        """Maximise `gains` on the outputs, less that share of the cost, until `goal` is decided."""

        def is_decided(now: Progress) -> bool:
            return goal is not None and (now.value >= goal or now.bound < goal)

        limits, reporter = Limits(budget=budget, gap=gap), Reporter(budget, False, is_decided)
        program, columns = self.program, np.array(list(self.rates), np.int64)
        rates = np.array(list(self.rates.values()))
        program.set_costs(gains, self.outputs)
        program.set_costs(-cost_share * rates, columns)
        solution = solve_within(program.highs, limits, 1, reporter)
        if not solution.found:
            return Decided(solution, None, np.full(len(self.outputs), np.nan), np.nan)
        values = np.array(program.highs.getSolution().col_value)
        x = np.clip(values[: len(self.box.lower)], self.box.lower, self.box.upper)
        x = np.where(self.box.integer, np.round(x), x)
        predicted = [report.predicted for report in solution.reports]
        values[self.predicted_cost] = np.concatenate([[], *predicted[self.n_models :]])
        outputs = np.concatenate(predicted[: self.n_models])
        return Decided(solution, x, outputs, float(rates @ values[columns]))
