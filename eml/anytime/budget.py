"""The time, threads and seed that a search may use, and the signal that tells it to stop."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

from eml.errors import EmlError

_FIRST_ROUND = 10.0  # seconds, of a search without a limit


@dataclass(frozen=True, eq=False)
class Budget:
    """`Budget()` has no limit. Moments are on the clock of `time.monotonic`.

    A part of a budget (`share`, `within`, `until`) ends no later than the whole. Stopping the
    whole stops its parts, and stopping a part leaves the whole running.
    """

    deadline: float = math.inf
    threads: int = 1
    seed: int = 0
    began: float = field(default_factory=time.monotonic)  # of the whole, in a part too
    _stops: tuple[threading.Event, ...] = field(default_factory=lambda: (threading.Event(),))
    _ctrl_c: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def of(
        cls,
        time_limit: Any = None,
        threads: Any = None,
        seed: Any = 0,
        *,
        default_seconds: float = math.inf,
        default_threads: int | None = None,
    ) -> "Budget":
        """Check a user's options, and start the clock.

        A time limit of None is the caller's default, 0 asks for the first answer, and infinity
        runs until a proof or Ctrl-C. No `threads` means every core, up to `default_threads`.
        """
        seconds = default_seconds if time_limit is None else time_limit
        if not (isinstance(seconds, Real) and float(seconds) >= 0):
            raise EmlError(
                f"The time limit is {time_limit!r}. Give `time_limit` as a number of seconds, "
                "0 or more."
            )
        if threads is None:
            threads = min(cores(), default_threads or cores())
        threads, seed = _whole("`threads`", threads, 1), _whole("The seed", seed, 0)
        now = time.monotonic()
        return cls(deadline=now + float(seconds), threads=threads, seed=seed, began=now)

    @property
    def left(self) -> float:
        """The seconds left: 0 once the budget is spent, stopped or interrupted."""
        return 0.0 if self.stopped else max(self.deadline - time.monotonic(), 0.0)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def stopped(self) -> bool:
        """Whether it was ended by `stop` or Ctrl-C, as opposed to the clock."""
        return self._ctrl_c.is_set() or any(stop.is_set() for stop in self._stops)

    @property
    def interrupted(self) -> bool:
        return self._ctrl_c.is_set()

    def stop(self) -> None:
        self._stops[-1].set()

    def interrupt(self) -> None:
        """Stop the whole and every part of it, as Ctrl-C does."""
        self._ctrl_c.set()

    def until(self, deadline: float) -> "Budget":
        stops = (*self._stops, threading.Event())
        return replace(self, deadline=min(deadline, self.deadline), _stops=stops)

    def within(self, seconds: float) -> "Budget":
        return self.until(time.monotonic() + seconds)

    def share(self, share: float, most: float = math.inf) -> "Budget":
        """That share of the time left, and `most` seconds at most."""
        return self.within(min(share * self.left, most) if share else 0.0)

    def with_threads(self, threads: int) -> "Budget":
        """The same budget, with one stop signal for both."""
        return replace(self, threads=threads)

    def rounds(self) -> Iterator["Budget"]:
        """Finite parts, for a search that plans by shares: one, or ever longer ones if no limit."""
        seconds = _FIRST_ROUND if self.deadline == math.inf else math.inf
        yield self.within(seconds)
        while self.left == math.inf:
            seconds *= 2
            yield self.within(seconds)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Let a first Ctrl-C interrupt the budget, since a library might swallow an exception.

        A second one raises as usual. A signal handler of the user's own is left in place.
        """
        ours = threading.current_thread() is threading.main_thread()
        ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler

        def on_ctrl_c(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.interrupt()

        if ours:
            signal.signal(signal.SIGINT, on_ctrl_c)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)


def checked_gap(gap: Any) -> float:
    if not (isinstance(gap, Real) and 0 <= float(gap) < 1):
        raise EmlError(f"`gap` is relative: give a number from 0 to below 1, not {gap!r}.")
    return float(gap)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _whole(name: str, value: Any, least: int) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not (is_whole and int(value) >= least):
        raise EmlError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)
