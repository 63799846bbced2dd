"""A plan's headings, and the WBS levels that they give its tasks."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.files.columns import numbers
from eml.predictors.arrays import Bools
from eml.summary.roles import texts

_YES = ("yes", "y", "true", "1", "ja", "oui", "sí")
_CODE = re.compile(r"\w+(\.\w+)*")
_DEEPEST = 20


class PlanOutline(NamedTuple):
    is_heading: Bools
    above: list[tuple[int, ...]]  # the rows of each row's headings, outermost first
    levels: pd.DataFrame  # wbs_1, wbs_2, ...


def read_outline(table: pd.DataFrame, roles: dict[str, str]) -> PlanOutline:
    """From outline levels, from codes such as 1.2.3, or from paths such as Site > Roof."""
    names = texts(table[roles["name"]]).tolist()
    wbs = texts(table[roles["wbs"]]).tolist() if "wbs" in roles else [""] * len(table)
    above: list[tuple[int, ...]] = [()] * len(table)
    if "level" in roles:
        above = _by_level(numbers(table, roles["level"], missing=True).tolist())
        paths = [[names[row] for row in rows] for rows in above]
    elif any("." in code for code in wbs) and all(map(_CODE.fullmatch, filter(None, wbs))):
        above, paths = _by_code(wbs, names)
    else:
        paths = [[part.strip() for part in path.split(">")][:_DEEPEST] for path in wbs]
    is_heading = np.zeros(len(table), bool)
    is_heading[list({row for rows in above for row in rows})] = True
    if "summary" in roles:
        is_heading |= texts(table[roles["summary"]]).str.casefold().isin(_YES).to_numpy()
    levels = pd.DataFrame(
        [dict(enumerate(path)) for path in paths], table.index, dtype=object
    ).replace("", None)
    levels = levels.dropna(axis=1, how="all").rename(columns=lambda depth: f"wbs_{depth + 1}")
    return PlanOutline(is_heading, above, levels)


def _by_level(levels: list[float]) -> list[tuple[int, ...]]:
    above: list[tuple[int, ...]] = []
    opened: list[int] = []
    for row, level in enumerate(levels):
        while opened and levels[opened[-1]] >= level:
            opened.pop()
        above.append(() if np.isnan(level) else tuple(opened[:_DEEPEST]))
        if not np.isnan(level):
            opened.append(row)
    return above


def _by_code(codes: list[str], names: list[str]) -> tuple[list[tuple[int, ...]], list[list[str]]]:
    """A row is a heading if it alone has its code, and other codes extend that."""
    alone = ~pd.Series(codes).duplicated(keep=False)
    rows = {code: row for row, code in enumerate(codes) if alone[row]}
    above, paths = [], []
    for code in codes:
        parts = code.split(".")[:_DEEPEST]
        prefixes = [".".join(parts[:depth]) for depth in range(1, len(parts) + (code not in rows))]
        above.append(tuple(rows[prefix] for prefix in prefixes if prefix in rows))
        paths.append([names[rows[prefix]] if prefix in rows else prefix for prefix in prefixes])
    return above, paths
