"""Active learning: train, optimise within a trust region, simulate the proposal, and train again.

An optimiser drifts to where its model is too hopeful. Here every proposal is simulated and learned
from, so the model is corrected exactly there. The region, a box around the best run so far, grows
while proposals gain what the model promised, and shrinks while they do not.
"""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.learn.active.designs import whole_number
from eml.learn.active.runs import ERROR, Simulator, Store, simulate
from eml.predictors.arrays import Floats

_FIRST_RADIUS, _LEAST_RADIUS = 0.5, 1e-3
_GROWTH = 1.3
_SHRINKAGE = 0.6, 0.85  # the fastest and the slowest
_POOR, _GOOD = 0.15, 0.6  # shares of the predicted gain that came true


class Region(NamedTuple):
    """Where the model is trusted: around a run, by `radius` as a share of each input's range."""

    centre: pd.DataFrame  # one run
    radius: float
    error: pd.Series  # of each output at the last proposal

    def weights(self, distance: Floats, nearest: int = 0) -> Floats:
        """How much runs matter in training, by their distance from the centre in those shares.

        The `nearest` runs after the centre keep at least half their weight.
        """
        reach = np.sort(distance, axis=0)[min(nearest, len(distance) - 1)]
        return 1 / (1 + (distance / np.maximum(reach, self.radius / 4)) ** 2)


