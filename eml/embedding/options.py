"""The options that every long-running call shares."""

import os
import time
from numbers import Integral, Real
from typing import Any

import numpy as np

from eml.errors import EmlError


def checked_limits(time_limit: Any, gap: Any = 0.0, threads: Any = None) -> tuple[float, int]:
    """The deadline, on the clock of time.monotonic, and the number of threads."""
    if time_limit is not None and not (isinstance(time_limit, Real) and float(time_limit) >= 0):
        raise EmlError(f"`time_limit` must be a number of seconds, or None, not {time_limit!r}.")
    if not (isinstance(gap, Real) and 0 <= float(gap) < 1):
        raise EmlError(f"`gap` is relative: give a number from 0 to below 1, not {gap!r}.")
    if threads is not None and not (isinstance(threads, Integral) and int(threads) >= 1):
        raise EmlError(f"`threads` must be a whole number of 1 or more, or None, not {threads!r}.")
    deadline = time.monotonic() + (np.inf if time_limit is None else float(time_limit))
    return deadline, cores() if threads is None else int(threads)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
