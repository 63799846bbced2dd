"""Give each task of a plan a phase and a confidence."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.summary.model import Decoding, PhaseModel, Settings, sharpened
from eml.summary.selection import Search, Trial, cross_validate, has_units
from eml.summary.tasks import UNLABELLED, Tasks

MOST_PHASES = 250
_EXAMPLES = 10_000  # names that the final model learns from
_CORRECTION_WEIGHT = 5.0
_UNITS_FOR_ERA = 3  # with fewer, a place in one plan says nothing of a place in the other


class Validation(NamedTuple):
    """How the settings were chosen."""

    settings: Settings
    accuracy: float  # on held-out training tasks
    held_out: str  # "units", or "names" where there is one training unit
    trials: pd.DataFrame


def label_tasks(
    plan: pd.DataFrame, training: pd.DataFrame, known: pd.Series, search: Search
) -> tuple[pd.DataFrame, Validation]:
    """`phase, confidence, alternative` for each task of the plan.

    Both tables have `name`, `unit` and `start`, and `training` has `phase`. The `known` phases of
    some of the plan's tasks are kept, and learned from.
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
    trial, decoding = _decode(PhaseModel(taught, phases, _EXAMPLES), tasks, trials)

    rows, path = np.arange(len(tasks)), decoding.held_back(tasks, trial.settings)
    beliefs = sharpened(decoding.beliefs, trial.settings.sharpness)
    confidence = np.where(known.isna(), beliefs[rows, path].round(3), 1.0)
    beliefs[rows, path] = -1.0
    alternative = phases[beliefs.argmax(1)].where(known.isna())
    table = {"phase": phases[path], "confidence": confidence, "alternative": alternative}
    tried = pd.DataFrame(
        asdict(t.settings) | {"accuracy": t.accuracy, "brier": t.brier} for t in trials
    ).drop(columns=["scale", "sharpness"])
    return pd.DataFrame(table, plan.index), Validation(*trial[:2], held_out, tried)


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


def _decode(model: PhaseModel, tasks: Tasks, trials: list[Trial]) -> tuple[Trial, Decoding]:
    """By the best trial, unless it relies on an order of rows that this plan does not share.

    People sort a training file by phase to label it, which makes its order look telling.
    """
    best = trials[0].settings
    emissions = _emissions(model, tasks, best)
    decoding = model.decode(tasks, emissions, best)
    others = [t for t in trials if t.settings.order == "time" or not t.settings.transition_weight]
    if trials[0] in others or not others:
        return trials[0], decoding
    unordered = model.decode(tasks, emissions, replace(best, transition_weight=0.0))
    if decoding.evidence >= unordered.evidence:
        return trials[0], decoding
    return _decode(model, tasks, others)


def _emissions(model: PhaseModel, tasks: Tasks, settings: Settings) -> Floats:
    emissions = model.emissions(model.scores(tasks, [settings])[0], settings)
    label = tasks.label[:, None, None]
    possible = (label == UNLABELLED) | (label == np.arange(emissions.shape[-1]))
    return np.where(possible, emissions, -np.inf)
