"""A project plan as a table with a row a task, from MS Project XML, Primavera XER or any table."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from eml.files import contents, conventions, foreign
from eml.files.msproject import parse_msproject
from eml.files.tables import Source, parse_table, read_table
from eml.files.xer import parse_xer

_PADDING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte order marks, and UTF-16's zeros


def read_plan_table(source: Source, text: Collection[str] = ()) -> pd.DataFrame:
    """The format is told from the content. `attrs["status_date"]` is set where the file has one."""
    if isinstance(source, pd.DataFrame):
        return read_table(source, text=text)
    given = conventions.current()
    with contents.opened(source) as data:
        foreign.refuse_plan(Path(source).suffix, data)
        opening = data[:200].translate(None, _PADDING)
        if opening.startswith(b"ERMHDR"):
            return parse_xer(contents.decode(data, given.encoding))
        if opening.startswith(b"<"):
            return parse_msproject(data)
        return parse_table(data, text, given)
