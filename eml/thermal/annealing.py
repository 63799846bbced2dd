"""Runs the annealing kernel along a cooling schedule."""

import time
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from eml.predictors import Affine, Predictor
from eml.predictors.arrays import Floats, Ints
from eml.search.compiled import Kernels
from eml.thermal import moves, program
from eml.thermal.moves import Chip, State
from eml.thermal.platform import Layout, Platform
from eml.thermal.problem import Problem, Schedule

_SCHEDULES = {
    "worst": Schedule(temperature=(0.4, 0.1), softness=(0.7, 0.008)),
    "count": Schedule(temperature=(0.02, 0.001), softness=(6.0, 2.0)),
}
_SWEEPS_A_RUN, _MOST_RUNS = 3000, 8
_REWARMED = 0.45  # the point of the schedule from which the best run is cooled again
_SLICE_SECONDS = 0.02
_STEPS = 100  # the fewest temperatures in a run


class Annealer:
    """`trusted` limits each core's load, as in `Chip`."""

    def __init__(self, problem: Problem, trusted: Floats | None = None) -> None:
        self.problem, self.width = problem, problem.sizes[-1]
        self.program = program.flatten(problem.platform.models)
        links = problem.platform.layout.adjacency
        holes = 0, self.width * problem.n_cores - len(problem.cpi)
        self.chip = Chip(
            np.pad(problem.cpi, holes),
            np.pad(np.log(problem.cpi), holes),
            len(problem.cpi),
            problem.n_real,
            *_as_lists(links),
            *_as_lists(links.T.tocsr()),
            problem.objective == "count",
            problem.bars,
            np.tile([-np.inf, np.inf], (problem.n_cores, 3, 1)) if trusted is None else trusted,
        )

    def run_until(self, start: Ints, deadline: float, seed: int, stop: Callable[[], bool]) -> Ints:
        """Anneal up to the deadline, and return the best mapping on the way.

        Which kind of load a core gets is settled early, and by luck. So with time for it, several
        runs are made, and the best of them is warmed and cooled once more.
        """
        state, rng, began = self.state_of(start), np.random.default_rng(seed), time.monotonic()
        if began < deadline:
            self._cool(state, 0.0, 1, rng)
        now = time.monotonic()
        run_seconds = _SWEEPS_A_RUN * (now - began) + 1e-9
        runs = int(np.clip((deadline - now) / run_seconds, 1, _MOST_RUNS))
        for run, end in enumerate(np.linspace(now, deadline, runs + 1)[1:].tolist()):
            again = runs > 2 and run == runs - 1
            if again:
                state = self.state_of(self.problem.mapping_of(state.best_slots))
            self._cool_until(state, _REWARMED if again else 0.0, end, rng, stop)
        return self.problem.mapping_of(state.best_slots)

    def run_sweeps(self, start: Ints, sweeps: int, seed: int) -> Ints:
        """Cool over a fixed amount of work, so that the result does not depend on the machine."""
        state, rng = self.state_of(start), np.random.default_rng(seed)
        for progress in np.linspace(0, 1, _STEPS):
            self._cool(state, progress, -(-sweeps // _STEPS), rng)
        return self.problem.mapping_of(state.best_slots)

    def state_of(self, mapping: Ints) -> State:
        cores, slots = self.problem.n_cores, self.problem.slots_of(mapping).ravel()
        mean, least, penalty, trial = np.zeros((4, cores))
        return State(
            slots,
            np.argsort(slots).astype(np.int64),
            *(mean, least, penalty, trial),
            touched=np.zeros(cores, np.int64),
            swaps=np.zeros((self.width, 2), np.int64),
            values=np.zeros((2, self.program.steps[:, 1:3].max())),
            best_slots=slots.copy(),
            best_value=np.full(1, -np.inf),
        )

    def _cool_until(
        self,
        state: State,
        first: float,
        deadline: float,
        rng: np.random.Generator,
        stop: Callable[[], bool],
    ) -> None:
        """Go from `first` to the schedule's end by the clock, in slices."""
        began = now = time.monotonic()
        wanted, took, sweeps = min(_SLICE_SECONDS, (deadline - began) / _STEPS), 0.0, 1
        while now + took < deadline and not stop():
            self._cool(state, first + (1 - first) * (now - began) / (deadline - began), sweeps, rng)
            took, now = time.monotonic() - now, time.monotonic()
            sweeps = max(1, int(sweeps * min(2.0, wanted / (took + 1e-9))))

    def _cool(self, state: State, progress: float, sweeps: int, rng: np.random.Generator) -> None:
        temperature, softness = _SCHEDULES[self.problem.objective].at(progress)
        settings = temperature, softness * self.problem.spread, int(rng.integers(1 << 31))
        kernels = KERNELS.compiled()
        assert kernels is not None
        kernels.anneal(self.chip, self.program, state, sweeps, *settings)


def _as_lists(links: sparse.csr_array) -> tuple[Ints, Ints]:
    return links.indptr.astype(np.int64), links.indices.astype(np.int64)


def _rehearse(kernels: SimpleNamespace) -> None:
    model = Predictor.of(Affine(np.ones((1, 4)), np.zeros(1)))
    problem = Problem.of(Platform(Layout.grid(1, 2), model), np.ones(2))
    annealer = Annealer(problem)
    kernels.anneal(annealer.chip, annealer.program, annealer.state_of(np.arange(2)), 1, 1.0, 1.0, 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    (moves.anneal,),
    (*moves.HELPERS, *program.HELPERS),
    _rehearse,
    {"error_model": "numpy", "_nrt": False},  # nothing is allocated, so nothing is counted
    {"forceinline": True},
)
