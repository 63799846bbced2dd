"""The ways to plan for uncertain durations, by name."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.scheduling.uncertain.kernels import Batch
from eml.scheduling.uncertain.lineups import tail_size

Execution = Literal["first-free", "pinned"]
FORMS = ("absolute", "exponential", "relative")
PADDED = tuple(f"pad-{form}" for form in FORMS)
PENALISED = tuple(f"penalty-{form}" for form in FORMS)
SAMPLED = ("scenarios", "cvar")
NAMES = ("point", *PADDED, *PENALISED, "balance", *SAMPLED)
ROBUST = "scenarios"  # the policy that measures best in replays of real logs
SCENARIOS = 200  # drawn from a model, unless told otherwise

# The strengths that a replay tries. The first is the default.
_STRENGTHS = {
    "absolute": (0.1, 0.03, 0.3, 1.0, 2.0),
    "exponential": (0.75, 0.5, 0.9, 1.0, 1.1),
    "relative": (0.1, 0.02, 0.3, 1.0, 3.0),  # times the median duration, since IQ / p has no unit
    "balance": (0.1, 0.02, 0.3, 1.0, 3.0),
}


@dataclass(frozen=True)
class Policy:
    """`strength` is λ. `level` is the share of scenarios that CVaR leaves out."""

    name: str = "point"
    strength: float | None = None
    level: float = 0.9
    execution: Execution = "first-free"

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise EmlError(f"{self.name!r} is not a policy. Use robust, {', '.join(NAMES)}.")
        if self.execution not in ("first-free", "pinned"):
            raise EmlError(f"{self.execution!r} is not an execution. Use first-free or pinned.")
        if not 0 < self.level < 1:
            raise EmlError(f"The level is {self.level:g}. Give one between 0 and 1, such as 0.9.")
        if self.strength is not None and not self.is_tunable:
            raise EmlError(f"The policy {self.name} has no strength. Drop it, or name a policy.")
        most = 4 if self.form == "exponential" else 1e12
        if not 0 <= (self.strength or 0) <= most:
            raise EmlError(f"The strength is {self.strength:g}. Give one from 0 to {most:g}.")

    @property
    def form(self) -> str:
        return self.name.rpartition("-")[2]

    @property
    def is_tunable(self) -> bool:
        return self.form in _STRENGTHS

    def strengths(self, durations: Floats) -> list[float]:
        """Values of λ that suit these durations, the default first."""
        unit = float(np.median(durations)) if self.form == "relative" else 1.0
        return [float(f"{unit * strength:.3g}") for strength in _STRENGTHS[self.form]]

    def allowance(self, duration: Floats, iq: Floats) -> Floats:
        """λ·IQ, IQ^λ or λ·IQ/p."""
        assert self.strength is not None
        if self.form == "exponential":
            return iq**self.strength
        if self.form == "relative":
            return self.strength * np.divide(iq, duration, out=0.0 * iq, where=duration > 0)
        return self.strength * iq

    def scoring(self, batch: Batch, iq: Floats | None, samples: Floats | None) -> Batch:
        """What this policy minimises, given a batch with the point forecasts."""
        batch = batch._replace(pinned=self.execution == "pinned")
        if self.name in SAMPLED:
            assert samples is not None
            worst = tail_size(samples.shape[1], self.level if self.name == "cvar" else 0.0)
            return batch._replace(durations=np.array(samples, float, order="C"), worst=worst)
        if self.name == "point":
            return batch._replace(pinned=False)
        assert iq is not None
        allowance = self.allowance(batch.durations[:, 0], iq)
        if self.name == "balance":
            return batch._replace(spread=allowance, pinned=True)
        return batch._replace(durations=batch.durations + allowance[:, None], pinned=False)
