"""Time the first `eml.optimize` of a process on an ensemble, with numba's cache empty and full."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import eml
from benchmarks.ensembles import load_kernels, train

JOBS = {"small": ("waves", 4, "boosting", 50, 3), "large": ("waves", 8, "boosting", 300, 4)}


def main() -> None:
    with TemporaryDirectory() as cache:
        steps = ("empty", "small"), ("empty", "compile"), ("full", "small"), ("full", "large")
        for state, job in steps:
            seconds = subprocess.check_output(
                [sys.executable, "-m", "benchmarks.first_call", job],
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                text=True,
            )
            print(f"{job}, cache {state}: {float(seconds):.2f} s")


def time_one(job: str) -> float:
    problem = train(*JOBS[job], 100, None) if job in JOBS else None
    start = time.monotonic()
    if problem is None:
        load_kernels()
    else:
        eml.optimize(problem.model, problem.lower, problem.upper, threads=1)
    return time.monotonic() - start


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(time_one(sys.argv[1]))
    else:
        main()
