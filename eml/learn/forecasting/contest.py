"""Learners compete to predict the logarithm of the duration of configurations that are held out."""

from dataclasses import dataclass, field

import numpy as np

from eml.anytime import Budget
from eml.learn.forecasting.dataset import Dataset
from eml.learn.forecasting.learners import Examples, Learner
from eml.learn.forecasting.recurring import OwnRuns
from eml.learn.forecasting.scores import point_scores
from eml.learn.splits import Splits
from eml.predictors import Stage, evaluate
from eml.predictors.arrays import Floats, Ints

_CONTEST_ROWS = 20_000
_OUTRUN = 1.3  # an entrant whose error is this many times the least leaves the contest


@dataclass
class Entrant:
    kind: str
    learner: Learner
    models: list[tuple[Stage, ...]] = field(default_factory=list)  # one for each fold so far
    predicted: Floats = field(default_factory=lambda: np.empty(0))
    seconds: float = 0.0  # that its last fold took

    def predict_fold(self, examples: Examples, x: Floats) -> None:
        clock = Budget()
        self.models.append(self.learner(examples))
        self.predicted = np.append(self.predicted, np.exp(evaluate(self.models[-1], x)))
        self.seconds = clock.elapsed

    def loss(self, actual: Floats) -> float:
        """Relative error, once for each job and once for each unit of time."""
        per_job = float(np.abs(np.log(self.predicted / actual)).mean())
        return per_job + point_scores(actual, self.predicted)["wmape"]


def examples_of(data: Dataset, rows: Ints) -> Examples:
    """The repeats of a configuration count as one example.

    Their median forecasts their own next run, but their mean is the smoother guide to other
    configurations.
    """
    own, features = OwnRuns.of(data, rows), data.features(rows)
    taught = ~own.is_zero | own.is_zero.all()
    x = data.matrix(features, own.first[taught], training=True)
    y = own.median if data.recurs else own.mean
    return Examples(features, x, y[taught].clip(np.log(data.least_learned)))


def fold_examples(data: Dataset, train: Ints) -> Examples:
    return examples_of(data, np.random.default_rng(0).permutation(train)[:_CONTEST_ROWS])


def contest(
    data: Dataset, splits: Splits, settings: list[tuple[str, Learner]], budget: Budget
) -> tuple[Entrant, bool]:
    """The entrant with the least held-out error. Those that fall far behind skip later folds.

    The flag says that the contest was cut short, to end within the budget.
    """
    entrants, actual = [Entrant(*setting) for setting in settings], np.empty(0)
    cut_short = False
    for fold, (train, test) in enumerate(splits):
        actual = np.append(actual, data.y[test].clip(data.least_learned))
        examples = fold_examples(data, train)
        x = data.matrix(examples.features, test)
        for count, entrant in enumerate(entrants, 1):
            entrant.predict_fold(examples, x)
            # The winner still has its later folds, its fit to all runs and its spread to do.
            needed = (len(splits) - fold + 3) * max(rival.seconds for rival in entrants)
            if count < len(entrants) and needed > budget.left:
                entrants, cut_short = entrants[:count], True
                break
        entrants.sort(key=lambda entrant: entrant.loss(actual))
        margin = _OUTRUN + 10 / len(np.unique(actual))  # few runs are weak evidence
        limit = margin * entrants[0].loss(actual)
        entrants = [entrant for entrant in entrants if entrant.loss(actual) <= limit]
    return entrants[0], cut_short
