"""Runs the annealing kernel along a cooling schedule."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from eml.anytime import Budget, Kernels, cooling
from eml.predictors import Affine, Predictor, compiled
from eml.predictors.arrays import Floats, Ints
from eml.thermal import moves
from eml.thermal.models import INPUTS
from eml.thermal.moves import ChipArrays, State
from eml.thermal.platform import Layout, Platform
from eml.thermal.problem import BestMapping, CoolingRange, MappingProblem

_RANGES = {
    "worst": CoolingRange(temperature=(0.4, 0.1), softness=(0.7, 0.008)),
    "count": CoolingRange(temperature=(0.02, 0.001), softness=(6.0, 2.0)),
}
_REPORTS = 8  # times in one cooling that its best mapping is handed in


def can_compile(problem: MappingProblem) -> bool:
    """A prelude is the user's own code."""
    return all(model.predictor.prelude is None for model in problem.platform.cores_by_model)


class MappingAnnealer:
    """`trusted` limits each core's load, as in `ChipArrays`. Several threads may use it at once."""

    def __init__(self, problem: MappingProblem, trusted: Floats | None = None) -> None:
        self.problem, self.width = problem, problem.sizes[-1]
        models, links = problem.platform.models, problem.platform.layout.adjacency
        self.program = compiled.program_of([model.stages for model in models])
        holes, watched = (0, self.width * problem.n_cores - len(problem.cpi)), links.T.tocsr()
        unlimited = np.tile([-np.inf, np.inf], (problem.n_cores, 3, 1))
        self.chip = ChipArrays(
            cpi=np.pad(problem.cpi, holes),
            log_cpi=np.pad(np.log(problem.cpi), holes),
            n_jobs=len(problem.cpi),
            n_real=problem.n_real,
            neighbour_start=links.indptr.astype(np.int64),
            neighbours=links.indices.astype(np.int64),
            watcher_start=watched.indptr.astype(np.int64),
            watchers=watched.indices.astype(np.int64),
            input_order=np.argsort([model.order for model in models], axis=1).astype(np.int64),
            counting=problem.objective == "count",
            bars=problem.bars,
            trusted=unlimited if trusted is None else trusted,
        )

    def improve(self, best: BestMapping, budget: Budget, rng: np.random.Generator) -> None:
        """Cool once from the best mapping, over what is left of the budget once numba is ready."""
        if not (budget.left and KERNELS.wait(budget)):
            return
        state, reports = self.state_of(best.mapping), 1

        def hand_in() -> None:
            if state.best_value[0] > best.value:
                best.consider(self.problem.mapping_of(state.best_slots))

        for progress in self._cool(state, budget, np.inf, rng):
            if progress * _REPORTS > reports:
                reports += 1
                hand_in()
        hand_in()

    def run_sweeps(self, start: Ints, sweeps: int, seed: int) -> Ints:
        """Cool over a fixed amount of work, so that the result does not depend on the machine."""
        state = self.state_of(start)
        for _ in self._cool(state, Budget(), sweeps, np.random.default_rng(seed)):
            pass
        return self.problem.mapping_of(state.best_slots)

    def state_of(self, mapping: Ints) -> State:
        cores, slots = self.problem.n_cores, self.problem.slots_of(mapping).ravel()
        return State(
            slots=slots,
            slot_of=np.argsort(slots).astype(np.int64),
            mean=np.zeros(cores),
            least=np.zeros(cores),
            penalty=np.zeros(cores),
            trial=np.zeros(cores),
            touched=np.zeros(cores, np.int64),
            swaps=np.zeros((self.width, 2), np.int64),
            values=self.program.workspace(len(INPUTS)),
            best_slots=slots.copy(),
            best_value=np.full(1, -np.inf),
        )

    def _cool(
        self, state: State, budget: Budget, sweeps: float, rng: np.random.Generator
    ) -> Iterator[float]:
        """Yields the progress after each call of the kernel."""
        kernels, spread = KERNELS.wait(), self.problem.spread
        assert kernels is not None
        for step in cooling(budget, sweeps):
            temperature, softness = _RANGES[self.problem.objective].at(step)
            settings = step.moves, temperature, softness * spread, int(rng.integers(1 << 31))
            kernels.anneal(self.chip, self.program, state, *settings)
            yield step.progress


def _rehearse(kernels: SimpleNamespace) -> None:
    model = Predictor.of(Affine(np.ones((1, 4)), np.zeros(1)))
    annealer = MappingAnnealer(MappingProblem.of(Platform(Layout.grid(1, 2), model), np.ones(2)))
    kernels.anneal(annealer.chip, annealer.program, annealer.state_of(np.arange(2)), 1, 1.0, 1.0, 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[moves.anneal],
    helpers=[*moves.HELPERS, *compiled.HELPERS],
    rehearse=_rehearse,
    options={"error_model": "numpy", "_nrt": False},  # nothing is allocated, so nothing is counted
    helper_options={"forceinline": True},
)
