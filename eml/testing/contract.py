"""What an embedding must do. Each check takes a new driver, and passes `options` to `eml.embed`.

One feasible solve would miss an encoding that is too loose. So the inputs are pinned, and the
output is both minimised and maximised: both must be the prediction.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from eml.embedding.embed import embed
from eml.embedding.embedding import Embedding
from eml.embedding.solve import solve
from eml.hosts.watch import unreviewed
from eml.predictors import Predictor
from eml.testing.drivers import Driver

_SLACK = 2e-5  # what a solver's tolerances explain, in outputs of a size near 1


class ContractError(AssertionError):
    """An embedding does not equal its model."""


class Ranges(NamedTuple):
    lower: Any
    upper: Any
    integer: Sequence[int] = ()


CUBE = Ranges((-2, -2, -2), (2, 2, 2), (2,))  # for the models of `eml.testing.models`
GRID = CUBE._replace(integer=(0, 1, 2))


@unreviewed()
def check_pinned(
    driver: Driver,
    model: Any,
    points: Any,
    ranges: Ranges = CUBE,
    predict: Callable[[Any], Any] | None = None,
    **options: Any,
) -> Embedding:
    """At each of the points, the last output can take its prediction and nothing else."""
    rows = [driver.variables(*ranges) for _ in points]
    embedding = embed(driver.model, model, rows, **options)
    for row, point in zip(rows, points, strict=True):
        for variable, value in zip(row, point, strict=True):
            driver.pin(variable, value)
    outputs = [embedding.outputs[i, -1] for i in range(len(rows))]
    for sense in "min", "max":
        if driver.optimise(sum(outputs[1:], outputs[0]), sense) is None:
            raise ContractError("Too tight: with the inputs pinned, there is no solution.")
        x, claims = np.array([driver.read(row) for row in rows]), driver.read(outputs)
        truth = np.reshape((predict or embedding.predictor.predict)(x), (len(rows), -1))[:, -1]
        worst = np.abs(claims - truth).argmax()
        size = max(np.abs(truth).max(), 1) if predict else 1
        if not abs(claims - truth)[worst] <= embedding.error_bound + _SLACK * size:
            raise ContractError(
                f"Too loose: at the inputs {x[worst].tolist()} the output can be "
                f"{claims[worst]:.8g}, but the model predicts {truth[worst]:.8g}."
            )
        _require_agreement(embedding, driver)
    return embedding


@unreviewed()
def check_optimum(driver: Driver, model: Predictor, sense: str, **options: Any) -> Embedding:
    """Over whole-numbered inputs, the first output's optimum is the one that enumeration finds."""
    embedding = embed(driver.model, model, driver.variables(*GRID), **options)
    _require_optimum(embedding, driver.optimise(embedding.outputs[0], sense), sense)
    _require_agreement(embedding, driver)
    return embedding


@unreviewed()
def check_batch(driver: Driver, model: Predictor, **options: Any) -> Embedding:
    """Rows may mix variables, expressions and constants."""

    def rows(a: Any, b: Any, n: Any, m: Any) -> list[list[Any]]:
        return [[a, b, 1], [0.3, -1.2, 2], [0.5, n, m], [a, 0.25, n - m], [n, n * 0.5, 2 * m - 1]]

    x = driver.variables([-2, -1, -2, 0], [2, 1, 2, 1], integer=[2, 3])
    embedding = embed(driver.model, model, rows(*x), **options)
    total = driver.optimise(sum(embedding.outputs[1:, 0], embedding.outputs[0, 0]), "max")
    if total is None:
        raise ContractError("Too tight: a batch of free and constant rows has no solution.")
    truth = model.predict(rows(*driver.read(x))).reshape(5, -1)[:, 0].sum()
    if not abs(total - truth) <= 5 * embedding.error_bound + _SLACK / 2:
        raise ContractError(f"A batch's outputs add up to {total:.8g}, rather than {truth:.8g}.")
    _require_agreement(embedding, driver)
    return embedding


@unreviewed()
def check_solving(driver: Driver, model: Predictor, sense: str, **options: Any) -> None:
    """`eml.solve` reads the model back and leaves its solution there, and `remove` frees it."""
    x = driver.variables(*GRID)
    embedding = embed(driver.model, model, x, **options)
    output = embedding.outputs[0]
    driver.optimise(output + 1, "max" if sense == "min" else "min")
    driver.add(x[0] + 2 * x[1] + 1 == 2)
    driver.set_objective(output + 1, sense)
    found = solve(driver.model, gap=1e-7)
    driver.solver = found.solver
    if not found.ok:
        raise ContractError(f"eml.solve gives {found!r} on a model that has solutions.")
    if not np.isclose(driver.read(x) @ [1, 2, 0], 1):
        raise ContractError("Too loose: the solution of eml.solve breaks one of the user's rows.")
    for value in found.value - 1, driver.value(output):
        _require_optimum(embedding, value, sense, lambda z: z[:, 0] + 2 * z[:, 1] == 1)
    embedding.remove()
    driver.add(output <= 1000)
    if not np.isclose(driver.optimise(output, "max") or 0.0, 1000):
        raise ContractError("After remove(), an output is still tied to the model.")


def _require_optimum(
    embedding: Embedding, value: float | None, sense: str, allowed: Any = None
) -> None:
    points = np.array(list(product(range(-2, 3), repeat=3)), float)
    points = points[allowed(points)] if allowed else points
    outputs = embedding.predictor.predict(points).reshape(len(points), -1)[:, 0]
    sign, best = (1, outputs.max()) if sense == "max" else (-1, outputs.min())
    gain = -np.inf if value is None else sign * (value - best)
    if not abs(gain) <= embedding.error_bound + _SLACK:
        raise ContractError(
            f"Too {'loose' if gain > 0 else 'tight'}: the solver's {sense}imum is {value}, but "
            f"enumeration finds {best:.8g}."
        )


def _require_agreement(embedding: Embedding, driver: Driver) -> None:
    if not (report := embedding.check(driver.solver)):
        raise ContractError(f"The embedding's own check fails: {report!r}.")
