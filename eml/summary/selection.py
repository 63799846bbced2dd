"""Choose a phase model's settings by cross-validation over the training units.

Candidates are ranked by the Brier score of their calibrated posteriors, which is steadier than
accuracy on a few hundred tasks.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.model_selection import GroupKFold

from eml.predictors.arrays import Bools, Floats, Ints
from eml.summary.model import Decoding, PhaseModel, PhaseSettings, sharpened
from eml.summary.tasks import UNLABELLED, Order, Tasks

_FOLDS = 5
_FOLD_EXAMPLES = 2000  # names that a fold learns from
_FOLD_TASKS, _BLOCK = 600, 100  # tasks that a fold is scored on, and how many stay together
_WEIGHTS = {"classifier": (0.0, 0.25, 0.5, 1.0, 1.5), "hmm": (0.0, 1.0, 3.0)}
_THRESHOLDS = (0.2, 0.5)


class PhaseSearch(NamedTuple):
    """The settings to try. None leaves one to cross-validation."""

    model: str | None
    transition_weight: float | None
    threshold: float | None
    dated: bool  # whether both the training plan and the plan have dates


class PhaseTrial(NamedTuple):
    settings: PhaseSettings
    accuracy: float
    brier: float


class _Fold(NamedTuple):
    model: PhaseModel
    tasks: Tasks  # what is decoded
    scored: Bools  # which of those the model has not learned from
    scores: list[Floats]  # for each kind of emission


def cross_validate(training: Tasks, phases: pd.Index, search: PhaseSearch) -> list[PhaseTrial]:
    """Every candidate with its held-out figures, best first."""
    timings = (False, True) if search.dated else (False,)
    kinds = [
        PhaseSettings("classifier", timed=timed, balanced=balanced)
        for timed, balanced in product(timings, (False, True))
    ]
    kinds = [kind for kind in (*kinds, PhaseSettings("hmm")) if search.model in (None, kind.model)]
    plain = len(kinds)
    kinds += [replace(kind, surroundings=True) for kind in kinds if kind.model == "classifier"]
    split = _unit_folds if has_units(training) else _name_folds
    folds = list(split(training, phases, kinds))
    truth = np.concatenate([fold.tasks.label[fold.scored] for fold in folds])

    def tried(index: int) -> list[PhaseTrial]:
        if (kind := kinds[index]).model == "classifier":
            margins = np.concatenate([fold.scores[index][fold.scored, 0] for fold in folds])
            kind = replace(kind, scale=_calibration(margins, truth, (1.0, 10.0)))
        variants = _variants(kind, _orders(training, search.dated), search)
        return [_trial(folds, index, settings, truth, search.threshold) for settings in variants]

    trials = [trial for index in range(plain) for trial in tried(index)]
    if len(kinds) > plain and any((f.scores[0] != f.scores[plain]).any() for f in folds):
        trials += [trial for index in range(plain, len(kinds)) for trial in tried(index)]
    else:  # no held-out task had namesakes, but the plan's may
        trials = [_with_surroundings(trial) for trial in trials]
    return sorted(trials, key=lambda trial: round(trial.brier, 3))


def _with_surroundings(trial: PhaseTrial) -> PhaseTrial:
    settings = replace(trial.settings, surroundings=trial.settings.model == "classifier")
    return trial._replace(settings=settings)


def has_units(training: Tasks) -> bool:
    """Whether whole units can be held out, with enough left to learn from."""
    sizes = np.bincount(training.unit[training.label != UNLABELLED])
    return bool(sizes.max() <= 0.8 * sizes.sum())


def _unit_folds(training: Tasks, phases: pd.Index, kinds: list[PhaseSettings]) -> Iterator[_Fold]:
    for held in _held_out(training, training.unit):
        model = PhaseModel(_hiding(training, held), phases, _FOLD_EXAMPLES)
        tasks = training[_some_blocks(training, np.isin(training.unit, training.unit[held]))]
        yield _Fold(model, tasks, tasks.label != UNLABELLED, model.scores(tasks, kinds))


def _name_folds(training: Tasks, phases: pd.Index, kinds: list[PhaseSettings]) -> Iterator[_Fold]:
    """With one unit, hold out names. Each task is scored by the model that has not seen it."""
    shown = _some_blocks(training, np.ones(len(training), bool))
    tasks, folds = training[shown], []
    for held in _held_out(training, pd.factorize(training.words)[0]):
        model = PhaseModel(_hiding(training, held), phases, _FOLD_EXAMPLES)
        pooled = [scores[:, :1] for scores in model.scores(tasks, kinds)]
        folds.append(_Fold(model, tasks, held[shown], pooled))
    unseen = folds[0].scores
    for fold in folds:
        for merged, scores in zip(unseen, fold.scores, strict=True):
            merged[fold.scored] = scores[fold.scored]
    return (fold._replace(scores=unseen) for fold in folds)


def _held_out(training: Tasks, group: Ints) -> Iterator[Bools]:
    rows = np.flatnonzero(training.label != UNLABELLED)
    groups = group[rows] if np.ptp(group[rows]) else rows
    for _, held in GroupKFold(min(_FOLDS, len(set(groups)))).split(rows, groups=groups):
        yield np.isin(np.arange(len(training)), rows[held])


def _hiding(training: Tasks, held: Bools) -> Tasks:
    return replace(training, label=np.where(held, UNLABELLED, training.label))


def _some_blocks(tasks: Tasks, among: Bools) -> Ints:
    """Runs of consecutive tasks that have labels in them, spread evenly, in file order."""
    rows = tasks.ordered("time")
    rows = rows[among[rows]]
    block = np.arange(len(rows)) // _BLOCK
    labelled = np.unique(block[tasks.label[rows] != UNLABELLED])
    picked = np.linspace(0, len(labelled) - 1, _FOLD_TASKS // _BLOCK).round().astype(int)
    return np.sort(rows[np.isin(block, labelled[picked])])


def _orders(training: Tasks, dated: bool) -> tuple[Order, ...]:
    if not dated:
        return ("file",)
    alike = np.array_equal(training.ordered("time"), training.ordered("file"))
    return ("time",) if alike else ("time", "file")


def _variants(
    kind: PhaseSettings, orders: tuple[Order, ...], search: PhaseSearch
) -> Iterator[PhaseSettings]:
    given = search.transition_weight
    for weight in _WEIGHTS[kind.model] if given is None else (given,):
        for order in orders if weight or search.threshold else orders[:1]:
            yield replace(kind, transition_weight=weight, order=order)


def _trial(
    folds: list[_Fold], kind: int, settings: PhaseSettings, truth: Ints, threshold: float | None
) -> PhaseTrial:
    def decode(fold: _Fold) -> Decoding:
        emissions = fold.model.emissions(fold.scores[kind], settings)
        return fold.model.decode(fold.tasks, emissions, settings)

    decoded = [(fold, decode(fold)) for fold in folds]

    def hits(threshold: float) -> Floats:
        held = replace(settings, threshold=threshold)
        paths = [found.held_back(fold.tasks, held)[fold.scored] for fold, found in decoded]
        return (np.concatenate(paths) == truth).astype(float)

    if threshold is None:
        threshold = _threshold(hits) if settings.transition_weight else 0.0
    beliefs = np.concatenate([found.beliefs[fold.scored] for fold, found in decoded])
    sharpness = _calibration(np.log(np.maximum(beliefs, 1e-200)), truth, (0.02, 1.0))
    errors = sharpened(beliefs, sharpness) - np.eye(beliefs.shape[1])[truth]
    settings = replace(settings, threshold=threshold, sharpness=sharpness)
    return PhaseTrial(settings, float(hits(threshold).mean()), float((errors**2).sum(1).mean()))


def _threshold(hits: Callable[[float], Floats]) -> float:
    """The threshold that gains most, if it gains by more than two standard errors."""
    without, sure_gains = hits(0.0), {0.0: 0.0}
    for threshold in _THRESHOLDS:
        gains = hits(threshold) - without
        sure_gains[threshold] = gains.sum() - 2 * np.linalg.norm(gains)
    return max(sure_gains, key=sure_gains.__getitem__)


def _calibration(scores: Floats, truth: Ints, bounds: tuple[float, float]) -> float:
    """The factor under which the softmax of `scores` gives the truth its greatest likelihood."""
    doubt = 1 / (len(truth) + 2)  # a clean record on few tasks is no proof of certainty

    def loss(factor: float) -> float:
        logs = log_softmax(factor * scores, axis=1)
        return -(1 - doubt) * logs[np.arange(len(truth)), truth].mean() - doubt * logs.mean()

    return float(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.01}).x)
