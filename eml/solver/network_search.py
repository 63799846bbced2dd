"""Networks under any linear rows and limits on scores, as one network for the exact search.

A limit becomes a penalty, `weight * relu(miss)`, and the search's own choice of a line below that
ReLU is then a Lagrange multiplier. The penalised objective is never below the true one, so its
bounds hold at any weights. The search stops at a point that would beat the incumbent. A climb from
there gives a better solution, or else a larger weight or a Benders cut removes the point.
"""

from dataclasses import replace

import numpy as np

from eml.anytime import Budget, LinearProgram
from eml.bounds.chain import propagate
from eml.bounds.interval import Interval
from eml.predictors import Affine, Box, Stage, evaluate, fuse
from eml.predictors.arrays import Bools, Floats
from eml.search.linear_part import linear_program
from eml.search.networks.search import search_network
from eml.search.query import Query
from eml.solver.benders import BendersCuts
from eml.solver.climbing import Climb
from eml.solver.joint import JointProgram
from eml.solver.network_layout import sum_of_least

EXACTNESS = 2.0  # a penalty's weight, over the multiplier of its limit
LEAST_WEIGHT, LARGEST_WEIGHT = 0.1, 1e7  # of a limit on a score
MOST_CUTS = 400
MOST_NARROWED = 32  # inputs
CLIMB_STEPS, CLIMB_RADIUS = 25, 0.05
SAMPLED_CUTS, SAMPLES = 60, 4000


