"""Thermal dispatch: the command on the public platform, the peers, and the loop on our simulator.

python -m benchmarks thermal command|ablation|peers|loop [--data FOLDER] [--out FOLDER]
"""

import argparse
import json
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.processes import run_eml
from benchmarks.summary import markdown
from eml.files.outputs import csv_text, write_files
from eml.files.tables import read_table
from eml.learn import accuracy_study, active_learning, simulate
from eml.report.learning import study_page
from eml.thermal import (
    Chip,
    DispatchSystem,
    Layout,
    Platform,
    annealing,
    dispatch,
    random_jobs,
    train_platform,
)
from eml.thermal.api import CpiJobs
from eml.thermal.problem import MappingProblem
from eml.thermal.starts import balanced

PEERS = {
    "scip-tanh": ("scip", "tanh"),
    "omlt-relu": ("omlt", "relu"),
    "scip-relu": ("scip", "relu"),
}
COMMANDS = [
    *product([48], ["worst"], [1, 3, 10], ["filled", "empty"]),
    *product([48], ["count"], [1, 3], ["filled"]),
    *product([480], ["worst"], [1, 3, 10], ["filled"]),
    *product([480], ["worst"], [3], ["empty"]),
]
SWITCHES = {  # a name in eml.thermal, and the value that switches the method off
    "bundles": ("search.offer_bundles", lambda *_: None),
    "compiled annealing": ("search.can_compile", lambda problem: False),
    "all annealing": ("search._anneal_and_bound", lambda *_: None),
    "Lagrangian bound": ("bound._bound_cores_together", lambda *_: None),
    "enumeration": ("search._ENUMERATED", 0),
    "MILP": ("search._PROVEN_BY_MILP", 0),
}
ABLATIONS = {  # by cores, jobs and seconds
    (48, 288, 0): ["bundles"],
    (48, 288, 3): ["compiled annealing", "all annealing", "Lagrangian bound"],
    (4, 8, 3): ["enumeration"],
    (4, 16, 3): ["MILP"],
}
ONE_SHOT_RUNS, SIZES = 60, (0, 1, 2, 4, 8)


def command(options: argparse.Namespace) -> pd.DataFrame:
    """`eml dispatch` from start to exit, with its peak memory."""
    data = options.data / "thermal"
    public = data / "jobs.csv", "--platform", data / "platform"
    annealing.KERNELS.wait()  # which fills the cache
    with TemporaryDirectory() as name:
        folder = Path(name)
        chips = {48: public, 480: _tenfold(data, folder)}
        rows = []
        for cores, objective, limit, cache in COMMANDS:
            words = *chips[cores], "--objective", objective, "--time-limit", limit
            case = {"cores": cores, "maximises": objective, "limit": limit, "cache": cache}
            rows.append(case | _time(words, cache == "empty", folder / "out"))
        return pd.DataFrame(rows)


def _tenfold(data: Path, folder: Path) -> tuple:
    """Ten copies of the public chip and its jobs, with a model file for each core."""
    chip, jobs = Platform.read(data / "platform"), read_table(data / "jobs.csv")
    neighbours = {
        c + first: [d + first for d in near]
        for first in range(0, 10 * len(chip), len(chip))
        for c, near in enumerate(chip.layout.neighbours)
    }
    models = [model.predictor.then() for _ in range(10) for model in chip.models]
    Platform(Layout(neighbours), models).save(folder / "large")
    many = pd.DataFrame({"cpi": np.tile(jobs["cpi"], 10)}).reset_index(names="job")
    write_files(folder, {"jobs.csv": csv_text(many)})
    return folder / "jobs.csv", "--platform", folder / "large"


def _time(words: tuple, empty_cache: bool, out: Path) -> dict:
    run = run_eml("dispatch", *words, "--out", out, empty_cache=empty_cache)
    measured = {"seconds": run.seconds, "MB": run.megabytes}
    summary = json.loads((out / "summary.json").read_text())
    return {key: summary[key] for key in ("before", "objective", "bound")} | measured


def ablation(options: argparse.Namespace) -> pd.DataFrame:
    """Each method switched off in turn. The small chips have ReLU networks, which a MILP holds."""
    data = options.data / "thermal"
    jobs, public = read_table(data / "jobs.csv"), Platform.read(data / "platform")
    trained = train_platform(data / "training.csv", public.layout, "relu").models[:4]
    chips = {48: public, 4: Platform(Layout.grid(2, 2), [model.predictor for model in trained])}
    hot = jobs.sort_values("cpi")[::10]  # for the small chips, which cool jobs would never throttle
    annealing.KERNELS.wait()
    rows = []
    for (cores, count, seconds), methods in ABLATIONS.items():
        for method in "nothing", *methods:
            name, value = SWITCHES.get(method, ("", None))
            with patch(f"eml.thermal.{name}", value) if name else nullcontext():
                chosen = jobs if count == len(jobs) else hot[:count]
                result = dispatch(chosen, chips[cores], time_limit=seconds, threads=1)
            case = {"cores": cores, "jobs": count, "limit": seconds, "without": method}
            rows.append(
                case | {key: getattr(result, key) for key in ("objective", "bound", "seconds")}
            )
    return pd.DataFrame(rows)


