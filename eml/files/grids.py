"""Delimited or aligned text as a grid of text cells, before anything is taken as a header."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from eml.errors import EmlError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000

_SEPARATORS = "\t;|,"  # on a tie the earlier wins: commas also stand inside numbers and names
_SAMPLED_LINES = 60
_BLOCK_BYTES = 1 << 22
_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
_RULER = re.compile(r"-+( +-+)+ *")
_QUOTED = re.compile(r'"[^"]*"')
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
    if fenced := _FENCE.match(text):
        text = fenced[1]
    if stated := re.match(r'"?sep=(.)"?\n', text):
        return _delimited(text[stated.end() :], stated[1])
    head = [line for line in _first_lines(text) if line.strip()]
    if len(head) > 1 and _RULER.fullmatch(head[1]):
        return _aligned(text, head[1])
    if (separator := _separator([line for line in head if not line.startswith("# ")])) == " ":
        return Grid(columns_of(line.split() for line in _lines(text)), separator)
    return _delimited(text, separator)


def _first_lines(text: str) -> list[str]:
    return text[: 1 << 18].split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]


def _lines(text: str) -> list[str]:
    check_shape(text.count("\n"), 1)
    return text.split("\n")


def _separator(lines: list[str]) -> str:
    """The character that splits the most lines. A single column is split by tabs, so not at all."""
    bare = [_QUOTED.sub("", line) for line in lines]
    split = {mark: sum(mark in line for line in bare) for mark in _SEPARATORS}
    best = max(split, key=split.__getitem__)
    if split[best]:
        titled = len(bare[0].split()) > 1
        return best if best in bare[0] or titled or _has_names(bare, best) else "\t"
    widths = {len(line.split()) for line in bare}
    return " " if len(bare) > 1 and len(widths) == 1 and max(widths) > 1 else "\t"


def _has_names(lines: list[str], separator: str) -> bool:
    """Whether the first split line can be a header, rather than one column's 1,5."""
    first = next(line for line in lines if separator in line)
    return any(map(str.isalpha, first))


def _delimited(text: str, separator: str) -> Grid:
    """Arrow splits a rectangle ten times faster than the csv module, which splits the rest."""
    columns = _rectangle(text, separator)
    return Grid(_ragged(text, separator) if columns is None else columns, separator)


def _rectangle(text: str, separator: str) -> list[pa.Array] | None:
    """The columns, if each line below the titles is one row with all its cells."""
    quoted = '"' in text
    if quoted and (separator + ' "' in text or _ends_in_open_quote(text)):
        return None
    head = _first_lines(text)
    widths = [_QUOTED.sub("", line).count(separator) + 1 for line in head]
    width = max(widths)
    titles = head[: widths.index(width)]
    padded = "".join(f"{line}{separator * (width - widths[i])}\n" for i, line in enumerate(titles))
    data = (padded + text[sum(map(len, titles)) + len(titles) :]).encode()
    lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) + (text[-1:] != "\n")
    check_shape(int(lines), width)
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except ValueError:
        return None
    # Arrow lets an unclosed quotation mark swallow lines.
    return [c.combine_chunks() for c in table.columns] if table.num_rows == lines else None


def _ends_in_open_quote(text: str) -> bool:
    return text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2 == 1


def _ragged(text: str, separator: str) -> list[pa.Array]:
    literal = separator == "|" and '"|"' not in text  # sacct never quotes, whatever a name holds
    reader = csv.reader(
        (line + "\n" for line in _lines(text)),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
    )
    try:
        return columns_of(reader)
    except csv.Error as error:
        raise EmlError(
            f"It cannot be split at line {reader.line_num} ({error}). "
            "Look for a stray quotation mark there or above."
        ) from None


def _aligned(text: str, ruler: str) -> Grid:
    """Columns under a ruler of dashes, as sacct prints them without --parsable."""
    starts = [*(dashes.start() for dashes in re.finditer("-+", ruler)), None]
    lines = (line for line in _lines(text) if line != ruler)
    return Grid(columns_of([line[a:b] for a, b in pairwise(starts)] for line in lines), " ")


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
