"""A phase model: emissions from a task's name, joined by a chain over its unit's tasks."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from eml.predictors.arrays import Floats, Ints
from eml.summary.chain import Chain, decode_mixture, held_back, learn_chain, stacked
from eml.summary.emissions import bayes_emissions, classifier_margins
from eml.summary.namesakes import Namesakes
from eml.summary.tasks import UNLABELLED, Order, Tasks
from eml.summary.text import Vocabulary

Kind = Literal["classifier", "hmm"]

_NAMESAKE_WEIGHT = 5.0  # of a task's surroundings, in margins
_PERIODS = 5  # into which a unit is cut to see when each phase comes
_MIXED_UNITS = 5  # the largest training units each get a model in the HMM's mixture


@dataclass(frozen=True)
class PhaseSettings:
    model: Kind
    timed: bool = False  # whether the classifier sees a task's place in time
    balanced: bool = False  # whether it makes up for phases that have few examples
    surroundings: bool = False  # whether they tell apart one name under several phases
    order: Order = "time"
    transition_weight: float = 0.0
    threshold: float = 0.0
    scale: float = 1.0  # turns the classifier's margins into log probabilities
    sharpness: float = 1.0  # the power of the posteriors that makes them honest confidences

    def __str__(self) -> str:
        text = "hidden Markov model on words and word pairs"
        if self.model == "classifier":
            text = "classifier on character n-grams and words" + " and place in time" * self.timed
            text = "balanced " * self.balanced + text + " and surroundings" * self.surroundings
        if not self.transition_weight:
            return f"{text}, each task by itself"
        text += f", transitions in {self.order} order at weight {self.transition_weight:g}"
        return text + f", threshold {self.threshold:g}" * bool(self.threshold)


class Decoding(NamedTuple):
    beliefs: Floats  # (tasks, phases)
    path: Ints
    evidence: float  # the log of the weight of all paths

    def held_back(self, tasks: Tasks, settings: PhaseSettings) -> Ints:
        path = self.path.copy()
        for rows in tasks.sequences(settings.order):
            path[rows] = held_back(path[rows], self.beliefs[rows], settings.threshold)
        return path


def sharpened(beliefs: Floats, power: float) -> Floats:
    return softmax(power * np.log(np.maximum(beliefs, 1e-200)), axis=1)


class PhaseModel:
    """What one set of labelled tasks teaches. `most` caps the examples of names."""

    def __init__(self, training: Tasks, phases: pd.Index, most: int) -> None:
        self._training, self._phases = training, len(phases)
        self._prior = training.prior(len(phases))
        examples = training.examples(most)
        units, sizes = np.unique(examples.unit, return_counts=True)
        largest = units[np.argsort(-sizes, kind="stable")]
        self._units = largest[: _MIXED_UNITS if len(units) > 1 else 0]
        self._namesakes = Namesakes(examples.words, examples.label, examples.surroundings)
        self._examples = examples.joined(Tasks.named(phases))
        self._vocabulary = Vocabulary(self._examples)
        self._seen = self._vocabulary.terms(self._examples)

    def scores(self, tasks: Tasks, kinds: list[PhaseSettings]) -> list[Floats]:
        """For each kind, (tasks, models, phases): log likelihoods or margins."""
        known, terms = (self._examples, self._seen), self._vocabulary.terms(tasks)

        shortfalls = self._namesakes.shortfalls(tasks.words, tasks.surroundings, self._phases)

        @cache
        def margins(timed: bool, balanced: bool) -> Floats:
            return classifier_margins(*known, tasks, terms, timed, balanced)

        def of(kind: PhaseSettings) -> Floats:
            if kind.model == "hmm":
                return bayes_emissions(*known, terms, self._phases, self._units)
            penalty = _NAMESAKE_WEIGHT * kind.surroundings * shortfalls
            return (margins(kind.timed, kind.balanced) - penalty)[:, None]

        return [of(kind) for kind in kinds]

    def emissions(self, scores: Floats, settings: PhaseSettings) -> Floats:
        if settings.model == "hmm":
            return scores
        # By Bayes' rule, P(phase | name) / P(phase) is P(name | phase) up to a constant.
        return log_softmax(settings.scale * scores, axis=-1) - np.log(self._prior)

    def decode(self, tasks: Tasks, emissions: Floats, settings: PhaseSettings) -> Decoding:
        if not settings.transition_weight and emissions.shape[1] == 1:
            joint = emissions[:, 0] + np.log(self._prior)
            evidence = np.logaddexp.reduce(joint, axis=1).sum()
            return Decoding(softmax(joint, axis=1), joint.argmax(1), evidence)
        chains = self._chains(settings.order, emissions.shape[1])
        chains = chains.weighted(settings.transition_weight, self._prior)
        beliefs, path = np.empty((len(tasks), self._phases)), np.empty(len(tasks), np.int64)
        evidence = 0.0
        for rows in tasks.sequences(settings.order):
            beliefs[rows], path[rows], weight = decode_mixture(emissions[rows], chains)
            evidence += weight
        return Decoding(beliefs, path, evidence)

    def time_densities(self, tasks: Tasks) -> Floats:
        """(tasks, phases): how often a phase came at the task's place in its unit; 1 is chance."""
        known = self._training[self._training.label != UNLABELLED]
        counts = np.ones((_PERIODS, self._phases))
        np.add.at(counts, ((known.place * _PERIODS).astype(int), known.label), 1)
        return (counts / counts.mean(axis=0))[(tasks.place * _PERIODS).astype(int)]

    def _chains(self, order: Order, models: int) -> Chain:
        pooled = learn_chain(self._training, order, self._phases)
        units = (self._training[self._training.unit == unit] for unit in self._units[: models - 1])
        return stacked([pooled, *(learn_chain(u, order, self._phases, pooled) for u in units)])
