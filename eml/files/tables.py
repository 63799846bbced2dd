"""The one reader of tables: delimited text, workbooks, Parquet and DataFrames."""

from collections.abc import Collection, Iterable
from io import BytesIO
from os import PathLike
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from eml.errors import EmlError
from eml.files import contents, conventions, foreign, grids, layout, parsable, swf
from eml.files.columns import column_key
from eml.files.conventions import Conventions
from eml.files.times import mark_seconds
from eml.files.values import typed_columns

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: Source, *, text: Collection[str] = ("job", "after"), **stated: str | None
) -> pd.DataFrame:
    """Read a table as somebody saved it. The format is told from the content.

    A column becomes numbers, seconds or datetimes if all its cells are such, and otherwise stays
    text, as do identifiers like 007 and the columns named in `text`. A DataFrame's columns of text
    are converted alike. `dates`, `decimal`, `clock`, `encoding` and `sheet` settle what is
    ambiguous: see `Conventions`.
    """
    given = conventions.current(**stated)
    if isinstance(source, pd.DataFrame):
        return _retyped(source, text, given)
    with contents.opened(source) as data:
        return parse_table(data, text, given)


def parse_table(data: bytes, text: Collection[str], given: Conventions) -> pd.DataFrame:
    """The table in a file that `contents.opened` holds open."""
    foreign.refuse_binary(data)
    if data.startswith(b"PAR1"):
        return _retyped(_parquet(data), text, given)
    if data.startswith(_WORKBOOKS):
        from eml.files.workbooks import workbook_grid

        grid = workbook_grid(data, given.sheet)
    elif swf.is_swf(content := contents.decode(data, given.encoding)):
        return mark_seconds(swf.parse_swf(content), swf.SECONDS)
    elif parsable.is_parsable(content):
        grid = parsable.parsable_grid(content)
    else:
        foreign.refuse_text(content)
        grid = grids.text_grid(content)
    columns = layout.named_columns(grid.columns, workbook=grid.separator is None)
    kept = _among(columns, text)
    typed = typed_columns(columns, kept, grid.separator, given)
    return mark_seconds(pd.DataFrame(typed.columns, copy=False), typed.durations)


def _among(columns: Iterable[str], names: Collection[str]) -> set[str]:
    keys = set(map(column_key, names))
    return {column for column in columns if column_key(column) in keys}


def _parquet(data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(BytesIO(data))
        about = file.metadata
        grids.check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        contents.check_size(sum(group.total_byte_size for group in groups))
        table = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise EmlError(f"It is damaged or cut short ({error}). Export it again.") from None
    return table.reset_index(drop=not any(table.index.names))


def _retyped(table: pd.DataFrame, text: Collection[str], given: Conventions) -> pd.DataFrame:
    """A typed table, brought to the types that a text file would give."""
    table = table.rename(columns=lambda name: " ".join(str(name).split()))
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise EmlError(f"Two columns are named {name!r}. Rename or remove one.")
    columns = {name: _plain(column) for name, column in table.items()}
    kept = _among(columns, text)
    texts = {
        name: layout.tidy(_arrow_text(column))
        for name, column in columns.items()
        if name not in kept and pd.api.types.infer_dtype(column) == "string"
    }
    typed = typed_columns(texts, (), None, given)
    spans = [name for name, column in columns.items() if column.dtype.kind == "m"]
    seconds = {name: columns[name].dt.total_seconds() for name in spans}
    retyped = pd.DataFrame(columns | seconds | typed.columns, index=table.index)
    retyped.attrs = table.attrs
    return mark_seconds(retyped, [*spans, *typed.durations])


def _arrow_text(column: pd.Series) -> pa.Array:
    cells = pa.table({"text": column}).column(0).cast(pa.string())
    return cells.combine_chunks().fill_null("")


def _plain(column: pd.Series) -> pd.Series:
    """A column without categories, Python objects or time zones."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if (kind := pd.api.types.infer_dtype(column)) == "decimal":
        return column.astype(float)
    if kind == "date":
        return pd.to_datetime(column)
    column = column.infer_objects()
    return column.dt.tz_convert(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column
