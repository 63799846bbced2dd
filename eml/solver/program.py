"""A linear program in which some variables are the outputs of models, kept whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors import Affine, KernelSum, Stage, Trees, evaluate, fuse, unfolded
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.linear_part import LinearPart

CONSTANT = -1  # in place of an input's variable
_BY_ROW = "variable", "coefficient", "constant", "outputs"
_FEW_ROWS, _HALVINGS = 100, 6


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelRows:
    """One model on some rows. An input is `coefficient * z[variable] + constant`."""

    stages: tuple[Stage, ...]
    variable: Ints  # (rows, inputs)
    coefficient: Floats
    constant: Floats
    outputs: Ints  # (rows, outputs): the variables that equal the predictions
    precision: float  # of the source model's arithmetic
    samples: Floats | None = None  # inputs that are worth trying first, such as training rows

    def at(self, rows: Ints) -> "ModelRows":
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    def inputs_at(self, z: Floats) -> Floats:
        """(..., rows, inputs) for points (..., variables)."""
        if not z.shape[-1]:  # every input is a constant
            z = np.zeros((*z.shape[:-1], 1))
        values = np.where(self.variable == CONSTANT, 0.0, z[..., self.variable])
        return self.coefficient * values + self.constant

    def outputs_at(self, z: Floats) -> Floats:
        """Scenarios, which differ in their constants alone, share most of a first affine stage."""
        if self._scenario_offsets is None:
            return self.predict(self.inputs_at(z))
        first, shared = self.stages[0], self.at(np.arange(1))
        assert isinstance(first, Affine)
        x = shared.inputs_at(z) - shared.constant
        return self.predict(x @ first.weights.T + self._scenario_offsets, skip=1)

    @cached_property
    def _scenario_offsets(self) -> Floats | None:
        is_alike = all((a == a[0]).all() for a in (self.variable, self.coefficient))
        is_affine = bool(self.stages) and isinstance(self.stages[0], Affine)
        has_trees = any(isinstance(stage, Trees) for stage in self.stages)  # which feel rounding
        is_shared = len(self.variable) > 1 and is_alike and is_affine and not has_trees
        return self.stages[0](self.constant) if is_shared else None

    def predict(self, inputs: Floats, skip: int = 0) -> Floats:
        with np.errstate(all="ignore"):
            flat = evaluate(self.stages[skip:], inputs.reshape(-1, inputs.shape[-1]))
        return flat.reshape(*inputs.shape[:-1], self.outputs.shape[1])

    def input_box(self, bounds: Interval) -> Interval:
        ends = self.inputs_at(np.array(bounds))
        return Interval(ends.min(axis=0), ends.max(axis=0))


def stacked(parts: Sequence[ModelRows]) -> ModelRows:
    """Rows of one model, together."""
    arrays: dict[str, Any] = {
        name: np.vstack([getattr(p, name) for p in parts]) for name in _BY_ROW
    }
    return replace(parts[0], **arrays)


def reach_of(rows: ModelRows, bounds: Interval, finely: bool = False) -> Interval:
    """Bounds on the outputs. Many rows share those of one box around them all.

    Along a chain, slack in a bound grows with every step, so there a row's box is split `finely`.
    """
    box = rows.input_box(bounds)
    if finely and len(box.lower) == 1 and np.isfinite(box).all():
        box = _in_parts(box)
    if len(box.lower) > _FEW_ROWS and not np.isnan(box.lower).any():
        box = Interval(box.lower.min(axis=0, keepdims=True), box.upper.max(axis=0, keepdims=True))
    with np.errstate(all="ignore"):
        reach = _image(rows.stages, box)
    if len(reach.lower) > len(rows.outputs):
        reach = Interval(reach.lower.min(axis=0), reach.upper.max(axis=0))
    return Interval(*(np.broadcast_to(end, rows.outputs.shape) for end in reach))


def _image(stages: tuple[Stage, ...], box: Interval) -> Interval:
    """Intervals can take a squared distance below zero, so a kernel sum keeps to its own range."""
    for at, stage in enumerate(stages):
        if isinstance(stage, KernelSum):
            found = _image(fuse(unfolded(stages[: at + 1])), box)
            least, most = stage.extremes()
            inner = Interval(np.fmax(found.lower, least), np.fmin(found.upper, most))
            return _image(stages[at + 1 :], inner) if stages[at + 1 :] else inner
    tighteners = [lagrangian(stages, 0)] if len(box.lower) <= _FEW_ROWS else []
    return propagate(stages, box, tighteners)[-1]


def _in_parts(box: Interval) -> Interval:
    free = np.flatnonzero(box.width[0])
    for j in np.resize(free, _HALVINGS * bool(len(free))):
        lower, upper, count = np.tile(box.lower, (2, 1)), np.tile(box.upper, (2, 1)), len(box.lower)
        lower[count:, j] = upper[:count, j] = (box.lower[:, j] + box.upper[:, j]) / 2
        box = Interval(lower, upper)
    return box


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelProgram(LinearPart):
    """An output's bounds are limits that it must keep. Without any they are infinite."""

    models: tuple[ModelRows, ...]

    @cached_property
    def is_input(self) -> Bools:
        return self._marked([rows.variable for rows in self.models])

    @cached_property
    def is_output(self) -> Bools:
        return self._marked([rows.outputs for rows in self.models])

    def _marked(self, numbers: list[Ints]) -> Bools:
        marked = np.zeros(self.n_variables + 1, bool)  # the last place takes CONSTANT
        for some in numbers:
            marked[some] = True
        return marked[:-1]
