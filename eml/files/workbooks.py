"""A sheet of an Excel or OpenDocument workbook as a grid of text cells."""

import re
import zipfile
from datetime import date, timedelta
from io import BytesIO
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.files.contents import check_size, notify
from eml.files.grids import Grid, check_shape, columns_of

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def workbook_grid(data: bytes, sheet: str | None) -> Grid:
    """The named sheet, or else the first visible one that holds a table."""
    # calamine finds merged cells only in Excel's formats.
    merged = b"opendocument" not in data[:100]
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        names = _candidates(book, sheet)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise EmlError(
            f"It cannot be opened as a workbook ({error}). Save it again, or unpack it if it is "
            "a zip archive."
        ) from None
    rows = _rows(_first_table(sheets), merged)
    return Grid(columns_of(list(map(_cell_text, row)) for row in rows), None)


def _check_size(data: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one far cell could take all memory."""
    with zipfile.ZipFile(BytesIO(data)) as archive:
        check_size(sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                letters, height = corner.groups()
                width = sum((code - ord("A") + 1) * 26**k for k, code in enumerate(letters[::-1]))
                check_shape(int(height), width)


def _candidates(book: CalamineWorkbook, name: str | None) -> list[str]:
    if name is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        return visible or book.sheet_names
    if name not in book.sheet_names:
        raise EmlError(f"It has no sheet {name!r}. Use one of {', '.join(book.sheet_names)}.")
    return [name]


def _first_table(sheets: list[CalamineSheet]) -> CalamineSheet:
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if len(tables) > 1:
        others = ", ".join(repr(sheet.name) for sheet in tables[1:])
        notify(f"Read the sheet {tables[0].name!r}. To read {others} instead, give --sheet.")
    return tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)


def _rows(sheet: CalamineSheet, merged: bool) -> list[list[Any]]:
    """A cell that is merged downwards counts for each of its rows. One across is a heading."""
    rows = sheet.to_python()
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merged else ():
        top, bottom, column = top - first_row, bottom - first_row, left - first_column
        if left == right and top >= 0 and 0 <= column < sheet.width:
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return rows


def _cell_text(cell: Any) -> str:
    if isinstance(cell, date) and cell.year == 1900 and cell.month < 3:
        return f"{cell:%j-%H:%M:%S}"  # over 24 hours, in the format of a time of day
    if isinstance(cell, timedelta) and cell.days >= 0:
        return str(cell)  # such as "1 day, 12:00:00"
    text = label_text(cell.total_seconds() if isinstance(cell, timedelta) else cell)
    # The number 1.234 must not pass for text with a thousands point.
    return text + "0" if not isinstance(cell, str) and _LIKE_THOUSANDS.fullmatch(text) else text
