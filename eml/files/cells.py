"""Quick questions about a column of text, asked of Arrow's memory rather than cell by cell."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FEW = 32  # cells that `re` matches in less time than Arrow takes to compile a pattern


def characters(cells: pa.Array) -> bytes:
    """All cells end to end, as UTF-8."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return b""
    start, stop = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)[[0, -1]]
    return data[start:stop].to_pybytes()


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def first_match(cells: pa.Array, pattern: str) -> bool:
    """Whether the first few cells that are not null match as a whole."""
    filled = cells.drop_null() if cells.null_count else cells
    return all(map(re.compile(pattern, re.ASCII).fullmatch, filled[:_FEW].to_pylist()))


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether every cell that is not null matches as a whole."""
    if not first_match(cells, pattern):
        return False
    return len(cells) - cells.null_count <= _FEW or not matching(cells, pattern).false_count


def nulled(cells: pa.Array, blanks: pa.Array) -> pa.Array:
    """The cells, with null in place of any of `blanks`."""
    blank = pc.is_in(cells, blanks)
    # A copy, since if_else garbles a slice of text in pyarrow 22 and before.
    return pc.if_else(blank, None, pa.concat_arrays([cells])) if blank.true_count else cells


def cast(cells: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    """The cells as Arrow converts them, or None if it refuses one."""
    try:
        return cells.cast(kind).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None
