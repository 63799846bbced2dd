"""Two ways to weigh a task's name: naive Bayes for the HMM, and a linear classifier."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from eml.predictors.arrays import Floats, Ints
from eml.summary.tasks import Tasks
from eml.summary.text import Terms

_SMOOTHING = 0.1
_OWN_SHARE = 0.5  # of a unit's emissions, beside those of all units pooled
_TERM_WEIGHTS = (1.0, 0.5, 0.5)  # character n-grams, words, pairs
_TIME_WEIGHT = 0.4
_TIME_KNOTS = (4, 10)
_BATCH = 4000  # tasks whose n-grams are held at once


def bayes_emissions(training: Tasks, seen: Terms, terms: Terms, phases: int, units: Ints) -> Floats:
    """log P(words and pairs | phase), as (tasks, models, phases): pooled, then each of `units`."""
    known, asked = (sparse.hstack([t.own @ t.as_words, t.pairs], "csr") for t in (seen, terms))
    used = np.unique(asked.indices)
    sizes, asked = np.asarray(known.sum(1)), asked[:, used]
    prior_size, known = _SMOOTHING * known.shape[1], known[:, used]

    def chances(weight: Floats) -> tuple[Floats, Floats]:
        members = _members(training.label, weight, phases)
        totals = members @ sizes
        return ((members @ known).toarray() + _SMOOTHING) / (totals + prior_size), totals

    pooled, _ = chances(training.weight)
    scores = [asked @ np.log(pooled).T]
    for unit in units:
        own, totals = chances(training.weight * (training.unit == unit))
        share = _OWN_SHARE * (totals > 0)
        scores.append(asked @ np.log(share * own + (1 - share) * pooled).T)
    return np.stack(scores, axis=1)


def classifier_margins(
    training: Tasks, seen: Terms, tasks: Tasks, terms: Terms, phases: int, timed: bool
) -> Floats:
    """(tasks, phases) margins of a support vector machine, from about -1 against to 1 for."""
    margins = np.full((len(tasks), phases), -1.5)
    present = np.unique(training.label)
    if len(present) == 1:
        margins[:, present] = 1.0
        return margins
    (counts,) = _counts(training, seen, len(training))
    scalers = [TfidfTransformer().fit(block) for block in counts]

    def features(blocks: list[sparse.csr_matrix], place: Floats) -> sparse.csr_matrix:
        scaled = zip(_TERM_WEIGHTS, scalers, blocks, strict=True)
        text = [weight * scaler.transform(block) for weight, scaler, block in scaled]
        return sparse.hstack([*text, _tents(place)] if timed else text, "csr")

    machine = LinearSVC(C=0.7, tol=0.02, dual=True, max_iter=100, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        machine.fit(features(counts, training.place), training.label, training.weight)
    for number, blocks in enumerate(_counts(tasks, terms, _BATCH)):
        rows = slice(number * _BATCH, (number + 1) * _BATCH)
        found = machine.decision_function(features(blocks, tasks.place[rows]))
        margins[rows, present] = np.column_stack([-found, found]) if found.ndim == 1 else found
    return margins


def _members(group: Ints, weight: Floats, groups: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((weight, (group, np.arange(len(group)))), (groups, len(group)))


def _counts(tasks: Tasks, terms: Terms, batch: int) -> Iterator[list[sparse.csr_matrix]]:
    """A word counts for less the more of its unit's tasks have it, as the unit's name does."""
    sizes, own = np.bincount(tasks.unit), terms.own.tocoo(copy=True)
    users = _members(tasks.unit, np.ones(len(tasks)), len(sizes)) @ terms.own.sign()
    unit = tasks.unit[own.row]
    own.data *= 1 - np.asarray(users[unit, own.col]).ravel() / (sizes[unit] + 3)
    damped = own.tocsr()
    for first in range(0, len(tasks), batch):
        words, pairs = damped[first : first + batch], terms.pairs[first : first + batch]
        yield [words @ terms.as_grams, words @ terms.as_words, pairs]


def _tents(place: Floats) -> sparse.csr_matrix:
    """The place in time on a coarse and a fine piecewise linear basis."""
    gaps = [abs(place[:, None] * (knots - 1) - np.arange(knots)) for knots in _TIME_KNOTS]
    return sparse.csr_matrix(_TIME_WEIGHT * np.maximum(0, 1 - np.hstack(gaps)))
