"""Solve a problem under a policy, a quantile or a probability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import respell
from eml.predictors.arrays import Floats
from eml.scheduling.attempts import Attempts
from eml.scheduling.core.kernels.compiled import PLAIN
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.uncertain import hedging
from eml.scheduling.uncertain.candidates import best_over_scenarios
from eml.scheduling.uncertain.kernels import KERNELS
from eml.scheduling.uncertain.policies import PADDED, PENALISED, ROBUST, SAMPLED, Execution, Policy
from eml.scheduling.uncertain.scenarios import (
    drawn_samples,
    given_samples,
    improved,
    is_lineup,
)

_SEARCH_SHARE = 0.97  # of the time; the rest is for scoring and checking the plan
_POINT_SHARE = 0.3  # of the time, for the plan that a search over scenarios starts from


@dataclass(frozen=True, eq=False)
class Hedge:
    """What the user asked for. `schedule` describes the fields."""

    policy: Policy
    scenarios: Any
    quantile: float | None
    probability: float | None

    @classmethod
    def of(
        cls,
        name: str | None,
        strength: float | None,
        level: float,
        execution: Execution,
        scenarios: Any,
        quantile: float | None,
        probability: float | None,
    ) -> "Hedge":
        name = name or ("point" if scenarios is None else "scenarios")
        policy = Policy(ROBUST if name == "robust" else name, strength, level, execution)
        if (policy.name != "point") + (quantile is not None) + (probability is not None) > 1:
            raise EmlError("A policy, a quantile and a probability exclude one another. Keep one.")
        if scenarios is not None and policy.name not in SAMPLED:
            raise EmlError(f"The policy {name} takes no scenarios. Use scenarios or cvar.")
        return cls(policy, scenarios, quantile, probability)

    @property
    def is_searched_apart(self) -> bool:
        """Whether the point forecast's schedule is only the start of a search over lineups."""
        return self.policy.name in ("balance", *SAMPLED)

    def start_loading(self) -> None:
        """Load or compile, in the background, the kernel that the search needs most."""
        (KERNELS if self.is_searched_apart else PLAIN).start_loading()

    def with_durations(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """Jobs with no model and no `duration` last the mean of their given samples."""
        jobs = respell(jobs, ["job", "duration"])
        if "job" not in jobs:  # such as the arrivals that a service-time model was sampled for
            jobs = jobs.assign(job=np.arange(1, len(jobs) + 1))
        if "duration" in jobs or (samples := given_samples(self.scenarios, jobs["job"])) is None:
            return jobs
        return jobs.assign(duration=samples.mean(axis=1))

    def solve(
        self,
        problem: Problem,
        solve: Callable[[Problem, float], Schedule],
        attempts: Attempts,
        trusting: bool,
    ) -> Schedule:
        """`solve` takes a problem and the seconds that it may use."""
        policy, budget = self.policy, attempts.budget
        if policy.is_tunable and policy.strength is None:
            scale = hedging.typical_durations(problem) if policy.form == "relative" else np.ones(1)
            policy = replace(policy, strength=policy.strengths(scale)[0])
        if self.is_searched_apart and not is_lineup(problem):
            result = best_over_scenarios(problem, policy, self.scenarios, solve, attempts, trusting)
        elif self.is_searched_apart:
            self.start_loading()
            samples = self._samples(problem, budget.seed)
            searching = budget.share(_SEARCH_SHARE)
            point = solve(problem, _POINT_SHARE * budget.left)
            result = improved(point, policy, samples, searching)
        else:
            hedged = self._hedged(problem, policy)
            result = solve(hedged, budget.left)
        facts = {"policy": policy.name, "strength": policy.strength, **self._levels(problem)}
        return replace(
            result,
            uncertainty={k: v for k, v in facts.items() if v is not None} | result.uncertainty,
            notes=(*self._notes(result, policy), *result.notes),
        )

    def _levels(self, problem: Problem) -> dict[str, float | None]:
        if self.probability is None:
            return {"quantile": self.quantile}
        level = hedging.level_for(self.probability, len(problem.jobs))
        return {"quantile": level, "probability": self.probability}

    def _hedged(self, problem: Problem, policy: Policy) -> Problem:
        if (level := self._levels(problem)["quantile"]) is not None:
            return hedging.at_quantile(problem, level)
        if policy.name in PADDED:
            return hedging.padded(problem, policy)
        return hedging.penalised(problem, policy) if policy.name in PENALISED else problem

    def _samples(self, problem: Problem, seed: int) -> Floats | None:
        if self.policy.name not in SAMPLED:
            return None
        given = given_samples(self.scenarios, problem.jobs.table["job"])
        return drawn_samples(problem, self.scenarios, seed) if given is None else given

    def _notes(self, result: Schedule, policy: Policy) -> list[str]:
        """What the table's times mean under this hedge."""
        problem, risks = result.problem, result.uncertainty
        if (level := self._levels(problem)["quantile"]) is not None:
            return [
                f"Each job's slot is the {100 * level:.4g}% quantile of its forecast.",
                *self._promise(result),
            ]
        if policy.name in PADDED:
            return [
                f"Durations are padded by the {policy.form} rule, with λ = {policy.strength:g}."
            ]
        if policy.name in PENALISED:
            idle = "" if problem.decided else " No decision moves IQ here, so it changes nothing."
            return [f"The objective includes the {policy.form} penalty on IQ.{idle}"]
        if policy.name in SAMPLED:
            where = "its own" if policy.execution == "pinned" else "the first free"
            how = f"Start the jobs by `turn`, each on {where} machine"
            if "turn" not in result.table:
                how = "Keep the planned order on each machine and capacity"
            return [
                f"{how}. Over {risks['scenarios']} "
                f"scenarios that costs {risks['mean']:,.8g} on average and {risks['cvar']:,.8g} in "
                f"the worst {1 - policy.level:.0%}; the point forecast's plan costs "
                f"{risks['point_mean']:,.8g} and {risks['point_cvar']:,.8g}. The times, objective "
                "and bound shown are for the point forecasts."
            ]
        return []

    def _promise(self, result: Schedule) -> list[str]:
        if self.probability is None:
            return []
        late = int((result.table["end"] > result.problem.jobs.due).sum())
        return [
            f"By the model, every job ends as planned with probability {self.probability:g} or "
            "more." + (f" The plan itself misses {late} due date(s)." if late else "")
        ]
