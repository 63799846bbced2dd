"""Instances, solvers and timed runs. A module that defines `FAMILY` is a benchmark."""

import gc
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import eml

GAP = 1e-4
GRACE = 1.2  # a solver that overruns its limit by this factor is interrupted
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


Solver = Callable[[Any, Limits], Outcome]


@dataclass(frozen=True)
class Family:
    """`instances(seeds, data folder or None)`, and solvers by name with the reference first."""

    instances: Callable[[Sequence[int], Path | None], Sequence[Instance]]
    solvers: Mapping[str, Solver]
    seeds: tuple[int, ...] = (100,)  # reported on; tuning uses lower seeds
    warm_up: Callable[[], object] | None = None  # loads compiled code, off the clock

    def select(self, seeds: Sequence[int], data: Path | None, pattern: str) -> list[Instance]:
        instances = self.instances(seeds or self.seeds, data)
        return [instance for instance in instances if re.search(pattern, instance.name)]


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
    time_limit: float,
    threads: int = 1,
    jobs: int = 1,
    warm_up: Callable[[], object] | None = None,
) -> Iterable[dict[str, Any]]:
    """One record for each instance and solver, on joblib's active back end."""
    # Not every back end can hand results over one by one; Spark's cannot.
    return Parallel(jobs, return_as="generator" if jobs == 1 else "list")(
        delayed(_timed)(instance, name, solver, time_limit, threads, warm_up)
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
) -> dict[str, Any]:
    problem = instance.build()
    if name not in _warmed:  # imports and compiled code load once a process, off the clock
        if warm_up:
            warm_up()
        _attempt(solver, problem, WARM_UP_SECONDS, threads, patience=max(time_limit, 5.0))
        _warmed.add(name)
    gc.collect()  # or one solver pays for another's garbage
    with threadpool_limits(threads):
        start = time.monotonic()
        outcome = _attempt(solver, problem, time_limit, threads, patience=GRACE * time_limit)
        seconds = time.monotonic() - start
    labels = {"instance": instance.name, "group": instance.group, "solver": name}
    return (
        labels
        | {"seconds": seconds if outcome.proven else min(seconds, time_limit)}
        | asdict(outcome)
    )


def _attempt(
    solver: Solver, problem: Any, seconds: float, threads: int, patience: float
) -> Outcome:
    try:
        with _interrupted_after(patience):
            return solver(problem, Limits(time.monotonic() + seconds, threads))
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
