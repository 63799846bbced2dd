"""Models as flat arrays, and the kernel that evaluates one row, for searches to call in theirs.

Build a `Program` with `program_of`, and list `HELPERS` among the helpers of the calling kernels.
Nothing is allocated: each thread works in an array of its own, from `Program.workspace`.
Indices are cast to unsigned in the inner loops, which spares numba's test for negative ones.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors.arrays import Floats, Ints
from eml.predictors.curves import GELU_CUBIC, GELU_GAIN, Curve
from eml.predictors.stages import (
    Activation,
    Affine,
    Argmax,
    Impute,
    OneHot,
    Product,
    Softmax,
    Stage,
    WeightedMedian,
)
from eml.predictors.trees import LEAF, Trees

AFFINE, ACTIVATION, TREES, LINEAR_TREES, ONE_HOT, IMPUTE, MEDIAN, SOFTMAX, ARGMAX = range(9)
PRODUCT = 9
IDENTITY, RELU, TANH, SIGMOID, SOFTPLUS, EXP, LOG, SIGNED_SQUARE = map(int, list(Curve)[:8])
SQUARE, SQRT, RSQRT, SILU, GELU, GELU_TANH, MATERN_3, MATERN_5 = map(int, list(Curve)[8:])
_NARROW = 6  # outputs, up to which a vectorised loop costs more to enter than it saves
_LINKS = 4  # of a node: its feature, and its child for a low, a high and a missing value


class Program(NamedTuple):
    """Several models. Each step is one stage, whose numbers lie in `reals` and `wholes`."""

    span: Ints  # (models, 2): each model's first step, and the one after its last
    steps: Ints  # (steps, 5): kind, inputs, outputs, first real, first whole number
    reals: Floats
    wholes: Ints

    def workspace(self, n_inputs: int = 1) -> Floats:
        """The `values` for `run_model`."""
        return np.zeros((2, self.steps[:, 1:3].max(initial=n_inputs)))


def program_of(models: Sequence[Sequence[Stage]]) -> Program:
    """A model is its stages. Models made of the same stage objects are stored once."""
    steps: list[tuple[int, ...]] = []
    reals, wholes, spans = [np.zeros(0)], [np.zeros(0, np.int64)], {}
    n_reals = n_wholes = 0
    for stages in dict.fromkeys(map(tuple, models)):
        spans[stages] = len(steps), len(steps) + len(stages)
        for stage in stages:
            kind, real, whole = _packed(stage)
            steps.append((kind, stage.n_inputs, stage.n_outputs, n_reals, n_wholes))
            reals.append(real)
            wholes.append(whole)
            n_reals, n_wholes = n_reals + len(real), n_wholes + len(whole)
    return Program(
        span=np.array([spans[tuple(stages)] for stages in models], np.int64).reshape(-1, 2),
        steps=np.array(steps, np.int64).reshape(-1, 5),
        reals=np.concatenate(reals),
        wholes=np.concatenate(wholes),
    )


def _packed(stage: Stage) -> tuple[int, Floats, Ints]:
    none = np.zeros(0, np.int64)
    match stage:
        case Affine():
            return AFFINE, np.append(stage.weights.T, stage.bias), none
        case Activation():
            return ACTIVATION, np.zeros(0), stage.curves
        case Product():
            return PRODUCT, np.zeros(0), np.append(stage.left, stage.right)
        case Trees():
            return _packed_trees(stage)
        case OneHot():
            return ONE_HOT, stage.match, stage.source
        case Impute():
            return IMPUTE, stage.fill, none
        case WeightedMedian():
            return MEDIAN, stage.weights, none
        case Softmax():
            return SOFTMAX, np.zeros(0), none
        case Argmax():
            return ARGMAX, stage.labels, none
    raise UnsupportedError(
        f"eml cannot evaluate a {type(stage).__name__} stage inside a search. "
        "Build the model from the stages in eml.predictors."
    )


def _packed_trees(trees: Trees) -> tuple[int, Floats, Ints]:
    """Reals: the base, then each node's threshold, values and slopes.

    Whole numbers: the count of trees, their roots, then each node's links.
    """
    missing = np.where(trees.missing_left, trees.left, trees.right)
    links = np.column_stack([trees.feature, trees.left, trees.right, missing])
    columns = [trees.threshold, trees.value]
    if trees.slopes is not None:
        columns.append(trees.slopes.reshape(len(links), trees.n_outputs * trees.n_inputs))
    return (
        TREES if trees.slopes is None else LINEAR_TREES,
        np.append(trees.base, np.column_stack(columns)),
        np.concatenate([[len(trees.roots)], trees.roots, links.ravel()]),
    )


def run_model(program: Program, model: int, values: Floats) -> float:
    """Replace the inputs in `values[0]` by the model's outputs, and return the first of them."""
    now = outputs = 0
    for step in range(program.span[model, 0], program.span[model, 1]):
        kind = program.steps[step, 0]
        inputs, outputs = program.steps[step, 1], program.steps[step, 2]
        reals, wholes = (
            program.reals[program.steps[step, 3] :],
            program.wholes[program.steps[step, 4] :],
        )
        x, y = values[now], values[1 - now]
        if kind == ACTIVATION:
            for i in range(outputs):
                y[i] = apply_curve(wholes[i], x[i])
        elif kind == AFFINE:
            _affine(reals, x, inputs, y, outputs)
        elif kind <= LINEAR_TREES:
            _trees(reals, wholes, x, inputs if kind == LINEAR_TREES else 0, y, outputs)
        elif kind == ONE_HOT:
            for i in range(outputs):
                y[i] = x[wholes[i]] if np.isnan(reals[i]) else 1.0 * (x[wholes[i]] == reals[i])
        elif kind == IMPUTE:
            for i in range(outputs):
                y[i] = reals[i] if np.isnan(x[i]) else x[i]
        elif kind == PRODUCT:
            for i in range(outputs):
                y[i] = x[wholes[i]] * (1.0 if wholes[outputs + i] < 0 else x[wholes[outputs + i]])
        elif kind == MEDIAN:
            y[0] = _median(reals, x, inputs, y)
        elif kind == SOFTMAX:
            _softmax(x, y, outputs)
        else:
            y[0] = reals[_largest(x, inputs)]
        now = 1 - now
    for i in range(outputs * now):
        values[0, i] = values[1, i]
    return float(values[0, 0])


