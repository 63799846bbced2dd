"""Run work on threads of its own, which leaves the caller free for Ctrl-C, progress and a deadline.

Every wait has a timeout, since on Windows Ctrl-C cannot end one that has none.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, TypeVar

from eml.anytime.budget import Budget

Value = TypeVar("Value")
Hook = Callable[[], object]
POLL_SECONDS = 0.02


def run_all(
    tasks: Sequence[Callable[[], Value]],
    budget: Budget,
    *,
    cancel: Hook | None = None,
    poll: Hook | None = None,
) -> list[Value]:
    """Run each task on a thread, and return their results once all have ended.

    Meanwhile this thread calls `poll`, and once the budget has ended, `cancel` again and again.
    An error in a task or in `poll`, or Ctrl-C, stops the budget and is raised after all have ended.
    """
    with ThreadPoolExecutor(max(len(tasks), 1), "eml") as pool:
        jobs = []
        try:
            for task in tasks:
                jobs.append(pool.submit(task))
            while wait(jobs, min(budget.left or POLL_SECONDS, POLL_SECONDS), FIRST_EXCEPTION)[1]:
                for job in jobs:
                    if job.done():
                        job.result()
                if poll:
                    poll()
                if cancel and not budget.left:
                    cancel()
        except BaseException:
            budget.stop()
            while True:
                if cancel:
                    cancel()
                if not wait(jobs, POLL_SECONDS).not_done:
                    raise
    return [job.result() for job in jobs]


def aside(work: Callable[..., Value], *arguments: Any, cancel: Hook | None = None) -> Value:
    """One call on a new thread. `cancel` is called on Ctrl-C, to end the work early."""
    return run_all([partial(work, *arguments)], Budget(), cancel=cancel)[0]


def in_time(work: Callable[[], Value], budget: Budget, cancel: Hook | None = None) -> Value | None:
    """The work's result, or None when the budget ends. For work that cannot watch the clock.

    Late or interrupted work is told to `cancel` and left to end alone, so it must touch nothing
    that the caller goes on to use.
    """
    own_thread = ThreadPoolExecutor(1, "eml")
    job = own_thread.submit(work)
    own_thread.shutdown(wait=False)
    try:
        while not job.done() and (left := budget.left):
            wait([job], min(left, POLL_SECONDS))
        return job.result() if job.done() else None
    finally:
        if cancel and not job.done():
            cancel()


class _OneBlasThread:
    """A context that holds NumPy's products to the calling thread. Searches may overlap in it.

    A search's products are small, and between them BLAS's own threads spin on every core.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


one_blas_thread = _OneBlasThread()
