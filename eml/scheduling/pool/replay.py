"""Run a log through its own pool under each policy, and compare what the jobs had to wait."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.files.tables import Source
from eml.predictors.arrays import Floats
from eml.scheduling.pool.events import DEPTH
from eml.scheduling.pool.forecasts import SHORTEST
from eml.scheduling.pool.simulation import POLICIES, PolicyRun, simulate
from eml.scheduling.pool.verdict import Comparison, compare, verdict
from eml.scheduling.pool.workload import Workload, read_workload

_OVERLOADED = 1.0  # the work submitted, over what the pool can do in that time


@dataclass(frozen=True, eq=False, repr=False)
class PoolReplay:
    """`starts` has each job's start under each policy, `table` the scores, and `verdict` the sum.

    `waits` and `slowdowns` have a row a job, as `starts` has, and a column a policy.
    """

    workload: Workload
    runs: Mapping[str, PolicyRun]
    seed: int
    seconds: float

    @property
    def submit(self) -> Floats:
        return self.workload.jobs.submit[self.workload.first :]

    @property
    def runtime(self) -> Floats:
        return self.workload.runtime[self.workload.first :]

    @property
    def left_out(self) -> pd.DataFrame:
        """The jobs that could not be replayed, each with its reason."""
        return self.workload.left_out

    @property
    def reference(self) -> str:
        """The policy that eml's dispatcher is judged against."""
        return "easy" if "easy" in self.runs else "easy_forecast"

    @cached_property
    def starts(self) -> pd.DataFrame:
        """In order of submission, on the log's own clock."""
        columns = {name: self.workload.on_clock(run.start) for name, run in self.runs.items()}
        return pd.DataFrame({"job": self.workload.names[self.workload.first :].array, **columns})

    @cached_property
    def waits(self) -> pd.DataFrame:
        """In seconds."""
        return pd.DataFrame({name: run.start - self.submit for name, run in self.runs.items()})

    @cached_property
    def slowdowns(self) -> pd.DataFrame:
        """Wait plus runtime, over the runtime or 10 s if that is more; and at least 1."""
        response = self.waits.add(self.runtime, axis=0)
        return response.div(np.maximum(self.runtime, SHORTEST), axis=0).clip(lower=1)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a policy, with times in seconds."""
        spans = {
            n: (run.start + self.runtime).max() - self.submit[0] for n, run in self.runs.items()
        }
        scores = {
            "mean_slowdown": self.slowdowns.mean(),
            "mean_wait": self.waits.mean(),
            "median_wait": self.waits.median(),
            "p99_wait": self.waits.quantile(0.99),
            "longest_wait": self.waits.max(),
            "utilisation": self._work / pd.Series(spans),
        }
        return pd.DataFrame(scores).rename_axis("policy").reset_index()

    @property
    def load(self) -> float:
        """The work submitted, over what the pool can do between the first and last submission."""
        span = self.submit[-1] - self.submit[0]
        return float(self._work / span) if span else np.inf

    @cached_property
    def _work(self) -> float:
        """The seconds that the jobs would fill the pool, in its scarcest resource."""
        return float((self.runtime @ self.workload.shares[self.workload.first :]).max())

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.slowdowns, self.waits, self.reference, self.seed)

    @property
    def verdict(self) -> str:
        return " ".join(verdict(self.comparison))

    @cached_property
    def forecast_errors(self) -> dict[str, float]:
        """Total absolute error over total runtime, for the jobs with a request if any has one."""
        request = self.workload.jobs.request[self.workload.first :]
        estimates = {"forecasts": self.runs["eml"].forecast}
        rows = np.ones(len(request), bool)
        if self.workload.has_requests:
            estimates["requests"], rows = request, ~np.isnan(request)
        actual = self.runtime[rows]
        return {
            k: float(np.abs(v[rows] - actual).sum() / actual.sum()) for k, v in estimates.items()
        }

    @cached_property
    def notes(self) -> tuple[str, ...]:
        deep = [name for name, run in self.runs.items() if run.longest_queue > DEPTH]
        logged = pd.Series(self.workload.logged_wait[self.workload.first :])
        notes = {
            "Work is submitted faster than this pool can do it, so the queue only grows, and the "
            "waits depend on how long the log is.": self.load > _OVERLOADED
            and len(self.runtime) > 1,
            f"More than {DEPTH:,} jobs waited at once. A policy then sees only the {DEPTH:,} "
            "oldest.": set(deep) - {"fcfs"},
            "The log records no waits. If its submission times are really start times, the jobs "
            "come already scheduled, and leave a dispatcher little to do.": (
                self.comparison.hardly_waits and not (logged > 0).any()
            ),
        }
        return (*self.workload.notes, *(note for note, applies in notes.items() if applies))

    def summary(self) -> dict[str, Any]:
        comparison = self.comparison
        return {
            "verdict": self.verdict,
            "reference": self.reference,
            "slowdown_ratio": comparison.ratio,
            "slowdown_ratio_interval": comparison.interval,
            "longest_wait_ratio": comparison.longest_ratio,
            "policies": self.table.set_index("policy").to_dict("index"),
            "jobs": len(self.runtime),
            "earlier_jobs": self.workload.first,
            "left_out": self.left_out["reason"].value_counts().to_dict(),
            "capacity": dict(self.workload.capacity),
            "load": self.load,
            "errors": self.forecast_errors,
            "seconds": round(self.seconds, 3),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return (
            f"<PoolReplay of {len(self.runtime):,} jobs: mean bounded slowdown "
            f"{self.comparison.slowdown['eml']:.3g} under eml, "
            f"{self.comparison.slowdown[self.reference]:.3g} under {self.reference}>"
        )


def replay_on_pool(
    log: Source,
    capacity: Mapping[str, float],
    *,
    target: str | None = None,
    unit: str | None = None,
    last: float = 1.0,
    threads: int | None = None,
    seed: int = 0,
    progress: Callable[[str], object] = lambda text: None,
) -> PoolReplay:
    """The policies run side by side, on joblib's active back end or else on threads."""
    from joblib import Parallel, delayed

    began, threads = time.monotonic(), Budget.of(threads=threads, seed=seed).threads
    workload = read_workload(log, capacity, target, unit, last)
    names = [name for name in POLICIES if name != "easy" or workload.has_requests]
    progress(f"{len(workload.runtime) - workload.first:,} jobs under {len(names)} policies")
    # The simulation releases the GIL. The dispatcher takes longest, and so goes first.
    runs = Parallel(threads, prefer="threads")(delayed(simulate)(workload, n) for n in names[::-1])
    return PoolReplay(
        workload=workload,
        runs=dict(zip(names, runs[::-1], strict=True)),
        seed=seed,
        seconds=time.monotonic() - began,
    )
