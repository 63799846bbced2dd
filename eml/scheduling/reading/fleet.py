"""The machines, and which of them each job may use."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import column_key, find_column, numbers, require_column
from eml.scheduling.machines import Machines
from eml.scheduling.precedences import listed
from eml.scheduling.reading.columns import JOB_COLUMNS
from eml.scheduling.ways import as_text

MOST_MACHINES = 1_000_000
Allowed = tuple[int, ...] | None

_RESOURCE = re.compile(r"cpu|core|gpu|mem|ram(gb|mb)?$|node|slot|thread|processor|disk")
_NOT_OF_ONE_KIND = {*JOB_COLUMNS, "duration", "id", "index", "name", "no", "number", "unnamed:0"}


def machines_from(given: int | pd.DataFrame | None, used: Iterable[str]) -> Machines | None:
    """Machines from a count or a table. Only the `used` columns tell machines apart."""
    if given is None:
        return None
    if not isinstance(given, pd.DataFrame):
        if not (isinstance(given, int | np.integer) and 1 <= given <= MOST_MACHINES):
            raise EmlError(f"Give from 1 to {MOST_MACHINES:,} machines or a table, not {given}.")
        names = tuple(range(1, given + 1))
        return Machines(names, np.zeros(given, np.int64), pd.DataFrame(index=[0]))
    if not 0 < len(given) <= MOST_MACHINES:
        raise EmlError(
            f"The machines table has {len(given):,} rows. Give from 1 to {MOST_MACHINES:,}, a row "
            "for each machine."
        )
    attributes = given[[name for name in dict.fromkeys(used) if name in given]]
    for name, column in attributes.items():
        if column.isna().any():
            raise EmlError(f"A machine has a blank {name!r}. Fill it in.")
        if column.dtype.kind == "f" and np.isinf(column).any():
            raise EmlError(f"A machine has an infinite {name!r}. Give a finite number.")
    if attributes.columns.empty:
        return Machines(_names(given), np.zeros(len(given), np.int64), pd.DataFrame(index=[0]))
    kind = attributes.groupby(list(attributes.columns), sort=False).ngroup().to_numpy()
    return Machines(_names(given), kind, attributes.drop_duplicates().reset_index(drop=True))


def name_column(table: pd.DataFrame) -> str | None:
    """`machine` or `name`, else a first column of distinct words."""
    if named := find_column(table, "machine", "name"):
        return named
    first = table.iloc[:, 0] if table.shape[1] else None
    if first is not None and first.dtype.kind == "O" and first.is_unique and first.notna().all():
        return str(first.name)
    return None


def _names(table: pd.DataFrame) -> tuple[Any, ...]:
    if (named := name_column(table)) is None:
        return tuple(range(1, len(table) + 1))
    if (column := table[named]).isna().any():
        raise EmlError(f"A machine has a blank {named!r}. Give it a name.")
    copy = column.groupby(column).cumcount() + 1
    repeated = column.duplicated(keep=False)
    return tuple(f"{n}#{c}" if r else n for n, c, r in zip(column, copy, repeated, strict=True))


def fleet_of(
    table: pd.DataFrame,
    jobs: pd.DataFrame,
    used: Collection[str],
    own: Sequence[str],
    decided: Collection[str],
) -> Machines:
    """The machines of a table, with the capacities named in `own`.

    A column that the jobs have too is a rule: an amount must fit, and a label must be the same.
    `used` are the columns that models and limits need, and `decided` those that are set later.
    """
    sizes = {name: _sizes(table, name) for name in own}
    room, labels = {}, {}
    for name in (str(name) for name in table.columns if name not in own):
        is_amount, key = table[name].dtype.kind in "iuf", column_key(name)
        is_resource = is_amount and _RESOURCE.search(key) is not None
        given = name in jobs and jobs[name].notna().any()
        if key in _NOT_OF_ONE_KIND or not (given or (name in decided and is_resource)):
            continue
        if is_resource or (is_amount and name not in used and jobs[name].dtype.kind in "iuf"):
            room[name] = table[name].astype(float).fillna(0.0 if is_resource else np.inf)
        elif name in used or as_text(jobs[name].dropna()).isin(as_text(table[name])).any():
            labels[name] = table[name]
    own_values = {*own, *(name for name in room if name in decided)}
    machines = machines_from(table, [name for name in used if name not in own_values])
    assert machines is not None
    if rules := {**sizes, **room, **labels}:
        ruled = pd.DataFrame(rules)
        machines = machines.split(ruled.groupby(list(rules), dropna=False).ngroup().to_numpy())

    def by_kind(columns: dict[str, pd.Series]) -> dict[str, Any]:
        return {name: column.to_numpy()[machines.first] for name, column in columns.items()}

    return replace(machines, capacity=by_kind(sizes), room=by_kind(room), labels=by_kind(labels))


def _sizes(table: pd.DataFrame, name: str) -> pd.Series:
    sizes = numbers(table, require_column(table, name, "The machines table"))
    if (sizes < 0).any():
        raise EmlError(f"A machine has {sizes.min():g} of {name!r}. Give 0 or more.")
    return pd.Series(sizes, table.index)


def named_in(*tables: pd.DataFrame) -> pd.DataFrame:
    """The machines that some tables name in `machine` and `eligible`. It is empty if none do."""
    pinned = [
        name for table in tables for cell in _cells(table, "machine") for name in _parts(cell)
    ]
    cells = [_parts(cell) for table in tables for cell in _cells(table, "eligible")]
    certain = {*pinned, *(name for own in cells for name in own if own[1:] or " " not in name)}
    names: dict[str, str] = {}
    for name in [*pinned, *(name for own in cells for name in own)]:
        words = [name] if name in certain else name.split()
        # Words such as "M1 M2" are a list. "Big lathe" may be one name, or two.
        if not (set(words) <= certain or len({re.sub(r"\d+", "0", word) for word in words}) == 1):
            raise EmlError(
                f"{name!r} in `eligible` may be one machine or several. List the machines in a "
                "table (--machines), or separate several by semicolons."
            )
        for word in words:
            names.setdefault(word.casefold(), word)
    if not names:
        return pd.DataFrame()
    ordered = sorted(names.values(), key=_in_natural_order)
    numbered = all(name.isdecimal() and name == str(int(name)) for name in ordered)
    return pd.DataFrame({"machine": list(map(int, ordered)) if numbered else ordered})


def _parts(cell: Any) -> list[str]:
    """The names in a cell, if spaces separate none."""
    return listed(cell, lambda name: not re.search("[;,|]", name) and bool(name))


def _cells(table: pd.DataFrame, name: str) -> list[Any]:
    found = find_column(table, name)
    return [] if found is None else list(dict.fromkeys(map(_hashable, table[found].dropna())))


def _hashable(cell: Any) -> Any:
    return tuple(cell) if isinstance(cell, list | set | np.ndarray) else cell


def _in_natural_order(name: str) -> list[Any]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def allowed_in(table: pd.DataFrame, machines: Machines | None) -> list[Allowed]:
    """The machines that each row's `machine` and `eligible` leave it. None is any."""
    allowed: list[Allowed] = [None] * len(table)
    for column in ("eligible", "machine"):
        if column not in table or machines is None:
            continue
        found: dict[Any, Allowed] = {}
        jobs, cells = table["job"].tolist(), table[column].tolist()
        for row in np.flatnonzero(table[column].notna()).tolist():
            if (cell := _hashable(cells[row])) not in found:
                names = listed(cell, machines.find)
                places = {at for name in names for at in machines.named(name, f"Job {jobs[row]}")}
                found[cell] = (
                    tuple(sorted(places)) if 0 < len(places) < len(machines.names) else None
                )
            allowed[row] = common(allowed[row], found[cell])
            if allowed[row] == ():
                raise EmlError(
                    f"Job {jobs[row]} is pinned to machine {cell}, which is not among those that "
                    "it is eligible for. Correct `machine` or `eligible`."
                )
    return allowed


def common(one: Allowed, other: Allowed) -> Allowed:
    if one is None or other is None:
        return other if one is None else one
    return tuple(sorted(set(one) & set(other)))