class NetworkSearch:
    """A form is over the inputs, the scores and a 1. Each row of `limits` is at most 0."""

    def __init__(self, joint: JointProgram, stages: tuple[Stage, ...], climb: Climb) -> None:
        self.joint, self.best, self.stages, self.climb = joint, joint.best, stages, climb
        part, n, size = joint.part, len(joint.inputs), joint.at_scores.stop
        self.n, self.box = n, Box(part.lower[:n], part.upper[:n], part.integer[:n])
        self.objective = np.append(part.gains[:size], part.offset)
        self.cuts = BendersCuts(part, size) if size < part.n_variables else None
        plain = part.magnitudes[:, size:].sum(axis=1) == 0
        matrix = np.vstack([part.matrix[plain][:, :size].toarray(), np.eye(size)[n:]])
        upper = np.append(part.row_upper[plain], part.upper[n:size])
        lower = np.append(part.row_lower[plain], part.lower[n:size])
        forms = np.vstack([np.column_stack([matrix, -upper]), np.column_stack([-matrix, lower])])
        self.limits = forms[np.isfinite(forms[:, -1])]
        self.weights = np.zeros(len(self.limits))
        self.least_weights = LEAST_WEIGHT * self.on_scores
        bounds = Interval(*np.array(part.bounds))
        reach = propagate(stages, Interval(part.lower[None, :n], part.upper[None, :n]))[-1].flat()
        bounds.lower[:size], bounds.upper[:size] = reach.within(bounds.at(slice(size)))
        self.floor, self.nodes = replace(part, lower=bounds.lower, upper=bounds.upper).floor(), 0

    @property
    def on_scores(self) -> Bools:
        return np.asarray(self.limits[:, self.n : -1].any(axis=1))

    @property
    def ceilings(self) -> list[list[Floats]]:
        return list(self.cuts.ceilings.values()) if self.cuts else []

    @property
    def goal(self) -> float:
        return max(self.joint.cutoff, self.floor.value)

    def run(self, start: Floats, budget: Budget) -> None:
        """Without an incumbent, the first cuts and weights are those at `start`."""
        joint, best = self.joint, self.best
        if not self._settle_at(start if best.point is None else best.point, budget):
            return
        while budget.left and len(self.limits) + sum(map(len, self.ceilings)) < MOST_CUTS:
            goal, rows = self.goal, self._rows()
            query = Query(
                box=self.box,
                rows=rows[:, : self.n],
                row_lower=np.full(len(rows), -np.inf),
                row_upper=-rows[:, -1],
                allowed={},
                deadline=budget.deadline,
                threads=budget.threads,
                target=goal,
                within=budget,
            )
            if (found := search_network(self._penalised(), query)) is None:
                return
            self.nodes += found.nodes
            is_empty = self.floor.is_proven and found.bound <= self.floor.value
            joint.tighten(-np.inf if is_empty else max(found.bound, goal))
            if found.x is None or found.value < goal or not self._cut_off(found.x, budget):
                return

    def _rows(self) -> Floats:
        """The limits on the inputs alone, and the goal if it is one too."""
        rows = self.limits[~self.on_scores]
        if self.ceilings or self.objective[self.n : -1].any():
            return rows
        return np.vstack([rows, np.append(-self.objective[:-1], self.goal - self.objective[-1])])

    def _penalised(self) -> tuple[Stage, ...]:
        """The objective, plus the least of each group's ceilings, less the penalties."""
        weights = np.maximum(self.weights, self.least_weights)
        penalties = [
            [0 * form, -w * form] for form, w in zip(self.limits, weights, strict=True) if w
        ]
        groups = [[self.objective], *self.ceilings, *penalties]
        forms = np.array([form for group in groups for form in group])
        least = sum_of_least([len(group) for group in groups])
        return fuse((*self.stages, Affine(forms[:, :-1], forms[:, -1]), *least))

    def _at(self, x: Floats) -> Floats:
        return np.append(evaluate(self.stages, x[None])[0], 1.0)

    def _excess(self, x: Floats) -> float:
        """By how much a point beats the goal in the search's eyes."""
        if (self.limits[~self.on_scores] @ self._at(x) > 1e-9).any():
            return -np.inf
        return float(evaluate(self._penalised(), x[None])[0, 0]) - self.goal

    def _cut_off(self, x: Floats, budget: Budget) -> bool:
        """Keep the search from stopping at this point again. False if that cannot be done."""
        before = self.best.value
        self.climb.from_point(self.joint.point(x), budget, CLIMB_STEPS, CLIMB_RADIUS)
        if self.best.point is not None and self.best.value > before:
            self._settle_at(self.best.point, budget)
        if self._excess(x) >= 0:
            self._separate(x, budget)
        if (excess := self._excess(x)) < 0:
            return True
        misses = np.maximum(self.limits @ self._at(x), 0.0) * self.on_scores
        weights = np.maximum(self.weights, self.least_weights)
        raised = weights + np.maximum(weights, 2 * excess / max(misses.sum(), 1e-300))
        self.least_weights = np.where(misses > 0, raised, self.least_weights)
        return bool(misses.any() and self.least_weights.max() < LARGEST_WEIGHT)

    def _separate(self, x: Floats, budget: Budget) -> bool:
        if self.cuts is None:
            return True
        if (new := self.cuts.separate(self._at(x), budget)) is None:
            return False
        self.limits = np.vstack([self.limits, *new])
        self.weights = np.pad(self.weights, (0, len(new)))
        added = LEAST_WEIGHT * self.on_scores[len(self.least_weights) :]
        self.least_weights = np.append(self.least_weights, added)
        return True

    def _settle_at(self, z: Floats, budget: Budget) -> bool:
        """Fit the cuts and the weights to a new incumbent, so that few searches stop in vain."""
        x = z[self.joint.inputs]
        if not self._separate(x, budget):
            return False
        self._weigh_at(x, budget)
        if self.cuts is not None:
            self._narrow(budget)
            self._cut_samples(x, budget)
            self._weigh_at(x, budget)
        return True

    def _narrow(self, budget: Budget) -> None:
        """Shrink the box to what the rows leave of it, among the points that reach the goal."""
        part, box = self.joint.part, self.box
        relaxation, ends = linear_program(part), np.array([box.lower, box.upper])
        relaxation.add_rows(self.goal - part.offset, matrix=part.gains[None])
        for side, j in np.ndindex(2, min(self.n, MOST_NARROWED)):
            relaxation.set_costs((2 * side - 1) * np.eye(1, part.n_variables, j)[0])
            if (found := relaxation.solve_here(budget)).status == "optimal" and found.x is not None:
                ends[side, j] = found.x[j] + (2 * side - 1) * 1e-6
        whole = np.ceil(ends[0]), np.floor(ends[1])
        lower, upper = np.clip(np.where(box.integer, whole, ends), box.lower, box.upper)
        if (lower < upper).all():
            self.box = Box(lower, upper, box.integer)

    def _cut_samples(self, x: Floats, budget: Budget) -> None:
        """Cut off the most tempting of some points, at all distances from x."""
        rng = np.random.default_rng(len(self.limits))
        points = x + (self.box.sample(SAMPLES, rng) - x) * np.sqrt(rng.random((SAMPLES, 1)))
        values = evaluate(self._penalised(), points)[:, 0]
        points = points[np.argsort(-values)]
        for _ in range(SAMPLED_CUTS):
            rows = self.limits[~self.on_scores]
            points = points[(points @ rows[:, : self.n].T + rows[:, -1] <= 1e-9).all(axis=1)]
            if not (len(points) and budget.left):
                return
            self._separate(points[0], budget)
            points = points[1:]

    def _weigh_at(self, x: Floats, budget: Budget) -> None:
        """Weights from the limits' multipliers, with each score replaced by its secants at x."""
        box, at = self.box, self._at(x)
        steps = np.diag(np.where(box.integer, 1.0, 0.01 * (box.upper - box.lower)))
        rises = evaluate(self.stages, x + steps) - evaluate(self.stages, x - steps)
        slopes = rises.T / (2 * steps.diagonal())  # of the inputs and the scores
        tightest = [min(group, key=lambda form: float(form @ at)) for group in self.ceilings]
        gains = (self.objective + sum(tightest))[:-1] @ slopes
        relaxation = LinearProgram(maximise=True)
        relaxation.add_columns(gains, box.lower - x, box.upper - x)
        room = np.maximum(-self.limits @ at, 0.0)
        relaxation.add_rows(upper=room, matrix=self.limits[:, :-1] @ slopes)
        if (duals := relaxation.solve_here(budget).duals) is not None:
            self.weights = EXACTNESS * np.maximum(duals, 0.0)
