"""Bound a program's inputs, and restate it in units in which one tolerance suits every row."""

from dataclasses import dataclass, fields, replace
from hashlib import blake2b

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram
from eml.bounds.interval import Interval
from eml.bounds.rows import implied_bounds
from eml.predictors import Affine, Stage, fuse, unfolded
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.linear_part import linear_program, origin_for, power_of_two
from eml.solver.forward import ForwardPass
from eml.solver.program import CONSTANT, ModelProgram, ModelRows, reach_of, stacked
from eml.solver.sampling import sample

PROPAGATION_ROUNDS = 3
MOST_BOUNDING_LPS = 200


class InfeasibleBounds(Exception):
    """The rows leave a variable no value."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledProgram(ModelProgram):
    """The original's variables are `origin + unit * z`, and its objective `worth` times this."""

    origin: Floats
    unit: Floats
    row_unit: Floats
    worth: float

    def original(self, z: Floats) -> Floats:
        return self.origin + self.unit * z + 0.0


def presolve(program: ModelProgram, budget: Budget, room: float = 0.0) -> ScaledProgram | None:
    """None if an input has no finite bound.

    Bounds that come from rows are widened by the share `room`, which leaves the rows to bind.
    """
    program = replace(program, integer=program.integer & ~program.is_output)
    program = _with_input_bounds(replace(program, models=_merged(program.models)), budget, room)
    forward = ForwardPass(program)
    if not np.isfinite(program.bounds.width[program.is_input & forward.decisions]).all():
        return None
    if forward.is_chain:
        reach = output_bounds(program, forward)
        fed = program.is_input & forward.settled
        program = _bounded(program, fed, reach)
    return _scaled(_without_fixed_inputs(program), forward)


def output_bounds(program: ModelProgram, forward: ForwardPass) -> Interval:
    """The variables' bounds, with what each step of the forward pass adds to them."""
    lower, upper = program.lower.copy(), program.upper.copy()
    for step in forward.steps:
        if isinstance(step, ModelRows):
            settled, reach = step.outputs, reach_of(step, Interval(lower, upper), forward.is_chain)
        else:
            settled, reach = step.variables, _activity(step.matrix, Interval(lower, upper))
            reach = Interval(reach.lower + step.constant, reach.upper + step.constant)
        reach = reach.widened(1e-12 * reach.magnitude)
        lower[settled], upper[settled] = reach.within(Interval(lower[settled], upper[settled]))
    return Interval(lower, upper)


def _activity(matrix: sparse.csr_array, bounds: Interval) -> Interval:
    terms = matrix.tocoo()
    ends = np.sort(terms.data * np.array(bounds)[:, terms.col], axis=0)
    return Interval(*(np.bincount(terms.row, end, matrix.shape[0]).astype(float) for end in ends))


def _merged(models: tuple[ModelRows, ...]) -> tuple[ModelRows, ...]:
    """Rows of one model that came from separate calls are evaluated together."""
    alike: dict[bytes, list[ModelRows]] = {}
    for rows in models:
        alike.setdefault(_digest(rows.stages) if len(models) > 1 else b"", []).append(rows)
    return tuple(map(stacked, alike.values()))


def _digest(stages: tuple[Stage, ...]) -> bytes:
    digest = blake2b()
    for stage in unfolded(stages):
        for field in fields(stage):
            value = getattr(stage, field.name)
            if sparse.issparse(value):
                value = np.concatenate([value.data, value.indices, value.indptr, value.shape])
            digest.update(repr((field.name, np.shape(value))).encode())
            digest.update(
                value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
            )
    return digest.digest()


def _with_input_bounds(program: ModelProgram, budget: Budget, room: float) -> ModelProgram:
    """Take the inputs' bounds from single rows, and where that leaves none, from LPs."""
    chosen, sides = (
        program.is_input & ~program.is_output,
        Interval(program.row_lower, program.row_upper),
    )
    found = implied_bounds(
        program.matrix, sides, program.bounds, program.integer, PROPAGATION_ROUNDS
    )
    implied = _bounded(program, np.ones(program.n_variables, bool), found)
    ends = np.array(implied.bounds)
    missing = np.argwhere(np.isinf(ends) & program.is_input & ForwardPass(program).decisions)
    if 0 < len(missing) <= MOST_BOUNDING_LPS:
        relaxation = linear_program(implied)
        for side, j in missing:
            relaxation.set_costs((2 * side - 1) * np.eye(1, program.n_variables, j)[0])
            ends[side, j] = _extreme(relaxation, budget) * (2 * side - 1)
    found = Interval(*ends)
    if room:
        sizes = np.where(found.width > 1e-9 * found.magnitude, found.width, found.magnitude)
        found = found.widened(room * np.where(sizes > 0, sizes, 1.0))
    return _bounded(program, chosen, found)