def peers(options: argparse.Namespace) -> pd.DataFrame:
    """Each peer for the time limit, then eml for a tenth and a hundredth of it, on one thread."""
    runs = (
        delayed(_compare)(name, options.data / "thermal", options.seconds) for name in options.peers
    )
    return pd.DataFrame(Parallel(options.jobs)(runs))


def _compare(name: str, data: Path, seconds: float) -> dict:
    from benchmarks import thermal_peers

    peer, curve = PEERS[name]
    jobs, platform = read_table(data / "jobs.csv"), Platform.read(data / "platform")
    if curve == "relu":
        platform = train_platform(data / "training.csv", platform.layout, "relu")
    problem = MappingProblem.of(platform, jobs["cpi"].to_numpy())
    start = CpiJobs.read(jobs).sorted_mapping(data / "reference_mapping.csv", problem)
    mapping, bound = getattr(thermal_peers, peer)(problem, curve, start, seconds)
    row = {"peer": name, "start": problem.scores(start).min(), "peer's bound": bound}
    row["peer's value"] = np.nan if mapping is None else problem.scores(mapping).min()
    annealing.KERNELS.wait()
    for share in 100, 10:
        result = dispatch(jobs, platform, time_limit=seconds / share, threads=1)
        row[f"eml in 1/{share}"] = result.objective
    return row | {"eml's bound": result.bound}


def loop(options: argparse.Namespace) -> pd.DataFrame:
    """True efficiency on generated workloads, from one design and from active learning."""
    seeds = range(options.first_seed, options.first_seed + options.instances)
    table = pd.concat(Parallel(options.jobs)(map(delayed(_learn), seeds)))
    table["gap %"] = 100 * (table["predicted"] / table["true"] - 1).abs()
    study = table.dropna(subset="error").groupby("size")[["error", "seconds", "predicted", "true"]]
    page = study_page(study.mean().reset_index())
    write_files(
        options.out, {"thermal_loop.csv": csv_text(table), "thermal_study.html": page.html()}
    )
    best_one_shot = table.dropna(subset="error").groupby("seed")["true"].max()
    table["beats every one-shot"] = table["true"] > table["seed"].map(best_one_shot)
    by_method = table.groupby("method", sort=False)
    means = by_method[["runs", "error", "seconds", "predicted", "true", "gap %"]].mean()
    extremes = {
        "largest gap %": by_method["gap %"].max(),
        "wins": by_method["beats every one-shot"].sum(),
    }
    return means.assign(**extremes).reset_index()


def _learn(seed: int) -> pd.DataFrame:
    chip = Chip()
    annealing.KERNELS.wait()
    system = DispatchSystem(random_jobs(6 * len(chip.layout), seed), chip.layout, chip.efficiency)
    study = accuracy_study(system, ONE_SHOT_RUNS, SIZES, seed=seed).assign(runs=ONE_SHOT_RUNS)
    study["method"] = [f"network of {size}" if size else "linear" for size in study["size"]]
    dealt = system.table(balanced(len(system.cpi), len(chip.layout))[None])
    naive = system.judge(simulate(system.simulator, dealt))[0][0]
    found = active_learning(system, ONE_SHOT_RUNS // 2, size=2, seed=seed)
    last, runs = found.rounds.iloc[-1], len(found.runs)
    rows = [
        ("dealt out by CPI", 0, np.nan, naive),
        ("active learning", runs, found.predicted, found.value),
        ("its last proposal", runs, last["predicted"], last["true"]),
    ]
    others = pd.DataFrame(rows, columns=["method", "runs", "predicted", "true"])
    return pd.concat([others[:1], study, others[1:]]).assign(seed=seed)


def main() -> None:
    parts = {part.__name__: part for part in (command, ablation, peers, loop)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, default=Path("out"))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seconds", type=float, default=90, help="for each peer")
    parser.add_argument("--instances", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    options = parser.parse_args()
    if options.part != "loop" and options.data is None:
        parser.error("this part needs --data")
    print(markdown(parts[options.part](options).round(4).astype(str)))


if __name__ == "__main__":
    main()
