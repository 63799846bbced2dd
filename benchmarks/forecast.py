"""Accuracy, calibration, time and memory of default `eml fit`, beside stock scikit-learn models.

python -m benchmarks forecast --data FOLDER [--only PART]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupShuffleSplit

from benchmarks.processes import run_eml
from eml import learn
from eml.files.logs import read_log
from eml.files.tables import read_table
from eml.learn.forecasting.inputs import encoded
from eml.learn.forecasting.scores import point_scores, quartile_scores

CLUSTERS = (
    "KTH-SP2-1996.swf",
    "LLNL-Atlas-2006-2.1-cln.swf.gz",
    "LCG-2005.swf.gz",
    "phillips.sacct",
)
TABLES = (
    *(f"spark/c3o_{job}.tsv" for job in ("grep", "sort", "kmeans")),
    *("jobs/lotaru.csv", "jobs/galaxy_stringtie.csv"),
)
SUBMITTED = ["user", "group", "name", "partition", "requested_time", "requested_processors"]
Rows = Iterator[dict[str, object]]
Case = tuple[pd.DataFrame, pd.DataFrame]  # earlier runs, and later ones


def clusters(data: Path) -> Rows:
    """Learn from the first 80% of a log, and score the jobs of the last 20% that ran."""
    from quantile_forest import RandomForestQuantileRegressor

    for name in CLUSTERS:
        log = read_log(data / "jobs" / name).sort_values("submit", kind="stable")
        is_past, ran = np.arange(len(log)) < int(0.8 * len(log)), (log["runtime"] > 0).to_numpy()
        model, later = learn.fit(log[is_past]), log[~is_past]
        taught, scored = is_past & ran, ran[~is_past]
        x = log[SUBMITTED].apply(lambda c: pd.factorize(c)[0] if c.dtype.kind == "O" else c)
        stock = RandomForestQuantileRegressor(random_state=0, n_jobs=-1)
        stock.fit(x[taught].fillna(-1), log["runtime"][taught])
        later_x = x[~is_past].fillna(-1)
        requested = later["requested_time"].fillna(log["runtime"][taught].median())
        forecasts = {  # the mean, then the quartiles
            "eml": model.predict(later),
            "eml, no later outcomes": model.predict(later, at=later["submit"].min()),
            "stock quantile forest": np.column_stack(
                [stock.predict(later_x, "mean"), stock.predict(later_x, [0.25, 0.5, 0.75])]
            ),
            "requested time": np.column_stack([requested] * 4),
        }
        actual = later["runtime"].to_numpy()[scored]
        for method, table in forecasts.items():
            values = np.asarray(table)[scored]
            scores = point_scores(actual, values[:, 0]) | quartile_scores(actual, values[:, 1:])
            yield {"log": name, "method": method} | {
                key: scores[key] for key in ("median_wmape", "coverage", "wmape")
            }


def tables(data: Path) -> Rows:
    """Mean WMAPE over three splits that each hold out a fifth of the configurations."""
    for name in TABLES:
        table = read_table(data / name)
        whole = learn.fit(table, kind="forest")
        target, features = whole.target, whole.predictor.feature_names
        x, y = pd.get_dummies(table[features]), table[target].to_numpy(float)
        groups = table.groupby(features, dropna=False).ngroup()
        scores = []
        for train, test in GroupShuffleSplit(3, test_size=0.2, random_state=0).split(x, y, groups):
            ours = learn.fit(table.iloc[train], target, features).predict(table.iloc[test])
            stock = RandomForestRegressor(random_state=0, n_jobs=-1).fit(x.iloc[train], y[train])
            scores.append(
                {
                    "eml": point_scores(y[test], ours["duration"].to_numpy())["wmape"],
                    "stock forest": point_scores(y[test], stock.predict(x.iloc[test]))["wmape"],
                    "coverage": quartile_scores(y[test], ours.to_numpy()[:, 1:])["coverage"],
                }
            )
        yield {"log": name, **pd.DataFrame(scores).mean()}


def recurring(data: Path) -> Rows:
    """WMAPE on later runs of a log's own jobs, beside the median by configuration."""
    for name, cases, keys, target in _recurring_logs(data):
        scores = []
        for past, later in cases:
            ours, actual = learn.fit(past).predict(later), later[target].to_numpy(float)
            median = later[keys].join(past.groupby(keys)[target].median(), on=keys)[target]
            forecasts = {"duration": ours["duration"], "q50": ours["q50"], "median": median}
            errors = {k: (f - actual).abs().sum() / actual.sum() for k, f in forecasts.items()}
            inside = (ours["q25"] <= actual) & (actual <= ours["q75"])
            scores.append(errors | {"coverage": inside.mean()})
        mean = pd.DataFrame(scores).mean()
        yield {"log": name, **mean, "ratio": mean["duration"] / mean["median"]}


