"""A thermal simulator: a grid of resistors and capacitors, with a controller on every core.

Each core is a node that stores heat and passes it to its neighbours and to the package. The package
passes it to the air, and a core near a heat sink also loses heat to the air directly. A core runs
its jobs in turn. A job with a low CPI draws more power, and the core's controller lowers the clock
to hold the temperature at its limit. Efficiency is the mean clock, as a share of the full one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.thermal.platform import Layout

MAX_CORES = 2500  # the step is a dense matrix

_CAPACITY, _PACKAGE_CAPACITY = 0.008, 0.004  # J/K, a core
_SIDEWAYS, _TO_PACKAGE, _PACKAGE_TO_AIR, _TO_SINK = 0.02, 0.04, 0.08, 0.03  # W/K, a core
_SINK_REACH = 2.0  # cores
_STATIC_WATTS, _PEAK_WATTS = 0.3, 3.6
_HALF_POWER_CPI = 3.0
_SLOWEST_CLOCK, _PROPORTIONAL, _INTEGRAL = 0.4, 0.05, 0.02  # the gains are per K
_STEP_SECONDS, _STEPS_A_TURN = 0.02, 24  # in one turn, each job of a core runs once
_WARM_TURNS = 6


@dataclass(frozen=True)
class Chip:
    """`sinks` are (row, column) positions, by default two opposite corners. Temperatures are °C."""

    rows: int = 8
    columns: int = 6
    sinks: Sequence[tuple[float, float]] | None = None
    ambient: float = 30.0
    limit: float = 75.0

    def __post_init__(self) -> None:
        if not (min(self.rows, self.columns) >= 1 and self.rows * self.columns <= MAX_CORES):
            raise EmlError(f"A simulated chip has from 1 to {MAX_CORES:,} cores.")
        if not -273 < self.ambient < self.limit < np.inf:
            raise EmlError(f"The limit ({self.limit}) must lie above the ambient temperature.")

    @cached_property
    def layout(self) -> Layout:
        return Layout.grid(self.rows, self.columns)

    def efficiency(self, loads: Sequence[ArrayLike]) -> Floats:
        """Each core's efficiency, given the CPIs of the jobs on each core."""
        return self._run(loads)[0]

    def simulate(self, loads: Sequence[ArrayLike]) -> pd.DataFrame:
        """A row a core, with its `efficiency` and its peak `temperature` once it has warmed up."""
        efficiency, peak = self._run(loads)
        return pd.DataFrame(
            {"core": self.layout.cores, "efficiency": efficiency, "temperature": peak}
        )

    def _run(self, loads: Sequence[ArrayLike]) -> tuple[Floats, Floats]:
        cores, (keeping, heating) = len(self.layout), self._step
        if len(loads) != cores:
            raise EmlError(f"The chip has {cores} cores. Give one list of CPIs for each.")
        demand, headroom = np.column_stack([*map(_demand, loads)]), self.limit - self.ambient
        rise, held = np.full(cores + 1, 0.8 * headroom), np.ones(cores)
        clocks, rises = np.zeros((2, _STEPS_A_TURN, cores))
        for step in list(range(_STEPS_A_TURN)) * (_WARM_TURNS + 1):
            margin = headroom - rise[:cores]
            held = np.minimum(np.maximum(held + _INTEGRAL * margin, _SLOWEST_CLOCK), 1)
            clock = np.minimum(np.maximum(held + _PROPORTIONAL * margin, _SLOWEST_CLOCK), 1)
            # The voltage falls with the clock, so power falls faster than speed.
            rise = keeping @ rise + heating @ (_STATIC_WATTS + demand[step] * clock**2)
            clocks[step], rises[step] = clock, rise[:cores]
        return clocks.mean(axis=0), self.ambient + rises.max(axis=0)

    @cached_property
    def _step(self) -> tuple[Floats, Floats]:
        """The exact step of C dT/dt = P - G T, as matrices for T and P. The package is last."""
        cores = len(self.layout)
        sideways = _SIDEWAYS * self.layout.adjacency.toarray()
        links = np.pad(sideways, (0, 1), constant_values=_TO_PACKAGE)
        corners = (0, 0), (self.rows - 1, self.columns - 1)
        sinks = np.reshape(corners if self.sinks is None else self.sinks, (-1, 1, 2))
        places = np.column_stack(np.divmod(range(cores), self.columns))
        distance = np.linalg.norm(places - sinks, axis=2)
        to_sinks = _TO_SINK * np.exp(-((distance / _SINK_REACH) ** 2) / 2).sum(axis=0)
        to_air = np.append(to_sinks, _PACKAGE_TO_AIR * cores)
        conductance = np.diag(links.sum(axis=1) + to_air) - links
        root = np.sqrt(np.append(np.full(cores, _CAPACITY), _PACKAGE_CAPACITY * cores))
        rates, modes = np.linalg.eigh(conductance / np.outer(root, root))
        keeping = (modes * np.exp(-rates * _STEP_SECONDS)) @ modes.T * root / root[:, None]
        return keeping, np.linalg.solve(conductance, (np.eye(cores + 1) - keeping).T).T[:, :cores]


def _demand(load: ArrayLike) -> Floats:
    """A core's power at the full clock, in each step of a turn."""
    cpi = np.sort(np.asarray(load, float))
    if not (np.isfinite(cpi) & (cpi > 0)).all():
        raise EmlError(f"A core has the CPIs {cpi.tolist()}. A CPI is a positive number.")
    energy = np.append(0, np.cumsum(_PEAK_WATTS / (1 + cpi / _HALF_POWER_CPI))) / max(len(cpi), 1)
    ticks = np.arange(_STEPS_A_TURN + 1) * len(cpi) / _STEPS_A_TURN
    return np.diff(np.interp(ticks, np.arange(len(energy)), energy)) * _STEPS_A_TURN


def random_jobs(count: int, seed: int = 0) -> pd.DataFrame:
    """A generated workload: four jobs in five compute, and the rest wait for memory."""
    rng = np.random.default_rng(seed)
    computing, waiting = rng.uniform(0.5, 3, count), rng.uniform(5, 20, count)
    cpi = np.where(rng.random(count) < 0.8, computing, waiting)
    return pd.DataFrame({"job": np.arange(count), "cpi": cpi.round(3)})
