import numpy as np
import pytest

from eml.anytime import Kernels
from eml.errors import UnsupportedError
from eml.predictors import (
    LEAF,
    Activation,
    Affine,
    Argmax,
    Curve,
    Impute,
    OneHot,
    Product,
    Softmax,
    Trees,
    WeightedMedian,
    compiled,
    evaluate,
)
from eml.predictors.compiled import program_of, run_model

WIDTH = len(Curve)


def run_row(program, model, values):
    return run_model(program, model, values)


def rehearse(kernels):
    program = program_of([[Softmax(1)]])
    kernels.run_row(program, 0, program.workspace())


def random_trees(rng, outputs, linear):
    """Three full trees of depth two."""
    place, first = np.tile(np.arange(7), 3), np.repeat(7 * np.arange(3), 7)
    slopes = rng.normal(size=(21, outputs, WIDTH)) * (rng.random((21, outputs, WIDTH)) < 0.2)
    return Trees(
        n_inputs=WIDTH,
        roots=first[::7],
        feature=np.where(place < 3, rng.integers(WIDTH, size=21), LEAF),
        threshold=rng.integers(-1, 2, 21),
        left=first + 2 * place + 1,
        right=first + 2 * place + 2,
        missing_left=rng.random(21) < 0.5,
        tie_left=np.ones(21, bool),
        value=rng.normal(size=(21, outputs)),
        base=rng.normal(size=outputs),
        slopes=slopes if linear else None,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", ["interpreted", "compiled"])
def test_every_stage_agrees_with_evaluate(form):
    options = {"fastmath": True}  # which must not reach the helpers
    kernels = Kernels("", [run_row], compiled.HELPERS, rehearse, options)
    run = (kernels.interpreted if form == "interpreted" else kernels.compile()).run_row
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(WIDTH, WIDTH)) * (rng.random((WIDTH, WIDTH)) < 0.4)
    affine, impute = Affine(weights, rng.normal(size=WIDTH)), Impute(rng.normal(size=WIDTH))
    models = [
        [],
        [affine],
        [Affine(weights[:2], affine.bias[:2])],
        [Activation(list(Curve))],
        [Product(WIDTH, [0, 1, 2], [3, 1, -1])],
        [OneHot(WIDTH, [0, 0, 3, 1], [1, 2, np.nan, 0])],
        [WeightedMedian(np.full(WIDTH, 0.1))],
        [WeightedMedian(rng.random(WIDTH))],
        [Softmax(WIDTH)],
        [Argmax(np.arange(WIDTH) + 10)],
        *([random_trees(rng, outputs, linear)] for outputs in (1, 3) for linear in (False, True)),
        [impute, affine, Activation.of(Curve.TANH, WIDTH), random_trees(rng, 2, True), Softmax(2)],
        [affine],
    ]
    x = rng.integers(-2, 3, (200, WIDTH)) * rng.choice([1, 1, 1, 0.37, 1e-9, 500], (200, WIDTH))
    x[100:][rng.random((100, WIDTH)) < 0.1] = np.nan
    program = program_of(models)
    values = program.workspace()
    for model, stages in enumerate(models):
        for row, expected in zip(x, evaluate(stages, x), strict=True):
            values[0, :WIDTH] = row
            first = run(program, model, values)
            found = [first, *values[0, 1 : len(expected)]]
            assert found == pytest.approx(list(expected), rel=1e-11, abs=1e-300, nan_ok=True)


def test_an_unknown_stage_is_refused():
    with pytest.raises(UnsupportedError, match="object stage"):
        program_of([[object()]])
