"""Good points without any bounding: samples, then a climb by one LP after another.

Each step replaces every model by its secants around the present point, and solves the rest exactly
within a trust region. Secants need no derivative, and across trees or kinks they see the trend.
"""

from itertools import chain

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearSolution
from eml.predictors.arrays import Floats, Ints
from eml.search.linear_part import add_slacks, linear_program
from eml.solver.points import PENALTY, Solutions, Trial
from eml.solver.program import CONSTANT, ModelRows
from eml.solver.sampling import sample

SAMPLES = 512
MISS_WEIGHT = 10.0
MOST_WHOLE, MOST_PAIRS, BATCH = 100, 1500, 64  # decisions that move singly or in pairs
STEPS = 60
FIRST_RADIUS, LEAST_RADIUS = 0.25, 1e-9  # as shares of a decision's range
GROWTH, SHRINKAGE = 1.5, 0.4  # of a decision's radius, as its steps go on or turn back
POLISH_STEPS, POLISH_RADIUS = 6, 0.002
PRICING_RADIUS = 0.05
SECANT = 0.25  # of the radius


class Climb:
    def __init__(self, best: Solutions, seed: int = 0) -> None:
        self.best, self.program, self.limits = best, best.program, best.limits
        self.rng = np.random.default_rng(seed)
        self.n_limits = len(self.limits.row_lower)
        self.relaxation = linear_program(self.limits)
        self.slacks = add_slacks(self.relaxation, np.arange(self.n_limits), PENALTY)
        width = self.program.bounds.width
        self.width = np.where(np.isfinite(width), width, 1.0)

    def starts(self) -> Floats:
        """A sample, best first."""
        points, merit = self._judged(sample(self.program, self.best.forward, SAMPLES, self.rng))
        return points[np.argsort(-merit)]

    def _judged(self, points: Floats) -> tuple[Floats, Floats]:
        """Settled points, and their merit by the objective and the rows on what is settled."""
        points = self.best.forward(points)
        settled = self.limits.magnitudes @ self.best.forward.others == 0
        merit = points @ self.program.gains - MISS_WEIGHT * self.best.misses(points) @ settled
        return points, np.nan_to_num(merit, nan=-np.inf)

    def from_start(self, z: Floats, budget: Budget) -> Trial:
        """Climb over the real decisions, then over the whole ones, and again if those moved."""
        here = self.from_point(z, budget)
        moved = self._over_whole_numbers(here.z, budget)
        return here if moved is here.z else self.from_point(moved, budget)

    def _over_whole_numbers(self, z: Floats, budget: Budget) -> Floats:
        """Take the best step of one decision, or failing that a good one of two."""
        program = self.program
        whole = np.flatnonzero(self.best.forward.decisions & program.integer)
        if not 0 < len(whole) <= MOST_WHOLE:
            return z
        reach = 2.0 ** np.arange(np.log2(program.bounds.width[whole].max() + 1), step=2)
        variable, step = (a.ravel() for a in np.meshgrid(whole, np.append(reach, -reach)))
        (merit,) = self._judged(z[None])[1]
        while budget.left:
            after = z[variable] + step
            moves = np.flatnonzero(
                (after >= program.lower[variable]) & (after <= program.upper[variable])
            )
            pairs = self.rng.permutation(moves[np.array(np.triu_indices(len(moves), 1))].T)
            pairs = pairs[variable[pairs[:, 0]] != variable[pairs[:, 1]]][:MOST_PAIRS]
            for chosen in chain(_batches(moves[:, None]), _batches(pairs)):
                points = np.tile(z, (len(chosen), 1))
                points[np.arange(len(chosen))[:, None], variable[chosen]] += step[chosen]
                points, merits = self._judged(points)
                if merits.max() > merit + 1e-12 or not budget.left:
                    break
            else:
                break
            if merits.max() > merit:
                z, merit = points[merits.argmax()], merits.max()
        return z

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

    def from_perturbations(self, budget: Budget, tries: int) -> None:
        """Each start is the best point, with the inputs of a few neighbouring rows drawn anew."""
        best, rng = self.best, self.rng
        rows = sorted((row for model in self.program.models for row in model.variable), key=max)
        for start in self.starts()[: max(tries, 0)]:
            if not budget.left:
                return
            if best.point is not None and len(rows) > 1:
                first, count = rng.integers(len(rows)), rng.integers(1, max(len(rows) // 6, 2) + 1)
                drawn = np.isin(np.arange(len(start)), np.concatenate(rows[first : first + count]))
                start = np.where(drawn, start, best.point)
            self.from_start(start, budget)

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


def _batches(moves: Ints) -> list[Ints]:
    return [moves[first : first + BATCH] for first in range(0, len(moves), BATCH)]
