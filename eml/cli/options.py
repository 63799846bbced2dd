"""What several commands share: their common options, and how --time-limit is spent."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

_LEAST_SHARE = 0.1  # of the limit, since a late answer is better than none


def option(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


Log = Annotated[Path, typer.Argument(help="Past runs: SWF, sacct, CSV, Excel or Parquet.")]
Folder = Annotated[Path, option("DIR", "The folder for the results.")]
ModelFile = Annotated[Path, option("MODEL", "The model file to write.")]
Target = Annotated[
    str | None, option("COL", "The log's column of durations. By default, found by its name.")
]
Features = Annotated[
    str | None, option("A,B", "The columns to learn from. By default, all known before a run.")
]
TimeLimit = Annotated[float, option("S", "Seconds for the whole run.")]
Seed = Annotated[int, option("N", "The seed of the random draws.")]


def seconds_left(time_limit: float, began: float, closing: float) -> float:
    """What is left of a command's limit, with `closing` seconds kept for writing and exiting.

    A limit that is not positive comes back as it is, for the work itself to refuse.
    """
    left = began + time_limit - closing - time.monotonic()
    return min(time_limit, max(left, _LEAST_SHARE * time_limit))
