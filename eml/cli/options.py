"""What several commands share: how an option is declared, and how --time-limit is spent."""

import time
from typing import Any

import typer

_LEAST_SHARE = 0.1  # of the limit, since a late answer is better than none


def option(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def seconds_left(time_limit: float, began: float, closing: float) -> float:
    """What is left of a command's limit, with `closing` seconds kept for writing and exiting.

    A limit that is not positive comes back as it is, for the work itself to refuse.
    """
    left = began + time_limit - closing - time.monotonic()
    return min(time_limit, max(left, _LEAST_SHARE * time_limit))
