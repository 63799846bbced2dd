"""Plan summaries: accuracy on real and generated plans, and time and memory at size."""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from benchmarks.processes import run_eml
from benchmarks.summary import markdown
from eml.summary import Uncertainty, summarize
from eml.summary.generated import generated_fit_out, generated_programme, with_typos

Row = dict[str, Any]
Split = tuple[pd.DataFrame, pd.DataFrame]

SEEDS = range(100, 105)
# For each project with repeated units: where its WBS paths give the unit, and where the phase.
DSLIB = {
    "Hotel Reylof": (r"(GEBOUW A\d|\(B1\))", r"INSTALLATIEWERKEN > (\w+)"),
    "Town Square": (r"Constructie PK \((moot [^)]+)", r"\) > (\w{5})"),
    "Social Housing": (r"(Blok ?\w)", r"Ruwbouw > ([^>]*\S)(?: >|$)"),
}
METHODS: dict[str, Row] = {
    "plain HMM": {"model": "hmm", "transition_weight": 1.0, "threshold": 0.0},
    "default": {},
}


def scored(name: str, splits: list[Split]) -> Row:
    """The share of all the splits' tasks that each method gets right, and the default's worst."""
    hits: dict[str, list[np.ndarray]] = {method: [] for method in ("naive Bayes", *METHODS)}
    for train, test in splits:
        plan, truth = test.drop(columns="phase"), test["phase"].to_numpy()
        bayes = make_pipeline(CountVectorizer(), MultinomialNB()).fit(train["name"], train["phase"])
        hits["naive Bayes"].append(bayes.predict(plan["name"]) == truth)
        for method, options in METHODS.items():
            found = summarize(plan, train, unit="unit", uncertainty=Uncertainty(runs=1), **options)
            hits[method].append(found.tasks["phase"].to_numpy() == truth)
    shares = {method: f"{np.concatenate(own).mean():.1%}" for method, own in hits.items()}
    return {"plan": name, **shares, "worst split": f"{min(map(np.mean, hits['default'])):.1%}"}


def real(data: Path) -> Iterator[Row]:
    train, test = (pd.read_csv(data / "plans" / f"mine_{part}.csv") for part in ("train", "test"))
    yield scored("mine", [(train, test)])
    tasks = pd.read_csv(data / "plans" / "dslib_tasks.csv")
    for project, patterns in DSLIB.items():
        own = tasks[tasks["project"].str.contains(project)]
        unit, phase = (own["wbs_path"].str.extract(pattern)[0] for pattern in patterns)
        own = own[["name", "start", "duration_h"]].assign(unit=unit, phase=phase).dropna()
        held = (own["unit"] == unit for unit in own["unit"].unique())
        yield scored(project, [(own[~rows], own[rows]) for rows in held])


def generated(_: Path) -> Iterator[Row]:
    plans = [generated_programme(4, 300, s).rename(columns={"vehicle": "unit"}) for s in SEEDS]
    for vehicles in (1, 3):
        known = [plan["unit"] <= f"SV{vehicles}" for plan in plans]
        splits = [(plan[rows], plan[~rows]) for plan, rows in zip(plans, known, strict=True)]
        yield scored(f"trained on {vehicles}", splits)
        slipped = [[t.assign(name=with_typos(t["name"], 0.1)) for t in split] for split in splits]
        yield scored(f"trained on {vehicles}, typos", [(train, test) for train, test in slipped])
    floors = [generated_fit_out(10, seed) for seed in SEEDS]
    for last, unused in product((1, 3), ([], ["predecessors"])):
        taught = [f"Floor {floor + 1}" for floor in range(last)]
        parts = [(plan.drop(columns=unused), plan["unit"].isin(taught)) for plan in floors]
        name = f"fit-out, trained on {last}" + ", no links" * bool(unused)
        yield scored(name, [(plan[rows], plan[~rows]) for plan, rows in parts])


def scale(_: Path) -> Iterator[Row]:
    """The whole command on linked tasks with typos, trained on as many other tasks."""
    for vehicles, tasks in ((4, 100), (10, 500), (10, 5000), (1, 50_000), (500, 100)):
        with tempfile.TemporaryDirectory() as folder:
            for seed, name in enumerate(("plan", "train"), 100):
                plan = generated_programme(vehicles, tasks, seed)
                rows = plan.index.to_series() + 1
                links = rows.groupby(plan["vehicle"]).shift().astype("Int64").astype("string")
                plan = plan.assign(name=with_typos(plan["name"], 0.1), predecessors=links + "SS")
                plan.to_csv(Path(folder, f"{name}.csv"), index=False)
            words = ["summarize", "plan.csv", "--train", "train.csv", "--unit", "vehicle"]
            run = run_eml(*words, "--out", "out", folder=Path(folder))
            tasks = len(pd.read_csv(Path(folder, "out", "tasks.csv")))
            yield {
                "tasks": tasks,
                "units": vehicles,
                "s": round(run.seconds, 1),
                "MB": run.megabytes,
            }


def main() -> None:
    parts = {part.__name__: part for part in (scale, real, generated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data, for the real plans")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    if options.only == "real" and options.data is None:
        parser.error("the real plans need --data")
    for name in [options.only] if options.only else parts:
        if name != "real" or options.data:
            print(markdown(pd.DataFrame(parts[name](options.data)).astype(str)), flush=True)


if __name__ == "__main__":
    main()
