"""Changeover times from a table, or from a model of them."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import times
from eml.files.columns import column_key, find_column, numbers, require_column, respell
from eml.files.model import is_model_file
from eml.files.tables import read_table
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.dates import unit_in_name
from eml.scheduling.jobs import Jobs, missing_column
from eml.scheduling.machines import Machines
from eml.scheduling.models import runtime_of
from eml.scheduling.precedences import listed
from eml.scheduling.reading.columns import unused, unused_note
from eml.scheduling.rules import Changeovers
from eml.scheduling.runtime import Runtime
from eml.scheduling.ways import as_text

MOST_PAIRS = 30_000_000  # of families, over all machines that differ: 5,000 families on one kind
MOST_PREDICTED = 2_000_000
_NONE = 0.1  # of the shortest in the log: `eml fit` forecasts no changeover as a tiny one
_COLUMNS = ("from", "to", "duration", "machine")
_MODEL_SUFFIXES = (".onnx", ".json", ".ubj")
_SIDE = re.compile(r"(?P<side>from|previous|prev|to|next)(?P<column>.*)")


class Setup(NamedTuple):
    changeovers: Changeovers
    used: list[str]  # columns of the jobs and the machines
    notes: list[str]


def read_setup(
    source: Any,
    family: str,
    jobs: Jobs,
    machines: Machines | None,
    fleet: pd.DataFrame,
    ignored: Collection[str],
) -> Setup:
    """`fleet` is the machines table, which may be empty."""
    if machines is None:
        raise EmlError("Changeovers lie between the jobs of a machine. Give --machines.")
    if family not in jobs.table:
        raise missing_column(jobs.table, family, "Give --family a column of the jobs.")
    is_table = isinstance(source, pd.DataFrame) or (
        isinstance(source, str | PathLike)
        and not (is_model_file(source) or Path(source).suffix.lower() in _MODEL_SUFFIXES)
    )
    if is_table:
        pairs, notes = _pairs(source, jobs.unit)
        setup = _from_table(pairs, family, jobs, machines, ignored)
        return setup._replace(notes=[*notes, *setup.notes])
    fleet = fleet.drop(columns=find_column(fleet, "machine") or []).reset_index(drop=True)
    fleet = fleet.reindex(range(len(machines.names))).assign(machine=machines.names)
    return _from_model(runtime_of(source, columns=["from", "to", "machine"]), family, jobs, fleet)


def _pairs(source: Any, unit: str | None) -> tuple[pd.DataFrame, list[str]]:
    """A row a pair, also from a matrix with the earlier family down the side; and notes."""
    table = respell(read_table(source, text=("from", "to", "machine")), _COLUMNS)
    if "to" not in table and table.shape[1] > 1:
        side = "from" if "from" in table else table.columns[0]
        heads = table.columns.drop(side)
        is_family = _folded(pd.Series(heads.astype(str))).isin(_folded(as_text(table[side])))
        if is_family.any():
            is_number = table.dtypes[heads].map(pd.api.types.is_numeric_dtype).to_numpy(bool)
            later = list(heads[(is_family.to_numpy() | is_number) & (heads != "machine")])
            table = times.in_unit(table, unit or "s", later).rename(columns={side: "from"})
            table[later] = np.column_stack([numbers(table, name, missing=True) for name in later])
            pairs = table.melt(table.columns.drop(later), later, "to", "duration")
            is_other = _folded(as_text(pairs["from"])) != _folded(as_text(pairs["to"]))
            blank = pairs[pairs["duration"].isna() & is_other]
            notes = [
                f"The changeovers have no number for {len(blank):,} pair(s), such as from "
                f"{row['from']} to {row['to']}. Those take no time."
                for row in blank[:1].to_dict("records")
            ]
            return pairs.dropna(subset="duration").reset_index(drop=True), notes
    named = [str(name) for name in table.columns if unit_in_name(str(name))]
    if "duration" not in table and len(named) == 1:
        own = "s" if times.in_seconds(table, named[0]) else str(unit_in_name(named[0]))
        scale = times.seconds_in(own) / times.seconds_in(unit or own)
        table = table.assign(duration=numbers(table, named[0]) * scale).drop(columns=named)
    for name in _COLUMNS[:3]:
        require_column(table, name, "The table of changeovers")
    return times.in_unit(table, unit or "s", ["duration"]), []


def _from_table(
    table: pd.DataFrame, name: str, jobs: Jobs, machines: Machines, ignored: Collection[str]
) -> Setup:
    own = as_text(jobs.table[name])
    family, labels = pd.factorize(_folded(own), use_na_sentinel=False)
    duration = numbers(table, "duration")
    for row in np.flatnonzero(table[["from", "to"]].isna().any(axis=1) | (duration < 0)):
        raise EmlError(
            f"Row {row + 1} of the changeovers has a blank family or a negative duration. Fix it."
        )
    sides = [_folded(as_text(table[side])) for side in ("from", "to")]
    unlisted = own[own.notna() & ~_folded(own).isin(pd.concat(sides))].unique().tolist()
    if len(table) and len(unlisted) == own.nunique():
        raise EmlError(
            f"No job's {name!r} is among the changeovers, which are between the likes of "
            f"{table['from'].iloc[0]!r}. Give --family the column that holds those."
        )
    places = {
        cell: [at for n in listed(cell, machines.find) for at in machines.named(n, "A changeover")]
        for cell in (table["machine"].dropna().unique() if "machine" in table else ())
    }
    rows = pd.DataFrame(
        {
            "earlier": pd.Index(labels).get_indexer(sides[0]),
            "later": pd.Index(labels).get_indexer(sides[1]),
            "machine": [
                places.get(cell) or [-1] for cell in table.get("machine", duration * np.nan)
            ],
            "duration": duration,
            "row": np.arange(len(table)),
        }
    )
    rows = rows[(rows["earlier"] >= 0) & (rows["later"] >= 0)].explode("machine")
    rows = rows.drop_duplicates(["earlier", "later", "machine", "duration"])
    for row in rows["row"][rows.duplicated(["earlier", "later", "machine"])]:
        raise EmlError(
            f"The changeover from {table['from'].iloc[row]} to {table['to'].iloc[row]} is given "
            "twice, with different times. Keep one. If this is a log, learn from it (eml fit) "
            "and give the model as --setup."
        )
    special = np.unique(rows["machine"].to_numpy(np.int64))
    special = np.append(-1, special[special >= 0])
    _check_size(len(special), len(labels), MOST_PAIRS)
    tables = np.zeros((len(special), len(labels), len(labels)))
    for machine, part in rows.groupby("machine"):  # all machines first, then each one's own rows
        which = slice(None) if machine == -1 else np.searchsorted(special, machine)
        tables[which, part["earlier"], part["later"]] = part["duration"]
    table_of = np.zeros(len(machines.names), np.int64)
    table_of[special[1:]] = np.arange(1, len(special))
    notes = unused_note(unused(table, [*_COLUMNS, *ignored]), "changeovers")
    strangers = pd.concat([table["from"], table["to"]])[~pd.concat(sides).isin(labels).to_numpy()]
    if len(strangers := as_text(strangers).unique()):
        listing = ", ".join(strangers[:20]) + ", …" * (len(strangers) > 20)
        notes.append(f"No job's {name} is {listing}, so those changeovers play no part.")
    if unlisted:
        notes.append(f"No changeover is listed to or from {', '.join(unlisted[:20])}.")
    return Setup(_changeovers(name, family, tables, table_of), [name], notes)


def _folded(labels: pd.Series) -> pd.Series:
    return labels.map(lambda text: normalize("NFKC", text).casefold(), na_action="ignore")


def _from_model(model: Runtime, name: str, jobs: Jobs, fleet: pd.DataFrame) -> Setup:
    """The model takes `from` and `to`, or the likes of `from_colour`, and the machine's columns."""
    of_jobs: dict[str, tuple[str, bool]] = {}  # the jobs' column, and whether of the earlier job
    of_machines: dict[str, str] = {}
    for feature in model.features:
        side = _SIDE.fullmatch(column_key(feature))
        column = side and (name if side["column"] in ("", "family") else side["column"])
        if side and column and (found := find_column(jobs.table, column)):
            of_jobs[feature] = found, side["side"] not in ("to", "next")
        elif found := find_column(fleet, feature):
            of_machines[feature] = found
        else:
            raise EmlError(
                f"The model of changeovers takes {feature!r}. It may take `from` and `to`, any "
                "column of the jobs as in from_colour and to_colour, and the machines' columns."
            )
    job_columns = list(dict.fromkeys([name, *(column for column, _ in of_jobs.values())]))
    family, families = _distinct(jobs.table, job_columns)
    table_of, kinds = _distinct(fleet, list(of_machines.values()))
    _check_size(len(kinds), len(families), MOST_PREDICTED)
    shape = len(kinds), len(families), len(families)
    kind, earlier, later = np.indices(shape).reshape(3, -1)
    rows = pd.DataFrame({"job": families["job"].to_numpy()[later]})
    for feature, (column, is_earlier) in of_jobs.items():
        rows[feature] = families[column].to_numpy()[earlier if is_earlier else later]
    for feature, column in of_machines.items():
        rows[feature] = kinds[column].to_numpy()[kind]
    named = families[name].notna().to_numpy()
    asked, tables = named[earlier] & named[later], np.zeros(len(rows))
    model.check(rows[asked])
    tables[asked] = np.maximum(model.predict(rows[asked]), 0.0)
    if model.source is not None:
        tables[tables < _NONE * model.source.scores.get("least_positive", 0.0)] = 0.0
    if model.unit and jobs.unit:
        tables *= times.seconds_in(model.unit) / times.seconds_in(jobs.unit)
    used = [*job_columns, *of_machines.values()]
    return Setup(_changeovers(name, family, tables.reshape(shape), table_of), used, [])


def _distinct(table: pd.DataFrame, columns: list[str]) -> tuple[Ints, pd.DataFrame]:
    """A number for each combination of the columns, and the first row that has each."""
    if not columns:
        return np.zeros(len(table), np.int64), table.iloc[:1]
    number = table.groupby(columns, dropna=False, sort=False).ngroup().to_numpy()
    return number, table.iloc[np.unique(number, return_index=True)[1]]


def _changeovers(name: str, family: Ints, tables: Floats, table_of: Ints) -> Changeovers:
    """Machines whose tables are equal share one, and so stay interchangeable."""
    same = pd.factorize(np.array([table.tobytes() for table in tables], object))[0]
    used, table_of = np.unique(same[table_of], return_inverse=True)
    first = np.unique(same, return_index=True)[1][used]
    return Changeovers(column=name, family=family, tables=tables[first], table_of=table_of)


def _check_size(tables: int, families: int, most: int) -> None:
    if tables * families**2 > most:
        raise EmlError(
            f"{families:,} families make {tables * families**2:,} changeovers on these machines, "
            f"and the limit is {most:,}. Group the jobs in fewer families."
        )