def apply_curve(curve: int, x: float) -> float:
    if curve == RELU:
        return 0.0 if x < 0 else x
    if curve == TANH:  # a third of the time of np.tanh, and as exact to a few last digits
        if abs(x) < 0.4:  # Lambert's continued fraction, where the exponential would lose digits
            s = x * x
            return (
                x
                * (135135 + s * (17325 + s * (378 + s)))
                / (135135 + s * (62370 + s * (3150 + s * 28)))
            )
        return 1 - 2 / (np.exp(2 * x) + 1)
    if curve == SIGMOID:
        return 1 / (1 + np.exp(-x))
    if curve == SOFTPLUS:
        return max(x, 0.0) + np.log1p(np.exp(-abs(x)))
    if curve == EXP:
        return np.exp(x)
    if curve == LOG:
        return np.log(x)
    if curve == IDENTITY:
        return x
    if curve == SIGNED_SQUARE:
        return x * abs(x)
    if curve == SQUARE:
        return x * x
    if curve == SQRT:
        return 0.0 if x < 0 else np.sqrt(x)
    if curve == RSQRT:
        return 1 / np.sqrt(x + 0.0)
    if curve >= MATERN_3:
        s = 0.0 if x < 0 else 800.0 if x > 640_000 else np.sqrt(x)
        return (1 + s + (s * s / 3 if curve == MATERN_5 else 0.0)) * np.exp(-s)
    if x == -np.inf:
        return 0.0
    if curve == GELU:
        return x * math.erfc(-x / np.sqrt(2.0)) / 2
    return x / (1 + np.exp(-x if curve == SILU else -GELU_GAIN * (x + GELU_CUBIC * x**3)))


def _affine(reals: Floats, x: Floats, inputs: int, y: Floats, outputs: int) -> None:
    """Reals: each input's weights, then the bias. A zero weight ignores a missing value."""
    if outputs <= _NARROW:
        for i in range(outputs):
            total, at = 0.0, i
            for j in range(inputs):
                weight = reals[np.uint64(at)]
                total += weight * x[j] if weight != 0 else 0.0
                at += outputs
            y[i] = total + reals[np.uint64(at)]
        return
    for i in range(outputs):
        y[i] = 0.0
    for j in range(inputs):
        value, first = x[j], np.uint64(j * outputs)
        if np.isfinite(value):
            for i in range(outputs):
                y[i] += reals[first + np.uint64(i)] * value
        else:
            for i in range(outputs):
                if reals[first + np.uint64(i)] != 0:
                    y[i] += reals[first + np.uint64(i)] * value
    for i in range(outputs):
        y[i] += reals[np.uint64(inputs * outputs + i)]


def _trees(reals: Floats, wholes: Ints, x: Floats, slopes: int, y: Floats, outputs: int) -> None:
    """A leaf has that many slopes for each output."""
    links, nodes, stride = wholes[1 + wholes[0] :], reals[outputs:], 1 + outputs * (1 + slopes)
    for i in range(outputs):
        y[i] = reals[i]
    for tree in range(wholes[0]):
        node = wholes[1 + tree]
        while links[np.uint64(_LINKS * node)] != LEAF:
            tested = x[np.uint64(links[np.uint64(_LINKS * node)])]
            side = 1 + (tested > nodes[np.uint64(stride * node)]) + 2 * np.isnan(tested)
            node = links[np.uint64(_LINKS * node + side)]
        leaf = stride * node + 1
        for i in range(outputs):
            y[i] += nodes[leaf + i]
            for j in range(slopes):
                if nodes[leaf + outputs + i * slopes + j] != 0:
                    y[i] += nodes[leaf + outputs + i * slopes + j] * x[j]


def _median(weights: Floats, x: Floats, count: int, order: Floats) -> float:
    """An insertion sort of the positions, with missing values last."""
    for j in range(count):
        k = j
        while k and (x[j] < x[int(order[k - 1])] or np.isnan(x[int(order[k - 1])])):
            order[k] = order[k - 1]
            k -= 1
        order[k] = j
    total = held = 0.0
    for k in range(count):
        total += weights[int(order[k])]
    for k in range(count):
        held += weights[int(order[k])]
        if held >= 0.5 * total:
            return float(x[int(order[k])])
    return float(x[int(order[0])])


def _softmax(x: Floats, y: Floats, count: int) -> None:
    largest, total = x[_largest(x, count)], 0.0
    for i in range(count):
        y[i] = np.exp(x[i] - largest)
        total += y[i]
    for i in range(count):
        y[i] /= total


def _largest(x: Floats, count: int) -> int:
    """As NumPy's argmax: the first wins a tie, and a missing value beats all."""
    best = 0
    for j in range(count):
        if np.isnan(x[j]):
            return j
        if x[j] > x[best]:
            best = j
    return best


HELPERS = run_model, apply_curve, _affine, _trees, _median, _softmax, _largest
for _helper in HELPERS:  # whatever the calling kernel's options, missing values must stay missing
    vars(_helper)["numba_options"] = {
        "error_model": "numpy",
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "fastmath": False,
    }
