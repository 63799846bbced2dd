"""Two ways to weigh a task's name: naive Bayes for the HMM, and a linear classifier."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from eml.predictors.arrays import Floats, Ints
from eml.summary.tasks import Tasks
from eml.summary.text import Terms

_SMOOTHING = 0.1
_OWN_SHARE = 0.5  # of a unit's emissions, beside those of all units pooled
_TERM_WEIGHTS = (1.0, 0.5, 0.5)  # character n-grams, words, pairs
_MEAN_WEIGHT = 2.0
_TIME_WEIGHTS = (0.36, 0.28)  # the place in the unit, and in the plan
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
    training: Tasks, seen: Terms, tasks: Tasks, terms: Terms, timed: bool, balanced: bool
) -> Floats:
    """(tasks, phases) margins of a support vector machine, from about -1 against to 1 for.

    It has no intercept, so that an unfamiliar name does not fall to the commonest phase. If
    `balanced`, rare phases weigh more, and likeness to a phase's mean task adds to its margin.
    """
    (counts,) = _counts(training, seen, len(training))
    scalers = [TfidfTransformer().fit(block) for block in counts]

    def features(blocks: list[sparse.csr_matrix], own: Tasks) -> sparse.csr_matrix:
        scaled = zip(_TERM_WEIGHTS, scalers, blocks, strict=True)
        text = [weight * scaler.transform(block) for weight, scaler, block in scaled]
        return sparse.hstack([*text, _times(own)] if timed else text, "csr")

    examples, sizes = features(counts, training), np.bincount(training.label)
    weight = training.weight * (sizes.mean() / sizes[training.label]) ** (0.5 * balanced)
    machine = LinearSVC(C=0.7, tol=0.02, dual=True, fit_intercept=False, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        slopes = machine.set_params(max_iter=100).fit(examples, training.label, weight).coef_
    slopes = np.vstack([-slopes, slopes]) if len(sizes) == 2 else slopes
    if balanced:
        means = normalize(_members(training.label, weight, len(sizes)) @ examples)
        slopes += _MEAN_WEIGHT * means.toarray()
    batches = zip(_counts(tasks, terms, _BATCH), range(0, len(tasks), _BATCH), strict=True)
    return np.vstack([features(b, tasks[row : row + _BATCH]) @ slopes.T for b, row in batches])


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


def _times(tasks: Tasks) -> sparse.csr_matrix:
    """Each task's place in its unit and in the plan, on coarse and fine piecewise linear bases."""
    tents = [
        weight * np.fmax(0, 1 - abs(share[:, None] * (knots - 1) - np.arange(knots)))
        for weight, share in zip(_TIME_WEIGHTS, (tasks.place, tasks.era), strict=True)
        for knots in _TIME_KNOTS
    ]
    return sparse.csr_matrix(np.hstack(tents))
