"""Total flow time with release dates and known durations, on generated instances.

proofs: 30 jobs on 3 machines, against the x[i,j,t] model of Speroni, Aburto and Carrasco on HiGHS.
gaps: 410 jobs on 10 machines, against a cumulative model on CP-SAT.
"""

import argparse
import time

import highspy
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import Limits
from benchmarks.peers import highs
from benchmarks.summary import markdown
from eml.scheduling import schedule


def instance(count: int, machines: int, seed: int, per_hour: int = 1) -> pd.DataFrame:
    """Log-normal durations with ALMA's median and range, arriving as fast as they can be served."""
    rng = np.random.default_rng(seed)
    hours = rng.lognormal(np.log(9.2), 1.1, count).clip(1.7, 258)
    duration = np.rint(hours * per_hour).astype(int)
    release = rng.integers(0, duration.sum() // machines, count)
    return pd.DataFrame({"job": range(count), "duration": duration, "release": release})


def latest_start(jobs: pd.DataFrame, machines: int) -> int:
    return int(jobs["release"].max() + jobs["duration"].sum() // machines)


def machine_indexed(jobs: pd.DataFrame, machines: int) -> highspy.Highs:
    """A binary for each machine, job and start; a row for each job, and each machine and time."""
    duration, release = jobs["duration"].to_numpy(), jobs["release"].to_numpy()
    last = latest_start(jobs, machines)
    horizon, allowed = last + duration.max(), np.arange(last + 1) >= release[:, None]
    machine, job, start = np.nonzero(np.tile(allowed, (machines, 1, 1)))
    column, since = np.nonzero(np.arange(duration.max()) < duration[job, None])
    busy = len(jobs) + (machine * horizon + start)[column] + since
    columns, ones = np.arange(len(job)), np.ones(len(job))
    places = np.append(job, busy), np.append(columns, column)
    matrix = sparse.csr_array((np.ones(len(places[0])), places))
    rows = np.arange(matrix.shape[0])
    host = highs.new_host()
    host.addVars(len(job), 0 * ones, ones)
    host.changeColsCost(len(job), columns, ones * (start + duration[job] - release[job]))
    host.changeColsIntegrality(len(job), columns, ones.astype(np.uint8))
    entries = matrix.nnz, matrix.indptr, matrix.indices, matrix.data
    host.addRows(len(rows), 1.0 * (rows < len(jobs)), np.ones(len(rows)), *entries)
    return host


def cumulative(jobs: pd.DataFrame, machines: int, limits: Limits) -> float:
    from ortools.sat.python import cp_model

    model, last = cp_model.CpModel(), latest_start(jobs, machines)
    starts = [model.new_int_var(release, last, "") for release in jobs["release"].tolist()]
    pairs = zip(starts, jobs["duration"].tolist(), strict=True)
    spans = [model.new_fixed_size_interval_var(start, size, "") for start, size in pairs]
    model.add_cumulative(spans, [1] * len(spans), machines)
    model.minimize(sum(starts) + int((jobs["duration"] - jobs["release"]).sum()))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = limits.seconds
    solver.parameters.num_workers = limits.threads
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return solver.objective_value if found else np.nan


def limits_of(seconds: float, threads: int) -> Limits:
    return Limits(time.monotonic() + seconds, threads)


def proof(jobs: pd.DataFrame, peer_seconds: float) -> dict[str, object]:
    ours = schedule(jobs, machines=3, threads=1)
    indexed = schedule(jobs, machines=3, threads=1, solver="time-indexed")
    row = {"flow": ours.objective, "status": ours.status, "eml s": round(ours.seconds, 3)}
    row |= {"time-indexed": indexed.status, "time-indexed s": round(indexed.seconds, 3)}
    if peer_seconds:
        began = time.monotonic()
        peer = highs.run(machine_indexed(jobs, 3), limits_of(peer_seconds, 1))
        seconds = time.monotonic() - began
        ratio = f"{'' if peer.proven else '> '}{seconds / ours.seconds:.0f}×"
        row |= {"x[i,j,t] flow": peer.value, "x[i,j,t] s": round(seconds, 2), "ratio": ratio}
    return row


def gap(jobs: pd.DataFrame, peer_seconds: float) -> dict[str, object]:
    ours = schedule(jobs, machines=10, threads=2)
    row: dict[str, object] = {"flow": f"{ours.objective:,.0f}", "bound": f"{ours.bound:,.0f}"}
    row |= {"above": f"{ours.objective / ours.bound - 1:.2%}", "eml s": round(ours.seconds, 1)}
    if peer_seconds:
        row["CP-SAT flow"] = f"{cumulative(jobs, 10, limits_of(peer_seconds, 2)):,.0f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks flow_time", description=__doc__)
    parser.add_argument("part", choices=["proofs", "gaps"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 105))
    parser.add_argument("--seconds", action="store_true", help="count in seconds, not hours")
    parser.add_argument("--peer-limit", type=float, default=60.0, help="0 leaves the peer out")
    options = parser.parse_args()
    measure, size = (proof, (30, 3)) if options.part == "proofs" else (gap, (410, 10))
    per_hour = 3600 if options.seconds else 1
    peer_seconds = 0 if options.seconds and measure is proof else options.peer_limit
    schedule(instance(8, 2, 0), machines=2, solver="time-indexed")  # imports, off the clock
    rows = [
        {"seed": seed, **measure(instance(*size, seed, per_hour), peer_seconds)}
        for seed in options.seeds
    ]
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
