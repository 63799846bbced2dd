"""Task names as words, and the repair of words that the training plan does not have."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

Words = tuple[str, ...]

_MOST_WORDS = 24  # pairs grow with the square, and a name's subject comes early
_LONGEST_WORD = 40
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han: a sign is a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_CONSONANTS = re.compile(r"[b-df-hj-np-tv-xz]+")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def words_of(name: str) -> Words:
    """Lower-case words and numbers, without accents."""
    if not name.isascii():
        signs = unicodedata.normalize("NFKD", name)
        name = "".join(sign for sign in signs if unicodedata.category(sign)[0] != "M")
    found = _WORD.findall(_CAMEL.sub(" ", name).casefold())
    return tuple(word[:_LONGEST_WORD] for word in found[:_MOST_WORDS]) or ("?",)


class Lexicon:
    """The training plan's words. An unknown word is read as the known ones that it stands for."""

    def __init__(self, names: Iterable[Words]) -> None:
        distinct = dict.fromkeys(names)
        self._counts = Counter(word for name in distinct for word in name)
        # Commonest first, so that the likelier of two repairs wins.
        self._known = [word for word, _ in self._counts.most_common() if word.isalpha()]
        self._by_initial: dict[str, list[str]] = {}
        for word in self._known:
            self._by_initial.setdefault(word[0], []).append(word)
        runs = Counter(run for name in distinct for run in _runs(name))
        self._acronyms = {
            "".join(word[0] for word in run): run for run, _ in reversed(runs.most_common())
        }

    def repair(self, names: Sequence[Words]) -> list[Words]:
        unknown = {word for name in names for word in name} - self._counts.keys()
        read = {word: self._read(word) for word in unknown}
        return [tuple(part for word in name for part in read.get(word, (word,))) for name in names]

    def _read(self, word: str) -> Words:
        if len(word) < 3 or not word.isalpha():
            return (word,)
        return (
            self._misspelt(word, 1)
            or self._run_together(word)
            or self._misspelt(word, 2)
            or self._abbreviated(word)
            or self._acronyms.get(word, (word,))
        )

    def _misspelt(self, word: str, edits: int) -> Words:
        if len(word) < 4 * edits:
            return ()
        found = process.extractOne(word, self._known, scorer=OSA.distance, score_cutoff=edits)
        return (found[0],) if found else ()

    def _run_together(self, word: str) -> Words:
        halves = ((word[:cut], word[cut:]) for cut in range(2, len(word) - 1))
        return next((pair for pair in halves if all(map(self._counts.__contains__, pair))), ())

    def _abbreviated(self, word: str) -> Words:
        """A word cut short (integ), or one that keeps only some consonants (tstng)."""
        if len(word) < 4 and not _CONSONANTS.fullmatch(word):
            return ()  # "the", "for" and "und" fit some longer word by chance
        has_vowel = any(vowel in word[1:] for vowel in "aeiou")
        pattern = re.compile(word if has_vowel else ".*?".join(word))
        fitting = filter(pattern.match, self._by_initial.get(word[0], ()))
        return next(((known,) for known in fitting), ())


def _runs(name: Words) -> Iterable[Words]:
    """Runs of three or four long words, which people shorten to their initials."""
    for size in (3, 4):
        runs = (name[first : first + size] for first in range(len(name) - size + 1))
        yield from (run for run in runs if min(map(len, run)) > 3)
