"""Runs one search, in rounds of growing effort: tighten the neurons, climb, and branch.

Effort is counted in multiplications, so that without a deadline one thread repeats itself.
"""

import heapq
import time
from dataclasses import dataclass, field, replace

import numpy as np

from eml.anytime import one_blas_thread
from eml.predictors.arrays import Floats
from eml.search.query import Question, Result
from eml.search.wide.forest import ROOT_STEPS
from eml.search.wide.problem import LayeredProblem, chain_of
from eml.search.wide.region import NeuronBounds
from eml.search.wide.standing import Standing
from eml.search.wide.trees import ClauseTrees

FIRST_EFFORT, GROWTH = 2e9, 3.0  # of the neurons' own trees in a round
LEAST_SHARE, MOST_SHARE = 0.15, 30.0  # of the clauses' trees, beside that
PATIENCE = 3.0  # in rounds, for trees that seem near their end
FEW_INPUTS, FINEST_SHARE = 6, 1e-6  # with so few inputs, their box is halved down to that
BOX_EFFORT = 1e8  # of the clauses' trees before a box is halved
QUICK_PASS = 3e9  # neurons times weights. A larger network is climbed before it is bounded
KEPT_WEIGHTS = 2e7  # in all open boxes, after which the search of boxes goes depth first
RESOLUTION = 1e-7  # of a typical value: a finished search is exact up to this, whatever the gap
LARGEST = 1e100  # of a bound by intervals, so that nothing overflows


def search_wide(question: Question, may_be_smooth: bool = False) -> Result | None:
    """None unless the stages are ReLUs and affine maps, on continuous inputs.

    Smooth neurons tighten only as the box is halved, so other searches suit them better.
    """
    if (chain := chain_of(question.stages, question.query, may_be_smooth)) is None:
        return None
    with one_blas_thread, np.errstate(all="ignore"):
        search = _WideSearch(LayeredProblem(question, chain))
        if question.weights is not None and all(len(clause.least) for clause in question.clauses):
            # Any point first: without one to beat, the objective would mislead the branching.
            query = replace(question.query, within=question.query.budget.share(0.7))
            first = search_wide(replace(question, query=query, weights=None), may_be_smooth)
            if first is None or first.status == "infeasible":
                return first
            if first.x is not None:
                search.standing.offer_inputs(first.x)
        return search.run()


@dataclass(order=True)
class _Part:
    """A box of the inputs that is still open, with a bound for each clause's aim."""

    rank: tuple[int, float]
    neurons: NeuronBounds = field(compare=False)
    bounds: Floats = field(compare=False)
    effort: float = field(compare=False, default=0.0)


class _WideSearch:
    def __init__(self, problem: LayeredProblem) -> None:
        self.problem, self.query = problem, problem.question.query
        self.budget, self.nodes = self.query.budget, 0
        self.standing = Standing(problem, self.budget)

    def run(self) -> Result | None:
        standing = self.standing
        whole = NeuronBounds(self.problem.shares.whole(), self.problem.layers, self.budget)
        parts = [_Part(rank=(0, 0.0), neurons=whole, bounds=whole.by_intervals())]
        if not (np.abs(parts[0].bounds) < LARGEST).all():
            return None
        parts[0].bounds = np.minimum(parts[0].bounds, self.problem.caps())
        standing.offer(np.zeros(len(whole.inputs.unit)))
        if whole.n_neurons * whole.n_weights > QUICK_PASS and whole.tighten(0) and self.budget.left:
            trees = ClauseTrees(standing, whole, parts[0].bounds)
            if trees.is_open:
                trees.attack(0.0)
            parts[0].bounds = trees.bounds()
        rounds = kept = 0
        while parts and self.budget.left:
            rounds, kept = rounds + 1, kept - parts[0].neurons.n_weights
            for part in self._work(heapq.heappop(parts)):
                kept += part.neurons.n_weights
                part.rank = -rounds if kept > KEPT_WEIGHTS else 0, -part.bounds.max()
                heapq.heappush(parts, part)
        left = max([standing.ceiling, *(part.bounds.max() for part in parts)])
        x, value, bound = (
            standing.best.point,
            standing.best.value,
            float(max(left, standing.cutoff)),
        )
        if not standing.has_objective:
            bound = 0.0 if x is not None or left >= 0 else -np.inf
        result = self.query.judged(Result(x, value, bound, "unknown", self.nodes))
        if result.status != "feasible" or parts or self.query.target is not None:
            return result
        size = max(abs(value), self.problem.typical_value())
        return replace(result, status="optimal") if bound - value <= RESOLUTION * size else result

    def _work(self, part: _Part) -> list[_Part]:
        """One round. Returns what is left of the part."""
        began, neurons = time.monotonic(), part.neurons
        if part.bounds.max() <= self.standing.cutoff:
            return []
        if not neurons.tighten(ROOT_STEPS if part.effort else 1, part.effort):
            return []
        if not self.budget.left:
            return [part]
        trees, share = ClauseTrees(self.standing, neurons, part.bounds), neurons.share_to_halve()
        is_halved = len(neurons.inputs.unit) <= FEW_INPUTS or self.problem.is_smooth
        is_halved &= bool(neurons.inputs.unit[share] > FINEST_SHARE)
        if trees.is_open:
            trees.attack(part.effort)
        if is_halved:
            trees.grow(BOX_EFFORT, 0.0)
        elif trees.is_open:
            part = replace(part, effort=self._branch(trees, part, began))
        self.nodes += int(trees.forest.spent.sum()) + neurons.take_nodes()
        part = replace(part, bounds=trees.bounds())
        if part.bounds.max() == -np.inf:
            return []
        if not is_halved:
            return [part]
        halves = neurons.inputs.halves(share)
        return [
            replace(part, neurons=NeuronBounds(box, neurons.layers, self.budget)) for box in halves
        ]

    def _branch(self, trees: ClauseTrees, part: _Part, began: float) -> float:
        """Grow the trees by what they are worth beside the neurons'. Returns the next effort.

        Trees start afresh in each round, so the last round that fits takes all the time left.
        """
        odds = part.neurons.weigh(trees.shares())
        own = max(part.effort, FIRST_EFFORT / 4) * np.clip(2 * odds, LEAST_SHARE, MOST_SHARE)
        trees.grow(own, np.inf if odds > 1e3 else PATIENCE * (own + part.effort))
        if not part.effort:
            return FIRST_EFFORT
        seconds = (time.monotonic() - began) * (part.effort + own) / (part.effort + trees.spent)
        affordable = 0.9 * self.budget.left / (seconds + 1e-9)
        if affordable < 1.3:
            trees.grow(own, np.inf)
        return part.effort * (
            max(affordable, 1.0) if affordable < GROWTH * (1 + GROWTH / 2) else GROWTH
        )