def _recurring_logs(data: Path) -> Iterator[tuple[str, list[Case], list[str], str]]:
    for suites, runs, noise in ((12, 8, 0.03), (200, 3, 0.2)):
        cases = [_suites(suites, runs, noise, seed) for seed in range(3)]
        yield f"generated: {suites} suites, {runs} runs", cases, ["suite"], "runtime"
    first, second = (read_table(data / "jobs" / f"nextflow_rnaseq_{k}.csv") for k in (1, 2))
    yield "Nextflow rnaseq", [(first, second), (second, first)], ["process"], "realtime"
    log = read_table(data / "jobs" / "nextflow_hemelb.tsv")
    keys = ["geometry", "hardware_type", "np"]
    repeat = log.groupby(keys).cumcount()
    yield (
        "Nextflow HemeLB",
        [(log[repeat != k], log[repeat == k]) for k in range(3)],
        keys,
        "realtime",
    )


def _suites(count: int, runs: int, noise: float, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"suite": np.tile([f"suite {k}" for k in range(count)], runs + 20)})
    log["runtime"] = np.tile(rng.lognormal(3, 1.3, count), runs + 20)
    log["runtime"] *= rng.lognormal(0, noise, len(log))
    return log[: count * runs], log[count * runs :]


def larger(data: Path) -> Rows:
    """Lotaru's full-size inputs, forecast from its runs on samples of them."""
    log = read_table(data / "jobs" / "lotaru.csv")
    cases = {"all": (log[log["Label"] != "test"], log[log["Label"] == "test"])}
    for name, runs in log[log["Machine"] == "asok01"].groupby("Workflow"):
        cases[f"{name}, one machine"] = tuple(runs[runs["Label"] == x] for x in ("train-1", "test"))
    for name, (past, later) in cases.items():
        model, actual = learn.fit(past.drop(columns="Label")), later["Realtime"].to_numpy(float)
        forecast = model.predict(later)["duration"].to_numpy()
        yield {
            "log": name,
            "kind": model.kind,
            "tasks": len(later),
            "wmape": point_scores(actual, forecast)["wmape"],
            "forecast / real total": forecast.sum() / actual.sum(),
            "--quantile 0.9 holds": (
                actual <= model.at_quantile(0.9).predict(later)["duration"]
            ).mean(),
            "80% range holds": _totals_in_range(model, later, actual),
        }


def totals(data: Path) -> Rows:
    """How often the 80% range holds the total of 16 jobs, where a fifth of the jobs are unseen."""
    for name in TABLES[:3]:
        log, shares = read_table(data / name), []
        job = log.columns.drop(
            ["instance_count", "machine_type", "slots", "memory", "gross_runtime"]
        )
        splits = GroupShuffleSplit(3, test_size=0.2, random_state=0)
        for train, test in splits.split(log, groups=log.groupby(list(job)).ngroup()):
            later = log.iloc[test]
            later = later[later["machine_type"].isin(log["machine_type"].iloc[train])]
            model = learn.fit(log.iloc[train], "gross_runtime")
            shares.append(_totals_in_range(model, later, later["gross_runtime"].to_numpy(float)))
        yield {"log": name, "80% range holds": np.mean(shares)}


def _totals_in_range(model: learn.DurationModel, jobs: pd.DataFrame, actual: np.ndarray) -> float:
    scenarios = model.scenarios_at(encoded(model.predictor.features, model.inputs(jobs)), 400)
    batches = np.random.default_rng(0).integers(len(jobs), size=(200, 16))
    low, high = np.quantile(scenarios[batches].sum(axis=1), [0.1, 0.9], axis=1)
    return float(
        ((low <= actual[batches].sum(axis=1)) & (actual[batches].sum(axis=1) <= high)).mean()
    )


def scale(data: Path) -> Rows:
    """Whole commands, from a cold start."""
    for name in ("spark/c3o_kmeans.tsv", f"jobs/{CLUSTERS[0]}", f"jobs/{CLUSTERS[2]}"):
        with tempfile.TemporaryDirectory() as folder:
            log, model = str(data / name), str(Path(folder, "model"))
            for command in (["fit", log, "--out", model], ["predict", model, log]):
                run = run_eml(*command)
                yield {
                    "log": name,
                    "command": command[0],
                    "seconds": run.seconds,
                    "peak MB": run.megabytes,
                    "model MB": Path(model).stat().st_size / 2**20,
                }


def main() -> None:
    parts = {part.__name__: part for part in (scale, clusters, tables, recurring, larger, totals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        print(pd.DataFrame(parts[name](options.data)).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
