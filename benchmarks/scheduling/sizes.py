"""Many rules at once, at growing sizes: the first plan, the plan at the limit, time and memory."""

import resource
import sys
from pathlib import Path

import pandas as pd

from benchmarks.scheduling.plants import cluster, factory
from eml.scheduling import schedule
from eml.scheduling.core.kernels.compiled import GENERAL, TABULATED

SIZES = (100, 500, 5000)
_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the unit of ru_maxrss


def with_every_rule(_: Path, seeds: list[int], seconds: float = 10.0) -> pd.DataFrame:
    """The memory is the most that this process has held so far."""
    GENERAL.wait(), TABULATED.wait()
    rows = []
    for count in SIZES:
        for plant in (factory, cluster):
            for seed in seeds:
                seen: list[float] = []
                result = schedule(
                    **plant(count, seed),
                    time_limit=seconds,
                    threads=2,
                    progress=lambda state, seen=seen: seen.append(state.objective),
                )
                first = next((value for value in seen if value < float("inf")), result.objective)
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _MEGABYTE
                values = first, result.objective, result.bound, result.seconds, peak
                rows.append((plant.__name__, count, seed, *values))
    columns = ["problem", "jobs", "seed", "first valid plan", "objective", "bound", "seconds", "MB"]
    return pd.DataFrame(rows, columns=columns)
