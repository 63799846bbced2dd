"""Categories that name a job, where a new label is news, and a misspelt one is a mistake."""

import re
from collections.abc import Iterable, Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

from eml.errors import EmlError

_JOB_WORDS = re.compile(
    r"(job|task|process|suite|test|rule|step|stage|tool|program|app|application|script|command|cmd"
    r"|executable|workflow|workload|pipeline|dag|query|report|target|package|module|project|repo"
    r"|benchmark|dataset|sample|tag|operator|activity|product|customer|user)s?(name|id)?|name"
)
_RESOURCE_WORDS = re.compile(
    r"machines?|hosts?|hostname|nodes?|servers?|instance|hardware|device|[cg]pu|vm|cluster|line"
    r"|partition|queue|runner|worker|station|site|region|solver|mode"
)
_FEW_LABELS = 12
_LEAST_LETTERS, _LETTERS_FOR_TWO_SLIPS = 3, 10


def words_of(name: str) -> list[str]:
    """The words in a column's name, whether it is snake_case, CamelCase or spaced."""
    return [w.lower() for w in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|%", str(name))]


def names_jobs(name: str, labels: int = 1, is_alone: bool = False) -> bool:
    """Whether a category says what a job is. One that says where it runs has all its labels."""
    words = words_of(name)
    if any(map(_RESOURCE_WORDS.fullmatch, words)):
        return False
    named = any(map(_JOB_WORDS.fullmatch, words))
    return bool(named or is_alone or labels > _FEW_LABELS)


def refuse_near_misses(name: str, new: Iterable[str], known: Sequence[str]) -> None:
    """A new label that is a slip or two away from one known label, and from no other.

    One that is as close to several, or differs only in a number, continues a series.
    """
    plain = [_plain(label) for label in known]
    for label in new:
        typed = _plain(label)
        allowed = (len(typed) >= _LEAST_LETTERS) + (len(typed) >= _LETTERS_FOR_TWO_SLIPS)
        close = process.extract(typed, plain, scorer=OSA.distance, score_cutoff=allowed, limit=2)
        if not close:
            continue
        (other, slips, nearest), *rivals = close
        in_series = any(rival[1] == slips for rival in rivals) or _letters(typed) == _letters(other)
        if slips == 0 or not in_series:
            raise EmlError(
                f"The model has never seen {label!r} as {name!r}. Did you mean "
                f"{known[nearest]!r}? Correct it or, if it is another job, name it more distinctly."
            )


def _plain(label: str) -> str:
    return re.sub(r"[\s_-]+", "", label).casefold()


def _letters(label: str) -> str:
    return re.sub(r"\d+", "", label)
