"""The one reader of tables: delimited text, workbooks, Parquet and DataFrames."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from eml.errors import EmlError
from eml.files import contents, conventions, grids, layout, swf
from eml.files.columns import column_key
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
    given, kept = conventions.current(**stated), set(map(column_key, text))
    if isinstance(source, pd.DataFrame):
        return _retyped(source, kept, given)
    with _naming(source):
        data = contents.read_bytes(Path(source))
        if data.startswith(b"PAR1"):
            return _retyped(_parquet(data), kept, given)
        if data.startswith(_WORKBOOKS):
            grid = grids.workbook_grid(data, given.sheet)
        elif swf.is_swf(content := contents.decode(data, given.encoding)):
            return swf.parse_swf(content)
        else:
            grid = grids.text_grid(content)
        columns = layout.named_columns(grid.columns)
        names = [name for name in columns if column_key(name) in kept]
        return pd.DataFrame(typed_columns(columns, names, grid.separator, given), copy=False)


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except EmlError as error:
        raise EmlError(f"Cannot read {path}: {error}") from None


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


def _retyped(table: pd.DataFrame, kept: set[str], given: conventions.Conventions) -> pd.DataFrame:
    """A typed table, brought to the types that a text file would give."""
    table = table.rename(columns=lambda name: " ".join(str(name).split()))
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise EmlError(f"Two columns are named {name!r}. Rename or remove one.")
    columns = {name: _plain(column) for name, column in table.items()}
    texts = {
        name: layout.tidy(pa.array(column.to_numpy(object, na_value=""), pa.string()))
        for name, column in columns.items()
        if column_key(name) not in kept and pd.api.types.infer_dtype(column) == "string"
    }
    typed = pd.DataFrame(columns | typed_columns(texts, (), None, given), index=table.index)
    typed.attrs = table.attrs
    return typed


def _plain(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if pd.api.types.infer_dtype(column) == "decimal":
        return column.astype(float)
    if pd.api.types.infer_dtype(column) == "date":
        return pd.to_datetime(column)
    column = column.infer_objects()
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    return column.dt.tz_convert(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column
