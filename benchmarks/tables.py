"""Time `read_table` on generated files, beside `pandas.read_csv` told each file's format."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd

from eml.files.tables import read_table

EUROPEAN = {"sep": ";", "decimal": ",", "encoding": "cp1252", "date_format": "%d.%m.%Y %H:%M:%S"}


def runs(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {
        "job": np.arange(rows),
        "user": rng.choice([f"José {number}" for number in range(200)], rows),
        "submit": pd.date_range("2026-01-01", periods=rows, freq="37s"),
        "nodes": rng.integers(1, 64, rows),
        "size": rng.lognormal(3, 2, rows).round(4),
        "load": rng.random(rows),
        "runtime": rng.integers(1, 90_000, rows),
    }
    return pd.DataFrame(columns)


def milliseconds(read: Callable[[], Any]) -> float:
    """CPU time, so that a reader gains nothing from more threads."""
    return 1000 * min(repeat(read, timer=time.process_time, number=1, repeat=3))


def main() -> None:
    logging.disable()
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 500)).round(5)).add_prefix("x")
    cases = {
        "30 runs": (runs(30), {}),
        "100,000 runs": (runs(100_000), {}),
        "1,000,000 runs": (runs(1_000_000), {}),
        "100,000 runs, European": (runs(100_000), EUROPEAN),
        "2,000 rows of 500 numbers": (wide, {}),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (table, form) in cases.items():
            table.to_csv(path, index=False, **form)
            dates = ["submit"] if "submit" in table else []
            ours = milliseconds(partial(read_table, path))
            theirs = milliseconds(partial(pd.read_csv, path, parse_dates=dates, **form))
            print(f"{name:28} eml {ours:7.1f} ms, pandas {theirs:7.1f} ms, {ours / theirs:.1f}×")


if __name__ == "__main__":
    main()
