"""Instances, solvers and timed runs. A module that defines `FAMILY` is a benchmark."""

import gc
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import eml

GAP = 1e-4
GRACE, GRACE_SECONDS = 1.2, 2.0  # a solver that overruns its limit by both is interrupted
WARM_UP_SECONDS = 0.5


@dataclass(frozen=True)
class Problem:
    """Maximise a trained model over a box."""

    model: Any
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Instance:
    name: str
    group: str  # ratios are also summarised within each group
    build: Callable[[], Any]  # untimed; gives the solvers' argument, usually a Problem
    best_known: float = np.nan  # the least published value, where the objective is minimised
    time_limit: float | None = None  # the published one
    published: Mapping[str, float] = field(default_factory=dict)  # seconds to a proof, or inf


@dataclass(frozen=True)
class Limits:
    deadline: float  # on the clock of time.monotonic
    threads: int

    @property
    def seconds(self) -> float:
        """The time that is left."""
        return max(self.deadline - time.monotonic(), 0.01)


@dataclass(frozen=True)
class Outcome:
    proven: bool
    value: float = np.nan
    bound: float = np.nan
    nodes: int = 0
    note: str = ""
    refused: bool = False  # the solver cannot take the instance, so its time says nothing
    point: np.ndarray | None = None  # the inputs found, for the family to check
    verdict: str = ""  # set by that check, as is the next
    wrong: bool = False
    megabytes: float = np.nan  # peak memory, from a solver that runs in a process of its own


Solver = Callable[[Any, Limits], Outcome]


@dataclass(frozen=True)
class Family:
    """`instances(seeds, data folder or None)`, and solvers by name with the reference first."""

    instances: Callable[[Sequence[int], Path | None], Sequence[Instance]]
    solvers: Mapping[str, Solver]
    seeds: tuple[int, ...] = (100,)  # reported on; tuning uses lower seeds
    warm_up: Callable[[], object] | None = None  # loads compiled code, off the clock
    source: str = "Models trained here, on generated data."
    download: str = ""  # where the files are, and their place under the data folder
    check: Callable[[Any, Outcome], Outcome] | None = None  # of each answer, off the clock
    usual: str = ""  # a pattern for the instances that run when the user picks none
    optimiser: Solver | None = None  # for the values of an export, if the first solver proves none
    success: str = "proven"  # what a run that counts has achieved

    def select(
        self, seeds: Sequence[int], data: Path | None, pattern: str, sample: int | None = None
    ) -> list[Instance]:
        """Those whose names match; with `sample`, that many of each group, evenly spaced."""
        pattern = pattern or ("" if sample else self.usual)
        instances = self.instances(seeds or self.seeds, data)
        groups: dict[str, list[Instance]] = {}
        for instance in instances:
            if re.search(pattern, instance.name):
                groups.setdefault(instance.group, []).append(instance)
        kept = {
            members[k * len(members) // (sample or len(members))].name
            for members in groups.values()
            for k in range(sample or len(members))
        }
        return [instance for instance in instances if instance.name in kept]


def data_folder(data: Path | None, name: str) -> Path:
    if data is None or not (data / name).is_dir():
        raise eml.EmlError(
            f"This family needs --data, a folder that holds {name}/. "
            "`python -m benchmarks` says where to download it."
        )
    return data / name


def solve_with_eml(problem: Problem, limits: Limits) -> Outcome:
    result = eml.optimize(
        problem.model,
        problem.lower,
        problem.upper,
        time_limit=limits.seconds,
        gap=GAP,
        threads=limits.threads,
    )
    return Outcome(result.status == "optimal", result.value, result.bound, result.nodes)


def run(
    instances: Sequence[Instance],
    solvers: Mapping[str, Solver],
    time_limit: float | None,
    threads: int = 1,
    jobs: int = 1,
    warm_up: Callable[[], object] | None = None,
    check: Callable[[Any, Outcome], Outcome] | None = None,
) -> Iterable[dict[str, Any]]:
    """One record for each instance and solver, on joblib's active back end.

    With no `time_limit`, each instance has its published one.
    """
    if time_limit is None and (unlimited := [one for one in instances if one.time_limit is None]):
        raise eml.EmlError(f"{unlimited[0].name} has no published time limit. Give one in seconds.")
    # Not every back end can hand results over one by one; Spark's cannot.
    return Parallel(jobs, return_as="generator" if jobs == 1 else "list")(
        delayed(_timed)(
            instance, name, solver, time_limit or instance.time_limit, threads, warm_up, check
        )
        for instance in instances
        for name, solver in solvers.items()
    )


_warmed: set[str] = set()


def _timed(
    instance: Instance,
    name: str,
    solver: Solver,
    time_limit: float,
    threads: int,
    warm_up: Callable[[], object] | None,
    check: Callable[[Any, Outcome], Outcome] | None,
) -> dict[str, Any]:
    problem = instance.build()
    if name not in _warmed:  # imports and compiled code load once a process, off the clock
        if warm_up:
            warm_up()
        _attempt(solver, problem, WARM_UP_SECONDS, threads, patience=max(time_limit, 5.0))
        _warmed.add(name)
    gc.collect()  # or one solver pays for another's garbage
    with suppress(OSError):  # Linux lets a process forget its peak memory
        Path("/proc/self/clear_refs").write_text("5")
    patience = max(GRACE * time_limit, time_limit + GRACE_SECONDS)
    with threadpool_limits(threads):
        start = time.monotonic()
        outcome = _attempt(solver, problem, time_limit, threads, patience)
        elapsed = time.monotonic() - start
    if np.isnan(outcome.megabytes):
        outcome = replace(outcome, megabytes=peak_megabytes())
    if check and not outcome.refused:
        outcome = check(problem, outcome)
    outcome = replace(outcome, proven=outcome.proven and elapsed <= time_limit)
    return {
        "instance": instance.name,
        "group": instance.group,
        "solver": name,
        "seconds": elapsed if outcome.proven else time_limit,
        "elapsed": elapsed,
        "best_known": instance.best_known,
        **{key: value for key, value in vars(outcome).items() if key != "point"},
    }


def peak_megabytes(process: int | str = "self") -> float:
    """The most that a live process has held, with its libraries. NaN unless on Linux."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            return int(found[1]) // 1024
    return np.nan


def _attempt(
    solver: Solver, problem: Any, seconds: float, threads: int, patience: float
) -> Outcome:
    try:
        with _interrupted_after(patience):
            outcome = solver(problem, Limits(time.monotonic() + seconds, threads))
        if not isinstance(outcome, Outcome):
            raise TypeError(f"a solver returns an Outcome, not a {type(outcome).__name__}")
        return outcome
    except _Overrun:
        return Outcome(False, note="out of time")
    except Exception as error:  # each peer refuses a model, or lacks a licence, in its own way
        return Outcome(False, note=f"{type(error).__name__}: {error}"[:120], refused=True)


class _Overrun(BaseException):
    """Not an Exception, so that no peer's own handler swallows it."""


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """Stop a peer's model building, which its solver's time limit does not cover."""
    if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def overrun(*_: object) -> None:
        raise _Overrun

    previous = signal.signal(signal.SIGALRM, overrun)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
