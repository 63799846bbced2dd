"""No column is dropped in silence: it is used, listed as unused, or refused as a rule."""

import re
from collections.abc import Collection, Iterable

import pandas as pd

from eml.errors import EmlError
from eml.files.columns import column_key, find_column

JOB_COLUMNS = (
    *("job", "release", "due", "deadline", "weight", "after"),
    *("lag", "eligible", "machine", "started"),
)
# Other names that can mean nothing else.
_SYNONYMS = {
    "release": r"release(date|time|d|dat)|earlieststart(date|time)?|notbefore|ready(date|time|at)"
    r"|availablefrom|arrival(date|time)?|submit(time|ted|tedat)?|submissiontime",
    "due": r"due(date|time|at|by)",
    "deadline": r"deadline(date|time)|harddeadline|latest(end|finish)(date|time)?",
    "after": r"predecessors?|dependson|dependenc(y|ies)|prerequisites?|waitsfor",
    "eligible": r"(eligible|allowed)machines?",
    "started": r"startedat|runningsince",
}
# Words that suggest a rule, and how that rule is stated.
_JOB_RULES = {
    r"releas|earliest|notbefore|^ready|^available|startafter": "call it `release`",
    r"^due|duedate|duetime|promised": "call it `due`",
    r"deadline|^latest|(finish|end|complete)by|notafter|must(end|finish)": "call it `deadline`",
    r"predecessor|^preds?$|preced|depend|prereq|^after|blockedby|^parents?$|waitsfor|^requires$": (
        "call it `after`"
    ),
    r"successor|^before$|^blocks$": "turn it round, as a column `after`",
    r"eligib|^allowed|^machines$|(compatible|possible|alternative)machine": "call it `eligible`",
    r"^machine(id|name|no|number)$|pinned|(assigned|fixed|required)machine": "call it `machine`",
    r"^(min|time)?lag(time|s)?$": "call it `lag`",
    r"^(setup|changeover)(time|duration|min|minutes|s|h)?$": "give it as a table (--setup)",
}
_MACHINE_RULES = {
    r"availab|^closed|maintenance|downtime|^opens?$|^closes$|^calendar$": "give it as --closed",
    r"^(count|quantity|qty|copies)$": "give a row to each machine",
    r"^(capacity|quota)$": "name it as the jobs' column that it limits, and give --capacity COL",
}


def plain_key(name: object) -> str:
    """A column's name without case, punctuation, or a remark in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]+", "", str(name)).casefold()


def synonyms(table: pd.DataFrame, taken: Collection[str]) -> dict[str, str]:
    """For each standard column that the table lacks, its own name for it, if it has just one."""
    found = {}
    for standard, pattern in _SYNONYMS.items():
        names = [
            str(name)
            for name in table.columns
            if column_key(name) not in taken and re.fullmatch(pattern, column_key(name))
        ]
        if len(names) == 1 and find_column(table, standard) is None:
            found[standard] = names[0]
    return found


def unused(table: pd.DataFrame, used: Iterable[object]) -> list[str]:
    """The columns that hold something and play no part."""
    keys = set(map(column_key, used))
    return [str(n) for n in table if column_key(n) not in keys and table[n].notna().any()]


def refuse_rules(names: Iterable[str], owner: str) -> None:
    """A plan that broke the rule in such a column would be wrong, however good it looked."""
    for name in names:
        for pattern, remedy in (_MACHINE_RULES if owner == "machines" else _JOB_RULES).items():
            if re.search(pattern, plain_key(name)):
                raise EmlError(
                    f"The column {name!r} of the {owner} looks like a rule, but would not be "
                    f"honoured. If it is one, {remedy}. If not, say so: --ignore {name!r}."
                )


def unused_note(names: list[str], owner: str) -> list[str]:
    listed = ", ".join(names[:40]) + (", …" if len(names) > 40 else "")
    return [f"These columns of the {owner} play no part in the plan: {listed}."] if names else []
