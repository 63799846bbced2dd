"""Delimited text and workbooks as a grid of text cells, before anything is taken as a header."""

import csv
import logging
import re
import zipfile
from collections.abc import Iterable, Sequence
from datetime import timedelta
from io import BytesIO, StringIO
from itertools import islice, pairwise, zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.files.contents import check_size

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000

_SEPARATORS = "\t;|,"  # on a tie the earlier wins: commas also stand inside numbers and names
_SAMPLED_LINES = 60
_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
_RULER = re.compile(r"-+( +-+)+ *")

log = logging.getLogger("eml")


class Grid(NamedTuple):
    columns: list[pa.Array]
    separator: str | None  # None in a workbook


def check_shape(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise EmlError(
            f"It is past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or "
            f"{MAX_CELLS:,} cells. Keep only the part that you need."
        )


def text_grid(text: str) -> Grid:
    """Split delimited or column-aligned text."""
    check_shape(text.count("\n"), 1)
    if fenced := _FENCE.match(text):
        text = fenced[1]
    if stated := re.match(r'"?sep=(.)"?\n', text):
        return _delimited(text[stated.end() :], stated[1])
    head = [line for line in text[: 1 << 20].split("\n") if line.strip()][:_SAMPLED_LINES]
    if len(head) > 1 and _RULER.fullmatch(head[1]):
        return _aligned(text, head[1])
    if (separator := _separator([line for line in head if not line.startswith("# ")])) == " ":
        return Grid(_from_rows(line.split() for line in text.split("\n")), separator)
    return _delimited(text, separator)


def _separator(lines: list[str]) -> str:
    """The character that splits the most lines."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
    split = {mark: sum(mark in line for line in bare) for mark in _SEPARATORS}
    best = max(split, key=split.__getitem__)
    words = [line.split() for line in bare]
    if split[best] and (best in bare[0] or len(words[0]) > 1 or _has_names(bare, best)):
        return best
    spaced = len({len(row) for row in words}) == 1 and len(words) > 1 and len(words[0]) > 1
    return " " if spaced and not split[best] else "\t"


def _has_names(lines: list[str], separator: str) -> bool:
    """Whether the first split line can be a header, rather than one column's 1,5."""
    first = next(line for line in lines if separator in line)
    return any(map(str.isalpha, first))


def _delimited(text: str, separator: str) -> Grid:
    lines = text.count("\n") + (not text.endswith("\n"))
    width = text[: text.find("\n")].count(separator) + 1
    check_shape(lines, width)
    # Arrow is ten times faster, but takes only rectangles and forgives an unclosed quote.
    regular = _rectangle(text, separator, width) if separator + ' "' not in text else None
    if regular is not None and regular.num_rows == lines and not _ends_in_open_quote(text):
        return Grid([column.combine_chunks() for column in regular.columns], separator)
    literal = separator == "|" and '"|"' not in text  # sacct never quotes, whatever a name holds
    reader = csv.reader(
        StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
    )
    try:
        return Grid(_from_rows(reader), separator)
    except csv.Error as error:
        raise EmlError(
            f"It cannot be split at line {reader.line_num} ({error}). "
            "Look for a stray quotation mark there or above."
        ) from None


def _ends_in_open_quote(text: str) -> bool:
    return text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2 == 1


def _rectangle(text: str, separator: str, width: int) -> pa.Table | None:
    names = [str(position) for position in range(width)]
    try:
        return pyarrow.csv.read_csv(
            BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None


def _aligned(text: str, ruler: str) -> Grid:
    """Columns under a ruler of dashes, as sacct prints them without --parsable."""
    starts = [*(dashes.start() for dashes in re.finditer("-+", ruler)), None]
    lines = (line for line in text.split("\n") if line != ruler)
    return Grid(_from_rows([line[a:b] for a, b in pairwise(starts)] for line in lines), " ")


def _from_rows(rows: Iterable[Sequence[str]]) -> list[pa.Array]:
    """Columns of rows that may be ragged, a block at a time to hold few Python strings."""
    blocks, count, width, remaining = [], 0, 0, iter(rows)
    while block := list(islice(remaining, 20_000)):
        count, width = count + len(block), max(width, *map(len, block))
        check_shape(count, width)
        cells = [pa.array(column, pa.string()) for column in zip_longest(*block, fillvalue="")]
        blocks.append((len(block), cells))
    return [
        pa.concat_arrays([cells[j] if j < len(cells) else pa.repeat("", n) for n, cells in blocks])
        for j in range(width)
    ]


def workbook_grid(data: bytes, sheet: str | None) -> Grid:
    """The named sheet of an Excel or OpenDocument workbook, or its first that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):
            _check_workbook_size(data)
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        if sheet is not None and sheet not in book.sheet_names:
            raise EmlError(f"It has no sheet {sheet!r}. Use one of {', '.join(book.sheet_names)}.")
        names = [sheet] if sheet else book.sheet_names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise EmlError(f"It cannot be opened as a workbook ({error}). Save it again.") from None
    tables = [s for s in sheets if min(s.height, s.width) > 1]
    chosen = tables[0] if tables else max(sheets, key=lambda s: s.height)
    if len(tables) > 1:
        log.warning("Reading the sheet %r. Give --sheet to read another.", chosen.name)
    return Grid(_from_rows([_cell_text(cell) for cell in row] for row in chosen.to_python()), None)


def _check_workbook_size(data: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one far cell could take all memory."""
    with zipfile.ZipFile(BytesIO(data)) as archive:
        check_size(sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                width = sum((letter - 64) * 26**k for k, letter in enumerate(corner[1][::-1]))
                check_shape(int(corner[2]), width)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell)):
        return f"{cell}0"  # a true number must not pass for text with a thousands point
    return label_text(cell)
