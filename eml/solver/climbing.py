"""A local optimum, by one LP after another.

Each step replaces every model by its secants around the present point, and solves the rest exactly
within a trust region. Secants need no derivative, and across trees or kinks they see the trend.
"""

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearSolution
from eml.predictors.arrays import Floats
from eml.search.linear_part import add_slacks, linear_program
from eml.solver.points import PENALTY, Solutions, Trial
from eml.solver.program import CONSTANT, ModelRows

STEPS = 60
FIRST_RADIUS, LEAST_RADIUS = 0.25, 1e-9  # as shares of a decision's range
GROWTH, SHRINKAGE = 1.5, 0.4  # of a decision's radius, as its steps go on or turn back
POLISH_STEPS, POLISH_RADIUS = 6, 0.002
PRICING_RADIUS = 0.05
SECANT = 0.25  # of the radius


class Climb:
    def __init__(self, best: Solutions) -> None:
        self.best, self.program, self.limits = best, best.program, best.limits
        self.n_limits = len(self.limits.row_lower)
        self.relaxation = linear_program(self.limits)
        self.slacks = add_slacks(self.relaxation, np.arange(self.n_limits), PENALTY)
        width = self.program.bounds.width
        self.width = np.where(np.isfinite(width), width, 1.0)

    def from_point(
        self,
        z: Floats,
        budget: Budget,
        steps: int = STEPS,
        radius: float = FIRST_RADIUS,
        patience: float = 0.05,
    ) -> Trial:
        """Stop once a step promises less than `patience` times the tolerance on the optimum.

        Whole numbers move only while the point is infeasible.
        """
        best, decisions, whole = self.best, self.best.forward.decisions, self.program.integer
        here, last_move, weight = best.attempt(z, budget), np.zeros(len(z)), 1.0
        radii, may_jump = radius * self.width, bool(whole.any())
        for _ in range(steps):
            jumps = may_jump and not here.is_feasible
            if not budget.left or here.value == -np.inf:
                break
            found = self._step(here.z, radii, jumps, budget)
            if found.x is None:
                break
            goal, slack = found.x[: len(z)], found.x[self.slacks].sum()
            if found.duals is not None and not jumps:
                weight = max(2 * np.abs(found.duals[: self.n_limits]).max(initial=0), weight / 2)
            weight = PENALTY if jumps else weight
            merit = here.value - weight * here.miss
            promise = self.program.value(goal) - weight * slack - merit
            if promise <= max(patience * best.tolerance, 1e-12) and (
                here.is_feasible or slack >= here.miss * 0.999
            ):
                break
            there = best.attempt(
                goal, budget, complete=jumps or not whole[best.forward.others].any()
            )
            move, kept = there.z - here.z, (there.value - weight * there.miss - merit) / promise
            if kept > 0:
                turned, went_on = move * last_move < 0, np.abs(move) > 0.9 * radii
                radii = radii * np.where(turned, SHRINKAGE, np.where(went_on, GROWTH, 1.0))
                here, last_move = there, move
            if not kept > 0.25:
                used = np.abs(move / radii.clip(1e-300))[decisions & ~whole].max(initial=0)
                radii = radii * SHRINKAGE * np.clip(used, 0.01, 1)
            may_jump = may_jump and kept > 0
            if (radii <= LEAST_RADIUS * self.width)[decisions].all():
                break
        return here

    def polish(self, z: Floats, budget: Budget) -> None:
        self.from_point(z, budget, POLISH_STEPS, POLISH_RADIUS, patience=0.0)

    def prices_at(self, z: Floats, budget: Budget) -> Floats:
        """The limits' multipliers, with the models' secants around a point."""
        found = self._step(z, PRICING_RADIUS * self.width, False, budget)
        return (
            np.full(self.n_limits, np.nan) if found.duals is None else found.duals[: self.n_limits]
        )

    def _step(self, z: Floats, radii: Floats, jumps: bool, budget: Budget) -> LinearSolution:
        program, relaxation, columns = self.program, self.relaxation, np.arange(len(z))
        reach = np.where(self.best.forward.decisions, radii, np.inf)
        reach[program.integer] = np.inf if jumps else 0.0
        lower, upper = (
            np.maximum(self.limits.lower, z - reach),
            np.minimum(self.limits.upper, z + reach),
        )
        relaxation.set_bounds(lower, upper, columns)
        if program.integer.any():
            relaxation.set_integer(program.integer & jumps, columns)
        relaxation.delete_rows(np.arange(self.n_limits, relaxation.n_rows))
        secant = np.where(self.best.forward.decisions, SECANT * radii + 1e-7, 1e-4)
        secant[program.integer] = 1.0 * jumps
        matrix = sparse.vstack([self._secants(rows, z, secant) for rows in program.models], "csr")
        relaxation.add_rows(matrix @ z, matrix @ z, matrix=matrix)
        return relaxation.solve_here(budget)

    def _secants(self, rows: ModelRows, z: Floats, secant: Floats) -> sparse.csr_array:
        """For each output, the row `output - slopes @ inputs`."""
        row, place = np.nonzero((rows.variable != CONSTANT) & (secant[rows.variable] > 0))
        variable, pairs = rows.variable[row, place], np.arange(len(row))
        ends = z[variable] + np.array([[-1], [1]]) * secant[variable]
        ends = np.clip(ends, self.limits.lower[variable], self.limits.upper[variable])
        inputs = np.tile(rows.inputs_at(z)[row], (2, 1, 1))
        inputs[:, pairs, place] = rows.coefficient[row, place] * ends + rows.constant[row, place]
        count, width = rows.outputs.size, rows.outputs.shape[1]
        low, high = rows.predict(inputs)
        slopes = np.nan_to_num(
            (high - low) / (ends[1] - ends[0] + 1e-300)[:, None], posinf=0, neginf=0
        )
        entries = np.append(np.ones(count), -np.clip(slopes, -1e9, 1e9))
        at_rows = np.append(np.arange(count), row[:, None] * width + np.arange(width))
        at_columns = np.append(rows.outputs, np.repeat(variable, width))
        return sparse.csr_array((entries, (at_rows, at_columns)), shape=(count, len(z)))
