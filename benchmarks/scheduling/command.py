"""Whole commands, from the start of Python to its exit. A cold run has an empty numba cache."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.processes import run_python
from benchmarks.scheduling import spark
from eml import learn
from eml.cli.precompile import precompile

_POOL = "--choose instance_count --capacity instance_count=24 --objective makespan"
_SOURCES = {"model": "--model model.eml", "log": "--history log.csv --target gross_runtime"}
# The jobs, where their durations come from, the time limit, and whether the run is cold.
_RUNS = (
    (30, "model", 1, False),
    (2000, "model", 1, False),
    (20_000, "model", 1, False),
    (20_000, "model", 3, False),
    (30, "log", 1, False),
    (30, "log", 3, False),
    (8, "model", 10, True),
    (30, "model", 10, True),
    (2000, "model", 10, True),
)


def timings(data: Path, seeds: list[int]) -> pd.DataFrame:
    precompile()
    with TemporaryDirectory() as name:
        folder = Path(name)
        spark.runs(data).to_csv(folder / "log.csv", index=False)
        learn.fit(folder / "log.csv", "gross_runtime").save(folder / "model.eml")
        rows = [
            _timed("import eml", "-c __import__('eml')", folder),
            _timed("eml --help", "-m eml --help", folder),
        ]
        for count, source, limit, cold in _RUNS:
            spark.batch(data, count, seeds[0]).to_csv(folder / "jobs.csv", index=False)
            command = f"-m eml schedule jobs.csv {_SOURCES[source]} {_POOL} --out out"
            run = f"{count:,} jobs, {source}, limit {limit} s"
            rows.append(_timed(run, f"{command} --time-limit {limit}", folder, cold))
        rows.append(_timed("eml demo", "-m eml demo --out out", folder, cold=True))
    return pd.DataFrame(rows).fillna("")


def _timed(name: str, arguments: str, folder: Path, cold: bool = False) -> dict[str, object]:
    run = run_python(*arguments.split(), folder=folder, empty_cache=cold)
    row = {"run": name + ", cold" * cold, "seconds": run.seconds}
    if "--out" not in arguments:
        return row
    summary = json.loads((folder / "out" / "summary.json").read_text())
    outcome = {"status": summary["status"], "gap": f"{summary['gap']:.3%}"}
    return row | {"peak MB": run.megabytes} | outcome
