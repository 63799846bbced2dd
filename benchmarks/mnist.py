"""The worst change to a digit within an L1 ball, and the sparse image that excites a class most."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import eml
from benchmarks.datasets import relu_network
from benchmarks.harness import GAP, Family, Instance, Limits, Outcome, data_folder
from benchmarks.statement import Statement
from benchmarks.statement_solvers import PEERS, SOLVERS, load_kernels

CLASSES, PIXELS = 10, 784
RADII, SPARSE_RADIUS = (5, 10), 5
ADVERSARY_LIMIT, SPARSE_LIMIT = 3600.0, 1800.0  # as published


@dataclass(frozen=True)
class Ball:
    """Maximise a network's one output over the images in [0, 1] within an L1 distance of one."""

    model: Any
    centre: np.ndarray
    radius: float

    def statement(self) -> Statement:
        stated = Statement(maximise=True)
        changes = x = stated.variables(PIXELS, 0.0, 1.0)
        if self.centre.any():
            changes = stated.variables(PIXELS, 0.0, 1.0)
            for pixel, change, level in zip(x, changes, self.centre, strict=True):
                stated.require([pixel, change], [1, -1], upper=level)
                stated.require([pixel, change], [1, 1], lower=level)
        stated.require(changes, upper=self.radius)
        stated.predict(self.model, x, cost=1.0)
        return stated


def _network(stored: Any, prefix: str, mix: np.ndarray) -> Any:
    """With the objective, a mix of the classes' scores, as its last layer."""
    weights, biases = ([stored[f"{key}{k}"] for k in (1, 2, 3)] for key in (prefix, "b"))
    weights[-1], biases[-1] = mix[None] @ weights[-1], mix[None] @ biases[-1]
    return relu_network(weights, biases)


def adversary(path: Path, image: int, radius: float) -> Ball:
    stored = np.load(path)
    right, wrong = np.eye(CLASSES)[stored["labels"][image].astype(int)]
    return Ball(_network(stored, "w", wrong - right), stored["images"][image], radius)


def sparse_input(path: Path, digit: int) -> Ball:
    network = _network(np.load(path), "m", np.eye(CLASSES)[digit])
    return Ball(network, np.zeros(PIXELS), SPARSE_RADIUS)


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    folder = data_folder(data, "mnist")
    adversaries = [
        Instance(
            name=f"adversary-r{radius}-{image}",
            group=f"adversary, radius {radius}",
            build=partial(adversary, path, image, radius),
            time_limit=ADVERSARY_LIMIT,
        )
        for path in folder.glob("mnist2x50instances.npz")
        for radius in RADII
        for image in range(len(np.load(path)["labels"]))
    ]
    return adversaries + [
        Instance(
            name=f"sparse-{name}-{digit}",
            group=f"sparse, {name.split('_')[0]}",
            build=partial(sparse_input, path, digit),
            time_limit=SPARSE_LIMIT,
        )
        for path in sorted(folder.glob("mnist_dense*.npz"))
        for name in [path.stem.removeprefix("mnist_dense")]
        for digit in range(CLASSES)
    ]


def with_optimize(problem: Ball, limits: Limits) -> Outcome:
    found = eml.optimize(
        problem.model,
        0.0,
        1.0,
        reference=problem.centre,
        distance=1.0,
        radius=problem.radius,
        time_limit=limits.seconds,
        gap=GAP,
        threads=limits.threads,
    )
    return Outcome(found.status == "optimal", found.value, found.bound, found.nodes)


FAMILY = Family(
    instances,
    {"eml": with_optimize, "eml_solve": SOLVERS["eml_whole"], **PEERS},
    warm_up=load_kernels,
    source="Tsay, Kronqvist, Thebelt and Misener 2021 (Apache-2).",
    download=(
        "github.com/cog-imperial/PartitionedFormulations_NN, src/mnist2x50instances.npz, and "
        "github.com/cog-imperial/PartitionedFormulations_OSIF, src/models/*.npz, under mnist/"
    ),
)