class System(Protocol):
    """A simulator, and how to model it and decide on the model. `Experiment` is the general one."""

    @property
    def simulator(self) -> Simulator: ...

    @property
    def sense(self) -> Literal["max", "min"]: ...

    def design(self, runs: int, seed: int) -> pd.DataFrame:
        """The inputs of that many first runs."""

    def judge(self, runs: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each run's objective, and by how much it breaks its limits."""

    def fit(self, runs: pd.DataFrame, size: int, region: Region | None, last: Any) -> Any:
        """A model of the given size. `last` is the one before it, or None."""

    def predict(self, model: Any, design: pd.DataFrame) -> pd.DataFrame:
        """The outputs that the model expects."""

    def decide(self, model: Any, region: Region | None, seed: int) -> pd.DataFrame:
        """The inputs that are best by the model, as one row."""


@dataclass(frozen=True, eq=False)
class Decision:
    """The best run that was simulated, with its true `value`.

    `predicted` is what the model said before that run (NaN if it was one of the first design), and
    `feasible` tells whether it keeps the limits. `rounds` has a row for each proposal.
    """

    value: float
    predicted: float
    feasible: bool
    agreed: bool  # whether the loop ended by agreement, and not by its budget
    inputs: dict[str, Any] = field(repr=False)
    outputs: dict[str, float] = field(repr=False)
    runs: pd.DataFrame = field(repr=False)
    rounds: pd.DataFrame = field(repr=False)
    model: Any = field(repr=False)


def active_learning(
    system: System,
    budget: int,
    *,
    initial: int | None = None,
    size: int = 8,
    tolerance: float = 0.01,
    patience: int = 5,
    store: Store = None,
    n_jobs: int = 1,
    seed: int = 0,
) -> Decision:
    """Decide with at most `budget` simulator runs, of which `initial` (a third) form a design.

    It ends early once `patience` proposals in a row were predicted within the relative `tolerance`
    and gained no more than a tenth of it. `size` is the model's. With the same arguments and
    `store`, an interrupted loop takes its finished runs from the file.
    """
    check_system(system)
    whole_number("`budget`", budget, 3)
    first = max(2, budget // 3) if initial is None else whole_number("`initial`", initial, 2)
    if first >= budget:
        raise EmlError(f"`initial` is {first}, which leaves nothing of a budget of {budget}.")
    if not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise EmlError(f"`tolerance` is relative: give a number such as 0.01, not {tolerance!r}.")
    whole_number("`size`", size, 0)
    whole_number("`patience`", patience, 1)
    loop = _Loop(system, system.design(first, seed), tolerance, store, n_jobs)
    # Even a short loop must come to a small region; a long one can afford to look around.
    shrinkage = float(np.clip(np.exp(-7 / (budget - first)), *_SHRINKAGE))
    for round_ in range(budget - first):
        loop.advance(size, shrinkage, seed + round_)
        if loop.agreements >= patience:
            break
    return loop.decision(loop.agreements >= patience)


def check_system(system: System) -> None:
    if not hasattr(system, "design"):
        raise EmlError(
            f"A {type(system).__name__} does not say what to decide. "
            "Pass Experiment(simulator, space)."
        )


def succeeded(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that did not fail; there must be two to learn from."""
    if len(good := runs[runs[ERROR].isna()]) < 2:
        raise EmlError(
            f"{len(runs) - len(good)} of {len(runs)} runs failed, the first with "
            f"{runs[ERROR].dropna().iloc[0]}. Mend the simulator, or narrow its inputs."
        )
    return good


class _Loop:
    def __init__(
        self, system: System, design: pd.DataFrame, tolerance: float, store: Store, n_jobs: int
    ) -> None:
        self.system, self.tolerance, self.store, self.n_jobs = system, tolerance, store, n_jobs
        self.inputs = list(design.columns)
        self.runs = simulate(system.simulator, design.reset_index(drop=True), store, n_jobs)
        self.radius, self.error, self.agreements = _FIRST_RADIUS, pd.Series(dtype=float), 0
        self.model: Any = None
        self.rounds: list[dict[str, float]] = []

    def best(self) -> pd.DataFrame:
        """The run that breaks its limits least, and of those has the best objective."""
        good = succeeded(self.runs)
        objective, violation = self.system.judge(good)
        loss = -objective if self.system.sense == "max" else objective
        return good.iloc[np.lexsort((loss, violation))[:1]]

    def advance(self, size: int, shrinkage: float, seed: int) -> None:
        system, centre = self.system, self.best()
        region = Region(centre, self.radius, self.error)
        self.model = system.fit(succeeded(self.runs), size, region, self.model)
        proposal = system.decide(self.model, region, seed)
        expected, run = system.predict(self.model, proposal), self._run(proposal)
        predicted, true = system.judge(expected)[0][0], np.nan
        if run[ERROR].isna().all():
            true = system.judge(run)[0][0]
            self.error = (expected.iloc[0] - run[expected.columns].iloc[0]).abs()
        (before,), (broken_before,) = system.judge(centre)
        (after,), (broken,) = system.judge(self.best())
        allowed = self.tolerance * abs(true)
        stalled = abs(after - before) <= allowed / 10 and broken == broken_before
        agrees = abs(predicted - true) <= allowed and stalled
        self.agreements = self.agreements + 1 if agrees else 0
        row = {"run": run.index[0], "predicted": predicted, "true": true, "best": after}
        self.rounds.append(row | {"radius": self.radius})
        # The share of the promised gain that came true; a step towards the limits is a full one.
        promised = (predicted - before) or np.inf
        self._resize(1.0 if broken < broken_before else (after - before) / promised, shrinkage)

    def _resize(self, kept: float, shrinkage: float) -> None:
        change = _GROWTH if kept > _GOOD else 1.0 if kept > _POOR else shrinkage
        self.radius = float(np.clip(self.radius * change, _LEAST_RADIUS, 1.0))

    def _run(self, proposal: pd.DataFrame) -> pd.DataFrame:
        """The proposal's run. One that was made before is not made again."""
        same = (self.runs[self.inputs].to_numpy() == proposal[self.inputs].to_numpy()).all(axis=1)
        if same.any():
            return self.runs[same].iloc[:1]
        run = simulate(self.system.simulator, proposal, self.store, self.n_jobs)
        self.runs = pd.concat([self.runs, run], ignore_index=True)
        return self.runs.iloc[-1:]

    def decision(self, agreed: bool) -> Decision:
        best, rounds = self.best(), pd.DataFrame(self.rounds)
        (value,), (violation,) = self.system.judge(best)
        said = rounds.loc[rounds["run"] == best.index[0], "predicted"]
        return Decision(
            value=float(value),
            predicted=float(said.iloc[0]) if len(said) else np.nan,
            feasible=bool(violation == 0),
            agreed=agreed,
            inputs=best[self.inputs].to_dict("records")[0],
            outputs=best.drop(columns=[*self.inputs, ERROR]).to_dict("records")[0],
            runs=self.runs,
            rounds=rounds,
            model=self.model,
        )
