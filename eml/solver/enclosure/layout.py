"""The arrays that the kernels read and work in."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from eml.predictors import Activation, Affine, Curve, KernelSum, Product, Stage, Trees
from eml.predictors.arrays import Ints
from eml.predictors.compiled import Program, program_of
from eml.solver.enclosure.forms import SLOPES, EnclosureSpace
from eml.solver.enclosure.kernel_packing import KERNEL_SUM, packed, room_for


def multiplies(stages: Sequence[Stage]) -> bool:
    """Whether a model has products, or curves that the search of networks does not take."""
    return any(
        isinstance(stage, Product | KernelSum)
        or (isinstance(stage, Activation) and stage.curves.max() > Curve.SIGNED_SQUARE)
        for stage in stages
    )


def program_for(models: Sequence[Sequence[Stage]]) -> Program:
    """As `program_of`, with kernel sums, and with a band for each input of an affine map."""

    def stand_in(stage: Stage) -> Stage:
        if not isinstance(stage, KernelSum):
            return stage
        return Affine(np.zeros((stage.n_outputs, stage.n_inputs)), np.zeros(stage.n_outputs))

    program = program_of([list(map(stand_in, stages)) for stages in models])
    reals, wholes = [program.reals], [program.wholes]
    n_reals, n_wholes = len(program.reals), len(program.wholes)
    for stages, first in zip(models, program.span[:, 0], strict=True):
        for step, stage in enumerate(stages, first):
            if isinstance(stage, KernelSum):
                own, numbers = packed(stage)
                program.steps[step, [0, 3]] = KERNEL_SUM, n_reals
                reals.append(own)
                n_reals += len(own)
            elif isinstance(stage, Affine):
                numbers = _bands(stage)
            else:
                continue
            program.steps[step, 4] = n_wholes
            wholes.append(numbers)
            n_wholes += len(numbers)
    return program._replace(reals=np.concatenate(reals), wholes=np.concatenate(wholes))


def _bands(stage: Affine) -> Ints:
    """A value that only passes through, as most do beside a product, reaches one output."""
    used = stage.weights != 0
    first, end = used.argmax(axis=0), len(used) - used[::-1].argmax(axis=0)
    return np.column_stack([first, (end - first) * used.any(axis=0)]).ravel()


def space_for(models: Sequence[Sequence[Stage]], width: int) -> EnclosureSpace:
    """For boxes of up to that many variables."""
    depth, stages = max(map(len, models)), [stage for model in models for stage in model]
    values = max((max(stage.n_inputs, stage.n_outputs) for stage in stages), default=1)
    forests = [stage for stage in stages if isinstance(stage, Trees)]
    sums = [stage for stage in stages if isinstance(stage, KernelSum)]
    sloped: list[Stage] = [*sums, *(trees for trees in forests if trees.slopes is not None)]
    pairs = max((stage.n_inputs * stage.n_outputs for stage in sloped), default=0)
    room = np.max([(0, 0, 0, 0), *map(room_for, sums)], axis=0)
    by_stage = partial(np.zeros, (depth, values))
    return EnclosureSpace(
        forms=np.zeros((depth + 1, SLOPES + width, values)),
        lower=by_stage(),
        upper=by_stage(),
        slope=by_stage(),
        error=by_stage(),
        jacobian=np.zeros((depth, pairs)),
        urge=np.zeros((depth, max(values, pairs))),
        node=np.zeros((depth, values), np.int64),
        pull=np.zeros((2, values)),
        reach=np.zeros((3, values)),
        tops=np.zeros(max((len(trees.roots) for trees in forests), default=0), np.int64),
        walk=np.zeros(max((len(trees.feature) for trees in forests), default=0), np.int64),
        blame=np.zeros((4, width)),
        by_point=np.zeros(room[:2]),
        by_input=np.zeros(room[2:]),
        rounding=np.zeros(values + 1),
    )