def _extreme(relaxation: LinearProgram, budget: Budget) -> float:
    found = relaxation.solve(budget)
    if found.status == "infeasible":
        raise InfeasibleBounds
    return found.bound + 1e-7 * (1 + abs(found.bound))


def _bounded(program: ModelProgram, chosen: Bools, implied: Interval) -> ModelProgram:
    lower, upper = np.where(chosen, program.bounds.within(implied), program.bounds)
    lower = np.where(program.integer, np.ceil(lower - 1e-9), lower)
    upper = np.where(program.integer, np.floor(upper + 1e-9), upper)
    size = np.where(program.integer, 0.0, Interval(lower, upper).magnitude)
    if (lower > upper + 1e-9 * np.nan_to_num(size, posinf=0.0)).any():
        raise InfeasibleBounds
    met = np.clip(lower, program.lower, program.upper)  # where rounding has crossed the two
    lower, upper = np.where(lower > upper, met, [lower, upper])
    return replace(program, lower=lower, upper=upper)


def _without_fixed_inputs(program: ModelProgram) -> ModelProgram:
    is_fixed = np.append((program.lower == program.upper) & ~program.is_output, True)
    values = np.where(is_fixed[:-1], program.lower, 0.0)

    def folded(rows: ModelRows) -> ModelRows:
        fixed = is_fixed[rows.variable]
        return replace(
            rows,
            variable=np.where(fixed, CONSTANT, rows.variable),
            coefficient=np.where(fixed, 0.0, rows.coefficient),
            constant=rows.inputs_at(values),
        )

    return replace(program, models=tuple(map(folded, program.models)))


def _scaled(program: ModelProgram, forward: ForwardPass) -> ScaledProgram:
    origin, unit = _frame(program, forward)
    models = []
    for rows in program.models:
        first = rows.outputs[0]
        to_unit = Affine(np.diag(1 / unit[first]), -origin[first] / unit[first])
        scaled = replace(
            rows,
            stages=fuse((*rows.stages, to_unit)),
            coefficient=rows.coefficient * unit[rows.variable],
            constant=rows.inputs_at(origin),
        )
        models.append(scaled)
    free = unit * ((program.lower < program.upper) | forward.settled)  # the rest are their origins
    matrix = program.matrix @ sparse.diags_array(free)
    matrix.eliminate_zeros()
    row_unit = power_of_two(_largest_in_rows(abs(matrix)))
    worth = float(power_of_two(np.abs(program.gains * free).max()))
    at_origin = program.matrix @ origin
    return ScaledProgram(
        lower=(program.lower - origin) / unit,
        upper=(program.upper - origin) / unit,
        integer=program.integer,
        matrix=sparse.csr_array(sparse.diags_array(1 / row_unit) @ matrix),
        row_lower=(program.row_lower - at_origin) / row_unit,
        row_upper=(program.row_upper - at_origin) / row_unit,
        gains=program.gains * free / worth,
        offset=program.value(origin) / worth,
        models=tuple(models),
        origin=origin,
        unit=unit,
        row_unit=row_unit,
        worth=worth,
    )


def _frame(program: ModelProgram, forward: ForwardPass) -> tuple[Floats, Floats]:
    """Inputs go by their bounds, outputs by a sample, and the rest by the rows that they share."""
    points = forward(sample(program, forward, 16, np.random.default_rng(0)))
    points = np.nan_to_num(points, posinf=0.0, neginf=0.0)
    seen = Interval(points.min(axis=0), points.max(axis=0))
    lower, upper = np.where(forward.settled, seen, program.bounds)
    for rows in program.models:  # all rows of a model share its outputs' units
        own = Interval(lower[rows.outputs].min(axis=0), upper[rows.outputs].max(axis=0))
        reach = np.nan_to_num(reach_of(rows.at(np.arange(1)), program.bounds).width[0])
        plain = np.where(own.width > 0, own.width, np.maximum(own.magnitude, 1e-3))
        width = np.clip(1e-3 * reach, plain, 1e3 * plain)  # a sample can miss a narrow peak
        lower[rows.outputs], upper[rows.outputs] = own.lower, own.lower + width
    width, origin = upper - lower, origin_for(Interval(lower, upper))
    known = program.integer | (~forward.others & np.isfinite(width))
    width = np.where(program.integer, 1.0, width)
    terms = program.magnitudes.tocoo()
    for _ in range(2):
        size = _largest_in_rows(program.magnitudes @ sparse.diags_array(np.where(known, width, 0)))
        chosen: Ints = np.flatnonzero(~known[terms.col] & (size[terms.row] > 0) & (terms.data > 0))
        np.minimum.at(width, terms.col[chosen], size[terms.row[chosen]] / terms.data[chosen])
        known[terms.col[chosen]] = True
    return origin, power_of_two(width)


def _largest_in_rows(magnitudes: sparse.csr_array) -> Floats:
    terms, largest = magnitudes.tocoo(), np.zeros(magnitudes.shape[0])
    np.maximum.at(largest, terms.row, terms.data)
    return largest
