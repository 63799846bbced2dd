"""Dispatch as a system for active learning, against any simulator of a chip."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files.tables import Source
from eml.learn.active import Region
from eml.learn.active.designs import latin_hypercube
from eml.learn.active.surrogates import fit_surrogate, through
from eml.predictors import Activation, Curve, Predictor
from eml.predictors.arrays import Floats, Ints
from eml.thermal.annealing import MappingAnnealer
from eml.thermal.api import CpiJobs
from eml.thermal.platform import Layout, Platform
from eml.thermal.problem import MappingProblem, loads
from eml.thermal.starts import balanced

ChipSimulator = Callable[[Sequence[Floats]], ArrayLike]
_DECAY = 0.2  # strong, since what the four inputs leave out acts as noise


class DispatchSystem:
    """Maximise the worst core's true efficiency, with `eml.learn.active_learning`.

    `efficiency` takes the CPIs on each core and returns each core's efficiency, as
    `Chip.efficiency` does. A run's inputs are the jobs' cores, and the model is a `Platform` of
    tanh networks. Each decision anneals for `sweeps`, so that a loop can be repeated exactly.
    """

    sense: Literal["max"] = "max"

    def __init__(
        self, jobs: Source, layout: Layout, efficiency: ChipSimulator, sweeps: int = 500
    ) -> None:
        self.jobs, self.layout, self.sweeps = CpiJobs.read(jobs), layout, sweeps
        self.cpi = self.jobs.cpi[self.jobs.order]
        if len(self.cpi) < len(layout):
            raise EmlError(f"Learning needs a job for each of the {len(layout)} cores. Add jobs.")
        self.inputs = [f"job {self.jobs.names[j]}" for j in self.jobs.order]
        self.outputs = [f"core {core}" for core in layout.cores]
        self.simulator = partial(_run, efficiency, self.cpi, self.inputs, self.outputs)
        self._log_range = float(np.log(self.cpi[-1] / self.cpi[0])) or 1.0

    def mapping(self, inputs: Mapping[str, Any]) -> pd.DataFrame:
        """A decision's inputs as a table of `job` and `core`."""
        cores = np.array([inputs[name] for name in self.inputs])
        return self.jobs.mapping_table(cores, self.layout)

    def design(self, runs: int, seed: int = 0) -> pd.DataFrame:
        """Mappings from well mixed to nearly sorted by CPI, by a Latin hypercube.

        Its inputs are how far the jobs are sorted, and each core's place in the queue for them.
        """
        space = dict.fromkeys(["sorting", *self.outputs], (0.0, 1.0))
        points = latin_hypercube(space, runs, seed=seed).to_numpy()
        sorting, queue = points[:, :1], points[:, 1:].argsort(axis=1)
        rank = np.arange(len(self.cpi))
        noise = np.random.default_rng(seed).uniform(0, len(rank), (runs, len(rank)))
        places = (sorting * rank + (1 - sorting) * noise).argsort(axis=1).argsort(axis=1)
        turns = places * len(self.layout) // len(rank)
        return self.table(np.take_along_axis(queue, turns, axis=1))

    def table(self, mappings: Ints) -> pd.DataFrame:
        return pd.DataFrame(mappings, columns=self.inputs)

    def judge(self, runs: pd.DataFrame) -> tuple[Floats, Floats]:
        return runs[self.outputs].to_numpy().min(axis=1), np.zeros(len(runs))

    def fit(
        self, runs: pd.DataFrame, size: int, region: Region | None = None, last: Any = None
    ) -> Platform:
        """Within a region, runs near the centre weigh more, and the centre is matched exactly."""
        inputs, efficiency = self._core_inputs(runs), runs[self.outputs].to_numpy()
        weights = np.ones(efficiency.shape)
        if region:
            offsets = (self._log_loads(runs) - self._log_loads(region.centre)) / self._log_range
            weights = region.weights(np.sqrt(np.mean(offsets**2, axis=2)))
        models = []
        for c in range(len(self.layout)):
            start = last.models[c].predictor if last else None
            models.append(_fit_core(inputs[:, c], efficiency[:, c], size, weights[:, c], start))
        if region:
            at, true = self._core_inputs(region.centre)[0], region.centre[self.outputs].iloc[0]
            models = list(map(through, models, at, true))
        return Platform(self.layout, models)

    def predict(self, model: Platform, design: pd.DataFrame) -> pd.DataFrame:
        predicted = MappingProblem.of(model, self.cpi).predict(self._core_inputs(design))
        return pd.DataFrame(predicted, columns=self.outputs)

    def decide(self, model: Platform, region: Region | None = None, seed: int = 0) -> pd.DataFrame:
        """The region limits each core's mean, least and geometric mean CPI.

        The models do not see the last. Left free, it would change the heat behind their backs.
        """
        problem = MappingProblem.of(model, self.cpi)
        start, trusted = balanced(len(self.cpi), len(self.layout)), None
        if region:
            start = region.centre[self.inputs].to_numpy()[0]
            reach = region.radius * self._log_range * np.array([-1, 1])
            trusted = self._log_loads(region.centre)[0, :, :, None] + reach
            trusted[:, :2] = np.exp(trusted[:, :2])
        return self.table(
            MappingAnnealer(problem, trusted).run_sweeps(start, self.sweeps, seed)[None]
        )

    def _core_inputs(self, runs: pd.DataFrame) -> Floats:
        return self.layout.inputs(*loads(self.cpi, runs[self.inputs].to_numpy(), len(self.layout)))

    def _log_loads(self, runs: pd.DataFrame) -> Floats:
        """The logarithms of the mean, least and geometric mean CPI: (runs, cores, 3)."""
        mappings, cores = runs[self.inputs].to_numpy(), len(self.layout)
        geometric, _ = loads(np.log(self.cpi), mappings, cores)
        return np.stack([*np.log(loads(self.cpi, mappings, cores)), geometric], axis=2)


def _fit_core(
    X: Floats, y: Floats, size: int, weights: Floats, last: Predictor | None
) -> Predictor:
    """A linear model of the inputs, or a network of their logarithms."""
    if not size:
        return fit_surrogate(X, y, 0, weights)
    start = Predictor.of(*last.stages[1:]) if last else None
    network = fit_surrogate(np.log(X), y, size, weights, start, Curve.TANH, decay=_DECAY)
    return Predictor.of(Activation.of(Curve.LOG, X.shape[1]), *network.stages)


def _run(
    efficiency: ChipSimulator, cpi: Floats, inputs: list[str], outputs: list[str], /, **cores: int
) -> dict[str, float]:
    mapping = np.array([cores[name] for name in inputs])
    found = efficiency([cpi[mapping == core] for core in range(len(outputs))])
    if np.shape(found) != (len(outputs),):
        raise EmlError(f"The simulator must return {len(outputs)} efficiencies, one a core")
    return dict(zip(outputs, np.asarray(found, float), strict=True))
