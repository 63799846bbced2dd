"""What waits for what: the `after` column, its lags, and the operations of an order."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.arrays import Ints
from eml.predictors.features import is_missing
from eml.scheduling.dates import span

Waits = list[dict[int, float | None]]  # by job: each row that it waits for, and any lag stated
_SEPARATORS = re.compile("[;,|]")


def listed(cell: Any, known: Any) -> list[str]:
    """The names in one cell. Spaces separate names, unless `known(name)` says they are in one."""
    if isinstance(cell, list | tuple | set | np.ndarray):
        return [label_text(name).strip() for name in cell]
    if not isinstance(cell, str) and is_missing(cell):
        return []
    if known(text := label_text(cell).strip()):
        return [text]
    parts = [part.strip() for part in _SEPARATORS.split(text)]
    words = [
        [part] if known(part) or not any(map(known, part.split())) else part.split()
        for part in parts
    ]
    return [name for own in words for name in own if name]


def rows_by_name(names: pd.Series) -> dict[str, int]:
    rows = {label_text(name).strip(): row for row, name in enumerate(names.tolist())}
    # Job 3 may be written as 3.0, and job 003 may have been read as 3.
    aliases = {str(int(name)): row for name, row in rows.items() if name.isdecimal()}
    return aliases | {f"{name}.0": row for name, row in aliases.items()} | rows


def stated_waits(table: pd.DataFrame, unit: str) -> Waits:
    """Read `after`, in which "cut+30" means 30 or more after the end of the job "cut"."""
    waits: Waits = [{} for _ in range(len(table))]
    if "after" not in table:
        return waits
    rows = rows_by_name(table["job"])
    rows.pop("", None)

    def known(name: str) -> bool:
        return name in rows or ("+" in name and _is_lagged(name, rows))

    for own, job, cell in zip(waits, table["job"].tolist(), table["after"].tolist(), strict=True):
        names = cell.split(";") if isinstance(cell, str) and cell not in rows else [""]
        # Nearly every cell is in the plainest form, which needs no more than that split.
        for name in names if all(map(rows.__contains__, names)) else listed(cell, known):
            if name in rows:
                own.setdefault(rows[name], None)
                continue
            earlier, _, lag = (part.strip() for part in name.rpartition("+"))
            if earlier not in rows:
                raise EmlError(
                    f"Job {job} is after {name!r}, which is not among the jobs. In `after`, list "
                    "job names separated by semicolons, each with any lag as in cut+30."
                )
            if (length := span(lag, unit, f"The lag of job {job} after {earlier}")) < 0:
                raise EmlError(f"Job {job} has a lag of {lag} after {earlier}. Give 0 or more.")
            own[rows[earlier]] = max(length, own.get(rows[earlier]) or 0.0)
    return waits


def _is_lagged(text: str, rows: dict[str, int]) -> bool:
    earlier, _, lag = text.rpartition("+")
    return earlier.strip() in rows and re.fullmatch(r"\s*[\d.:]+( ?[a-z]+)?", lag) is not None


def chain_orders(waits: Waits, order: Ints) -> None:
    """Put each order's operations in file order, unless `after` links two of them."""
    labels = order.tolist()
    linked = {
        label for label, own in zip(labels, waits, strict=True) for k in own if labels[k] == label
    }
    latest: dict[int, int] = {}
    for job, label in enumerate(labels):
        if label in latest and label not in linked:
            waits[job][latest[label]] = None
        latest[label] = job


def topological(after: tuple[tuple[int, ...], ...], names: list[Any]) -> Ints:
    """The rows, each after all that it waits for."""
    if all(not waits or waits[-1] < job for job, waits in enumerate(after)):
        return np.arange(len(after))
    try:
        return np.array(list(TopologicalSorter(dict(enumerate(after))).static_order()))
    except CycleError as error:
        cycle = [str(names[row]) for row in error.args[1]]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
        raise EmlError(
            f"The precedences form a cycle: {' → '.join(shown)}. Remove one of them from `after`."
        ) from None
