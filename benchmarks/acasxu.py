"""Decide the ACAS Xu properties: has a collision-avoidance network an unsafe point in a box?

Networks by Katz et al. 2017; properties and verdicts as published for VNN-COMP 2021. A point is
unsafe where every one of some linear conditions on the outputs holds, so the least of their margins
is maximised, with a target of zero.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import eml
from benchmarks.harness import Family, Instance, Limits, Outcome
from eml.errors import EmlError
from eml.files.tables import read_table
from eml.predictors import Activation, Affine, Curve, Stage

SIZE = 5  # inputs, and outputs
_ASSERTION = re.compile(r"^\(assert \((<=|>=) ([XY])_(\d) (\S+)\)\)", re.MULTILINE)


@dataclass(frozen=True)
class Property:
    network: Path
    lower: np.ndarray
    upper: np.ndarray
    margins: Affine  # from the outputs; all are at least zero at an unsafe point
    published: str  # "sat" if there is one, else "unsat"


def read_property(network: Path, vnnlib: Path, published: str) -> Property:
    """The plain subset of VNN-LIB that these properties use."""
    box, forms = {"<=": np.zeros(SIZE), ">=": np.zeros(SIZE)}, []
    unit = np.eye(SIZE + 1)  # the outputs, then a constant
    for relation, kind, index, other in _ASSERTION.findall(vnnlib.read_text(encoding="utf-8")):
        if kind == "X":
            box[relation][int(index)] = float(other)
            continue
        right = unit[int(other[2:])] if other.startswith("Y_") else float(other) * unit[SIZE]
        forms.append((unit[int(index)] - right) * (1 if relation == ">=" else -1))
    margins = Affine(np.array(forms)[:, :SIZE], np.array(forms)[:, SIZE])
    return Property(network, box[">="], box["<="], margins, published)


def least(count: int) -> list[Stage]:
    """Stages for the least of some values, by min(a, b) = a - relu(a - b)."""
    stages: list[Stage] = []
    while count > 1:
        pairs, unit = count // 2, np.eye(count)
        kept = count - pairs
        curves = [Curve.IDENTITY] * kept + [Curve.RELU] * pairs
        stages += [
            Affine(np.vstack([unit[:kept], unit[:pairs] - unit[kept:]]), np.zeros(count)),
            Activation(np.array(curves)),
            Affine(np.hstack([np.eye(kept), -np.eye(kept, pairs)]), np.zeros(kept)),
        ]
        count = kept
    return stages


def decide(problem: Property, limits: Limits) -> Outcome:
    """Proven only if the verdict is the published one."""
    margin = eml.read(problem.network).then(problem.margins, *least(problem.margins.n_outputs))
    result = eml.optimize(
        margin,
        problem.lower,
        problem.upper,
        target=0.0,
        time_limit=limits.seconds,
        threads=limits.threads,
    )
    verdict = "sat" if result.value >= 0 else "unsat" if result.bound < 0 else "open"
    note = f"{verdict}, published {problem.published}"
    return Outcome(verdict == problem.published, result.value, result.bound, result.nodes, note)


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    if data is None:
        raise EmlError("The ACAS Xu benchmark needs --data, a folder that holds onnx/acasxu.")
    folder = data / "onnx" / "acasxu"
    return [
        Instance(
            f"{row.onnx.split('_', 2)[2][:3]}-{Path(row.vnnlib).stem}",
            Path(row.vnnlib).stem,
            partial(read_property, folder / row.onnx, folder / row.vnnlib, row.verdict),
        )
        for row in read_table(folder / "verdicts.csv").itertuples()
    ]


FAMILY = Family(instances, {"eml": decide})
