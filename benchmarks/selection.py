"""Feature selection beside scikit-learn's SequentialFeatureSelector.

    python -m benchmarks selection speed|accuracy|exhaustive|scale [--data DIR]

The public table is ASlib's BNSL-2016 (Bischl et al. 2016); the target is log10 of one solver's
runtime. The peer's progress is saved after each round, and `accuracy` resumes from it.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split

from benchmarks.processes import run_eml
from benchmarks.summary import markdown
from eml.files.outputs import json_text, write_file
from eml.files.tables import read_table
from eml.learn.selection import FeatureSelector

TASKS = {"30 → 5": (30, 5), "86 → 10": (86, 10)}
# Both have the size of eml's default model. LightGBM is the fastest that the peer can be given.
ESTIMATORS = {
    "scikit-learn": GradientBoostingRegressor(n_estimators=50, learning_rate=0.2, random_state=0),
    "LightGBM": LGBMRegressor(
        **{"n_estimators": 50, "learning_rate": 0.2, "max_depth": 3, "num_leaves": 8},
        **{"max_bin": 31, "min_child_samples": 5, "force_col_wise": True, "n_jobs": 1},
        verbose=-1,
    ),
}


def split(data, columns, seed):
    """A random choice of columns, and 80% of the rows to select on."""
    table = read_table(data / "features" / "bnsl.csv")
    chosen = np.sort(np.random.default_rng(seed).choice(86, columns, replace=False))
    y = np.log10(table["runtime__ilp-141"].clip(lower=0.01).to_numpy())
    x = table.iloc[:, 1 + chosen].to_numpy(float)
    return train_test_split(x, y, test_size=0.2, random_state=seed)


def peer_support(estimator, x, y, keep, folds):
    selector = SequentialFeatureSelector(
        estimator,
        n_features_to_select=keep,
        direction="backward",
        scoring="neg_mean_squared_error",
        cv=KFold(folds, shuffle=True, random_state=0),
        n_jobs=-1,
    )
    return selector.fit(x, y).get_support()


def timed(work, *arguments, **settings):
    began = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - began


def command(x, y, keep):
    """`eml select` in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        pd.DataFrame(x).add_prefix("f").assign(y=y).to_csv(log, index=False, float_format="%.6g")
        return run_eml("select", log, "--target", "y", "--json", "--keep", keep)


def speed(options):
    """The peer stops after the round in which it passes the time limit."""
    for task in options.tasks:
        columns, keep = TASKS[task]
        x, _, y, _ = split(options.data, columns, options.seeds[0])
        FeatureSelector(keep=1).fit(x[:, :2], y)
        ours = timed(FeatureSelector(keep=keep, cv=options.folds).fit, x, y)
        cold = command(x, y, keep).seconds
        for name in options.estimators:
            peer_support(ESTIMATORS[name], x[:, :2], y, 1, options.folds)  # starts its workers
            began, saved = time.monotonic(), progress_file(options, name, columns, options.seeds[0])
            saved.unlink(missing_ok=True)
            left = peer_rounds(saved, name, x, y, keep, options, began + options.time_limit)
            seconds, bound = time.monotonic() - began, "> " * (len(left) > keep)
            yield {
                "task": task,
                "eml s": ours,
                "command s": cold,
                "peer's model": name,
                "rounds": f"{columns - len(left)} of {columns - keep}",
                "peer s": seconds,
                "ratio": f"{bound}{seconds / ours:.0f}",
            }


def accuracy(options):
    """RMSE of scikit-learn's default boosting on the rows that neither selector saw."""
    deadline = time.monotonic() + options.time_limit
    for task in options.tasks:
        columns, keep = TASKS[task]
        for seed in options.seeds:
            x, test_x, y, test_y = split(options.data, columns, seed)
            saved = progress_file(options, name := options.estimators[0], columns, seed)
            if len(theirs := peer_rounds(saved, name, x, y, keep, options, deadline)) > keep:
                print(f"Seed {seed} has {len(theirs)} features left. Run again.", file=sys.stderr)
                return
            ours = FeatureSelector(keep=keep).fit(x, y).get_support()
            row = {"task": task, "seed": seed}
            for who, chosen in {"eml": ours, "peer": theirs}.items():
                model = GradientBoostingRegressor(random_state=0).fit(x[:, chosen], y)
                row[who] = root_mean_squared_error(test_y, model.predict(test_x[:, chosen]))
            yield row | {"eml / peer": row["eml"] / row["peer"]}


def progress_file(options, name, columns, seed):
    return options.out / f"{name}-{columns}-{options.folds}-{seed}.json"


def peer_rounds(saved, name, x, y, keep, options, deadline):
    """The columns that the peer has left, going on from those saved, a round at a time."""
    left = np.array(json.loads(saved.read_text()) if saved.exists() else range(x.shape[1]))
    while len(left) > keep and time.monotonic() < deadline:
        support = peer_support(ESTIMATORS[name], x[:, left], y, len(left) - 1, options.folds)
        write_file(saved, json_text(left := left[support]))
    return left


def exhaustive(options):
    for keep in (3, 4, 5):
        errors = {method: [] for method in ("exhaustive", "fast", "backward", "forward")}
        for seed in options.seeds:
            x, _, y, _ = split(options.data, 10, seed)
            for method, found in errors.items():
                found.append(FeatureSelector(keep=keep, method=method).fit(x, y).selection_.error)
        best = np.array(errors.pop("exhaustive"))
        for method, found in errors.items():
            same, excess = int((found == best).sum()), 100 * (found / best - 1).max()
            yield {"keep": keep, "method": method, "same": same, "worst excess %": excess}


def scale(options):
    """Generated data: ten features matter, ten are noisy copies of them, and thirty are noise."""
    rng = np.random.default_rng(options.seeds[0])
    for rows in (10_000, 100_000):
        x = rng.normal(size=(rows, 50))
        x[:, 10:20] += 2 * x[:, :10]
        y = np.sin(2 * x[:, :4]).sum(1) + np.abs(x[:, 4:8]).sum(1) + np.maximum(x[:, 8], x[:, 9])
        run = command(x, y + rng.normal(0, 0.5, rows), 10)
        found = json.loads(run.output)["features"]
        yield {
            "rows": rows,
            "command s": run.seconds,
            "peak MB": run.megabytes,
            "true features found": len({f"f{j}" for j in range(10)} & set(found)),
        }


def main():
    parts = {part.__name__: part for part in (speed, accuracy, exhaustive, scale)}
    parser = argparse.ArgumentParser("python -m benchmarks selection", description=__doc__)
    add = parser.add_argument
    add("part", choices=parts)
    add("--data", type=Path, help="the folder of public data")
    add("--columns", nargs="+", choices=["30", "86"], default=["30", "86"])
    add("--seeds", nargs="+", type=int, default=list(range(100, 110)))
    add("--estimators", nargs="+", choices=ESTIMATORS, default=["LightGBM", "scikit-learn"])
    add("--folds", type=int, default=5)
    add("--time-limit", type=float, default=np.inf, metavar="SECONDS", help="for the peer")
    add("--out", type=Path, default=Path("out/benchmarks/selection"))
    options = parser.parse_args()
    if options.data is None and options.part != "scale":
        parser.error("This part needs --data.")
    options.tasks = [task for task in TASKS if task.split()[0] in options.columns]
    if rows := list(parts[options.part](options)):
        print(markdown(pd.DataFrame(rows).round(3)))


if __name__ == "__main__":
    main()
