"""Branch and bound over the cells of tree ensembles, under any linear rows and limits on scores.

Prices of the rows and weights of the scores turn a node into a plain one: one ensemble, plus a
linear term on the inputs. Its relaxation bounds every cell at any prices, so the LP that proposes
the next ones need not be exact.
"""

import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, Protocol

import numpy as np

from eml.anytime import Budget, Frontier, LinearProgram
from eml.bounds.interval import Interval
from eml.predictors.arrays import Bools, Floats
from eml.search.diving import explore, explore_on_threads
from eml.search.ensembles.kernels import KERNELS, interpreted_seconds
from eml.search.ensembles.node import NOTHING, CellNode
from eml.search.ensembles.prices import LARGEST_STEP, SEGMENTS, NodeModel, PriceProposer
from eml.search.ensembles.relax import Relaxation
from eml.search.ensembles.search import DIVE, WORTH_ANOTHER_LOOK, Part, halves_of
from eml.search.linear_part import LinearPart, best_gains, linear_program

SWEEPS = 2
DAMPING = 0.5  # the weight of the old prices in the new
SOFTNESS = 0.003  # of the gap: the regret at which a leaf counts e times less
HAIR = 1e-13


class Judge(Protocol):
    """Keeps the best point. `part` is over the inputs, the scores and then any other variables."""

    @property
    def part(self) -> LinearPart: ...

    @property
    def n_inputs(self) -> int: ...

    @property
    def incumbent(self) -> float: ...

    @property
    def cutoff(self) -> float:
        """Whatever is bounded by this needs no more work."""

    def offer(self, z: Floats, cell: Interval, budget: Budget) -> float:
        """Take the best point of a cell. Returns what more is known of the cell's bound."""

    def tighten(self, bound: float) -> None: ...


class Worker(NamedTuple):
    """What each thread has to itself."""

    kernels: SimpleNamespace
    proposer: PriceProposer
    in_cell: LinearProgram
    budget: Budget


class Priced(NamedTuple):
    """A node as one ensemble. `constant` completes the bounds of `relaxed`."""

    node: CellNode
    bonus: Floats
    relaxed: Relaxation
    constant: float


