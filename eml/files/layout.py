"""Find the table in a grid: its header, and the rows that are not data."""

import logging
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eml.errors import EmlError
from eml.predictors.arrays import Bools

_TITLE_ROWS = 30  # the most that may stand above the header
_FIGURE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eET]*")
_TOTAL = re.compile(r"(grand )?(totals?|totaal|totale|sum|summe|somme|gesamt):?", re.IGNORECASE)

log = logging.getLogger("eml")


def named_columns(grid: list[pa.Array]) -> dict[str, pa.Array]:
    """Each column's name and tidied cells. A row that holds something is dropped with a warning."""
    grid = [tidy(column) for column in grid]
    occupied = np.zeros(len(grid[0]) if grid else 0, bool)
    for column in grid:
        occupied |= _mask(pc.not_equal(column, ""))
    if not occupied.any():
        raise EmlError("It is empty. Export it again.")
    grid = _keep(grid, occupied)
    head = list(zip(*(column[:_TITLE_ROWS].to_pylist() for column in grid), strict=True))
    top = _header_position(head)
    if top:
        log.warning("Skipped %d title row(s) above the header.", top)
    body = _without_remarks([column[top + 1 :] for column in grid], head[top])
    return _name(head[top], body)


def tidy(cells: pa.Array) -> pa.Array:
    """Cells without padding or invisible differences."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        distinct = cells.dictionary_encode()
        texts = [unicodedata.normalize("NFC", text) for text in distinct.dictionary.to_pylist()]
        plain = [re.sub("[\u00a0\u202f]", " ", text) for text in texts]
        cells = pa.array(plain, pa.string()).take(distinct.indices)
    return pc.ascii_trim(cells, " \t\n\0")


def _mask(flags: pa.Array) -> Bools:
    return flags.to_numpy(zero_copy_only=False)


def _keep(columns: list[pa.Array], rows: Bools) -> list[pa.Array]:
    return columns if rows.all() else [column.filter(rows) for column in columns]


def _header_position(head: list[tuple[str, ...]]) -> int:
    """The first full row, unless that looks like data and a row of names stands above it."""
    filled = [sum(map(bool, row)) for row in head]
    figures = [sum(bool(_FIGURE.fullmatch(cell)) for cell in row) for row in head]
    rows = [i for i, row in enumerate(head) if not row[0].startswith("# ") or filled[i] > 1] or [0]
    full = max(rows, key=filled.__getitem__)
    above = [i for i in rows if i < full and not figures[i] and 2 * filled[i] >= filled[full]]
    overlong = not any(row[-1] for row in head[full + 1 :]) and filled[0] == filled[full] - 1 > 1
    if above and (figures[full] or overlong):
        return max(above, key=filled.__getitem__)
    counting = [cell for cell in head[full] if cell] == list(map(str, range(filled[full])))
    if figures[full] == filled[full] and not counting:
        raise EmlError("It has no header. Add a first row that names each column.")
    return full


def _without_remarks(body: list[pa.Array], header: tuple[str, ...]) -> list[pa.Array]:
    """Drop a row of units, repeats of the header, and a last row of totals."""
    repeats = np.ones(len(body[0]), bool)
    for name, column in zip(header, body, strict=True):
        repeats &= _mask(pc.equal(column, name))
    if len(body) > 1 and repeats.any():
        log.warning("Skipped %d repeat(s) of the header.", repeats.sum())
        body = _keep(body, ~repeats)
    if len(body[0]) > 1 and _starts_with_units(body):
        log.warning("Skipped a row of units below the header.")
        body = [column[1:] for column in body]
    if len(body[0]) > 2 and _ends_with_totals(body):
        log.warning("Skipped a last row of totals.")
        body = [column[:-1] for column in body]
    return body


def _starts_with_units(body: list[pa.Array]) -> bool:
    """Whether the first row has words only, and only above figures."""
    pairs = [column[:2].to_pylist() for column in body]
    return len(body) > 1 and all(
        not any(map(str.isdigit, first)) and _FIGURE.fullmatch(second)
        for first, second in pairs
        if first
    )


def _ends_with_totals(body: list[pa.Array]) -> bool:
    label = next(filter(None, (column[-1].as_py() for column in body)))
    return bool(_TOTAL.fullmatch(label)) and any(map(_adds_up, body))


def _adds_up(column: pa.Array) -> bool:
    try:
        *parts, total = (float(cell.replace(",", ".") or 0) for cell in column.to_pylist())
    except ValueError:
        return False
    return total != 0 and bool(np.isclose(sum(parts), total, rtol=1e-3))


def _name(header: tuple[str, ...], body: list[pa.Array]) -> dict[str, pa.Array]:
    names = [" ".join(name.split()) for name in (header[0].removeprefix("# "), *header[1:])]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise EmlError(f"{count} columns are named {name!r}. Rename or remove all but one.")
    named, last = {}, max(position for position, name in enumerate(names) if name)
    for position, (name, column) in enumerate(zip(names, body, strict=True)):
        used = _mask(pc.not_equal(column, ""))
        if position > last and used.any():
            raise EmlError(
                f"Row {used.argmax() + 1} has more cells than the header has names. Name the "
                "column, or put quotation marks around cells that hold the separator."
            )
        if name or used.any():
            named[name or f"Unnamed: {position}"] = column
    return named
