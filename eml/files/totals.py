"""Rows that sum up other rows. Both the label and the figures must say so: a job may be "sum"."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eml.files.contents import notify
from eml.files.values import readings
from eml.predictors.arrays import Bools, Floats

_TOTAL = (
    r"(sub)?tota(l|ls|al|le|les|li|lt|ux)|sum|summa|somme|somma|suma|soma|(zwischen)?summe"
    r"|(ins)?gesamt(summe|ergebnis)?|ergebnis|razem|celkem|итого|всего|合計|合计|总计"
)
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    _TOTAL: np.sum,
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde": np.mean,
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
}
_LAST_ROWS = 6  # among which a table with subtotals also has one


class _Label(NamedTuple):
    statistic: Callable[[Floats], Any]
    is_bare: bool  # "Total", unlike "Line A total", which may well be a job


def summary_rows(body: list[pa.Array]) -> Bools:
    """Totals and averages at either end of the table, and subtotals within it."""
    count = len(body[0])
    found = np.zeros(count, bool)
    if count < 3:
        return found
    ends = {0, *range(max(count - _LAST_ROWS, 0), count)}
    labels = {row: label for row in ends if (label := _label(body, row))}
    if not labels and not body[0][-1].as_py() and body[0][-2].as_py():
        labels[count - 1] = _Label(statistic=np.sum, is_bare=False)  # a total with no name
    if not labels:
        return found
    for column in body:
        named = pc.match_substring_regex(column, _TOTAL, ignore_case=True)
        rows = pc.indices_nonzero(named).to_pylist()
        labels |= {row: label for row in rows if (label := _label(body, row))}
    is_data = np.ones(count, bool)
    is_data[list(labels)] = False
    if is_data.sum() > 1:
        columns = [_figures(column, is_data) for column in body]
        for _ in range(2):
            beside = bool(found.any())
            for row, label in labels.items():
                found[row] = _sums_up(columns, row, label, is_data, beside)
    if labels.get(count - 1) == _Label(statistic=np.sum, is_bare=True) and not found[-1]:
        notify("The last row is named like a total, but does not add up, so it is read as data.")
    return found


def _label(body: list[pa.Array], row: int) -> _Label | None:
    """The statistic that a row's first cell names. A row with words in other cells is data."""
    filled = (text for column in body if (text := column[row].as_py()))
    words = re.sub(r"^grand |\(.*\)|[-:*.]", " ", next(filled, "").casefold()).split()
    if not words or any(text[0].isalpha() for text in filled):
        return None
    for pattern, statistic in _STATISTICS.items():
        if (len(words) == 1 or pattern == _TOTAL) and any(
            re.fullmatch(pattern, word) for word in (words[0], words[-1])
        ):
            return _Label(statistic=statistic, is_bare=len(words) == 1)
    return None


def _figures(column: pa.Array, is_data: Bools) -> list[Floats]:
    """A column's readings, where a label may stand among its numbers."""
    is_label = pc.and_(~is_data, pc.utf8_is_alpha(pc.utf8_slice_codeunits(column, 0, 1)))
    return readings(pc.if_else(is_label, "", pa.concat_arrays([column])))


def _sums_up(
    columns: list[list[Floats]], row: int, label: _Label, is_data: Bools, beside: bool
) -> bool:
    """Whether a row sums up all the data, or the rows since the last summary.

    What could match by chance counts only `beside` a clearer summary: the total of a single row,
    a rounded average, an extreme.
    """
    group = slice(np.flatnonzero(~is_data[:row]).max(initial=-1) + 1, row)
    is_total = label.statistic is np.sum

    def matches(values: Floats) -> bool:
        parts = (part[~np.isnan(part)] for part in (values[is_data], values[group]))
        results = [label.statistic(part) for part in parts if len(part) > (not beside)]
        if not (is_total or beside) and values[row] in values[is_data]:
            return False
        rounding = 0.5 if beside and not is_total else 0.0
        return bool(np.isclose(results, values[row], rtol=2e-3, atol=rounding).any())

    filled = [ways for ways in columns if any(abs(values[row]) > 0 for values in ways)]
    agree = [any(map(matches, ways)) for ways in filled]
    return any(agree) and (all(agree) or (label.is_bare and (is_total or beside)))