class LimitedSearch:
    """`dropped` bounds all that is closed, and `floor` lies below every feasible point."""

    def __init__(self, judge: Judge, root: CellNode, keep: Bools) -> None:
        self.judge, self.n, part = judge, judge.n_inputs, judge.part
        self.scores, self.n_rows = slice(self.n, self.n + len(root.settled)), len(part.row_lower)
        leaves = (f.reduceat(root.value, root.leaf_start[:-1]) for f in (np.minimum, np.maximum))
        reach = Interval(*(root.settled + np.bincount(root.forest, ends) for ends in leaves))
        lower, upper = np.array(part.bounds)
        reach = reach.widened(1e-9).within(part.bounds.at(self.scores))
        lower[self.scores], upper[self.scores] = reach
        self.part = replace(part, lower=lower, upper=upper)
        self.floor = self.part.floor()
        self.plain = np.flatnonzero(part.magnitudes[:, self.scores.stop :].sum(axis=1) == 0)
        self.plain_rows = part.matrix[self.plain][:, : self.scores.stop].toarray()
        self.frontier = Frontier[Part](lambda item: item.bound, lambda item: item.nbytes)
        self.root = Part(np.inf, root, keep, np.zeros(0)) if (lower <= upper).all() else None
        self.dropped, self.nodes, self.lock = -np.inf, 0, threading.Lock()
        self.interpreted = 0.0

    def _open(self, root: Part, budget: Budget) -> None:
        """Start from the prices of the rows alone, which bound any variable that has no bounds."""
        found = linear_program(self.part).solve(budget.with_threads(1))
        if found.status == "optimal" and found.duals is not None:
            rows = self.part.usable(found.duals)
            self.frontier.add([root._replace(prices=np.append(rows, self._first_weights(rows)))])
        elif found.status != "infeasible":
            self.root, self.dropped = root, np.inf

    def _first_weights(self, prices: Floats) -> Floats:
        """A score's reduced gain, or else 1 in the direction that a limit asks for."""
        part = self.judge.part
        gains, terms = (
            (part.gains - part.transposed @ prices)[self.scores],
            part.matrix[:, self.scores].tocoo(),
        )
        side = np.where(terms.data > 0, part.row_lower[terms.row], part.row_upper[terms.row])
        has_floor = np.isfinite(part.lower[self.scores])
        has_floor[terms.col[np.isfinite(side)]] = True
        return np.where(np.abs(gains) > 1e-9, gains, np.where(has_floor, 1.0, -1.0))

    def cutoff(self) -> float:
        return max(self.judge.cutoff, self.floor.value)

    def run(self, budget: Budget) -> None:
        """A later call goes on where this one stops."""
        if root := self.root:
            self.root, self.dropped = None, -np.inf
            self._open(root, budget)
        explore_on_threads(self._work, self.frontier, budget)
        self._report_bound()

    def _work(self, budget: Budget) -> None:
        proposer = PriceProposer(self.part, self.n, self.scores.stop - self.n)
        in_cell = linear_program(self.part, integer=True)
        in_cell.set_options(presolve="choose" if self.part.integer.any() else "off")
        expand = partial(self._expand, Worker(KERNELS.interpreted, proposer, in_cell, budget))
        with np.errstate(all="ignore"):
            explore(self.frontier, expand, budget, self.cutoff, DIVE, self._report_bound)

    def _report_bound(self) -> None:
        still_open = self.frontier.bound()  # first, since a node is dropped before it leaves
        self.judge.tighten(max(still_open, self.dropped))

    def _drop(self, bound: float) -> list[Part]:
        with self.lock:
            if not (self.floor.is_proven and bound <= self.floor.value):
                self.dropped = max(self.dropped, float(bound))
        return []

    def _expand(self, worker: Worker, item: Part) -> list[Part]:
        if item.bound <= self.cutoff():
            return self._drop(item.bound)
        self.interpreted += (seconds := 2 * interpreted_seconds(item.node))
        if (kernels := KERNELS.pick(seconds, self.interpreted, worker.budget)) is None:
            return [item]
        self.nodes, worker = self.nodes + 1, worker._replace(kernels=kernels)
        node = worker.kernels.restrict(item.node, item.keep)
        if node.offset <= NOTHING:
            return []
        if len(node.low) == len(node.cell_start) - 1:
            bound = self._settle(worker, node.settled, Interval(node.low, node.high))
            return self._drop(min(bound, item.bound)) if worker.budget.left else [item]
        prices, cutoff = item.prices, self.cutoff()
        priced = self._relax(worker, node, prices, 1.0, cutoff)
        cell_bound = self._cell_bounds(priced, np.full(len(node.low), item.bound), cutoff)
        if cell_bound.max() > cutoff:
            if (new := self._reprice(worker, node, priced, prices, cell_bound > cutoff)) is None:
                return self._drop(cell_bound.max(where=cell_bound <= cutoff, initial=-np.inf))
            rescale = np.abs(new[self.n_rows :]).sum() / np.abs(prices[self.n_rows :]).sum()
            prices, cutoff = new, self.cutoff()
            priced = self._relax(worker, node, prices, float(rescale), cutoff)
            cell_bound = self._cell_bounds(priced, cell_bound, cutoff)
        keep = cell_bound > cutoff
        self._drop(cell_bound.max(where=~keep, initial=-np.inf))
        whole = Part(float(cell_bound.max()), node, keep, prices)
        if np.count_nonzero(keep) < WORTH_ANOTHER_LOOK * len(keep):
            return [whole] * bool(keep.any())
        own = np.where(keep, priced.relaxed.cell_bound + priced.constant, cutoff - 1e-9)
        variable, cell = worker.kernels.choose_cut(priced.node, own, priced.relaxed.regret, cutoff)
        return [whole] if variable < 0 else halves_of(whole, variable, cell, cell_bound)

    def _relax(
        self, worker: Worker, node: CellNode, prices: Floats, rescale: float, cutoff: float
    ) -> Priced:
        part, rest = self.part, slice(self.n, None)
        rows, weights = prices[: self.n_rows], prices[self.n_rows :]
        gains = part.gains - part.transposed @ rows
        gains[self.scores] -= weights
        terms = np.append(part.priced_limits(rows), best_gains(gains[rest], part.bounds.at(rest)))
        constant = float(terms.sum() + 1e-14 * np.abs(terms).sum() + part.offset)
        value, bonus = worker.kernels.weighted(node, weights, gains[: self.n], rescale)
        mixed = node._replace(offset=float(weights @ node.settled), value=value)
        relaxed = worker.kernels.relax(mixed, bonus, cutoff - min(constant, 1e6), SWEEPS)
        return Priced(mixed, bonus, relaxed, constant)

    def _cell_bounds(self, priced: Priced, known: Floats, cutoff: float) -> Floats:
        """No cell's is above the node's own, which is that of its weakest variable."""
        bound = priced.relaxed.bound + priced.constant
        if bound > cutoff:  # or else the relaxation has not gone on to the cells
            known = np.minimum(known, priced.relaxed.cell_bound + priced.constant)
            bound = np.maximum.reduceat(known, priced.node.cell_start[:-1]).min()
        return np.minimum(known, bound)

    def _reprice(
        self, worker: Worker, node: CellNode, priced: Priced, prices: Floats, keep: Bools
    ) -> Floats | None:
        """Also tries the LP's point. None if the rows leave none among the kept cells."""
        relaxed, weights = priced.relaxed, prices[self.n_rows :]
        gap = max(min(relaxed.bound + priced.constant - self.cutoff(), 1e3), 1e-9)
        heights = relaxed.cell_bound - relaxed.bound - priced.bonus
        corner_x, corner_y = worker.kernels.envelopes(node, heights, keep, self.n, SEGMENTS)
        model = NodeModel(
            weights=weights,
            bound=relaxed.bound,
            gap=gap,
            scores=worker.kernels.soft_scores(node, relaxed.regret, SOFTNESS * gap),
            corner_x=corner_x,
            corner_y=corner_y,
        )
        found = worker.proposer.solve(model, worker.budget)
        if found.x is None or found.duals is None:
            return None if found.status == "infeasible" else prices
        self._look(worker, node, found.x)
        new = DAMPING * prices + (1 - DAMPING) * worker.proposer.prices(found.duals, weights)
        own, limits = new[self.n_rows :], self.judge.part.bounds.at(self.scores)
        overshoots = np.where(own > 0, model.scores > limits.upper, model.scores < limits.lower)
        turns = overshoots & (found.duals[-1] < 1.01 / LARGEST_STEP)  # to the other of two limits
        own[:] = np.copysign(np.clip(np.abs(own), 1e-9, 1e6), np.where(turns, -own, own))
        return new

    def _look(self, worker: Worker, node: CellNode, z: Floats) -> None:
        """Settle the cell that holds the LP's inputs, if its scores make it promising."""
        part, n = self.part, self.n
        x = np.pad(z[:n], (0, len(node.cell_start) - 1 - n))
        scores, low, high, is_whole = worker.kernels.scores_at(node, x)
        z = z[: part.n_variables].copy()
        z[:n], z[self.scores] = np.where(part.gains[:n] > 0, high[:n], low[:n]), scores
        if is_whole and part.value(z) > self.judge.cutoff:
            self._settle(worker, scores, Interval(low, high))

    def _settle(self, worker: Worker, scores: Floats, cell: Interval) -> float:
        """Try the best point of one cell, where the scores are constant. Returns a bound on it."""
        part, own = self.part, slice(self.scores.stop)
        box = Interval(*(np.append(end[: self.n], scores) for end in cell))
        if self._breaks_a_row(box):
            return -np.inf
        worker.in_cell.set_bounds(*box, np.arange(self.scores.stop))
        found = worker.in_cell.solve_here(worker.budget)
        if found.x is not None and found.value > self.judge.incumbent:
            # A hair inside the cell survives the rounding on the way back to the user's units.
            hair = np.where(part.integer[own], 0.0, np.minimum(HAIR, box.width / 2))
            inner = np.where(np.array(box) == part.bounds.at(own), box, box.widened(-hair))
            z = np.append(np.clip(found.x[own], *inner), found.x[self.scores.stop :])
            return min(found.bound, self.judge.offer(z, box, worker.budget))
        return found.bound

    def _breaks_a_row(self, box: Interval) -> bool:
        """Stricter than an LP's tolerance, which would let x + y <= 1 admit x, y > 0.5."""
        part, own = self.part, slice(self.scores.stop)
        ends = self.plain_rows * np.array(box)[:, None]
        rounding = 1e-14 * np.abs(ends).max(axis=0).sum(axis=1)
        too_high = ends.min(axis=0).sum(axis=1) > part.row_upper[self.plain] + rounding
        too_low = ends.max(axis=0).sum(axis=1) < part.row_lower[self.plain] - rounding
        outside = (box.upper < part.lower[own] - 1e-13) | (box.lower > part.upper[own] + 1e-13)
        return bool(too_high.any() or too_low.any() or outside.any())
