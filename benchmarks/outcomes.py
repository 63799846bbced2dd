"""Plans scored on what really happened: real gains, and how often the 80% ranges hold.

Seeds under 100 were used for tuning. The Spark runs are from Will, Bader and Thamsen 2020, and the
workflow runs from Bader et al. 2022 (Lotaru).
"""

import argparse
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml import learn
from eml.files.tables import read_table
from eml.scheduling import Schedule, schedule

POOL, NODES, BATCH = 24, [2, 4, 6, 8, 10, 12], 16
Rows = Iterator[dict[str, Any]]


class Split(NamedTuple):
    past: pd.DataFrame
    jobs: pd.DataFrame
    real: pd.DataFrame  # a row a job, and a column for each node count


def spark_split(data: Path, name: str, seed: int) -> Split:
    """A quarter of the log's jobs are held out whole, and a batch is drawn from those."""
    log, rng = read_table(data / "spark" / f"c3o_{name}.tsv"), np.random.default_rng(seed)
    job = [
        *log.columns.drop(["instance_count", "machine_type", "slots", "memory", "gross_runtime"])
    ]
    number, keys = log.groupby(job).ngroup(), [*job, "machine_type"]
    held = number.isin(rng.permutation(number.nunique())[: round(number.nunique() / 4)])
    past, later = log[~held], log[held]
    later = later[later["machine_type"].isin(past["machine_type"])]
    later = later[later.groupby(keys)["instance_count"].transform("nunique") == len(NODES)]
    jobs = later[keys].drop_duplicates().sample(BATCH, replace=True, random_state=seed)
    jobs = jobs.reset_index(drop=True).assign(job=range(BATCH))
    runs = jobs.merge(later, on=keys).sample(frac=1, random_state=seed)
    real = runs.pivot_table("gross_runtime", "job", "instance_count", aggfunc="first")
    return Split(past=past, jobs=jobs, real=real)


def ends_in_order(plan: pd.DataFrame, width: Any, real: Any, pool: int) -> np.ndarray:
    """Jobs start in the planned order, each once enough of the pool is free. It shares no code with
    the way that eml times a plan."""
    running: list[tuple[float, int]] = []
    now, free, ends = 0.0, pool, np.zeros(len(plan))
    for job in np.lexsort((plan["end"], plan["start"])):
        while free < width[job]:
            now, freed = heapq.heappop(running)
            free += freed
        ends[job], free = now + real[job], free - width[job]
        heapq.heappush(running, (ends[job], width[job]))
    return ends


def real_makespan(plan: pd.DataFrame, real: pd.DataFrame) -> float:
    nodes = plan["instance_count"].to_numpy(int)
    took = [real.loc[job, count] for job, count in enumerate(nodes)]
    return float(ends_in_order(plan, nodes, took, POOL).max())


def holds(result: Schedule, real: float) -> float:
    """NaN for a release of eml that gives no range."""
    expected = getattr(result, "expected", None)
    return np.nan if expected is None else float(expected.low <= real <= expected.high)


def spark_case(split: Split, model: Any, seconds: float) -> dict[str, float]:
    def planned(nodes: list[int], limit: float) -> Schedule:
        pool = {"choose": {"instance_count": nodes}, "capacity": {"instance_count": POOL}}
        return schedule(
            split.jobs, model, objective="makespan", time_limit=limit, threads=1, **pool
        )

    result = planned(NODES, seconds)
    real, gain = real_makespan(result.table, split.real), 0.0
    if result.baseline is not None and result.table["instance_count"].nunique() > 1:
        fixed = planned([int(result.baseline[0].split()[2])], seconds / 4)
        gain = 1 - real / real_makespan(fixed.table, split.real)
    return {
        "promised gain": result.gain,
        "real gain": gain,
        "real makespan": real,
        "range holds": holds(result, real),
    }


def spark(data: Path, seeds: range, seconds: float) -> Rows:
    """16 unseen jobs choose their node counts on a pool of 24, for the least makespan."""
    for name in ("grep", "sort", "kmeans"):
        splits = [spark_split(data, name, seed) for seed in seeds]
        cases = pd.DataFrame(
            spark_case(split, learn.fit(split.past, "gross_runtime"), seconds) for split in splits
        )
        yield {"log": name, **cases.mean(), "worst gain": cases["real gain"].min()}


