"""Run HiGHS on a thread of its own.

HiGHS fixes a thread's number of workers at its first run, and then refuses any other. Keeping our
runs off the caller's thread leaves that choice to the caller.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
