"""A decision over a box of inputs, whose outcome only a simulator knows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from eml.embedding.embed import embed
from eml.embedding.solve import solve
from eml.embedding.tighten import region_of
from eml.errors import EmlError
from eml.learn.active.designs import Space, box_of, latin_hypercube, table_of
from eml.learn.active.loop import Region
from eml.learn.active.runs import ERROR, Simulator
from eml.learn.active.surrogates import fit_surrogate, through
from eml.predictors import Box, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.search.linear import host_of, run, snap
from eml.search.query import Query

_TILTS = 0.0, 0.1, 0.3, 1.0, 3.0, 10.0  # spreads of the objective, over an input's range
_NEW = 0.05  # the distance from earlier runs, in radii, at which a point is new
_PENALTY = 1e3  # for breaking a limit, where outputs are measured in their spreads
_SMALL_MILP = 60  # binaries; HiGHS solves it at once, and to the same point in every process
_LEAST_STEPS = 2  # that whole inputs may always move together, so that one can replace another


class Surrogate(NamedTuple):
    """A model for each output that the decision rests on, and the runs behind them."""

    models: dict[str, Predictor]
    runs: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Experiment:
    """Choose the inputs in `space` at which the simulator's output `objective` is best.

    `constraints` are scipy `LinearConstraint`s on the inputs, in the order of `space`. `limits`
    give (low, high) for other outputs, with None for an open end. The models are ReLU networks,
    unless `train(X, y, size, weights)` returns others that `eml.read` takes.
    """

    simulator: Simulator
    space: Space
    objective: str = "value"
    sense: Literal["max", "min"] = "max"
    integer: Sequence[str] = ()
    constraints: Any = None
    limits: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    train: Callable[[Floats, Floats, int, Floats], Any] | None = None

    def __post_init__(self) -> None:
        if self.sense not in ("max", "min"):
            raise EmlError(f'`sense` must be "max" or "min", not {self.sense!r}.')
        for name, ends in self.limits.items():
            is_pair = isinstance(ends, tuple | list) and len(ends) == 2
            is_pair = is_pair and all(end is None or isinstance(end, Real) for end in ends)
            if not (is_pair and np.less_equal(*self._limits_of(name))):
                raise EmlError(f"The limits of {name!r} must be (low, high), not {ends!r}.")
        self._nearest(self._query.box.lower, np.ones(len(self.space)))  # raises if there is none

    def design(self, runs: int, seed: int = 0) -> pd.DataFrame:
        """A Latin hypercube, with each row moved to a nearby point that keeps the constraints."""
        points = latin_hypercube(self.space, runs, self.integer, seed).to_numpy(float)
        costs = np.random.default_rng(seed).uniform(1, 2, points.shape)
        return self._table(np.array([*map(self._nearest, points, costs)]))

    def judge(self, runs: pd.DataFrame) -> tuple[Floats, Floats]:
        outputs, violation = self._outputs(runs), np.zeros(len(runs))
        for name in self.limits:
            allowed = np.clip(outputs[name], *self._limits_of(name))
            violation += np.abs(outputs[name] - allowed) / np.where(allowed, np.abs(allowed), 1)
        return outputs[self.objective], violation

    def fit(
        self, runs: pd.DataFrame, size: int, region: Region | None = None, last: Any = None
    ) -> Surrogate:
        """Within a region, runs near the centre weigh more, and the centre is matched exactly."""
        X, weights, outputs = self._points(runs), np.ones(len(runs)), self._outputs(runs)
        if region:
            centre = self._points(region.centre)[0]
            distance = np.sqrt(np.mean(((X - centre) / self._width) ** 2, axis=1))
            weights = region.weights(distance, X.shape[1] + 1)  # enough runs to tell the slopes
        train = self.train or partial(fit_surrogate, seed=len(runs))
        models = {name: read(train(X, y, size, weights)) for name, y in outputs.items()}
        if region:
            models = {n: through(m, centre, region.centre[n].iloc[0]) for n, m in models.items()}
        return Surrogate(models, runs)

    def predict(self, model: Surrogate, design: pd.DataFrame) -> pd.DataFrame:
        X = self._points(design)
        return pd.DataFrame({name: part.predict(X) for name, part in model.models.items()})

    def decide(self, model: Surrogate, region: Region | None = None, seed: int = 0) -> pd.DataFrame:
        """Solve a MILP with the models inside. Limits are kept by the margin of the last error.

        A run that was made before teaches nothing. So within a region, the objective is then
        tilted at random, more and more, until a new point wins.
        """
        query = replace(self._query, box=self._trusted_box(region)) if region else self._query
        host, inputs = self._host(query)
        if region:
            self._limit_whole_steps(host, inputs, region)
        objective, binaries = 0.0, 0
        for name, predictor in model.models.items():
            embedding = embed(host, predictor, inputs)
            output, binaries = embedding.outputs[0], binaries + embedding.summary().binaries
            unit = float(model.runs[name].std(ddof=0)) or 1.0
            if name == self.objective:
                objective += output * ((1 if self.sense == "max" else -1) / unit)
            if name in self.limits:
                margin = float(region.error.get(name, 0.0)) if region else 0.0
                objective -= _PENALTY * self._excess(host, output, name, margin, unit)
        known, rng = self._points(model.runs), np.random.default_rng(seed)
        for tilt in _TILTS:
            slopes = (tilt * rng.normal(size=len(inputs)) / self._width).tolist()
            host.setObjective(objective + host.qsum(map(mul, inputs, slopes)))
            point = self._solved(host, query, whole=binaries > _SMALL_MILP)
            nearest = np.abs((known - point) / self._width).max(axis=1).min()
            if not region or nearest > _NEW * region.radius:
                break
        return self._table(point[None])

    @cached_property
    def _query(self) -> Query:
        box, given = box_of(self.space, self.integer), region_of(self.constraints, len(self.space))
        if given is None:
            return Query(box, np.zeros((0, len(self.space))), np.zeros(0), np.zeros(0), {})
        return Query(box, given.matrix, given.lower, given.upper, {})

    @cached_property
    def _width(self) -> Floats:
        box = self._query.box
        return np.where(box.upper > box.lower, box.upper - box.lower, 1.0)

    @cached_property
    def _unit(self) -> Floats:
        """The MILP measures inputs from their lowest value, in these."""
        return np.where(self._query.box.integer, 1.0, self._width)

    def _points(self, table: pd.DataFrame) -> Floats:
        return table[list(self.space)].to_numpy(float)

    def _table(self, points: Floats) -> pd.DataFrame:
        return table_of(points, self.space, self._query.box)

    def _limits_of(self, name: str) -> tuple[float, float]:
        low, high = self.limits[name]
        return -np.inf if low is None else low, np.inf if high is None else high

    def _outputs(self, runs: pd.DataFrame) -> dict[str, Floats]:
        offered = [name for name in runs.columns if name not in (*self.space, ERROR)]
        for name in (self.objective, *self.limits):
            if name not in offered or runs[name].isna().any():
                raise EmlError(
                    f"The simulator does not always return {name!r}. "
                    f"Its outputs are: {', '.join(offered)}."
                )
        return {name: runs[name].to_numpy(float) for name in (self.objective, *self.limits)}

    def _trusted_box(self, region: Region) -> Box:
        box, centre = self._query.box, self._points(region.centre)[0]
        reach = region.radius * self._width
        reach = np.where(box.integer, np.ceil(reach), reach)
        ends = np.maximum(box.lower, centre - reach), np.minimum(box.upper, centre + reach)
        return Box(*ends, box.integer)

    def _host(self, query: Query) -> tuple[Any, list[Any]]:
        origin = self._query.box.lower
        host = host_of(query, origin, self._unit)
        # Feasibility jump and the sub-MIP heuristics cost more than a model this small.
        for heuristic in "feasibility_jump", "rins", "rens", "root_reduced_cost":
            host.setOptionValue(f"mip_heuristic_run_{heuristic}", False)
        scaled = zip(host.getVariables(), self._unit.tolist(), origin.tolist(), strict=True)
        return host, [variable * unit + low for variable, unit, low in scaled]

    def _limit_whole_steps(self, host: Any, inputs: list[Any], region: Region) -> None:
        """A box does not hold back inputs of a few values, so their steps are limited in sum."""
        whole, centre = np.flatnonzero(self._query.box.integer), self._points(region.centre)[0]
        if len(whole):
            steps = host.qsum(self._distance(host, inputs[j], centre[j], 1.0) for j in whole)
            host.addConstr(steps <= max(_LEAST_STEPS, region.radius * self._width[whole].sum()))

    def _excess(self, host: Any, output: Any, name: str, margin: float, unit: float) -> Any:
        """By how much an output breaks its limits. They are soft, so there is always a proposal."""
        (low, high), excess = self._limits_of(name), host.addVariable()
        margin = min(margin + 1e-6 * unit, (high - low) / 2)
        host.addConstr(output / unit + excess >= (low + margin) / unit)
        host.addConstr(output / unit - excess <= (high - margin) / unit)
        return excess

    @staticmethod
    def _distance(host: Any, value: Any, to: float, unit: float) -> Any:
        distance = host.addVariable()
        for sign in 1, -1:
            host.addConstr(distance >= (value - float(to)) * (sign / unit))
        return distance

    def _nearest(self, point: Floats, costs: Floats) -> Floats:
        query, sums = self._query, self._query.rows @ point
        if ((query.row_lower <= sums) & (sums <= query.row_upper)).all():
            return point
        host, inputs = self._host(query)
        terms = zip(inputs, point, self._width.tolist(), costs.tolist(), strict=True)
        host.setObjective(host.qsum(-c * self._distance(host, x, p, w) for x, p, w, c in terms))
        return self._solved(host, query)

    def _solved(self, host: Any, query: Query, whole: bool = False) -> Floats:
        if not whole:
            x = run(host, query).x
        else:
            found = solve(host, threads=1, progress=False).found
            x = np.array(host.getSolution().col_value) if found else None
        if x is None:
            raise EmlError("No inputs keep the constraints within their ranges. Loosen them.")
        return snap(self._query.box.lower + self._unit * x[: len(self.space)], query)
