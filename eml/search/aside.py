"""Run work on a thread of its own, which leaves the caller free for Ctrl-C and for a deadline.

HiGHS needs that anyway. It fixes a thread's number of workers at its first run, and then refuses
any other. Keeping our runs off the caller's thread leaves that choice to the caller.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

Value = TypeVar("Value")


def aside(
    work: Callable[..., Value], *arguments: Any, cancel: Callable[[], object] | None = None
) -> Value:
    """`cancel` is called on Ctrl-C, to end the work early."""
    with ThreadPoolExecutor(1) as own_thread:
        try:
            return own_thread.submit(work, *arguments).result()
        except KeyboardInterrupt:
            if cancel:
                cancel()
            raise


def in_time(
    work: Callable[[], Value], deadline: float, cancel: Callable[[], object] | None = None
) -> Value | None:
    """The work's result, or None at the deadline. For work that cannot watch the clock itself.

    Late or interrupted work is told to `cancel` and left to end alone, so it must touch nothing
    that the caller goes on to use.
    """
    own_thread = ThreadPoolExecutor(1)
    job = own_thread.submit(work)
    own_thread.shutdown(wait=False)
    try:
        wait([job], min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
        return job.result() if job.done() else None
    finally:
        if cancel and not job.done():
            cancel()
