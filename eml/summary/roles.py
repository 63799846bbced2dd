"""Which column of a plan plays which role, and its cells as text."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, label_text

# The headers that play each role, in order of preference.
HEADERS = {
    "name": (
        *("name", "task name", "activity name", "task description", "activity description"),
        *("task", "activity", "description", "title", "naam", "taaknaam", "omschrijving"),
        *("vorgangsname", "vorgang", "bezeichnung", "nom", "nom de la tâche", "tâche", "nombre"),
        *("nombre de tarea", "tarea", "nome", "nome da tarefa", "job"),
    ),
    "id": ("id", "task id", "activity id", "task code", "uid", "unique id", "nr", "nr.", "job"),
    "start": (
        *("start", "start date", "planned start", "early start", "begin", "begindatum"),
        *("anfang", "début", "comienzo", "inicio", "início", "inizio"),
    ),
    "finish": (
        *("finish", "finish date", "end", "end date", "planned finish", "early finish"),
        *("einde", "einddatum", "ende", "fin", "término", "fine"),
    ),
    "duration": (
        *("duration", "duration days", "days", "original duration", "duration h"),
        *("duration hours", "duur", "dauer", "durée", "duración"),
    ),
    "predecessors": (
        *("predecessors", "predecessor details", "predecessor", "after", "depends on"),
        *("voorafgaande taken", "vorgänger", "prédécesseurs", "predecesoras"),
    ),
    "cost": ("cost", "costs", "total cost", "budgeted total cost", "budget", "kosten", "coût"),
    "level": ("outline level",),
    "wbs": ("wbs path", "outline number", "wbs"),
    "summary": ("summary", "is summary"),
    "type": ("level of effort", "activity type", "task type"),
    "baseline_start": ("baseline start", "bl project start", "planned start"),
    "baseline_finish": ("baseline finish", "bl project finish", "planned finish"),
    "actual_start": ("actual start",),
    "actual_finish": ("actual finish",),
    "optimistic": ("optimistic", "optimistic duration", "min duration"),
    "likely": ("likely", "most likely", "most likely duration"),
    "pessimistic": ("pessimistic", "pessimistic duration", "max duration"),
}
_TEXT_ROLES = ("name", "id", "duration", "predecessors", "wbs")


def text_headers(columns: Mapping[str, str]) -> list[str]:
    """The headers of columns that must be read as typed."""
    if unknown := sorted(columns.keys() - HEADERS.keys()):
        raise EmlError(
            f"No column plays the role {unknown[0]!r}. Use one of: {', '.join(HEADERS)}."
        )
    return [h for role in _TEXT_ROLES for h in (*HEADERS[role], columns.get(role, role))]


def find_roles(table: pd.DataFrame, columns: Mapping[str, str], owner: str) -> dict[str, str]:
    """The header for each role that the table fills. `columns` names those with unusual headers."""
    roles = {}
    for role, usual in HEADERS.items():
        headers = (columns[role], *usual) if role in columns else usual
        found = (header for name in headers if (header := find_column(table, name)))
        filled = (h for h in found if _has_words(table[h])) if role == "name" else found
        if header := next(filled, None):
            roles[role] = header
    if "name" not in roles:
        raise EmlError(
            f"{owner} has no task names: no column such as `name` or `task name` holds words. "
            f"Its columns are: {', '.join(map(str, table.columns[:30]))}. "
            "If one of them holds the names, say so: --column name=HEADER"
        )
    return roles


def texts(column: pd.Series) -> pd.Series:
    """Cells as text with single spaces, and "" where they are empty."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(label_text, na_action="ignore")
    codes, distinct = pd.factorize(column)
    tidy = np.array([*(" ".join(text.split()) for text in distinct), ""], object)
    return pd.Series(tidy[codes], column.index, object, column.name)


def categories(column: pd.Series) -> pd.Series:
    """Cells as text, or missing. Those that differ only in case take their commonest spelling."""
    cells = texts(column)
    spelling = {text.casefold(): text for text in cells.value_counts().index[::-1] if text}
    return cells.map({text: spelling.get(text.casefold()) for text in cells.unique()}).astype(
        object
    )


def _has_words(column: pd.Series) -> bool:
    return any(sign.isalpha() for cell in column.dropna() for sign in str(cell))
