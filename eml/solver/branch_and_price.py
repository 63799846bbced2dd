"""Branch and price over the blocks of a program.

At any prices of the master's rows, the blocks' own maxima add up to a Lagrangian bound. Their
maximisers are the master's next columns, and its duals the next prices. The master ends by mixing
points in no more blocks than it has rows. Where a mix claims more than the model gives at its
mean, that block's box is split. So the bound at the root is the closer, the more blocks there are.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eml.anytime import Budget, Frontier
from eml.bounds.interval import Interval
from eml.predictors.arrays import Floats, Ints
from eml.search.diving import explore
from eml.search.linear_part import best_gains
from eml.solver.blocks import decompose
from eml.solver.master import Master, Mixture
from eml.solver.partition import Partition
from eml.solver.points import Solutions
from eml.solver.scanner import Scannable
from eml.solver.scanning import AXES

SMOOTHING = 0.5  # the weight of the best prices so far, beside the master's
LOOSENESS = 0.4  # of the gap between the master and the bound, that pricing may leave open
FINEST = 0.5  # and of the tolerance on the optimum
BRANCH_EARLY = 0.3  # once the master is within this share of the node's gap of its bound
DIVE = 0.5  # a child is taken next if it keeps this share of the widest open gap
LARGEST_PENALTY = 1e9
NO_SLACK = 1e-9
COARSE_CELLS, ALL_CELLS = 24, 1 << 30  # of a variable, that a scan visits at most
MOST_COARSE_ROUNDS = 40


class Branch(NamedTuple):
    """A node: its parent's bounds, with one variable's narrowed."""

    bound: float
    prices: Floats
    parent: "Branch | None" = None
    columns: Ints = np.zeros(0, np.int64)  # the variable and its copies
    lower: float = -np.inf
    upper: float = np.inf


class BranchAndPrice:
    """`prices` are those of the root's bound. `dropped` bounds all that is closed."""

    def __init__(self, best: Solutions, kernels: Any, threads: int) -> None:
        self.best, self.blocks = best, decompose(best.program)
        self.partition = Partition(best.program, self.blocks, kernels, threads)
        self.master, self.part = Master(self.blocks), self.blocks.master
        self.size, self.layout = len(self.blocks.owner), self.blocks.layout
        self.variable = np.append(self.blocks.variable, self.blocks.kept)
        self.prices = np.zeros(len(self.part.row_lower))
        self.frontier = Frontier[Branch](
            lambda node: node.bound, lambda node: 500 + node.prices.nbytes
        )
        self.frontier.add([Branch(np.inf, self.prices)])
        self.dropped, self.nodes = -np.inf, 0
        self.scans: list[Callable[..., object]] = []

    def scan_with(self, kernels: Any, rows: Scannable) -> None:
        """Price by scanning cells from now on."""
        shared = *rows, self.layout, self.partition.prices
        self.scans = [partial(kernels.scan, *shared, rows.space()) for _ in self.partition.spaces]

    def _warm_up(self, budget: Budget) -> None:
        """Find the root's prices on a coarse grid of cells, which gives no bound."""
        master, prices, least, bounds = self.master, self.prices, np.inf, self._bounds(None)
        while budget.left:
            estimate = self._lagrangian(prices, bounds, 0.0, cells=COARSE_CELLS)
            if not np.isfinite(estimate):
                break
            if estimate < least:
                least, self.prices = estimate, prices
            master.add(self.partition.prices.point, np.ones(len(master.ends) - 1, bool))
            if (mixture := master.solve(budget)) is None or master.solves > MOST_COARSE_ROUNDS:
                break
            if least - mixture.value < self._tolerance(mixture) / 10:
                self._try_mean(mixture, Branch(np.inf, prices), True, budget)
                break
            prices = self.part.usable(SMOOTHING * self.prices + (1 - SMOOTHING) * mixture.prices)
        self.frontier.restart(Branch(np.inf, self.prices))

    def run(self, budget: Budget) -> None:
        """A later call goes on where this one stops."""
        self.partition.prices.stop[0] = False
        if self.scans and not self.nodes and self.layout.width.max() == AXES:
            self._warm_up(budget)
        expand = partial(self._expand, budget=budget)
        explore(self.frontier, expand, budget, lambda: self.best.value, DIVE, self._report_bound)

    def _report_bound(self) -> None:
        self.best.tighten(max(self.dropped, self.frontier.bound()))

    def _expand(self, node: Branch, budget: Budget) -> list[Branch]:
        """The nodes that replace this one: itself, if time is up."""
        if node.bound > self.best.cutoff:
            self.nodes += 1
            bounds = self._bounds(node)
            node, mixture = self._relax(node, bounds, budget)
            if not budget.left:
                return [node]
            is_open = node.bound > self.best.cutoff
            if mixture and is_open and (children := self._split(node, mixture)):
                return children
        self.dropped = max(self.dropped, node.bound)
        return []

    def _bounds(self, node: Branch | None) -> Interval:
        lower, upper = np.array(self.part.bounds)
        while node:
            lower[node.columns] = np.maximum(lower[node.columns], node.lower)
            upper[node.columns] = np.minimum(upper[node.columns], node.upper)
            node = node.parent
        self.partition.prices.lower[:], self.partition.prices.upper[:] = (
            lower[: self.size],
            upper[: self.size],
        )
        self.master.restrict(Interval(lower, upper))
        return Interval(lower, upper)

    def _relax(
        self, node: Branch, bounds: Interval, budget: Budget
    ) -> tuple[Branch, Mixture | None]:
        """Generate columns until the node is closed, or is sure to need a split."""
        best, master, answer = self.best, self.master, self.partition.prices
        prices, least, mixture = node.prices, np.inf, None
        leeway = min(LOOSENESS * (node.bound - best.value), 1e30) if node.parent else 1e30
        while budget.left:
            bound = self._lagrangian(prices, bounds, leeway)
            if bound < least:
                least, node = bound, node._replace(bound=min(node.bound, bound), prices=prices)
                if node.parent is None:
                    self.prices = prices
                    best.tighten(bound)
            if node.bound <= best.cutoff or np.isinf(answer.value).any():
                return node, None
            chosen = np.ones(len(master.ends) - 1, bool)
            if mixture is not None:
                chosen = master.improving(answer.point, mixture, 1e-9)
            if mixture is not None and not chosen.any():
                finest = FINEST * self._tolerance(mixture)
                if prices is not mixture.prices:
                    prices = mixture.prices
                    continue
                if leeway > finest and (answer.bound - answer.value).sum() > finest:
                    leeway = max(min(leeway, (answer.bound - answer.value).sum()) / 4, finest)
                    continue
                if mixture.slack <= NO_SLACK:
                    break
                if self._is_infeasible(mixture, bounds):
                    return node._replace(bound=-np.inf), None
                if master.penalty > LARGEST_PENALTY:
                    return node, None
                master.raise_penalty()
            master.add(answer.point, chosen)
            if (solved := master.solve(budget)) is None:
                return node, None
            mixture, gap = solved, node.bound - solved.value
            if mixture.slack <= NO_SLACK:
                is_ripe = gap <= BRANCH_EARLY * min(
                    mixture.value - best.cutoff, abs(mixture.value) / 10
                )
                self._try_mean(mixture, node, is_ripe, budget)
                if node.bound <= best.cutoff:
                    return node, None
                is_ripe = is_ripe and gap <= BRANCH_EARLY * (mixture.value - best.cutoff)
                if is_ripe and not master.isolate(self._mixed(mixture)):
                    return node, mixture
                if is_ripe and (mixture := master.solve(budget)) is None:
                    return node, None
            leeway = max(min(LOOSENESS * gap, leeway), FINEST * self._tolerance(mixture))
            prices = SMOOTHING * node.prices + (1 - SMOOTHING) * mixture.prices
            prices = prices if len(prices) and least < np.inf else mixture.prices
        if mixture is not None:
            tolerance = self._tolerance(mixture)
            self._try_mean(mixture, node, True, budget)
            # A better value nearer to zero asks for a closer bound than pricing has given.
            is_loose = self._tolerance(mixture) < 0.9 * tolerance and node.bound > best.cutoff
            if budget.left and (is_loose or master.isolate(self._mixed(mixture))):
                return self._relax(node, bounds, budget)
        return node, mixture

    def _tolerance(self, mixture: Mixture) -> float:
        size = abs(mixture.value if self.best.point is None else self.best.value)
        return max(self.best.relative_gap * size, self.best.absolute_gap)

    def _lagrangian(
        self,
        prices: Floats,
        bounds: Interval,
        leeway: float,
        objective: float = 1.0,
        cells: int = ALL_CELLS,
    ) -> float:
        """A bound, or on a coarse grid an estimate of it."""
        gains, answer = (
            objective * self.part.gains - self.part.transposed @ prices,
            self.partition.prices,
        )
        if self.scans:
            answer.weights[:] = gains[: self.size]
            self.partition.run([partial(scan, cells) for scan in self.scans])
        else:
            self.partition.price(gains[: self.size], leeway / self.blocks.count)
        blocks = answer.bound if cells == ALL_CELLS else answer.value
        if (blocks == -np.inf).any():
            return -np.inf
        kept = best_gains(gains[self.size :], bounds.at(slice(self.size, None)))
        terms = np.concatenate([blocks, kept, self.part.priced_limits(prices)])
        return float(terms.sum() + 1e-14 * np.abs(terms).sum() + objective * self.part.offset)

    def _is_infeasible(self, mixture: Mixture, bounds: Interval) -> bool:
        """Whether no point can meet the mix of rows that the prices stand for."""
        prices = mixture.prices / self.master.penalty
        return self._lagrangian(prices, bounds, mixture.slack / 2, objective=0.0) < -1e-12

    def _mixed(self, mixture: Mixture) -> Ints:
        differs = (mixture.hull.width > 0) & (self.blocks.variable >= 0)
        return np.unique(self.blocks.owner[differs])

    def _at_mean(self, mixture: Mixture) -> Floats:
        """The mean of the variables, rounded, with the features that it really has."""
        point = np.where(self.part.integer, np.round(mixture.mean), mixture.mean)
        for block in self._mixed(mixture).tolist():
            start, end = self.layout.start[block : block + 2]
            middle = start + self.layout.width[block]
            point[middle:end] = self.partition.features_at(block, point[start:middle])
        return point

    def _try_mean(self, mixture: Mixture, node: Branch, insist: bool, budget: Budget) -> None:
        """A forward pass costs more than pricing, so it waits for a gain that is worth it."""
        best, part = self.best, self.part
        worthwhile = best.value + (0.0 if insist else (node.bound - best.value) / 3)
        if best.point is not None and mixture.value <= worthwhile:
            return
        point = self._at_mean(mixture)
        if not len(self.blocks.kept):
            activity = part.matrix @ point
            misses = np.maximum(part.row_lower - activity, activity - part.row_upper)
            if (misses > 1e-8).any() or (
                best.point is not None and part.value(point) <= worthwhile
            ):
                return
        elif not (insist or best.point is None):
            return
        z = np.zeros(best.program.n_variables + 1)
        z[self.variable] = point
        best.attempt(z[:-1], budget)

    def _split(self, node: Branch, mixture: Mixture) -> list[Branch]:
        """On a fractional kept variable, or else in the block whose mix claims the most."""
        mean, start = mixture.mean, self.layout.start
        fraction = np.abs(mean - np.round(mean)) * self.part.integer
        if fraction[self.size :].max(initial=0) > 1e-7:
            column = self.size + int(fraction[self.size :].argmax())
            return self._children(node, column, np.floor(mean[column]), np.ceil(mean[column]), mean)
        weights = np.abs(self.part.gains - self.part.transposed @ mixture.prices) + 1e-3
        claims = np.nan_to_num(weights * np.abs(self._at_mean(mixture) - mean), nan=1.0)[
            : self.size
        ]
        mixed = self._mixed(mixture)
        claimed = np.bincount(self.blocks.owner, claims, self.blocks.count)[mixed]
        for block in mixed[np.argsort(-claimed)].tolist():
            own = slice(start[block], start[block] + self.layout.width[block])
            if fraction[own].max() > 1e-7:
                column = own.start + int(fraction[own].argmax())
                ends = np.floor(mean[column]), np.ceil(mean[column])
                return self._children(node, column, *ends, mean)
            hull = mixture.hull.at(own)
            variable, below, above = self.partition.cut(block, hull.lower, hull.upper)
            if variable >= 0:
                column = own.start + variable
                if below == above:  # no threshold is to blame
                    below = above = 0.8 * mean[column] + 0.2 * below
                return self._children(node, column, below, above, mixture.heaviest)
        return []

    def _children(
        self, node: Branch, column: int, below: float, above: float, favourite: Floats
    ) -> list[Branch]:
        """The one that holds the favourite comes last."""
        columns = np.flatnonzero(self.variable == self.variable[column])
        children = [
            Branch(node.bound, node.prices, node, columns, upper=below),
            Branch(node.bound, node.prices, node, columns, lower=above),
        ]
        return children if favourite[column] > (below + above) / 2 else children[::-1]
