"""Progress on stderr, so that stdout stays clean for results."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Update = Callable[..., None]
_LINE_SECONDS = 5.0  # between plain lines, where stderr is not a terminal


@contextmanager
def progress(
    task: str, *, seconds: float | None = None, total: int | None = None
) -> Iterator[Update]:
    """Show that `task` is under way, and yield `update(text="", done=None)`.

    The bar fills over `seconds`, or as `done` nears `total`; with neither, it pulses. A terminal
    gets one live line that is cleared at the end, and a file or pipe a line every few seconds.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    seconds = None if seconds == math.inf else seconds
    console, began = Console(stderr=True), time.monotonic()
    words = TextColumn("{task.description}", markup=False)
    detail = TextColumn("{task.fields[detail]}", markup=False)
    display = Progress(
        SpinnerColumn(),
        words,
        BarColumn(20),
        TimeElapsedColumn(),
        detail,
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
        disable=not console.is_terminal,
    )
    bar, printed = display.add_task(task, total=seconds or total, detail=""), began

    def update(text: str = "", done: int | None = None) -> None:
        nonlocal printed
        now = time.monotonic()
        display.update(
            bar, completed=min(now - began, 0.999 * seconds) if seconds else done, detail=text
        )
        if display.disable and now - printed > _LINE_SECONDS:
            printed, count = now, f" {done}/{total}" if total and done is not None else ""
            console.out(f"{task}{count}, {now - began:.0f} s: {text}".rstrip(": "), highlight=False)

    if display.disable:
        yield update
    else:
        with display:
            yield update
