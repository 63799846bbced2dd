"""The output of `sacct --parsable`, which neither quotes nor escapes what users typed."""

import re
from collections.abc import Iterator
from itertools import accumulate, combinations_with_replacement, islice, pairwise

from eml.files.grids import Grid, split

# The fields that may hold a bar, the likeliest first.
_FREE_TEXT = (
    *("JobName", "Constraints", "SubmitLine", "Comment", "AdminComment", "SystemComment"),
    *("Extra", "WorkDir", "StdOut", "StdErr", "Licenses"),
)
_HEADER = re.compile(r"\s*((?=.*\b(JobID|JobName)(Raw)?\b)\w+(\|\w+)+\|?)\n")
_SEPARATOR = "\x1f"
_SAMPLED_LINES, _MOST_PLACEMENTS = 200, 500


def is_parsable(text: str) -> bool:
    return _HEADER.match(text[:10_000]) is not None


def parsable_grid(text: str) -> Grid:
    """A line's extra bars go to free-text fields, so that the other fields look as usual."""
    text = text.lstrip()
    header = text[: text.index("\n")].split("|")
    free = [header.index(field) for field in _FREE_TEXT if field in header]
    if not free or text.count("|") == (len(header) - 1) * len(re.findall(r"(?m)^.", text)):
        return split(text, "|", len(header), quoted=False)
    lines = _rejoined(text.split("\n"), len(header), free)
    whole = (line.split("|") for line in lines[1:] if line.count("|") == len(header) - 1)
    usual = {shape for cells in islice(whole, _SAMPLED_LINES) for shape in _shapes(cells)}

    usual = {(column, shape) for column, shape in usual if column not in free}

    def separated(line: str) -> str:
        if line.count("|") < len(header):
            return line.replace("|", _SEPARATOR)
        rows = islice(_placements(line.split("|"), len(header), free), _MOST_PLACEMENTS)
        return _SEPARATOR.join(max(rows, key=lambda row: len(usual.intersection(_shapes(row)))))

    return split("\n".join(map(separated, lines)), _SEPARATOR, len(header), quoted=False)


def _rejoined(lines: list[str], width: int, free: list[int]) -> list[str]:
    """A line break in a free-text field, as in a script given to --wrap, becomes a space."""
    rows: list[str] = []
    for line in filter(None, lines):
        field = rows[-1].count("|") if len(rows) > 1 else -1  # in which the last row stopped
        if field in free and field + line.count("|") < width:
            rows[-1] += f" {line}"
        else:
            rows.append(line)
    return rows


def _placements(pieces: list[str], width: int, free: list[int]) -> Iterator[list[str]]:
    for takers in combinations_with_replacement(free, len(pieces) - width):
        edges = accumulate((1 + takers.count(column) for column in range(width)), initial=0)
        yield ["|".join(pieces[start:stop]) for start, stop in pairwise(edges)]


def _shapes(cells: list[str]) -> Iterator[tuple[int, str]]:
    """Each cell's column, and its text with every word made "a" and every number "0"."""
    return enumerate(re.sub(r"\d+", "0", re.sub(r"[^\W\d]\w*", "a", cell)) for cell in cells)
