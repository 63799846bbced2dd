"""Give each task of a plan a phase and a confidence."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.summary.model import Decoding, PhaseModel, PhaseSettings, sharpened
from eml.summary.selection import PhaseSearch, PhaseTrial, cross_validate, has_units
from eml.summary.tasks import UNLABELLED, Order, Tasks

MOST_PHASES = 250
_EXAMPLES = 10_000  # names that the final model learns from
_CORRECTION_WEIGHT = 5.0
_PROBED = 2000  # tasks on which the dates are tested
_STANDARD_ERRORS = 4  # by which they must fail
_UNITS_FOR_ERA = 3  # with fewer, a place in one plan says nothing of a place in the other


class Validation(NamedTuple):
    """How the settings were chosen."""

    settings: PhaseSettings
    accuracy: float  # on held-out training tasks
    held_out: str  # "units", or "names" where there is one training unit
    trials: pd.DataFrame
    dates_differ: bool  # whether the phases lie otherwise in time than in the training plan


def label_tasks(
    plan: pd.DataFrame, training: pd.DataFrame, known: pd.Series, search: PhaseSearch
) -> tuple[pd.DataFrame, Validation]:
    """`phase, confidence, alternative` for each task of the plan.

    Both tables have `name`, `unit`, `start` and `surroundings`, and `training` has `phase`. The
    `known` phases of some of the plan's tasks are kept, and learned from.
    """
    _check_labels(training["phase"])
    phases = pd.Index(pd.concat([training["phase"], known]).dropna().unique())
    taught = Tasks.of(training, phases.get_indexer(training["phase"]))
    tasks = Tasks.of(plan, phases.get_indexer(known))
    if min(taught.unit.max(), tasks.unit.max()) + 1 < _UNITS_FOR_ERA:
        taught, tasks = (replace(one, era=one.place) for one in (taught, tasks))
    trials = cross_validate(taught, phases, search)
    held_out = "units" if has_units(taught) else "names"
    if known.notna().any():
        taught = taught.joined(replace(tasks, weight=_CORRECTION_WEIGHT * tasks.weight))
    model = PhaseModel(taught, phases, _EXAMPLES)
    dates_differ = search.dated and _dates_differ(model, tasks, trials)
    usable = [t for t in trials if not (dates_differ and t.settings.timed)]
    trial, decoding = _decode(model, tasks, usable, {"file", "time"} if dates_differ else {"file"})

    rows, path = np.arange(len(tasks)), decoding.held_back(tasks, trial.settings)
    beliefs = sharpened(decoding.beliefs, trial.settings.sharpness)
    confidence = np.where(known.isna(), beliefs[rows, path].round(3), 1.0)
    beliefs[rows, path] = -1.0
    alternative = phases[beliefs.argmax(1)].where(known.isna())
    table = {"phase": phases[path], "confidence": confidence, "alternative": alternative}
    tried = pd.DataFrame(
        asdict(t.settings) | {"accuracy": t.accuracy, "brier": t.brier} for t in trials
    ).drop(columns=["scale", "sharpness"])
    validation = Validation(
        settings=trial.settings,
        accuracy=trial.accuracy,
        held_out=held_out,
        trials=tried,
        dates_differ=dates_differ,
    )
    return pd.DataFrame(table, plan.index), validation


def _check_labels(labels: pd.Series) -> None:
    distinct = labels.dropna().unique()
    if len(distinct) < 2:
        found = f"only one label, {distinct[0]!r}" if len(distinct) else "no labels"
        raise EmlError(
            f"The training plan has {found}. Label tasks of at least two phases, "
            "or choose another --label."
        )
    if len(distinct) > MOST_PHASES:
        raise EmlError(
            f"The training plan has {len(distinct):,} different labels, and the limit is "
            f"{MOST_PHASES}. Choose a coarser --label, such as a higher WBS level."
        )


def _dates_differ(model: PhaseModel, tasks: Tasks, trials: list[PhaseTrial]) -> bool:
    """Whether the training plan's times of each phase fit this plan clearly worse than chance.

    One floor in training against thirty in the plan, with no unit named, is such a case.
    """
    if not (trials[0].settings.timed or _follows(trials[0], {"time"})):
        return False
    untimed = (trial.settings for trial in trials if not trial.settings.timed)
    by_name = min(untimed, key=lambda settings: settings.transition_weight)
    by_name, some = replace(by_name, transition_weight=0.0), tasks[:: 1 + len(tasks) // _PROBED]
    beliefs = model.decode(some, _emissions(model, some, by_name), by_name).beliefs
    gains = np.log((sharpened(beliefs, by_name.sharpness) * model.time_densities(some)).sum(1))
    return bool(gains.sum() < -_STANDARD_ERRORS * np.linalg.norm(gains))


def _decode(
    model: PhaseModel, tasks: Tasks, trials: list[PhaseTrial], doubted: set[Order]
) -> tuple[PhaseTrial, Decoding]:
    """By the best trial, unless it follows a `doubted` order that does not fit this plan.

    People sort a training file by phase to label it, which makes its order look telling.
    """
    best = trials[0].settings
    emissions = _emissions(model, tasks, best)
    decoding = model.decode(tasks, emissions, best)
    others = [trial for trial in trials if not _follows(trial, {best.order})]
    if not (others and _follows(trials[0], doubted)):
        return trials[0], decoding
    unordered = model.decode(tasks, emissions, replace(best, transition_weight=0.0))
    if decoding.evidence >= unordered.evidence:
        return trials[0], decoding
    return _decode(model, tasks, others, doubted)


def _follows(trial: PhaseTrial, orders: set[Order]) -> bool:
    return trial.settings.transition_weight > 0 and trial.settings.order in orders


def _emissions(model: PhaseModel, tasks: Tasks, settings: PhaseSettings) -> Floats:
    emissions = model.emissions(model.scores(tasks, [settings])[0], settings)
    label = tasks.label[:, None, None]
    possible = (label == UNLABELLED) | (label == np.arange(emissions.shape[-1]))
    return np.where(possible, emissions, -np.inf)