def larger(data: Path, seeds: range, seconds: float) -> Rows:
    """Each workflow's full-size tasks on four machines, planned from its runs on small samples."""
    log, cases = read_table(data / "jobs" / "lotaru.csv"), []
    machines = ["asok01", "n1"] if seeds[0] < 100 else ["asok02", "c2", "n2", "local"]
    for _, runs in log[log["Machine"].isin(machines)].groupby(["Workflow", "Machine"]):
        past, later = (runs[runs["Label"] == x].drop(columns="Label") for x in ("train-1", "test"))
        model = learn.fit(past, "Realtime")
        jobs = later[model.predictor.feature_names].assign(job=range(len(later)))
        for objective in ("makespan", "flow"):
            result = schedule(
                jobs, model, machines=4, objective=objective, time_limit=seconds / 4, threads=1
            )
            ends = result.carried_out(later["Realtime"])["end"]
            real = ends.max() if objective == "makespan" else ends.sum()
            cases.append((objective, real / result.objective, holds(result, real)))
    table = pd.DataFrame(cases, columns=["objective", "real / planned", "range holds"])
    for objective, own in table.groupby("objective"):
        yield {"objective": objective, "plans": len(own), **own.mean(numeric_only=True)}


def recurring(data: Path, seeds: range, seconds: float) -> Rows:
    """A later run's real objective, over that of the best plan found knowing its durations."""
    for name, cases in _recurring_cases(data, seeds):
        excess = []
        for past, jobs, real in cases:
            model = learn.fit(past)
            medians = past.groupby(jobs.columns[0])[model.target].median()
            plain = jobs.iloc[:, 0].map(medians).fillna(medians.median()).to_numpy()
            excess += [_excess(jobs, model, plain, real, o, seconds) for o in ("flow", "makespan")]
        for objective, own in pd.DataFrame(excess).groupby("objective"):
            yield {"log": name, "objective": objective, **own.mean(numeric_only=True)}


def _excess(
    jobs: pd.DataFrame, model: Any, medians: Any, real: Any, objective: str, seconds: float
) -> dict[str, Any]:
    names = pd.DataFrame({"job": range(len(jobs))})
    settings = {"machines": 4, "objective": objective, "time_limit": seconds / 4, "threads": 1}

    def scored(plan: Schedule) -> float:
        ends = ends_in_order(plan.table, np.ones(len(jobs), int), real, 4)
        return float(ends.max() if objective == "makespan" else ends.sum())

    best = schedule(names.assign(duration=real), **settings).objective
    ours = schedule(jobs.assign(job=range(len(jobs))), model, **settings)
    return {
        "objective": objective,
        "above the optimum": scored(ours) / best - 1,
        "with medians": scored(schedule(names.assign(duration=medians), **settings)) / best - 1,
        "range holds": holds(ours, scored(ours)),
    }


def _recurring_cases(data: Path, seeds: range) -> Iterator[tuple[str, list[Any]]]:
    """Each case is a log, jobs whose first column says what recurs, and their real durations."""
    generated = []
    for seed in seeds:
        rng, suites = np.random.default_rng(seed), pd.DataFrame({"suite": [*"abcdefghijkl"]})
        runs = rng.lognormal(3, 1.3, 12) * rng.lognormal(0, 0.03, (9, 12))
        past = pd.concat([suites.assign(runtime=run) for run in runs[:8]], ignore_index=True)
        generated.append((past, suites, runs[8]))
    yield "generated: 12 suites, 8 runs", generated
    one, two = (read_table(data / "jobs" / f"nextflow_rnaseq_{k}.csv") for k in (1, 2))
    yield "Nextflow rnaseq", [_later_run(a, b, "process") for a, b in ((one, two), (two, one))]
    log = read_table(data / "jobs" / "nextflow_hemelb.tsv")
    keys = log[["geometry", "hardware_type", "np"]].astype(str).agg(" ".join, axis=1)
    repeat = log.groupby(keys).cumcount()
    log = log[["realtime"]].assign(case=keys)
    yield (
        "Nextflow HemeLB",
        [_later_run(log[repeat != k], log[repeat == k], "case") for k in range(3)],
    )


def _later_run(past: pd.DataFrame, later: pd.DataFrame, key: str) -> tuple[Any, ...]:
    known = [
        key,
        *(name for name in ("tag", "cpus", "memory", "time", "hostname") if name in later),
    ]
    return past, later[known].reset_index(drop=True), later["realtime"].to_numpy(float)


def main() -> None:
    parts = {part.__name__: part for part in (spark, larger, recurring)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--time-limit", type=float, default=1.0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.splits)
    for name in [given.only] if given.only else parts:
        table = pd.DataFrame(parts[name](given.data, seeds, given.time_limit))
        print(name, table.round(4).to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
