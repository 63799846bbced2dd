"""A planner's four problems, each scored on what the jobs really take.

python -m benchmarks planning factory cloud loose front sharing power --data FOLDER --seeds 100 101
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import pandas as pd

from benchmarks.summary import markdown
from eml.report.schedule import schedule_files
from eml.scheduling import NoSchedule
from eml.scheduling.generated import factory_minutes, generated_factory

Rows = list[dict[str, object]]
TIGHT, LOOSE = (250, 500, 900), (500, 900, 1800)  # deadlines, in seconds


def _example(name: str) -> SimpleNamespace:
    return SimpleNamespace(**run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py")))


def factory(data: Path, seed: int, seconds: float) -> Rows:
    """From a generated log to the page, with every rule of a shop."""
    rows: Rows = []
    for orders in (12, 125, 1250):
        began = time.monotonic()
        result = _example("factory").plan(generated_factory(orders, seed), time_limit=seconds)
        schedule_files(result)
        truth = factory_minutes(result.inputs.assign(machine=result.table["machine"]))
        rows.append(
            {
                "operations": len(result.table),
                "seconds": time.monotonic() - began,
                "objective": result.objective,
                "gain %": result.gain and 100 * result.gain,
                "late orders": int((result.timeline.late_by > 0).sum()),
                "error of slots %": 100
                * (result.timeline.worked - truth).abs().sum()
                / truth.sum(),
            }
        )
    return rows


def cloud(data: Path, seed: int, seconds: float, deadlines: tuple[int, ...] = TIGHT) -> Rows:
    """The Spark batch at least cost, beside the cheapest node count that serves all jobs."""
    example = _example("cloud_batch")
    jobs, model, real = example.batch(data / "spark", seed=seed, deadlines=deadlines)
    plans = {"chosen": example.plan(jobs, model, time_limit=seconds)}
    with suppress(NoSchedule):
        plans["for the 90% quantile"] = example.plan(jobs, model, quantile=0.9, time_limit=seconds)
    fixed = []
    for nodes in (2, 4, 6, 8, 10, 12):
        with suppress(NoSchedule):
            fixed.append(example.plan(jobs, model, [nodes], time_limit=seconds / 2))
    if fixed:
        plans["one node count"] = min(fixed, key=lambda plan: plan.objective)
    return [{"plan": name, **example.scored(plan, real)} for name, plan in plans.items()]


def loose(data: Path, seed: int, seconds: float) -> Rows:
    """The same, with deadlines that the cheapest node count meets."""
    return cloud(data, seed, seconds, LOOSE)


def front(data: Path, seed: int, seconds: float) -> Rows:
    """The same batch's trade-off between cost and makespan."""
    example = _example("cloud_batch")
    jobs, model, real = example.batch(data / "spark", seed=seed)
    result = example.plan(jobs, model, front="cost,makespan", time_limit=2 * seconds)
    return [{"plan": k, **example.scored(plan, real)} for k, plan in enumerate(result.front, 1)]


def sharing(data: Path, seed: int, seconds: float) -> Rows:
    """24 training jobs on four GPUs."""
    example = _example("gpu_sharing")
    pace = example.paces(data / "gpus")
    jobs, model, rows = example.batch(pace, seed=seed), example.model_of(pace, seed), []
    for objective, of_ends in (("makespan", max), ("flow", sum)):
        plans = example.plans(jobs, model, objective=objective, time_limit=seconds)
        real = {n: of_ends(example.real_ends(p.table, jobs, pace)) for n, p in plans.items()}
        rows.append({"objective": objective, "planned": plans["with the model"].objective, **real})
    return rows


def power(data: Path, seed: int, seconds: float) -> Rows:
    """16 training jobs on four GPUs under a power cap."""
    example = _example("power_cap")
    jobs, *models, measured = example.batch(data / "gpus", seed=seed)
    limits = {"chosen": None, "125 W for all": [125], "150 W for all": [150], "no limit": [250]}
    return [
        {
            "limits": name,
            **example.scored(example.plan(jobs, *models, own, time_limit=seconds), measured),
        }
        for name, own in limits.items()
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (factory, cloud, loose, front, sharing, power)}
    parser = argparse.ArgumentParser("python -m benchmarks planning", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of public data")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--time-limit", type=float, default=10.0, help="for each plan")
    options = parser.parse_args()
    for name in options.parts:
        rows = [
            {"seed": seed, **row}
            for seed in options.seeds
            for row in parts[name](options.data, seed, options.time_limit)
        ]
        print(markdown(pd.DataFrame(rows).round(2)), end="\n\n", flush=True)
