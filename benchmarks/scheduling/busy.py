"""Tardiness and busy pools, on generated jobs, against a dispatching rule and plain CP-SAT."""

from pathlib import Path

import numpy as np
import pandas as pd
from ortools.sat.python import cp_model

from eml.scheduling import schedule

_SECONDS, _THREADS = 10.0, 2
_POOL, _WIDTHS = 32, (1, 2, 4, 6, 8, 12, 16, 24)
# The jobs, the machines (or None for the pool), and the objective.
_CASES = (
    (400, 10, "tardiness"),
    (100, None, "flow"),
    (400, None, "tardiness"),
    (2000, None, "flow"),
)


def busy_jobs(count: int, machines: int | None, seed: int) -> pd.DataFrame:
    """Log-normal durations, arriving a tenth faster than they can be served."""
    rng = np.random.default_rng(seed)
    duration = np.ceil(rng.lognormal(6, 0.9, count)).astype(int)
    nodes = np.ones(count, int) if machines else rng.choice(_WIDTHS, count)
    release = rng.integers(0, duration @ nodes / (machines or _POOL) / 1.1, count)
    due = release + (duration * rng.uniform(1, 4, count)).astype(int)
    columns = {"duration": duration, "nodes": nodes, "release": release, "due": due}
    return pd.DataFrame({"job": range(count), **columns, "weight": rng.integers(1, 6, count)})


def dispatched(jobs: pd.DataFrame, size: int, since: str, foresight: float) -> float:
    """Apparent tardiness cost with backfilling. For flow time it is least work for its weight."""
    duration, nodes, release, weight = jobs[["duration", "nodes", "release", "weight"]].to_numpy().T
    latest = jobs[since].to_numpy() - duration
    now, end = 0, np.full(len(jobs), -1)
    while (waiting := end < 0).any():
        fits = waiting & (release <= now) & (nodes <= size - nodes[end > now].sum())
        if fits.any():
            slack = np.maximum(latest - now, 0) / (foresight * duration.mean())
            job = np.where(fits, np.log(weight / duration / nodes) - slack, -np.inf).argmax()
            end[job] = now + duration[job]
        else:
            now = np.append(end[end > now], release[release > now]).min()
    return float(weight @ np.maximum(end - jobs[since], 0))


def cumulative(jobs: pd.DataFrame, size: int, since: str) -> tuple[float, float]:
    model, horizon = cp_model.CpModel(), int(jobs["release"].max() + jobs["duration"].sum())
    spans, delays = [], []
    for release, duration, reference in jobs[["release", "duration", since]].to_numpy().tolist():
        start = model.new_int_var(release, horizon, "")
        spans.append(model.new_fixed_size_interval_var(start, duration, ""))
        delays.append(model.new_int_var(0, 2 * horizon, ""))
        model.add_max_equality(delays[-1], [0, start + duration - reference])
    model.add_cumulative(spans, jobs["nodes"].tolist(), size)
    model.minimize(cp_model.LinearExpr.weighted_sum(delays, jobs["weight"].tolist()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = _SECONDS, _THREADS
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return solver.objective_value if found else np.nan, solver.best_objective_bound


def against_plain(_: Path, seeds: list[int]) -> pd.DataFrame:
    rows = []
    for seed in seeds:
        for count, machines, objective in _CASES:
            jobs, since = (
                busy_jobs(count, machines, seed),
                "release" if objective == "flow" else "due",
            )
            limit = {"machines": machines} if machines else {"capacity": {"nodes": _POOL}}
            ours = schedule(
                jobs, **limit, objective=objective, time_limit=_SECONDS, threads=_THREADS
            )
            rule = min(dispatched(jobs, machines or _POOL, since, k) for k in (0.2, 0.5, 1, 2, 4))
            value, bound = cumulative(jobs, machines or _POOL, since)
            found = {"eml": ours.objective, "eml bound": ours.bound, "rule": rule}
            found |= {"CP-SAT": value, "CP-SAT bound": bound}
            case = f"{count} jobs, {machines or 'pool'}, {objective}"
            rows.append({"seed": seed, "case": case, **{k: f"{v:,.0f}" for k, v in found.items()}})
    return pd.DataFrame(rows)
