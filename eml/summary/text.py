"""Task names as sparse counts of words, unordered word pairs and character n-grams."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from eml.summary.tasks import Tasks
from eml.summary.words import Lexicon, Words

_PAIRED_WORDS = 10


class Terms(NamedTuple):
    """Counts for some tasks. They have `own` words, which the training plan may lack."""

    own: sparse.csr_matrix  # tasks × own words
    as_words: sparse.csr_matrix  # own words × training words
    as_grams: sparse.csr_matrix  # own words × character n-grams
    pairs: sparse.csr_matrix  # tasks × pairs


class Vocabulary:
    def __init__(self, training: Tasks) -> None:
        names = list(training.words)
        words = sorted({word for name in names for word in name})
        self._lexicon = Lexicon(names)
        self._words = CountVectorizer(analyzer=str.split).fit(words)
        self._grams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5)).fit(words)
        self._pairs = CountVectorizer(analyzer=_pairs).fit(set(names))

    def terms(self, tasks: Tasks) -> Terms:
        names = self._lexicon.repair(list(tasks.words))
        own = CountVectorizer(analyzer=list, dtype=np.float64)
        counts, words = own.fit_transform(names), own.get_feature_names_out()
        return Terms(
            counts,
            self._words.transform(words),
            self._grams.transform(words),
            self._pairs.transform(names),
        )


def _pairs(name: Words) -> Sequence[Words]:
    distinct = sorted(list(dict.fromkeys(name))[:_PAIRED_WORDS])
    return list(combinations(distinct, 2)) or [name]
