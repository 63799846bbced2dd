"""Whole commands, from the start of Python to its exit. A cold run has an empty numba cache."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.scheduling import spark
from eml import learn

_POOL = "--choose instance_count --capacity instance_count=24 --objective makespan"


def timings(data: Path, seeds: list[int]) -> pd.DataFrame:
    with TemporaryDirectory() as name:
        folder = Path(name)
        learn.fit(spark.runs(data), "gross_runtime").save(folder / "model.eml")
        rows = [
            _timed("import eml", "-c __import__('eml')", folder),
            _timed("eml --help", "-m eml --help", folder),
        ]
        for count, cold in ((8, True), (30, True), (2000, False), (2000, True), (20_000, False)):
            spark.batch(data, count, seeds[0]).to_csv(folder / "jobs.csv", index=False)
            command = (
                f"-m eml schedule jobs.csv --model model.eml {_POOL} --time-limit 10 --out out"
            )
            rows.append(_timed(f"{count:,} jobs", command, folder, cold))
        rows.append(_timed("eml demo", "-m eml demo --out out", folder, cold=True))
    return pd.DataFrame(rows).fillna("")


def _timed(name: str, arguments: str, folder: Path, cold: bool = False) -> dict[str, object]:
    cache = {"NUMBA_CACHE_DIR": str(folder / name)} if cold else {}
    began = time.monotonic()
    child = subprocess.Popen(
        [sys.executable, *arguments.split()],
        cwd=folder,
        env=os.environ | cache,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    row = {"run": name + ", cold" * cold, "seconds": time.monotonic() - began}
    if status:
        raise RuntimeError(f"python {arguments} failed")
    if "--out" not in arguments:
        return row
    summary = json.loads((folder / "out" / "summary.json").read_text())
    outcome = {"status": summary["status"], "gap": f"{summary['gap']:.3%}"}
    return row | {"peak MB": usage.ru_maxrss // 1024} | outcome
