"""Random values of a program's decisions."""

import numpy as np

from eml.predictors import Affine, Box, Trees, unfolded
from eml.predictors.arrays import Floats
from eml.solver.forward import ForwardPass
from eml.solver.program import CONSTANT, ModelProgram

SAMPLING_WORK = 3e7  # multiplications


def sample(
    program: ModelProgram, forward: ForwardPass, most: int, rng: np.random.Generator
) -> Floats:
    """Up to `most` points in the bounds. Half take their inputs from a model's own samples."""
    count = int(np.clip(SAMPLING_WORK // work_of_a_pass(program), 2, most))
    points = np.tile(np.clip(0.0, program.lower, program.upper), (count, 1))
    drawn = forward.decisions & np.isfinite(program.bounds.width)
    box = Box(program.lower[drawn], program.upper[drawn], program.integer[drawn])
    points[:, drawn] = box.sample(count, rng)
    for rows in program.models:
        if rows.samples is not None:
            row, place = np.nonzero(rows.variable != CONSTANT)
            picks = rng.integers(len(rows.samples), size=(count // 2, len(rows.variable)))
            inputs = rows.samples[picks[:, row], place] - rows.constant[row, place]
            values, variables = inputs / rows.coefficient[row, place], rows.variable[row, place]
            own = points[: count // 2]
            own[:, variables] = np.where(np.isnan(values), own[:, variables], values)
    return into_bounds(points, program)


def into_bounds(z: Floats, program: ModelProgram) -> Floats:
    return np.clip(np.where(program.integer, np.round(z), z), program.lower, program.upper)


def work_of_a_pass(program: ModelProgram) -> float:
    """Roughly, in multiplications. A tree costs NumPy as much as a thousand."""
    work = float(program.n_variables)
    for rows in program.models:
        for stage in unfolded(rows.stages):
            size = stage.n_weights if isinstance(stage, Affine) else 20 * stage.n_inputs
            work += len(rows.outputs) * (
                1000 * len(stage.roots) if isinstance(stage, Trees) else size
            )
    return work
