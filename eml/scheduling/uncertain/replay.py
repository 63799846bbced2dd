"""Roll through a log: plan with what was known, run with the true durations, count the regret."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eml.anytime import cores
from eml.errors import EmlError
from eml.files.tables import Source
from eml.scheduling.reading.fleet import machines_from
from eml.scheduling.solving import check_settings
from eml.scheduling.uncertain.kernels import KERNELS
from eml.scheduling.uncertain.policies import PADDED, ROBUST, SAMPLED, Execution, Policy
from eml.scheduling.uncertain.regret import flows, regret_table
from eml.scheduling.uncertain.windows import Log, Window, spread_windows
from eml.scheduling.validate import usage

POLICIES = ("point", *PADDED, "balance", *SAMPLED)
_TUNING, _REPORTED = 0.3, 0.6  # where those parts of the log begin
_FEWEST_JOBS = 50
_LARGEST_WINDOW = 1000
_JOBS_BY_DEFAULT = 3200  # in all the reported windows together


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """`flows` has a row a window: its first job, the oracle, its bound, and each policy's flow."""

    flows: pd.DataFrame
    strengths: Mapping[str, float]  # λ, as tuned on earlier windows
    machines: int
    window: int
    execution: Execution
    seconds: float
    notes: tuple[str, ...] = ()

    @cached_property
    def regrets(self) -> pd.DataFrame:
        """How far each policy's flow time is above the oracle's, as a fraction, a row a window."""
        policies = self.flows.drop(columns=["first_job", "oracle", "bound"])
        return policies.div(self.flows["oracle"], axis=0) - 1

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a policy: its regret, and its gain over the point forecast, with 95% intervals."""
        table = regret_table(self.regrets)
        return table.assign(strength=table["policy"].map(dict(self.strengths)))

    @property
    def best(self) -> str:
        return str(self.regrets.mean().idxmin())

    @property
    def oracle_gap(self) -> float:
        """How far the oracle may be above the optimum, on average."""
        return float((1 - self.flows["bound"] / self.flows["oracle"]).mean())

    def summary(self) -> dict[str, Any]:
        rows = self.table.set_index("policy").astype(object)
        return {
            "default": ROBUST,
            "best": self.best,
            "regret": "total flow time over the oracle's, less 1, in each window",
            "policies": rows.where(rows.notna(), None).to_dict("index"),
            "windows": len(self.flows),
            "jobs_per_window": self.window,
            "machines": self.machines,
            "execution": self.execution,
            "oracle_gap": self.oracle_gap,
            "seconds": round(self.seconds, 3),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return f"<Replay of {len(self.flows)} windows of {self.window} jobs: {self.best} is best>"


def replay(
    log: Source,
    machines: int,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    window: int | None = None,
    windows: int | None = None,
    execution: Execution = "first-free",
    threads: int | None = None,
    seed: int = 0,
    progress: Callable[[str], object] = lambda text: None,
) -> Replay:
    """Each policy's regret against an oracle that knows the durations, on the log's last 40%.

    window: the jobs that are planned together; four a machine, and at least 32, by default.
    windows: the most windows to report, spread evenly. A third as many earlier ones tune λ.
    execution: whether a job takes the first free machine in its turn, or is "pinned" to its own.
    """
    began = time.monotonic()
    check_settings(0.0, "auto", threads, seed)
    machines_from(machines, ())
    policies = {name: Policy(name, execution=execution) for name in POLICIES}
    runs = Log.of(log, target, features)
    size, most = _sizes(len(runs.runs), machines, window, windows)
    KERNELS.start_loading()  # loads while the models are fitted
    cut = int(_REPORTED * len(runs.runs))
    past = runs.ended_before(cut)
    tuning = spread_windows(past[past >= _TUNING * len(runs.runs)], size, max(most // 3, 3))
    reported = spread_windows(np.arange(cut, len(runs.runs)), size, most)

    run = _Runner(machines, execution, threads or cores(), seed, progress)
    progress("learning from the past")
    earlier = runs.windows(tuning, seed) if len(tuning) else []
    later = runs.windows(reported, seed)
    policies = _tuned(policies, earlier, later[0], run)
    table = run.over(later, policies, "replaying")
    table.insert(0, "first_job", [window.first_job for window in later])
    strengths = {name: p.strength for name, p in policies.items() if p.strength is not None}
    notes = _notes(runs, later, machines, tuned=bool(earlier))
    return Replay(table, strengths, machines, size, execution, time.monotonic() - began, notes)


def _sizes(n_jobs: int, machines: int, window: int | None, windows: int | None) -> tuple[int, int]:
    if n_jobs < _FEWEST_JOBS:
        raise EmlError(f"The log has {n_jobs} finished jobs. A replay needs {_FEWEST_JOBS}.")
    reported = n_jobs - int(_REPORTED * n_jobs)
    largest = min(reported // 2, _LARGEST_WINDOW)
    if window is None:
        window = min(max(32, 4 * machines), max(reported // 8, 2 * machines), largest)
    if not 2 <= window <= largest:
        raise EmlError(f"A window of {window} jobs does not suit this log. Give 2 to {largest}.")
    if windows is not None and windows < 2:
        raise EmlError(f"An interval needs 2 windows or more, not {windows}.")
    return window, windows or max(_JOBS_BY_DEFAULT // window, 6)


@dataclass(frozen=True)
class _Runner:
    machines: int
    execution: Execution
    threads: int
    seed: int
    progress: Callable[[str], object]

    def over(
        self, windows: list[Window], policies: Mapping[str, Policy], task: str, prove: bool = True
    ) -> pd.DataFrame:
        from joblib import Parallel, delayed

        # The annealing releases the GIL, so threads share the work with nothing to start or copy.
        parallel = Parallel(self.threads, prefer="threads", return_as="generator")
        settings = self.machines, self.execution, policies, self.seed, prove
        rows = []
        for row in parallel(delayed(flows)(window, *settings) for window in windows):
            rows.append(row)
            self.progress(f"{task}, window {len(rows)} of {len(windows)}")
        return pd.DataFrame(rows)


def _tuned(
    policies: Mapping[str, Policy], earlier: list[Window], first: Window, run: _Runner
) -> dict[str, Policy]:
    """Each policy at the strength with the least mean regret on the earlier windows."""
    scale = np.concatenate([window.duration for window in earlier or [first]])
    candidates = {
        f"{name} {strength}": replace(policy, strength=strength)
        for name, policy in policies.items()
        if policy.is_tunable
        for strength in policy.strengths(scale)
    }
    ranked = list(candidates)
    if earlier:
        table = run.over(earlier, candidates, "tuning λ", prove=False)
        regret = table[ranked].div(table["oracle"], axis=0).mean()
        ranked = list(regret.sort_values(kind="stable").index)
    return {**policies, **{candidates[key].name: candidates[key] for key in reversed(ranked)}}


def _notes(log: Log, windows: list[Window], machines: int, tuned: bool) -> tuple[str, ...]:
    waits = any(_has_queue(window, machines) for window in windows)
    notes = {
        "The log has no submission times: rows are taken in order, a window released at once.": (
            not log.is_dated
        ),
        "The log has no requested times, so shortest-requested is left out.": (
            windows[0].requested is None
        ),
        "Too few earlier jobs had ended to tune λ, so it has its default.": not tuned,
        f"With only {len(windows)} windows, the intervals are rough.": len(windows) < 20,
        "No job has to wait on this many machines. Give fewer, or a larger window.": not waits,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _has_queue(window: Window, machines: int) -> bool:
    _, running = usage(window.release, window.release + window.actual, np.ones(len(window.actual)))
    return bool(running.max() > machines)
