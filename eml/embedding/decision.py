"""State `eml.optimize`'s costs, limits and further models as a small model for `eml.solve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.embedding.embed import embed
from eml.embedding.goals import count_outputs, is_linear_cost, rates_of
from eml.embedding.progress import Progress, Reporter
from eml.embedding.region import InputRegion, by_input
from eml.embedding.solution import Solution
from eml.embedding.solve import solve_within
from eml.errors import EmlError
from eml.hosts.host import Limits
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.search.linear import program_over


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
        self.mix_row: int | None = None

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
        first = self.region.predictor
        if is_linear_cost(cost):
            rates = rates_of(first, cost, "cost", np.zeros(first.n_inputs))
            for feature in (f for f, rate in zip(first.features, rates, strict=True) if rate):
                if feature.by_position:
                    raise EmlError(f"Input {feature.name!r} is a category, so it has no unit cost.")
            self.rates |= dict(enumerate(rates.tolist()))
            return
        if count_outputs(predictor := read(cost), "value") != 1:
            raise EmlError("A model of the cost must have one output. Pick it in the model.")
        self.predicted_cost = self._embed(predictor, "value", None)
        self.rates[self.predicted_cost[0]] = 1.0

    def add_distance(self, reference: Any, distance: Any) -> None:
        """Each input's change costs its share of the range, and another category costs 1."""
        first, box, program = self.region.predictor, self.box, self.program
        width = (box.upper - box.lower)[: first.n_inputs]
        is_category = np.array([feature.labels is not None for feature in first.features])
        default = 1 / np.where(is_category | (width == 0), 1.0, width)
        rates = default if distance is None else rates_of(first, distance, "distance", default)
        if (rates < 0).any():
            raise EmlError("`distance` cannot be negative. Give the cost of a unit of change.")
        entries = by_input(first, reference, "reference")
        for j in np.flatnonzero(width * rates).tolist():
            origin = first.features[j].encode(np.array([entries[j]], object))[0]
            if not np.isfinite(origin):
                raise EmlError(
                    f"`reference` has no value for {first.feature_names[j]!r}. Give one."
                )
            furthest = max(origin - box.lower[j], box.upper[j] - origin)
            step = furthest if is_category[j] else 1.0
            (change,) = program.add_columns(
                0.0, 0.0, furthest / step, integer=is_category[j]
            ).tolist()
            for sign in 1.0, -1.0:
                columns = np.array([j, change], np.int32)
                program.highs.addRow(-np.inf, sign * origin, 2, columns, np.array([sign, -step]))
            self.rates[change] = rates[j]

    def limit(self, limits: Interval) -> None:
        self.program.set_bounds(limits.lower, limits.upper, self.outputs)

    def limit_mix(self, weights: Floats, lower: float, upper: float) -> None:
        """One limit on a weighted sum of the outputs, in place of the last such."""
        if self.mix_row is None:
            self.mix_row, used = self.program.n_rows, np.flatnonzero(weights)
            columns = self.outputs[used].astype(np.int32)
            self.program.highs.addRow(lower, upper, len(used), columns, weights[used])
        self.program.set_row_bounds(lower, upper, [self.mix_row])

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
