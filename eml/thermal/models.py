"""One core's model, checked and seen through the four inputs that dispatch gives it."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eml.errors import EmlError
from eml.predictors import Affine, Classifier, Impute, Predictor, Stage, evaluate
from eml.predictors.arrays import Floats
from eml.readers import read

INPUTS = ("mean_cpi", "min_cpi", "neighbour_cpi", "other_cpi")
# How a name gives away an input. "neighbour_mean" is the neighbours', so the order matters.
_WORDS = {2: "neigh|nbr", 3: "other|rest", 1: "min|least|low", 0: "mean|av|own"}


@dataclass(frozen=True, eq=False)
class CoreModel:
    """A regressor of efficiency, or a classifier whose class 1 means "efficient".

    Its score is the efficiency, or the margin by which class 1 wins.
    """

    predictor: Predictor
    order: list[int]  # which of INPUTS each of the predictor's own inputs is

    @classmethod
    def of(cls, model: Any) -> "CoreModel":
        predictor = read(model, len(INPUTS))
        needed = f"It must take {len(INPUTS)}: {', '.join(INPUTS)}."
        if predictor.n_inputs != len(INPUTS):
            raise EmlError(f"The model takes {predictor.n_inputs} inputs. {needed}")
        if not predictor.classifier and predictor.n_outputs != 1:
            raise EmlError(f"The model has {predictor.n_outputs} outputs. Give it one: efficiency.")
        order = _order(predictor.feature_names)
        if sorted(order) != [0, 1, 2, 3] or any(f.labels for f in predictor.features):
            raise EmlError(f"The model's inputs are {', '.join(predictor.feature_names)}. {needed}")
        return cls(_two_classes(predictor) if predictor.classifier else predictor, order)

    @property
    def classifies(self) -> bool:
        return self.predictor.classifier is not None

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """From the predictor's encoded inputs to the score."""
        stages, classifier = self.predictor.stages_for("value"), self.predictor.classifier
        if classifier:
            stages = (*stages, *classifier.scores, Affine(np.array([[-1.0, 1.0]]), np.zeros(1)))
        return tuple(stage for stage in stages if not isinstance(stage, Impute))

    def score(self, inputs: Floats) -> Floats:
        """One score for each row of INPUTS."""
        x = inputs[:, self.order]
        encoded = self.predictor.encode(x) if self.predictor.prelude else x
        return evaluate(self.stages, encoded)[:, 0]


def _two_classes(predictor: Predictor) -> Predictor:
    """A classifier of inefficient and efficient cores, even if it only ever saw one of them."""
    classes = predictor.classifier.classes if predictor.classifier else ()
    if classes not in ((0, 1), (-1, 1), (0,), (1,)):
        raise EmlError(
            f"The model's classes are {', '.join(map(str, classes[:5]))}. "
            "Train it on 1 (or True) for an efficient core and 0 for the rest."
        )
    if len(classes) == 2:
        return predictor
    constant = Affine(np.zeros((2, len(INPUTS))), np.eye(2)[int(classes[0])])
    return Predictor(predictor.features, (constant,), Classifier((0, 1), (), ()))


def _order(names: list[str]) -> list[int]:
    """Numbered inputs are taken in order, and named ones by their names."""
    if all(re.fullmatch(r"\D*\d+\]?", name) for name in names):
        return list(range(len(names)))
    return [
        next((j for j, words in _WORDS.items() if re.search(words, name.casefold())), -1)
        for name in names
    ]
