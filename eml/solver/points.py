"""From proposed decisions to checked solutions, and the best of those."""

import threading
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, Incumbent, LinearSolution
from eml.predictors.arrays import Bools, Floats
from eml.search.linear_part import LinearPart, add_slacks, linear_program
from eml.solver.forward import ForwardPass
from eml.solver.presolve import ScaledProgram
from eml.solver.sampling import into_bounds

FEASIBILITY = 1e-8  # of a row's largest term over the variables' ranges,
RELATIVE_FEASIBILITY = 1e-7  # or of its terms at the point, if that is less
PENALTY = 1e5  # for missing a row, in an LP that must have a solution
DISTINCT = 0.05  # solutions differ by this share of the range of some decision


class Trial(NamedTuple):
    z: Floats
    value: float
    miss: float  # summed over the rows
    is_feasible: bool


class Completion:
    """Chooses the variables that no model sees, once the others are set."""

    def __init__(self, limits: LinearPart, others: Bools) -> None:
        self.columns = np.flatnonzero(others)
        self.rows = np.flatnonzero(limits.magnitudes @ others > 0)
        self.given = limits.matrix[self.rows] @ sparse.diags_array(1.0 * ~others)
        self.part = LinearPart(
            lower=limits.lower[others],
            upper=limits.upper[others],
            integer=limits.integer[others],
            matrix=limits.matrix[self.rows][:, self.columns],
            row_lower=limits.row_lower[self.rows],
            row_upper=limits.row_upper[self.rows],
            gains=limits.gains[others],
        )
        self.program = linear_program(self.part, integer=True)
        self.slacks = add_slacks(self.program, np.arange(len(self.rows)), PENALTY)
        self._lock = threading.Lock()

    def solve(self, z: Floats, budget: Budget) -> LinearSolution:
        used = self.given @ z
        with self._lock:
            self.program.set_row_bounds(self.part.row_lower - used, self.part.row_upper - used)
            return self.program.solve_here(budget)


class Slacks:
    """Other variables that share no row, such as an absolute value's. Each has an interval left."""

    def __init__(self, limits: LinearPart, others: Bools) -> None:
        is_shared = (limits.magnitudes > 0) @ others.astype(int) > 1
        is_in_a_row = np.bincount(limits.matrix.indices, minlength=len(others)) > 0
        self.chosen = (
            others & ~limits.integer & is_in_a_row & (limits.magnitudes.T @ is_shared == 0)
        )
        self.limits, self.columns = limits, np.flatnonzero(self.chosen)
        self.terms = limits.matrix.tocsc()[:, self.columns]
        self.given = limits.matrix[self.terms.indices] @ sparse.diags_array(1.0 * ~self.chosen)

    def fill(self, z: Floats) -> None:
        """Put each at the better end of its interval, in one point or in a point in each row."""
        if len(self.columns):
            limits, row, first = self.limits, self.terms.indices, self.terms.indptr[:-1]
            used, gains = (self.given @ z.T).T, limits.gains[self.columns]
            ends = [
                (side[row] - used) / self.terms.data
                for side in (limits.row_lower, limits.row_upper)
            ]
            least = np.maximum.reduceat(np.minimum(*ends), first, axis=-1)
            most = np.minimum.reduceat(np.maximum(*ends), first, axis=-1)
            best = np.where(gains > 0, most, np.where(gains < 0, least, np.clip(0.0, least, most)))
            z[..., self.columns] = np.clip(best, *limits.bounds.at(self.columns))


class Solutions(Incumbent[Floats]):
    """The incumbent, in the scaled program's units, and the best distinct solutions beside it.

    `limits` are the rows, and the bounds of the variables that the forward pass settles.
    """

    def __init__(
        self, program: ScaledProgram, budget: Budget, gaps: tuple[float, float], keep: int = 1
    ) -> None:
        super().__init__(maximise=True, relative_gap=gaps[0], absolute_gap=gaps[1], budget=budget)
        self.program, self.forward, self.keep = program, ForwardPass(program), keep
        settled = self.forward.settled
        limited = np.flatnonzero(settled & np.isfinite(program.bounds).any(axis=0))
        own = sparse.eye_array(program.n_variables, format="csr")[limited]
        self.limits = limits = LinearPart(
            lower=np.where(settled, -np.inf, program.lower),
            upper=np.where(settled, np.inf, program.upper),
            integer=program.integer,
            matrix=sparse.vstack([program.matrix, own], format="csr"),
            row_lower=np.append(program.row_lower, program.lower[limited]),
            row_upper=np.append(program.row_upper, program.upper[limited]),
            gains=program.gains,
            offset=program.offset,
        )
        others = self.forward.others & (program.lower < program.upper)
        self.slacks = Slacks(limits, others)
        others &= ~self.slacks.chosen
        self.completion = Completion(limits, others) if others.any() else None
        self.is_settled: Bools = limits.magnitudes @ others == 0  # of each limit, without an LP
        # Terms that are all zero at a point are still met only to an LP's accuracy.
        self._floor = np.minimum(1e-2, 1 / np.append(program.row_unit, program.unit[limited]))
        self.distinct: list[Trial] = []
        self._keeping = threading.Lock()

    def attempt(self, z: Floats, budget: Budget, complete: bool = True) -> Trial:
        """Take the decisions in `z`, settle and choose the rest, and keep the point if it is good.

        The other variables stay as they are without `complete`, or if no better ones are found.
        """
        z = self.settled(into_bounds(z, self.program))
        if not np.isfinite(z).all():
            return Trial(np.nan_to_num(z, posinf=0.0, neginf=0.0), -np.inf, np.inf, False)
        trial = self._judged(z)
        if complete and self.completion and (x := self.completion.solve(z, budget).x) is not None:
            z, columns = z.copy(), self.completion.columns
            z[columns] = x[: len(columns)]
            z[columns] = into_bounds(z, self.program)[columns]
            completed = self._judged(z)
            trial = completed if completed.is_feasible or not trial.is_feasible else trial
        return trial

    def settled(self, z: Floats) -> Floats:
        """One point, or a point in each row, with all that follows from the decisions."""
        z = self.forward(z)
        self.slacks.fill(z)
        return z

    def misses(self, z: Floats) -> Floats:
        """By how much a point, or a point in each row, misses each limit."""
        activity = (self.limits.matrix @ z.T).T
        return np.abs(activity - np.clip(activity, self.limits.row_lower, self.limits.row_upper))

    def _judged(self, z: Floats) -> Trial:
        program, misses = self.program, self.misses(z)
        size = self.limits.magnitudes @ np.abs(z + program.origin / program.unit)
        allowed = np.minimum(FEASIBILITY, RELATIVE_FEASIBILITY * (size + self._floor))
        is_feasible = bool((misses <= allowed + 1e-15 * size).all())
        trial = Trial(z, program.value(z), float(misses.sum()), is_feasible)
        if is_feasible:
            self._keep(trial)
            self.offer(z, trial.value)
        return trial

    def _keep(self, trial: Trial) -> None:
        decisions = self.forward.decisions | self.program.integer
        apart = np.where(self.program.integer, 0.5, DISTINCT * self.program.bounds.width)[decisions]
        with self._keeping:
            kept: list[Trial] = []
            for one in sorted([*self.distinct, trial], key=lambda one: -one.value):
                if all((np.abs(one.z - other.z)[decisions] > apart).any() for other in kept):
                    kept.append(one)
            self.distinct = kept[: self.keep]
