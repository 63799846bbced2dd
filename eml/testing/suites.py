"""The contract on many seeded models, in one call for each kind of plug-in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from eml.embedding.choice import RELU, TREES
from eml.errors import EmlError
from eml.predictors import Box, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.testing import contract, models
from eml.testing.contract import ContractError, Ranges
from eml.testing.drivers import Driver, HighsDriver
from eml.testing.models import ENSEMBLES, NETWORKS

_TOLERANCE = 1e-3  # of smooth curves
_BESIDE = 1e-3  # a threshold, but well clear of its margin


def check_encoding(
    name: str, driver: Callable[[], Driver] = HighsDriver, *, seeds: int = 2
) -> None:
    """Raise a `ContractError` if a ReLU or tree encoding is too loose or too tight."""
    kinds = [*(NETWORKS if name in RELU else ()), *(ENSEMBLES if name in TREES else ())]
    if not kinds:
        raise EmlError(f"There is no ReLU or tree encoding {name!r}. Register it first.")
    for kind, seed in product(kinds, _seeds(seeds)):
        with _model(kind, seed) as model:
            contract.check_pinned(driver(), model, _points(seed, 16), encoding=name)
            for sense in "min", "max":
                contract.check_optimum(driver(), model, sense, encoding=name)


def check_host(driver: Callable[[], Driver], *, seeds: int = 1) -> None:
    """Raise a `ContractError` if a MILP host fails, with its own solver or with `eml.solve`."""
    kinds = "relu", "network_label", "one_hot_trees", "linear", "linear_leaves", "tanh"
    for (turn, kind), seed in product(enumerate(kinds), _seeds(seeds)):
        sense = ("min", "max")[(turn + seed) % 2]
        with _model(kind, seed) as model:
            points = _points(seed, 0)[turn : turn + 1]
            contract.check_pinned(driver(), model, points, tolerance=_TOLERANCE)
            contract.check_optimum(driver(), model, sense, tolerance=_TOLERANCE)
            if turn in (0, 2):
                contract.check_batch(driver(), model)
                contract.check_solving(driver(), model, sense, encoding=["bigm", "thresholds"])


def check_reader(
    model: Any,
    predict: Callable[[Floats], Any],
    lower: Any,
    upper: Any,
    integer: Sequence[int] = (),
    *,
    points: int = 10,
) -> None:
    """Raise a `ContractError` if a model, embedded within these bounds, differs from `predict`."""
    predictor = read(model)
    box = Box.over(predictor.features, lower, upper, integer)
    many = box.sample(1000, np.random.default_rng(0))
    ours, theirs = (np.reshape(f(many), (len(many), -1)) for f in (predictor.predict, predict))
    slack = max(1e-9, 100 * predictor.precision) * np.abs(theirs).max()
    if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= slack:
        worst = np.abs(ours[:, -1] - theirs[:, -1]).argmax()
        raise ContractError(
            f"At the inputs {many[worst].tolist()}, the model was read to predict "
            f"{ours[worst].tolist()}, but it predicts {theirs[worst].tolist()}."
        )
    ranges = Ranges(box.lower, box.upper, np.flatnonzero(box.integer).tolist())
    for point in many[:points]:
        contract.check_pinned(HighsDriver(), predictor, [point], ranges, predict)


def _seeds(count: int) -> range:
    if count < 1:
        raise EmlError(f"`seeds` must be at least 1, not {count!r}.")
    return range(count)


@contextmanager
def _model(kind: str, seed: int) -> Iterator[Predictor]:
    try:
        yield models.model(kind, seed)
    except ContractError as error:
        raise ContractError(f"{error} The model is {kind!r}, with seed {seed}.") from None


def _points(seed: int, count: int) -> Floats:
    """The corners, where bounds are reached; points on and beside thresholds; and any others."""
    rng = np.random.default_rng(seed)
    near = rng.integers(-6, 7, (count, 3)) / 4 + _BESIDE * rng.integers(-1, 2, (count, 3))
    points = np.vstack([list(product((-2, 2), repeat=3)), near, rng.uniform(-2, 2, (count, 3))])
    points[:, 2] = np.round(points[:, 2])
    return points
