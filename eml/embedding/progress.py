"""Tell the user how a solve or an embedding is going: on a terminal, and through a callback."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from eml.anytime import Budget

_QUIET_SECONDS = 1.0  # work this short shows nothing
_EVERY = 0.2  # seconds between two lines


class Progress(NamedTuple):
    """`value` is NaN until there is a solution."""

    seconds: float
    value: float
    bound: float


class Reporter:
    """Passes on each change. A callback that returns True stops the budget."""

    def __init__(
        self, budget: Budget, shown: bool | None, callback: Callable[[Progress], object] | None
    ) -> None:
        self.budget, self.callback = budget, callback
        self.shown = _is_wanted(shown)
        self._next_line = _QUIET_SECONDS if shown is None else 0.0
        self._last, self._has_line = "", False

    def __call__(self, value: float, bound: float) -> None:
        now = Progress(self.budget.elapsed, value if math.isfinite(value) else math.nan, bound)
        state = repr(now[1:])
        if state != self._last and self.callback and _is_true(self.callback(now)):
            self.budget.stop()
        self._last = state
        if self.shown and now.seconds >= self._next_line:
            best = "no solution yet" if math.isnan(now.value) else f"value {value:.6g}"
            line = f"eml: {now.seconds:.1f} s, {best}, bound {bound:.6g}"
            print(f"\r{line:<60}", end="", file=sys.stderr, flush=True)
            self._next_line, self._has_line = now.seconds + _EVERY, True

    def finish(self, value: float, bound: float) -> None:
        self._next_line *= not self._has_line
        self(value, bound)
        if self._has_line:
            print(file=sys.stderr)


@contextmanager
def showing_steps(shown: bool | None) -> Iterator[Callable[[str], None]]:
    """Yields a function that names the step in hand. One line shows it, with the time so far."""
    steps, budget, done = ["embedding"], Budget(), threading.Event()

    def show(step: str, end: str = "") -> None:
        line = f"eml: {budget.elapsed:.1f} s, {step}"
        print(f"\r{line:<60}", end=end, file=sys.stderr, flush=True)

    def tick() -> None:
        if shown or not done.wait(_QUIET_SECONDS):
            show(steps[-1])
            while not done.wait(_EVERY):
                show(steps[-1])
            show(steps[-1], end="\n")

    if not _is_wanted(shown):
        yield steps.append
        return
    ticker = threading.Thread(target=tick, name="eml", daemon=True)
    ticker.start()
    try:
        yield steps.append
        steps.append("embedded")
    finally:
        done.set()
        ticker.join()


def _is_wanted(shown: bool | None) -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown


def _is_true(answer: object) -> bool:
    """Not just any value that is true, such as the count that a file's `write` returns."""
    return isinstance(answer, bool | np.bool_) and bool(answer)
