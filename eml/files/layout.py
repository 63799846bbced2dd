"""Find the table in a grid: its header, and the rows that are not data."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eml.errors import EmlError
from eml.files.cells import characters
from eml.files.contents import notify
from eml.files.totals import summary_rows
from eml.predictors.arrays import Bools

_TITLE_ROWS = 30  # the most that may stand above the header
_FIGURE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eET]*")
_REMARK = re.compile(r" [^\W\d]{2}|[^\W\d]{2}:? |^\W{3,}$")
_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\ufeff\u200b")
_PADDING = " \t\n\0\x1a"  # the last ends files from old Windows programs


def named_columns(grid: list[pa.Array], *, workbook: bool) -> dict[str, pa.Array]:
    """Each column's name and tidied cells. A row that holds something is dropped with a warning."""
    grid = [tidy(column) for column in grid]
    occupied = np.zeros(len(grid[0]) if grid else 0, bool)
    for column in grid:
        if not occupied.all():
            occupied |= _filled(column)
    if not occupied.any():
        raise EmlError("It is empty. Export it again.")
    grid = _keep(grid, occupied)
    head = list(zip(*(column[:_TITLE_ROWS].to_pylist() for column in grid), strict=True))
    top = _header_position(head)
    if top:
        notify(f"Skipped {top} title row(s) above the header.")
    header, body = head[top], [column[top + 1 :] for column in grid]
    width = 1 + max(position for position, name in enumerate(header) if name)
    _check_margin(body[width:], workbook)
    return _name(header[:width], _without_remarks(body[:width], header[:width]))


def tidy(cells: pa.Array) -> pa.Array:
    """Cells without padding or invisible differences."""
    present = characters(cells)
    if not present.isascii():
        distinct = cells.dictionary_encode()
        texts = [_plain(text) for text in distinct.dictionary.to_pylist()]
        return pa.array(texts, pa.string()).take(distinct.indices)
    padded = any(pad in present for pad in _PADDING.encode())
    return pc.ascii_trim(cells, _PADDING) if padded else cells


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip(_PADDING)


def _filled(cells: pa.Array) -> Bools:
    return pc.binary_length(cells).to_numpy() > 0


def _keep(columns: list[pa.Array], rows: Bools) -> list[pa.Array]:
    return columns if rows.all() else [column.filter(rows) for column in columns]


def _header_position(head: list[tuple[str, ...]]) -> int:
    """The first of the fullest rows, unless that is data and a row of names stands above it."""
    filled = [sum(map(bool, row)) for row in head]
    rows = [i for i, row in enumerate(head) if not row[0].startswith("# ") or filled[i] > 1] or [0]
    full = max(rows, key=filled.__getitem__)
    figures = [sum(bool(_FIGURE.fullmatch(cell)) for cell in row) for row in head[: full + 1]]
    above = [i for i in rows if i < full and not figures[i] and 2 * filled[i] >= filled[full]]
    # One row with a cell too many is faulty data, even if it holds only words.
    overlong = not any(row[-1] for row in head[full + 1 :]) and filled[0] == filled[full] - 1 > 1
    if above and (figures[full] or overlong):
        return max(above, key=filled.__getitem__)
    # pandas names columns 0, 1, 2 where they have no names.
    counting = [cell for cell in head[full] if cell] == list(map(str, range(filled[full])))
    if figures[full] == filled[full] and not counting:
        raise EmlError("It has no header. Add a first row that names each column.")
    return full


def _check_margin(unnamed: list[pa.Array], workbook: bool) -> None:
    """Cells right of the last name are notes in a workbook, but in text they are a shifted row."""
    rows = [filled.argmax() + 1 for filled in map(_filled, unnamed) if filled.any()]
    if rows and workbook:
        notify(f"Skipped {len(rows)} column(s) without a name on the right.")
    elif rows:
        raise EmlError(
            f"Row {min(rows)} has more cells than the header has names. Name the column, or put "
            "quotation marks around cells that hold the separator."
        )


def _without_remarks(body: list[pa.Array], header: tuple[str, ...]) -> list[pa.Array]:
    """Drop a row of units, repeats of the header, footnotes, and rows of totals."""
    repeats = np.ones(len(body[0]), bool)
    for name, column in zip(header, body, strict=True):
        if repeats.any():
            repeats &= pc.equal(column, name).to_numpy(zero_copy_only=False)
    if len(body) > 1 and repeats.any():
        notify(f"Skipped {repeats.sum()} repeat(s) of the header.")
        body = _keep(body, ~repeats)
    if len(body[0]) > 1 and _starts_with_units(body):
        notify("Skipped a row of units below the header.")
        body = [column[1:] for column in body]
    if count := _count_footnotes(body):
        notify(f"Skipped {count} footnote(s) below the table.")
        body = [column[:-count] for column in body]
    if (summaries := summary_rows(body)).any():
        notify(f"Skipped {summaries.sum()} row(s) of totals or averages.")
        body = _keep(body, ~summaries)
    return body


def _starts_with_units(body: list[pa.Array]) -> bool:
    """Whether the first row has words only, and only above figures."""
    pairs = (column[:2].to_pylist() for column in body)
    return len(body) > 1 and all(
        not any(map(str.isdigit, first)) and _FIGURE.fullmatch(second)
        for first, second in pairs
        if first
    )


def _count_footnotes(body: list[pa.Array]) -> int:
    """Last rows that hold only a rule, or a phrase under a first column of figures or a total."""
    cells, count = body[0][-_TITLE_ROWS:].to_pylist(), 0
    while len(body) > 1 and count < len(cells) - 1 and _REMARK.search(cells[-1 - count]):
        if any(column[-1 - count].as_py() for column in body[1:]):
            break
        count += 1
    if not count or not any(map(str.isalnum, "".join(cells[-count:]))):
        return count
    under_total = summary_rows([column[:-count] for column in body])[-1]
    return count if under_total or all(map(_FIGURE.fullmatch, cells[:-count])) else 0


def _name(header: tuple[str, ...], body: list[pa.Array]) -> dict[str, pa.Array]:
    names = [" ".join(name.split()) for name in (header[0].removeprefix("# "), *header[1:])]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise EmlError(f"{count} columns are named {name!r}. Rename or remove all but one.")
    return {
        name or f"Unnamed: {position}": column
        for position, (name, column) in enumerate(zip(names, body, strict=True))
        if name or _filled(column).any()
    }
