"""Simulator runs: in parallel, saved as they finish, and resumed after an interruption."""

import json
import logging
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.tables import Source, read_table

Simulator = Callable[..., Any]
Store = str | PathLike[str] | None
Outcome = dict[str, float] | str  # a run's outputs, or why it failed
ERROR = "error"
_DATA = str, int, float, tuple, list, dict, np.ndarray, np.generic, pd.DataFrame, pd.Series
_APPLICATION = int.from_bytes(b"emlr", "big")  # marks a SQLite file as a store of runs


def simulate(
    simulator: Simulator, design: Source, store: Store = None, n_jobs: int = 1
) -> pd.DataFrame:
    """Call `simulator(**row)` for each row of the design, and return the rows with their outputs.

    The simulator returns a number, which becomes the column `value`, or a dict of numbers. A run
    that fails has NaN outputs and its reason in the column `error`. With `store`, a file, each run
    is saved as it finishes, and a later call makes only the runs that are missing or failed.
    `n_jobs` is joblib's. With more than one, even a run that kills its process loses nothing else.
    """
    if not callable(simulator):
        raise EmlError(f"The simulator must be a function, not a {type(simulator).__name__}.")
    if n_jobs == 0:
        raise EmlError("`n_jobs` is 0. Give how many runs to make at once, or -1 for all cores.")
    table = design if isinstance(design, pd.DataFrame) else read_table(design)
    if ERROR in table.columns:
        raise EmlError(f"The design has a column {ERROR!r}, which runs need. Rename or drop it.")
    rows = table.to_dict("records")
    keys = _keys(rows)
    with _opened(store, "" if store is None else _name(simulator)) as saved:
        found = (saved.execute("SELECT outputs FROM runs WHERE run = ?", [key]) for key in keys)
        outcomes: dict[int, Outcome] = {
            i: json.loads(hit[0]) for i, cursor in enumerate(found) if (hit := cursor.fetchone())
        }
        pending = {i: row for i, row in enumerate(rows) if i not in outcomes}
        for i, outcome in _run_all(simulator, pending, n_jobs):
            outcomes[i] = outcome
            if not isinstance(outcome, str):
                saved.execute("REPLACE INTO runs VALUES (?, ?)", [keys[i], json.dumps(outcome)])
    ordered = [outcomes[i] for i in range(len(rows))]
    outputs = pd.DataFrame([{} if isinstance(o, str) else o for o in ordered], table.index)
    errors = pd.Series([o if isinstance(o, str) else None for o in ordered], table.index, object)
    if len(failed := errors.dropna()):
        logging.getLogger("eml").warning(
            "%d of %d runs failed, the first with %s", len(failed), len(rows), failed.iloc[0]
        )
    return pd.concat([table, outputs, errors.rename(ERROR)], axis=1)


def _run_all(
    simulator: Simulator, pending: dict[int, dict[str, Any]], n_jobs: int
) -> Iterator[tuple[int, Outcome]]:
    """Outcomes as they come. After a worker dies, the runs that were under way go one by one."""
    from joblib import Parallel, delayed, effective_n_jobs

    def run(indices: list[int]) -> Iterator[tuple[int, Outcome]]:
        pool = Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
        for i, outcome in pool([delayed(_run_one)(simulator, i, pending[i]) for i in indices]):
            del pending[i]
            yield i, outcome

    suspects: list[int] = []
    while pending:
        alone = [suspects.pop(0)] if suspects else []
        try:
            yield from run(alone or list(pending))
        except BrokenExecutor as error:
            if alone:
                del pending[alone[0]]
                yield alone[0], f"its process died ({type(error).__name__})"
            else:
                suspects = list(pending)[: 2 * effective_n_jobs(n_jobs)]


def _run_one(simulator: Simulator, index: int, inputs: dict[str, Any]) -> tuple[int, Outcome]:
    try:
        result = simulator(**inputs)
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        return index, f"{type(error).__name__}: {error}"
    named = result if isinstance(result, Mapping | pd.Series) else {"value": result}
    outputs = {str(name): value for name, value in named.items()}
    for name, value in outputs.items():
        if name in inputs or name == ERROR:
            return index, f"the output {name!r} has the name of another column"
        if not _is_finite(value):
            return index, f"the output {name!r} is {value!s:.60}, which is no finite number"
    return index, {name: float(value) for name, value in outputs.items()}


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError, RuntimeError):  # the last is a tensor's
        return False


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    """A row's inputs and which repeat it is, so that a noisy simulator's repeats stay apart."""
    seen: Counter[str] = Counter()
    keys = []
    for row in rows:
        inputs = json.dumps(row, sort_keys=True, default=_plain)
        seen[inputs] += 1
        keys.append(f"[{inputs}, {seen[inputs]}]")
    return keys


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _name(simulator: Simulator) -> str:
    """What tells one simulator from another: its name, and the settings bound to it."""
    from joblib import hash as digest

    function, settings = simulator, _settings(getattr(simulator, "__self__", simulator))
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"{name} (settings {digest(settings)[:8]})" if settings else name


def _settings(value: Any) -> list[Any]:
    """The arguments of a partial, or the fields of a frozen dataclass, as plain data."""
    if isinstance(value, partial):
        parts = [value.func, *value.args, *chain(*sorted(value.keywords.items()))]
    elif is_dataclass(value) and isinstance(value, Hashable):
        parts = [getattr(value, field.name) for field in fields(value)]
    else:
        return []
    return [
        _name(part) if callable(part) else part if isinstance(part, _DATA) else _settings(part)
        for part in parts
    ]


@contextmanager
def _opened(store: Store, simulator: str) -> Iterator[sqlite3.Connection]:
    """The store, in which every statement commits at once. Without a file it is in memory."""
    if store is not None:
        Path(store).parent.mkdir(parents=True, exist_ok=True)
    try:
        place = ":memory:" if store is None else Path(store).absolute()
        with closing(sqlite3.connect(place, 60, isolation_level=None)) as saved:
            _claim(saved, store, simulator)
            yield saved
    except sqlite3.Error as error:
        raise EmlError(f"Cannot keep runs in {store}: {error}. Name another file.") from None


def _claim(saved: sqlite3.Connection, store: Store, simulator: str) -> None:
    saved.execute("BEGIN IMMEDIATE")
    if not saved.execute("SELECT 1 FROM sqlite_master").fetchone():
        saved.execute(f"PRAGMA application_id = {_APPLICATION}")
        saved.execute("CREATE TABLE runs (run TEXT PRIMARY KEY, outputs TEXT)")
        saved.execute("CREATE TABLE simulator (name TEXT)")
        saved.execute("INSERT INTO simulator VALUES (?)", [simulator])
    saved.execute("COMMIT")
    if saved.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise EmlError(f"{store} is some other database. Name another file for the runs.")
    if (owner := saved.execute("SELECT name FROM simulator").fetchone()[0]) != simulator:
        raise EmlError(f"{store} holds runs of {owner}, not of {simulator}. Name another file.")
