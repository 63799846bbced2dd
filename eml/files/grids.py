"""Delimited or aligned text as a grid of text cells, before anything is taken as a header."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, zip_longest
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from eml.errors import EmlError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000

_SEPARATORS = "\t;|,"  # on a tie the earlier wins: commas also stand inside numbers and names
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 40, 8000
_BLOCK_BYTES = 1 << 22
_RULER = re.compile(r"-+( +-+)+ *")
_NEITHER_QUOTE_NOR_END = bytes(set(range(256)) - set(b'"\n'))
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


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
    opening = text[:1000].rstrip("\0")
    if len(_CONTROL.findall(opening)) > 5 + len(opening) // 20:
        raise EmlError("It is not a table. Give CSV, Excel or Parquet, or name its --encoding.")
    if stated := re.match(r'"?sep=(.)"?\n', text):
        return _delimited(text[stated.end() :], stated[1])
    head = _first_lines(text)
    if len(head) > 1 and _RULER.fullmatch(head[1]):
        return _aligned(text, head[1])
    if separator := _separator(head):
        return _delimited(text, separator)
    widths = {len(re.findall(r'"[^"]*"|\S+', line)) for line in head}
    if len(head) > 1 and len(widths) == 1 and max(widths) > 1:
        text = re.sub(r'(?m)^ +| +$|("[^"\n]*")', r"\1", text)
        text = re.sub(r'("[^"\n]*")| +', lambda found: found[1] or "\t", text)
    return _delimited(text, "\t")


def _first_lines(text: str) -> list[str]:
    lines = text[: 1 << 18].split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]
    return [line for line in lines if line.strip()]


def _separator(head: list[str]) -> str | None:
    """None for a single column. A separator stands between names, unlike the comma of 1,5."""
    lines = [line for line in head if not line.startswith("# ")]
    is_titled = bool(head) and len(head[0].split()) > 1
    named = lines[:1] + [line for line in lines if is_titled or re.search(r"[^\W\d]", line)]
    marks = [mark for mark in _SEPARATORS if any(mark in line for line in named)]
    if len(marks) < 2:
        return next(iter(marks), None)
    from clevercsv import Detector

    sample = "\n".join(lines[: max(3, _SAMPLED_CHARACTERS // max(map(len, lines)))])
    dialect = Detector().detect(sample.replace("\0", ""), marks)
    if dialect is None or not dialect.delimiter:
        raise EmlError(
            f"Its columns may be separated by {' or '.join(map(repr, marks))}. "
            f"Say which in a first line, such as: sep={marks[-1]}"
        )
    return str(dialect.delimiter)


def _delimited(text: str, separator: str) -> Grid:
    cell_start = rf"(?:^|(?<={re.escape(separator)}))"
    quoted = '"' in text
    # Arrow sees a quotation mark only as a cell's first character.
    if quoted and separator + ' "' in text:
        text = re.sub(rf'(?m){cell_start} *("(?:[^"]|"")*+")', r"\1", text)
    if quoted and _has_odd_quotes(text):
        # A cell spans lines, as it also does if its quotation mark is never closed.
        closed = rf'(" *(?:{re.escape(separator)}|$))?'
        for cell in re.finditer(rf'(?m){cell_start}"(?:[^"]|"")*+{closed}', text + "\n"):
            if not cell[1] and "\n" in cell[0]:
                line = text.count("\n", 0, cell.start()) + 1
                raise EmlError(f"Line {line} has a stray quotation mark. Remove it, or close it.")
    bare = (re.sub(r'"[^"]*"', "", line) for line in _first_lines(text))
    widths = [line.count(separator) + 1 for line in bare]
    return split(text, separator, mode(widths or [1]), quoted)


def _has_odd_quotes(text: str) -> bool:
    """Whether some line ends inside quotation marks."""
    marks = np.frombuffer(text.encode().translate(None, _NEITHER_QUOTE_NOR_END) + b"\n", np.uint8)
    quotes = np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1) - 1
    return bool((quotes % 2).any())


def split(text: str, separator: str, width: int, quoted: bool) -> Grid:
    """Split text whose usual row has `width` cells. Others are padded, and put back in place."""
    data = text.encode()
    lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    check_shape(lines, width)
    columns, uneven = _parsed(data, separator, width, quoted)
    if not uneven:
        return Grid(columns, separator)
    widest = max(width, *(row.actual_columns for row in uneven))
    check_shape(lines, widest)
    padded = "".join(row.text + separator * (widest - row.actual_columns) + "\n" for row in uneven)
    aside, unclosed = _parsed(padded.encode(), separator, widest, quoted)
    if unclosed or len(aside[0]) != len(uneven):
        raise EmlError(f"Row {uneven[-1].number} has a stray quotation mark. Remove or close it.")
    even = len(columns[0])
    columns += [pa.repeat("", even)] * (widest - width)
    is_aside = np.zeros(even + len(uneven), bool)
    is_aside[[row.number - 1 for row in uneven]] = True
    order = np.where(is_aside, even + is_aside.cumsum(), (~is_aside).cumsum()) - 1
    pairs = zip(columns, aside, strict=True)
    return Grid([pa.concat_arrays(pair).take(order) for pair in pairs], separator)


def _parsed(
    data: bytes, separator: str, width: int, quoted: bool
) -> tuple[list[pa.Array], list[Any]]:
    """The columns of the rows that have `width` cells, and the other rows."""
    uneven: list[Any] = []

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except ValueError as error:
        raise EmlError(f"It cannot be split ({error}). Look for a stray quotation mark.") from None
    return [column.combine_chunks() for column in table.columns], uneven


def _aligned(text: str, ruler: str) -> Grid:
    """Columns under a ruler of dashes. As in sacct, a cell too long for its own pushes the rest."""
    check_shape(text.count("\n"), 1)
    starts = [0, *(dashes.end() for dashes in re.finditer(" (?=-)", ruler))]
    check_shape(1, len(starts))
    cells = "".join(rf"(.{{0,{stop - start - 1}}}+\S*+) ?" for start, stop in pairwise(starts))
    rows = re.finditer(rf"(?m)^(?!{ruler}$){cells}(.*)", text.replace("\t", " "))
    return Grid(columns_of(row.groups() for row in rows), " ")


def columns_of(rows: Iterable[Sequence[str]]) -> list[pa.Array]:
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
