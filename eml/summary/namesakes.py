"""Tell apart tasks that have one name under several phases, by what surrounds each.

A plaster coat that follows "ceiling grid" and takes two days is most like the training coats that
did so too. Only the phases that the name had in training are weighed against each other.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

from eml.predictors.arrays import Floats, Ints
from eml.summary.links import TaskLink
from eml.summary.words import Words, words_of

_MOST_LINKS = 5  # of a task, in each direction


class Surroundings(NamedTuple):
    """Each part is a bag of words or marks."""

    above: Words  # the names of the rows around it in its unit
    below: Words
    predecessors: Words
    successors: Words
    duration: Words
    turn: Words  # which of its unit's tasks of that name it is


def surroundings_of(tasks: pd.DataFrame, links: Sequence[TaskLink]) -> pd.Series:
    """From `name`, `unit`, `start`, `finish` and `duration`."""
    words = tasks["name"].map({name: words_of(name) for name in set(tasks["name"])}.get)
    named = words.to_dict()
    before: dict[int, list[Words]] = defaultdict(list)
    after: dict[int, list[Words]] = defaultdict(list)
    for link in links:
        if link.before in named and link.after in named:
            before[link.after].append(named[link.before])
            after[link.before].append(named[link.after])

    def linked(names: dict[int, list[Words]]) -> list[Words]:
        return [sum(names.get(row, [])[:_MOST_LINKS], ()) for row in tasks.index]

    def beside(step: int) -> list[Words]:
        near, far = (words.groupby(tasks["unit"]).shift(n * step, fill_value="") for n in (1, 2))
        return [(*one, *one, *two) for one, two in zip(near, far, strict=True)]

    days = (tasks["finish"] - tasks["start"]).fillna(tasks["duration"])
    grades = np.rint(2 * np.log2(days.clip(lower=0.1)))
    alike = tasks["start"].fillna(0.0).groupby([tasks["unit"], pd.factorize(words)[0]])
    turns = zip(alike.rank(method="first"), alike.transform("size"), strict=True)
    parts = {
        "above": beside(1),
        "below": beside(-1),
        "predecessors": linked(before),
        "successors": linked(after),
        # Durations within a factor of two or so share a mark.
        "duration": [() if np.isnan(g) else (f"{g - 1}", f"{g}", f"{g + 1}") for g in grades + 0.0],
        "turn": [(f"{turn}", f"-{count - turn}") for turn, count in turns],
    }
    rows = zip(*(parts[field] for field in Surroundings._fields), strict=True)
    return pd.Series(list(map(Surroundings._make, rows)), tasks.index, object)


class Namesakes:
    """The mean surroundings of each name that has several phases, under each of them."""

    def __init__(self, words: np.ndarray, label: Ints, surroundings: np.ndarray) -> None:
        table = pd.DataFrame({"name": pd.factorize(words)[0], "label": label})
        rows = np.flatnonzero(table.groupby("name")["label"].transform("nunique") > 1)
        self._cases: dict[Words, tuple[Ints, sparse.csr_matrix]] = {}
        if not len(rows):
            return
        vectors = _vectors(surroundings[rows])
        for own in table.iloc[rows].groupby("name").indices.values():
            phases, member = np.unique(label[rows[own]], return_inverse=True)
            sums = sparse.csr_matrix(np.eye(len(phases))[member].T) @ vectors[own]
            self._cases[words[rows[own[0]]]] = phases, normalize(sums)

    def shortfalls(self, words: np.ndarray, surroundings: np.ndarray, phases: int) -> Floats:
        """(tasks, phases): by how much a phase of the name fits worse than its best, up to 1."""
        shortfalls = np.zeros((len(words), phases))
        rows = np.flatnonzero([name in self._cases for name in words])
        if not len(rows):
            return shortfalls
        vectors, (codes, names) = _vectors(surroundings[rows]), pd.factorize(words[rows])
        for code, own in pd.Series(codes).groupby(codes).indices.items():
            known, means = self._cases[names[code]]
            likeness = (vectors[own] @ means.T).toarray()
            shortfalls[np.ix_(rows[own], known)] = likeness.max(axis=1, keepdims=True) - likeness
        return shortfalls


def _vectors(surroundings: np.ndarray) -> sparse.csr_matrix:
    """Of length 1, to which each part that is not empty adds equally."""
    hasher = FeatureHasher(1 << 12, input_type="string", alternate_sign=False)
    parts = [normalize(hasher.transform(part)) for part in zip(*surroundings, strict=True)]
    return normalize(sparse.hstack(parts, "csr"))
