"""Take columns from a table by the names that people give them, and as the type that is needed."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Floats


def column_key(name: object) -> str:
    """What is left of a name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """The table's own spelling of the first of `names` that it has."""
    for name in names:
        if name in table.columns:
            return name
        alike = [column for column in table.columns if column_key(column) == column_key(name)]
        if len(alike) > 1:
            raise EmlError(f"{name!r} could be {alike[0]!r} or {alike[1]!r}. Rename one of them.")
        if alike:
            return alike[0]
    return None


def require_column(table: pd.DataFrame, name: str, owner: str = "The table") -> str:
    if (found := find_column(table, name)) is not None:
        return found
    names = list(map(str, table.columns))
    close = get_close_matches(name, names, 1, 0.75)
    listed = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    remedy = f"Did you mean {close[0]!r}?" if close else f"Its columns are: {listed}."
    raise EmlError(f"{owner} has no column {name!r}. {remedy}")


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table, with those of `names` that it has spelled as they are there."""
    wanted = list(names)
    found = {find_column(table, name): name for name in wanted}
    return table.rename(columns={old: new for old, new in found.items() if old not in wanted})


def numbers(table: pd.DataFrame, name: str, *, missing: bool = False) -> Floats:
    """A column as finite floats. Empty cells are NaN if `missing`, and otherwise an error."""
    column = table[require_column(table, name)]
    if pd.api.types.is_datetime64_any_dtype(column):
        raise EmlError(f"Column {name!r} holds dates, but must hold numbers.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    wrong = ~np.isfinite(values) & ~(missing & column.isna().to_numpy())
    if wrong.any():
        raise bad_cell(column, int(wrong.argmax()), "a number")
    return values


def label_text(value: Any) -> str:
    """A label as it would be typed, so that 4, 4.0 and "4" are one label."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def bad_cell(column: pd.Series, row: int, needed: str) -> EmlError:
    cell = column.iloc[row]
    place = f"Row {row + 1} of column {column.name!r}"
    if pd.isna(cell):
        return EmlError(f"{place} is empty. Fill in {needed}, or remove the row.")
    if re.fullmatch(r"\d+:[0-5]\d", str(cell)):
        return EmlError(
            f"{place} is {cell!r}, which may be in hours or in minutes. "
            "Say which: --clock h:m or --clock m:s"
        )
    return EmlError(f"{place} is {str(cell)!r}. Replace it by {needed}.")
