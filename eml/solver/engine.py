"""Recognise a program's shape, and run the methods that suit it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from eml.anytime import Budget, Kernels, one_blas_thread, run_all
from eml.bounds.interval import Interval
from eml.predictors import Affine, Argmax, Impute, Softmax, Trees
from eml.predictors.arrays import Floats
from eml.search.ensembles.kernels import KERNELS as ENSEMBLE_KERNELS
from eml.search.ensembles.limited import LimitedSearch
from eml.search.linear_part import best_gains, linear_program
from eml.search.networks.diver import KERNELS as NETWORK_KERNELS
from eml.search.wide.relaxation import KERNELS as WIDE_KERNELS
from eml.solver import partition, scanner
from eml.solver.blocks import group_rows
from eml.solver.branch_and_price import BranchAndPrice
from eml.solver.climbing import Climb
from eml.solver.evolution import Evolution
from eml.solver.forest_layout import lay_out
from eml.solver.joint import JointProgram, Score, is_plain, joint_program, search_plainly
from eml.solver.network_layout import side_by_side
from eml.solver.network_search import NetworkSearch
from eml.solver.peaks import within_peaks
from eml.solver.points import Solutions
from eml.solver.presolve import ScaledProgram, output_bounds
from eml.solver.sampling import work_of_a_pass
from eml.solver.wide_network import wide_search

# Widths count a block's free inputs, and one with few whole values as less than one.
NARROW = 3.0  # splitting boxes beats the searches for wide models
PROVABLE = 5.0  # and is still likely to end in a proof
WIDEST = 64
WIDEST_RANGE = 1e9  # of a scaled input: a huge integer, or a state at the end of a long chain
FEW_INTEGERS = 12  # that no model sees; more are work for a MILP solver
QUICK_PASS = 3e6  # multiplications; a program this small climbs before any search
FIRST_CLIMBS = 3
FINE_RADIUS = 0.05
LONGEST_PEAKS, RELAXING, STAND_IN_ROUND = 4.0, 0.25, 1.0  # seconds
NEGLIGIBLE = 1e-9  # of a typical objective, or of 1: the gap at which a zero is optimal

Value = TypeVar("Value")

ALL_KERNELS = ENSEMBLE_KERNELS, NETWORK_KERNELS, WIDE_KERNELS, partition.KERNELS, scanner.KERNELS


class Method(NamedTuple):
    """An exact search. A `doubtful` one should share the time with a MILP solver."""

    kernels: Kernels
    run: Callable[[Budget], None]
    doubtful: bool


class Engine:
    """`best` holds the solutions and the bound, in the scaled program's units."""

    def __init__(
        self,
        program: ScaledProgram,
        budget: Budget,
        gap: float,
        keep: int = 1,
        report: Callable[[], object] | None = None,
    ) -> None:
        self.program, self.report = program, report
        negligible = NEGLIGIBLE * min(1.0, 1 / program.worth)
        self.best = Solutions(program, budget, (0.99 * gap, negligible), keep)
        self.root_prices = np.full(len(program.row_lower), np.nan)
        self._rng = np.random.default_rng(budget.seed)
        self._pricing: BranchAndPrice | None = None

    @cached_property
    def climb(self) -> Climb:
        return Climb(self.best)

    @cached_property
    def is_mostly_milp(self) -> bool:
        program = self.program
        free = program.integer & ~program.is_input & (program.lower < program.upper)
        return bool(free.sum() > FEW_INTEGERS)

    @cached_property
    def method(self) -> Method | None:
        """None where no search suits."""
        program, forward = self.program, self.best.forward
        stages = [stage for rows in program.models for stage in rows.stages]
        if all(isinstance(stage, Affine | Impute) for stage in stages):
            return None
        if (program.bounds.width[program.is_input] > WIDEST_RANGE).any():
            return None
        sizes = np.where(program.integer, np.log2(program.bounds.width + 1) / 5, 1.0)
        variables = group_rows(program)[1]
        width = (variables @ np.where(program.is_input, np.minimum(sizes, 1.0), 0.0)).max()
        integers = int((program.integer & ~program.is_input & (sizes > 0)).sum())
        can_enclose = all(partition.can_enclose(rows.stages) for rows in program.models)
        is_one = (
            variables.shape[0] == 1 or np.diff(variables.indptr).max() * 2 > program.is_input.sum()
        )
        joint = joint_program(self.best) if is_one and (width > NARROW or not can_enclose) else None
        if joint and (method := self._joint_method(joint, integers)):
            return method
        if not can_enclose or np.diff(variables.indptr).max() > WIDEST:
            return None
        is_combinatorial = variables.shape[0] > 1 and program.integer.any()
        # Boxes close in on the curved border between a network's labels only slowly.
        kinds = {type(stage) for stage in stages}
        has_border = Argmax in kinds and Trees not in kinds
        doubtful = bool(width > PROVABLE or forward.is_chain or is_combinatorial or has_border)
        return Method(partition.KERNELS, self._branch_and_price, doubtful or self.is_mostly_milp)

    def _joint_method(self, joint: JointProgram, integers: int) -> Method | None:
        has_trees = any(isinstance(s, Trees) for score in joint.scores for s in score.core)
        if has_trees and (root := lay_out(joint)) is not None:
            run = LimitedSearch(joint, *root).run
            return Method(ENSEMBLE_KERNELS, run, doubtful=self.is_mostly_milp)
        if wide := wide_search(joint):
            return Method(WIDE_KERNELS, wide, doubtful=False)
        stages = None if integers else side_by_side(joint.scores, len(joint.inputs))
        if is_plain(joint) and (stages or _is_class_of_trees(joint.scores[0])):
            kernels = ENSEMBLE_KERNELS if has_trees else NETWORK_KERNELS
            return Method(kernels, partial(search_plainly, joint), doubtful=False)
        if stages is None:
            return None

        def search(budget: Budget) -> None:
            starts, opening = self._new_evolution().points[:FIRST_CLIMBS], budget.share(0.2)
            climbed = [self.climb.from_point(start, opening) for start in starts]
            NetworkSearch(joint, stages, self.climb).run(climbed[0].z, budget)

        return Method(NETWORK_KERNELS, search, doubtful=False)

    def _branch_and_price(self, budget: Budget) -> None:
        if (kernels := partition.KERNELS.wait(budget)) is None:
            return
        search = self._pricing = self._pricing or BranchAndPrice(self.best, kernels, budget.threads)
        rows = None if search.nodes else scanner.scannable(self.program, search.blocks)
        if rows and (scans := scanner.KERNELS.ready(budget)):
            search.scan_with(scans, rows)
        search.run(budget)
        own = search.blocks.row_of < len(self.program.row_lower)
        self.root_prices[search.blocks.row_of[own]] = search.prices[own]

    def _cancel(self) -> None:
        if self._pricing:
            self._pricing.partition.stop()

    def release(self) -> None:
        """Free the searches' memory. The solutions and the prices stay."""
        self._pricing = None
        vars(self).pop("method", None)

    def search(self, budget: Budget) -> None:
        if self.method is not None and budget.left:
            self._aside(self.method.run, budget)

    def find_point(self, budget: Budget) -> None:
        """Try samples, and climb from the best until one is feasible."""

        def run(budget: Budget) -> None:
            for start in self._new_evolution().points[:FIRST_CLIMBS]:
                if not self.best.attempt(start, budget).is_feasible:
                    self.climb.from_point(start, budget)
                if self.best.point is not None:
                    break

        self._aside(run, budget)

    def try_rows_alone(self, budget: Budget) -> None:
        """Try a point of the linear part. No sample meets tight rows, and a climb takes longer."""

        def run(budget: Budget) -> None:
            rows = linear_program(self.best.limits, integer=True)
            rows.set_costs(np.zeros(self.program.n_variables))
            if (z := rows.solve_here(budget).x) is not None:
                self.best.attempt(z, budget)

        self._aside(run, budget)

    def improve(self, budget: Budget, rounds: int) -> None:
        self._aside(partial(self._improve, rounds=rounds), budget)

    def _improve(self, budget: Budget, rounds: int) -> None:
        """Each round evolves a new sample, and climbs from the best of it.

        Where rows are hard to meet by chance, a climb also comes first and joins the parents.
        """
        for done in range(rounds):
            if done and not budget.left:
                break
            evolution = self._new_evolution()
            if not self.best.attempt(start := evolution.points[0], budget).is_feasible or done % 2:
                evolution.join(self.climb.from_point(start, budget.share(0.3)).z[None])
            evolution.run(budget.share(0.85))
            self.climb.from_point(evolution.points[0], budget, radius=FINE_RADIUS)

    def _new_evolution(self) -> Evolution:
        return Evolution(self.best, self._rng)

    def polish(self, budget: Budget) -> None:
        """A search ends within its gap. A short climb from there often lands on the optimum."""
        if self.best.point is not None and work_of_a_pass(self.program) < QUICK_PASS:
            self._aside(partial(self.climb.polish, self.best.point), budget)

    def offer(self, point: Floats, budget: Budget) -> None:
        """A point in the original's variables, which may stop short of the last ones."""
        self._aside(partial(self.best.attempt, self._scaled(point)), budget)

    def repair(self, point: Floats, budget: Budget) -> None:
        """Climb from such a point, which may owe its feasibility to chords."""
        self._aside(partial(self.climb.from_point, self._scaled(point), radius=FINE_RADIUS), budget)

    def _scaled(self, point: Floats) -> Floats:
        program, z = self.program, np.zeros(self.program.n_variables)
        z[: len(point)] = (point - program.origin[: len(point)]) / program.unit[: len(point)]
        return z

    def stand_in(self, budget: Budget) -> None:
        """While the search by boxes is compiled: bound the rows one by one, then seek points."""
        if self.method is None or self.method.kernels is not partition.KERNELS:
            return  # the other searches run as plain Python meanwhile
        if partition.KERNELS.ready(budget) or not partition.KERNELS.is_compiling:
            return

        def run(budget: Budget) -> None:
            bounds = output_bounds(self.program, self.best.forward)
            peaks = within_peaks(self.program, bounds, budget.share(0.7, LONGEST_PEAKS))
            self.relax(Budget().within(RELAXING), peaks)
            while budget.left and not partition.KERNELS.is_loaded:
                self._improve(budget.within(STAND_IN_ROUND), rounds=2)

        self._aside(run, budget)

    def relax(self, budget: Budget, bounds: Interval | None = None) -> bool:
        """A bound from the linear part, with each output anywhere in its range.

        Returns whether the rows cap the objective short of that range. Many boxes then share the
        best bound, so a search has little to guide it.
        """
        bounds = bounds or output_bounds(self.program, self.best.forward)
        relaxation = linear_program(self.program)
        relaxation.set_bounds(np.fmin(*bounds), bounds.upper)
        if (found := relaxation.solve(budget)).status != "optimal":
            return False
        self.best.tighten(found.bound + 1e-7 * (1 + abs(found.bound)))
        gains = self.program.gains
        uncapped = best_gains(gains, bounds).sum() + self.program.offset
        return bool(not gains[~self.program.is_output].any() and found.bound < uncapped - 1e-6)

    def prices(self, point: Floats, budget: Budget) -> Floats:
        """For each row, in the original's units: of the root's bound, or else at the point."""
        program, prices = self.program, self.root_prices
        if np.isnan(prices).any():
            z = (point - program.origin) / program.unit
            local = self._aside(partial(self.climb.prices_at, z), budget)
            prices = np.where(np.isnan(prices), local[: len(prices)], prices)
        return prices * program.worth / program.row_unit

    def _aside(self, work: Callable[[Budget], Value], budget: Budget) -> Value:
        """On a thread of its own, while this one reports and takes Ctrl-C."""

        def quietly() -> Value:
            with np.errstate(all="ignore"):
                return work(budget)

        with one_blas_thread:
            return run_all([quietly], budget, cancel=self._cancel, poll=self.report)[0]


def _is_class_of_trees(score: Score) -> bool:
    return isinstance(score.core[-1], Softmax) and any(isinstance(s, Trees) for s in score.core)
