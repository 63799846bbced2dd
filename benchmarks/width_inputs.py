"""Generated inputs for the benchmark of every feature."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import eml
from benchmarks.datasets import synthetic
from benchmarks.width_jobs import INPUTS
from eml import learn, thermal
from eml.files.model import SavedModel, save_model
from eml.learn import service
from eml.scheduling import schedule
from eml.scheduling.generated import (
    factory_minutes,
    generated_factory,
    generated_jobs,
    generated_log,
)
from eml.summary.generated import generated_programme
from eml.thermal.models import INPUTS as CORE_INPUTS
from tests.learn.generated_logs import cluster


def write_models(folder: Path, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    learn.fit(generated_log(2000, seed), "runtime").save(folder / "runs.eml")
    desk = service.fit(_calls(2000, seed), "called", "ended", ["items"])
    desk.save(folder / "calls.eml")
    _chip(4, seed).save(folder / "chip")


def write_inputs(folder: Path, sizes: dict[str, int], seed: int) -> None:
    folder.mkdir()
    tables = {
        "runs": generated_log(sizes["fit"], seed),
        "few_runs": generated_log(sizes["leaderboard"], seed),
        "many_jobs": generated_jobs(sizes["predict"], seed).assign(nodes=4),
        "jobs": generated_jobs(sizes["schedule"], seed),
        "cluster": cluster(sizes["replay"], seed),
        **_shop(sizes["shop"], seed),
        "pool": _pool(sizes["replay on a pool"], seed),
        "recurring": _recurring(sizes["fit recurring"], seed),
        "cpis": thermal.random_jobs(sizes["dispatch"], seed),
        "wide": _wide(sizes["select"], seed),
        "calls": _calls(sizes["queue fit"], seed),
        "plan": generated_programme(4, sizes["summarize"] // 4, seed),
        "train": generated_programme(4, sizes["summarize"] // 4, seed + 1),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "sizes.json").write_text(json.dumps(sizes))
    trees = GradientBoostingRegressor(n_estimators=sizes["embed trees"], max_depth=4)
    network = MLPRegressor(hidden_layer_sizes=[sizes["embed network"] // 2] * 2)
    _train(trees, INPUTS, seed, folder / "trees.eml")
    _train(network, INPUTS, seed, folder / "network.eml")
    _train(network, 4 * INPUTS, seed, folder / "wide_network.eml")


def _train(model: Any, inputs: int, seed: int, path: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(random_state=seed).fit(*synthetic("waves", inputs, seed, rows=1000))
    save_model(path, SavedModel("predictor", {"model": eml.read(model)}))


def _shop(count: int, seed: int) -> dict[str, pd.DataFrame]:
    """The demo's factory with known durations, and a plan made before its last tenth came."""
    factory = generated_factory(count // 4, seed)
    jobs = factory["jobs"]
    modes = jobs.assign(machine=jobs["eligible"].str.split(";")).explode("machine")
    modes = modes.assign(minutes=factory_minutes(modes).round())[["job", "machine", "minutes"]]
    jobs = jobs[["job", "order", "colour", "due", "weight", "lag"]]
    known = jobs[: count // 40 * 36]
    rules = {"closed": factory["closed"], "setup": factory["changeovers"], "family": "colour"}
    earlier = schedule(
        known,
        modes=modes[modes["job"].isin(known["job"])],
        orders="order",
        now="2027-01-04T06:00",
        objective="tardiness+setup",
        time_limit=1,
        **rules,
    )
    tables = {name: factory[name] for name in ("closed", "changeovers")}
    return tables | {"orders": jobs, "modes": modes, "earlier": earlier.table}


def _pool(count: int, seed: int) -> pd.DataFrame:
    """Forty users keep 128 processors about 85% busy."""
    rng = np.random.default_rng(seed)
    user, processors = rng.integers(40, size=count), 2 ** rng.integers(7, size=count)
    runtime = np.ceil(rng.lognormal(7, 1, 40)[user] * rng.lognormal(0, 0.7, count))
    submit = rng.exponential((runtime * processors).mean() / 128 / 0.85, count).cumsum().round()
    columns = {"submit": submit, "user": user, "processors": processors, "runtime": runtime}
    return pd.DataFrame(columns).assign(requested_time=3600 * np.ceil(runtime / 1800))


def _recurring(count: int, seed: int) -> pd.DataFrame:
    """Twenty nightly runs of each task."""
    rng, tasks = np.random.default_rng(seed), count // 20
    night, task = np.divmod(np.arange(count), tasks)
    runtime = rng.lognormal(5, 1, tasks)[task] * rng.lognormal(0, 0.1, count)
    submit = pd.Timestamp("2027-01-04") + pd.to_timedelta(night, "D")
    return pd.DataFrame({"task": [f"task {k}" for k in task], "submit": submit, "runtime": runtime})


def _calls(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    called, items = rng.exponential(60, count).cumsum(), rng.integers(1, 5, count)
    return pd.DataFrame({"called": called, "items": items, "ended": called + rng.gamma(items, 30)})


def _wide(count: int, seed: int) -> pd.DataFrame:
    """Twenty columns, of which three decide the runtime."""
    noise = np.random.default_rng(seed).random((count, 17))
    return pd.DataFrame(noise).add_prefix("x").join(generated_log(count, seed))


def _chip(side: int, seed: int) -> thermal.Platform:
    rng, cores = np.random.default_rng(seed), side * side
    seen = pd.DataFrame(rng.uniform(0.5, 20, (100 * cores, 4)), columns=list(CORE_INPUTS))
    seen["core"] = seen.index % cores
    cooling = seen["mean_cpi"] / (6 + seen["core"] % 5) + seen["neighbour_cpi"] / 20
    seen["efficiency"] = np.tanh(0.5 + cooling + seen["min_cpi"] / 8)
    return thermal.train_platform(seen, thermal.Layout.grid(side, side))
