"""Accuracy, calibration, time and memory of default `eml fit`, beside stock scikit-learn models.

python -m benchmarks forecast --data FOLDER [--only clusters|tables|scale]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupShuffleSplit

from benchmarks.processes import run_eml
from eml import learn
from eml.files.logs import read_log
from eml.files.tables import read_table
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


def clusters(data: Path) -> Rows:
    """Learn from the first 80% of a log, and score the jobs of the last 20% that ran."""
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
    parts = {part.__name__: part for part in (scale, clusters, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        print(pd.DataFrame(parts[name](options.data)).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
