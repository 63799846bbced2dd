"""A network with a VNN-LIB property: has some box an input whose outputs are unsafe?"""

import gzip
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import eml
from benchmarks.statement import Statement
from eml.predictors import Activation, Affine, Curve, Predictor, Stage

_DECLARATION = re.compile(r"\(\s*declare-const\s+([XY])_\d+\s+Real\s*\)")
_TERM = re.compile(r"\b([XY])_(\d+)|(\d+\.?\d*(?:[eE][-+]?\d+)?)")


class Clause(NamedTuple):
    """The outputs y with `matrix @ y <= limits`."""

    matrix: np.ndarray
    limits: np.ndarray


class Case(NamedTuple):
    """An input in the box is unsafe if its outputs meet any of the clauses."""

    lower: np.ndarray
    upper: np.ndarray
    clauses: list[Clause]

    def margin(self, outputs: np.ndarray) -> float:
        """At least zero at unsafe outputs."""
        return max(float((limits - matrix @ outputs).min()) for matrix, limits in self.clauses)


@dataclass(frozen=True)
class Property:
    network: Path  # an ONNX file
    specification: Path  # the VNN-LIB file that `cases` was read from
    cases: list[Case]
    published: str = "open"  # "sat" if an unsafe input exists, "unsat" if none does
    is_disputed: bool = False

    def statement(self) -> Statement:
        """Maximise the margin, which reaches zero only if the verdict is "sat"."""
        clauses = self.cases[0].clauses
        if (
            len({repr([(m.tolist(), b.tolist()) for m, b in case.clauses]) for case in self.cases})
            > 1
        ):
            raise eml.EmlError(f"{self.specification.name} has boxes with different conditions.")
        lower, upper = (np.array([case[side] for case in self.cases]) for side in (0, 1))
        stated = Statement(maximise=True)
        x = stated.variables(lower.shape[1], lower.min(axis=0), upper.max(axis=0))
        if len(self.cases) > 1:
            chosen = stated.variables(len(self.cases), 0.0, 1.0, integer=True)
            stated.require(chosen, lower=1, upper=1)
            for variable, lows, highs in zip(x, lower.T, upper.T, strict=True):
                stated.require([variable, *chosen], [1, *-lows], lower=0)
                stated.require([variable, *chosen], [1, *-highs], upper=0)
        stated.predict(_with_margin(eml.read(self.network), clauses), x, cost=1.0)
        return stated


def read_cases(path: Path) -> list[Case]:
    import vnnlib.compat

    text = path.read_text(encoding="utf-8")
    query = vnnlib.parse_query_string(text if "vnnlib-version" in text else _as_version_2(text))
    return [
        Case(
            *np.array(case.input_box).T,
            [
                Clause(np.array(one.coeff_matrix), np.array(one.rhs))
                for one in case.output_constraints
            ],
        )
        for case in vnnlib.compat.transform(query)
    ]


def unpacked(path: Path, folder: Path) -> Path:
    """The file, or a copy in `folder` of its gzipped form, as the competition ships it."""
    if path.exists():
        return path
    copy = folder / path.name
    copy.write_bytes(gzip.decompress(path.with_name(f"{path.name}.gz").read_bytes()))
    return copy


def _with_margin(network: Predictor, clauses: list[Clause]) -> Predictor:
    """The network, followed by ReLU layers that compute `Case.margin`."""
    width = max(len(limits) for _, limits in clauses)
    rows = [np.resize(np.arange(len(limits)), width) for _, limits in clauses]  # repeats pad
    matrix = np.stack([c.matrix[kept] for c, kept in zip(clauses, rows, strict=True)], axis=1)
    limits = np.stack([c.limits[kept] for c, kept in zip(clauses, rows, strict=True)], axis=1)
    slacks = Affine(-matrix.reshape(limits.size, -1), limits.ravel())
    return network.then(slacks, *_extreme(width, len(clauses), -1), *_extreme(len(clauses), 1, 1))


def _extreme(count: int, size: int, sign: int) -> list[Stage]:
    """The greatest, or with sign -1 the least, of some vectors: max(a, b) = a + relu(b - a)."""
    stages: list[Stage] = []
    while count > 1:
        pairs, unit = count // 2 * size, np.eye(count * size)
        kept = len(unit) - pairs
        stages += [
            Affine(
                np.vstack([unit[:kept], sign * (unit[kept:] - unit[:pairs])]), np.zeros(len(unit))
            ),
            Activation(np.array([Curve.IDENTITY] * kept + [Curve.RELU] * pairs)),
            Affine(np.hstack([np.eye(kept), sign * np.eye(kept, pairs)]), np.zeros(kept)),
        ]
        count = kept // size
    return stages


def _as_version_2(text: str) -> str:
    """The library reads only VNN-LIB 2, which declares vectors and wants plain decimals."""

    def term(found: re.Match[str]) -> str:
        if found[1]:
            return f"{found[1]}[{found[2]}]"
        return np.format_float_positional(float(found[3]), trim="0")

    text = re.sub(";.*", "", text)
    declared, body = _DECLARATION.findall(text), _TERM.sub(term, _DECLARATION.sub("", text))
    return (
        f"(vnnlib-version <2.0>) (declare-network f (declare-input X real [{declared.count('X')}]) "
        f"(declare-output Y real [{declared.count('Y')}])) {body}"
    )
