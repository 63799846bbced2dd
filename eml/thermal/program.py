"""All the cores' models as flat arrays, and the kernel that evaluates one of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import LEAF, Activation, Affine, Curve, Stage, Trees
from eml.predictors.arrays import Floats, Ints
from eml.thermal.models import CoreModel

AFFINE, ACTIVATION, TREES = range(3)
RELU, TANH, SIGMOID, SOFTPLUS, EXP, LOG, SIGNED_SQUARE = map(int, list(Curve)[1:])


class Program(NamedTuple):
    """A step is (kind, inputs, outputs, its first real, its first whole number).

    An affine step keeps each output's bias and weights in `reals`, and an activation its curves in
    `wholes`. Trees keep their count, their roots and each node's (feature, left, right) in
    `wholes`, and their base and each node's (threshold, values) in `reals`.
    """

    span: Ints  # (cores, 2): each core's first step, and the one after its last
    order: Ints  # (cores, 4): where each of the four inputs goes
    steps: Ints
    reals: Floats
    wholes: Ints


def can_compile(model: CoreModel) -> bool:
    return model.predictor.prelude is None and all(
        isinstance(stage, Affine | Activation)
        or (isinstance(stage, Trees) and stage.slopes is None)
        for stage in model.stages
    )


def flatten(models: Sequence[CoreModel]) -> Program:
    steps: list[tuple[int, ...]] = []
    reals, wholes, spans = [np.zeros(0)], [np.zeros(0, np.int64)], {}
    n_reals = n_wholes = 0
    for model in dict.fromkeys(models):
        spans[model] = len(steps), len(steps) + len(model.stages)
        for stage in model.stages:
            kind, real, whole = _pack(stage)
            steps.append((kind, stage.n_inputs, stage.n_outputs, n_reals, n_wholes))
            reals.append(real)
            wholes.append(whole)
            n_reals, n_wholes = n_reals + len(real), n_wholes + len(whole)
    span = np.array([spans[model] for model in models], np.int64)
    order = np.argsort([model.order for model in models], axis=1).astype(np.int64)
    numbers = np.concatenate(reals), np.concatenate(wholes)
    return Program(span, order, np.array(steps, np.int64), *numbers)


def _pack(stage: Stage) -> tuple[int, Floats, Ints]:
    if isinstance(stage, Affine):
        return AFFINE, np.column_stack([stage.bias, stage.weights]).ravel(), np.zeros(0, np.int64)
    if isinstance(stage, Activation):
        return ACTIVATION, np.zeros(0), stage.curves
    assert isinstance(stage, Trees)
    links = np.column_stack([stage.feature, stage.left, stage.right]).ravel()
    nodes = np.column_stack([stage.threshold, stage.value]).ravel()
    roots = np.append(len(stage.roots), stage.roots)
    return TREES, np.append(stage.base, nodes), np.append(roots, links)


def run_model(program: Program, core: int, values: Floats) -> float:
    """A core's score. `values` has two rows to work in, and the inputs in the first."""
    now = 0
    for step in range(program.span[core, 0], program.span[core, 1]):
        kind = program.steps[step, 0]
        inputs, outputs = program.steps[step, 1], program.steps[step, 2]
        real, whole = program.steps[step, 3], program.steps[step, 4]
        if kind == ACTIVATION:
            for i in range(outputs):
                values[now, i] = _curve(program.wholes[whole + i], values[now, i])
            continue
        if kind == AFFINE:
            for i in range(outputs):
                total = program.reals[real]
                for j in range(inputs):
                    total += program.reals[real + 1 + j] * values[now, j]
                values[1 - now, i] = total
                real += inputs + 1
        else:
            _walk_trees(program, real, whole, outputs, values, now)
        now = 1 - now
    return float(values[now, 0])


def _walk_trees(
    program: Program, real: int, whole: int, outputs: int, values: Floats, now: int
) -> None:
    reals, wholes = program.reals, program.wholes
    for i in range(outputs):
        values[1 - now, i] = reals[real + i]
    links, nodes = whole + 1 + wholes[whole], real + outputs
    for root in range(whole + 1, links):
        node = wholes[root]
        while wholes[links + 3 * node] != LEAF:
            right = values[now, wholes[links + 3 * node]] > reals[nodes + (outputs + 1) * node]
            node = wholes[links + 3 * node + 1 + right]
        for i in range(outputs):
            values[1 - now, i] += reals[nodes + (outputs + 1) * node + 1 + i]


def _curve(curve: int, x: float) -> float:
    if curve == TANH:
        return 1 - 2 / (math.exp(2 * x) + 1)  # a third of the time of math.tanh
    if curve == RELU:
        return x if x > 0 else 0.0
    if curve == SIGMOID:
        return 1 / (1 + math.exp(-x))
    if curve == SOFTPLUS:
        return x if x > 40 else math.log(1 + math.exp(x))
    if curve == EXP:
        return math.exp(x)
    if curve == LOG:
        return math.log(x)
    return x * abs(x) if curve == SIGNED_SQUARE else x


HELPERS = run_model, _walk_trees, _curve
