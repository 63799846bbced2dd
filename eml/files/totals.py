"""Rows that sum up other rows. Both the label and the figures must say so: a job may be "sum"."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eml.files.contents import notify
from eml.files.values import readings
from eml.predictors.arrays import Bools, Floats

_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    r"(sub|grand)?tota(l|ls|al|le|les|li|lt|ux)|sum|summa|somme|somma|suma|soma|(zwischen)?summe"
    r"|(ins)?gesamt(summe|ergebnis)?|ergebnis|overall|all|razem|celkem"
    r"|итого|всего|合計|合计|总计": np.sum,
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media|gemiddelde": np.mean,
    r"median": np.median,
}
# These count only beside one of the above, since some row always holds the greatest value.
_EXTREMES: dict[str, Callable[[Floats], Any]] = {"min(imum)?": np.min, "max(imum)?": np.max}
_ANY_LABEL = "|".join(_STATISTICS | _EXTREMES)
_EDGE = 6  # last rows, among which a table with subtotals also has one


def summary_rows(body: list[pa.Array]) -> Bools:
    """Totals and averages at either end of the table, and subtotals within it."""
    count = len(body[0])
    found = np.zeros(count, bool)
    if count < 3:
        return found
    ends = {0, *range(max(count - _EDGE, 0), count)}
    labels = {row: label for row in ends if (label := _label(body, row))}
    if not labels:
        found[-1] = _is_unlabelled_total(body)
        return found
    for column in body:
        named = pc.match_substring_regex(column, _ANY_LABEL, ignore_case=True)
        rows = pc.indices_nonzero(named).to_pylist()
        labels |= {row: label for row in rows if (label := _label(body, row))}
    is_data = np.ones(count, bool)
    is_data[list(labels)] = False
    columns = [values for column in body for values in _figures(column, is_data)]
    for statistics in (_STATISTICS, _EXTREMES):
        for pattern, statistic in statistics.items():
            for row in (row for row, label in labels.items() if re.fullmatch(pattern, label)):
                found[row] = any(_sums_up(values, row, is_data, statistic) for values in columns)
        if not found.any():
            break
    if not found[-1] and labels.get(count - 1, "").startswith("total"):
        notify("The last row is called a total, but does not add up, so it is read as data.")
    return found


def _label(body: list[pa.Array], row: int) -> str:
    """The statistic that a row's first cell names, as in "Total (3 jobs)" or "Line A total"."""
    filled = (text for column in body if (text := column[row].as_py()))
    words = re.sub(r"[-:*.()]", " ", next(filled, "").casefold()).split()
    named = [word for word in words[:1] + words[-1:] if re.fullmatch(_ANY_LABEL, word)]
    # A row with further words, such as a machine or a predecessor, is data.
    return named[0] if named and not any(text[0].isalpha() for text in filled) else ""


def _figures(column: pa.Array, is_data: Bools) -> list[Floats]:
    """A column's readings, where a label may stand among its numbers."""
    is_label = pc.and_(~is_data, pc.utf8_is_alpha(pc.utf8_slice_codeunits(column, 0, 1)))
    return readings(pc.if_else(is_label, "", pa.concat_arrays([column])))


def _sums_up(values: Floats, row: int, is_data: Bools, statistic: Callable[[Floats], Any]) -> bool:
    """Whether a row sums up all the data, or the rows since the last summary."""
    group = slice(np.flatnonzero(~is_data[:row]).max(initial=-1) + 1, row)
    parts = (part[~np.isnan(part)] for part in (values[is_data], values[group]))
    results = [statistic(part) for part in parts if len(part)]
    # An average is shown rounded.
    margin = 0.5 if statistic is np.mean and values[row] % 1 == 0 else 0.05 * (statistic is np.mean)
    matches = np.isclose(results, values[row], rtol=1e-3, atol=margin).any()
    return bool(is_data.sum() > 1 and values[row] and matches)


def _is_unlabelled_total(body: list[pa.Array]) -> bool:
    """A last row with no name, of which every cell is the sum of those above."""
    if body[0][-1].as_py() or not body[0][-2].as_py():
        return False
    is_data = np.arange(len(body[0])) < len(body[0]) - 1
    return all(
        any(_sums_up(values, len(values) - 1, is_data, np.sum) for values in readings(column))
        for column in body
        if column[-1].as_py()
    )
