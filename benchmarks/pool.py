"""eml's dispatcher against EASY backfilling, on logs replayed on their pools.

KTH SP2 (L. Malinowsky), LLNL Atlas (M. Jette) and LCG (H. Li) are from the Parallel Workloads
Archive (Feitelson, Tsafrir and Krakov 2014), Phillips from Open XDMoD, and Eagle from NREL. The
dispatcher was tuned on KTH's first 60%. LCG, Phillips and Eagle fill no one pool of a known size,
so each gets the pool on which its load is 80%, or that its widest job needs.
"""

import argparse
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.summary import markdown
from eml.files.outputs import write_files
from eml.report.pool import pool_files
from eml.scheduling import PoolReplay, replay
from eml.scheduling.pool.events import KERNELS
from eml.scheduling.pool.verdict import spans
from eml.scheduling.pool.workload import read_workload

_KTH, _ATLAS = "KTH-SP2-1996.swf", "LLNL-Atlas-2006-2.1-cln.swf.gz"
_LOAD = 0.8


class Case(NamedTuple):
    file: str | None
    column: str = "processors"
    size: int | None = None
    last: float = 1.0
    load: float = _LOAD  # of a generated log


CASES = {
    "KTH": Case(_KTH, size=100),
    "KTH, last 40%": Case(_KTH, size=100, last=0.4),
    "Atlas": Case(_ATLAS, size=9216),
    "Atlas, last 40%": Case(_ATLAS, size=9216, last=0.4),
    "LCG": Case("LCG-2005.swf.gz"),
    "Phillips": Case("phillips.sacct", "NCPUS"),
    "Eagle": Case("eagle_sample.csv", "nodes_req"),
    "generated": Case(None, size=256),
    "generated, overloaded": Case(None, size=256, load=50),
}


def generated_log(count: int, processors: int, seed: int, load: float = _LOAD) -> pd.DataFrame:
    """Users repeat a few kinds of job, ask for too much time, and see one run in ten crash."""
    rng, kinds = np.random.default_rng(seed), 60
    usual = np.exp(rng.uniform(np.log(30), np.log(30_000), kinds))
    request = np.ceil(usual * rng.uniform(1.5, 8, kinds) / 900) * 900
    width = np.ceil(processors * 2.0 ** -rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 6], kinds))
    kind = np.repeat(rng.integers(kinds, size=count), rng.geometric(0.4, count))[:count]
    runtime = np.minimum(usual[kind] * rng.lognormal(0, 0.4, count), request[kind])
    runtime = np.ceil(np.where(rng.random(count) < 0.1, rng.uniform(1, 30, count), runtime))
    gaps = rng.exponential(size=count)
    seconds = runtime @ width[kind] / processors / load
    columns = {
        "job": np.arange(1, count + 1),
        "user": kind // 3 + 1,
        "submit": np.floor(gaps.cumsum() / gaps.sum() * seconds),
        "requested_time": request[kind],
        "processors": width[kind].astype(int),
        "runtime": runtime,
    }
    return pd.DataFrame(columns)


def pool_size(log: Path, column: str) -> int:
    workload = read_workload(log, {column: (ample := 10**7)})
    demand = np.rint(workload.jobs.width * ample)
    return math.ceil(
        max(demand.max(), demand @ workload.runtime / np.ptp(workload.jobs.submit) / _LOAD)
    )


def row(result: PoolReplay) -> dict[str, str]:
    c = result.comparison
    low, high = c.interval or (np.nan, np.nan)
    return {
        "Jobs": f"{len(result.starts):,}",
        "Load": f"{result.load:.0%}",
        **{policy: f"{slowdown:,.1f}" for policy, slowdown in c.slowdown.items()},
        "eml / easy": f"{c.ratio:.1%} ({100 * low:.0f} to {100 * high:.0f})",
        "Longest wait": f"{spans(c.longest_wait)['eml']}, {c.longest_ratio:.2f}×",
        "Seconds": f"{result.seconds:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks pool", description=__doc__)
    parser.add_argument("--data", type=Path, help="the public data; without it, a generated log")
    parser.add_argument("--only", default="", metavar="REGEX", help="keep the logs that match")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/pool"))
    options, rows = parser.parse_args(), []
    KERNELS.wait()
    for name, case in CASES.items():
        if not re.search(options.only, name) or (case.file and not options.data):
            continue
        if case.file:
            log = options.data / "jobs" / case.file
        else:
            log = generated_log(10_000, case.size, seed=100, load=case.load)
        size = case.size or pool_size(log, case.column)
        result = replay(log, capacity={case.column: size}, last=case.last)
        write_files(options.out / re.sub(r"\W+", "-", name).strip("-"), pool_files(result))
        rows.append({"Log": name, "Pool": f"{size:,}", **row(result)})
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
