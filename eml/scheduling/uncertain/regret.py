"""Plan one window under each policy, and carry the plans out with the true durations."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.modes import tabulate
from eml.scheduling.jobs import Jobs
from eml.scheduling.local.dispatching import dispatched
from eml.scheduling.problem import Problem
from eml.scheduling.reading.fleet import machines_from
from eml.scheduling.solving import solve
from eml.scheduling.uncertain.kernels import Batch, Lineup
from eml.scheduling.uncertain.lineups import LineupAnnealing, batch_of, by_start, costs, lineup_of
from eml.scheduling.uncertain.policies import SAMPLED, Execution, Policy
from eml.scheduling.uncertain.windows import Window

_MOVES_A_JOB = 200
_ORACLE_SECONDS_A_JOB = 0.008
_RESAMPLES = 4000


def flows(
    window: Window,
    machines: int,
    execution: Execution,
    policies: Mapping[str, Policy],
    seed: int,
    prove: bool = True,
) -> dict[str, float]:
    """The total flow time of each rule and policy, the oracle's, and a bound on the oracle's."""
    truth, release = _instance(window.release, window.actual, machines), window.release.copy()
    real = batch_of(truth, window.actual[:, None])._replace(release=release, reference=release)
    rules = {
        "first-come": window.release,
        "shortest-requested": window.requested,
        "shortest-forecast": window.duration,
    }
    found = {
        name: costs(real, lineup_of(real, dispatched(truth, truth.modes, priority)))[0]
        for name, priority in rules.items()
        if priority is not None
    }
    forecast = real._replace(durations=window.duration[:, None].copy())
    for name, plan in plans(forecast, window, policies, seed).items():
        found[name] = costs(real._replace(pinned=execution == "pinned"), plan)[0]

    best, bound = min(costs(real, _sequenced(real, seed))[0], *found.values()), window.actual.sum()
    if prove and best > bound:
        seconds = _ORACLE_SECONDS_A_JOB * truth.n_jobs
        oracle = solve(truth.problem, seconds, solver="search", threads=1, seed=seed)
        best, bound = min(best, oracle.objective), oracle.bound
    return {"oracle": best, "bound": min(bound, best), **found}


def plans(
    forecast: Batch, window: Window, policies: Mapping[str, Policy], seed: int
) -> dict[str, Lineup]:
    """Every policy, the point forecast's too, reworks the same first plan with as many moves."""
    first, made = _sequenced(forecast, seed).order, {}
    for name, policy in policies.items():
        batch = policy.scoring(forecast, window.iq, window.samples)
        plan = (
            LineupAnnealing(batch, lineup_of(batch, first), seed)
            .cool(_MOVES_A_JOB * len(first))
            .best
        )
        plan = plan if batch.pinned else lineup_of(batch, plan.order)
        made[name] = by_start(batch, plan) if batch.pinned or policy.name not in SAMPLED else plan
    return made


def _sequenced(batch: Batch, seed: int) -> Lineup:
    """A good list for one set of durations, annealed from shortest-first."""
    duration = batch.durations[:, 0]
    instance = _instance(batch.release, duration, batch.machines)
    start = lineup_of(batch, dispatched(instance, instance.modes, duration))
    return by_start(
        batch, LineupAnnealing(batch, start, seed).cool(3 * _MOVES_A_JOB * len(duration)).best
    )


def _instance(release: Floats, duration: Floats, machines: int) -> Instance:
    table = pd.DataFrame({"job": np.arange(len(release)), "release": release, "duration": duration})
    return tabulate(Problem(Jobs.of(table), machines=machines_from(machines, ())))


def regret_table(regrets: pd.DataFrame) -> pd.DataFrame:
    """Intervals come from resampling windows, the same ones for every policy."""
    count, rng = len(regrets), np.random.default_rng(0)
    resampled = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES) @ regrets / count
    means = pd.DataFrame(np.asarray(resampled), columns=regrets.columns)
    gains = 1 - means.div(means["point"].where(means["point"] > 0), axis=0)
    point = regrets["point"].mean()
    columns = {
        "mean": regrets.mean(),
        "ci_low": means.quantile(0.025),
        "ci_high": means.quantile(0.975),
        "q25": regrets.quantile(0.25),
        "median": regrets.median(),
        "q75": regrets.quantile(0.75),
        "gain": 1 - regrets.mean() / (point if point > 0 else np.nan),
        "gain_ci_low": gains.quantile(0.025),
        "gain_ci_high": gains.quantile(0.975),
    }
    return pd.DataFrame(columns).rename_axis("policy").reset_index()
