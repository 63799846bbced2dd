"""Large-neighbourhood search over the rows embedded in a MILP.

Fixing a row's binaries keeps its inputs in one linear region of its model, but still lets them
move, so constraints that couple the rows can be rebalanced while a few rows are solved anew.
With all rows fixed, one LP ends on the edges of their regions. Stepping across those edges and
solving again climbs to a local optimum at little cost, so that follows every gain.
"""

import time
from collections.abc import Callable

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.embedding.embedding import Embedding
from eml.hosts.host import Limits, MilpHost, Outcome
from eml.predictors import Trees
from eml.predictors.arrays import Bools, Floats

_FEWEST_BINARIES = 30  # below this, the solver is done before a start is found
_STEP_SECONDS = 2.0
_QUICK_STEP = 0.15  # seconds; a fruitless step this short calls for a larger neighbourhood
_CROSSING_SHARE, _CROSSING_TRIES = 0.7, 3  # of the edges at once; fruitless tries in a row


class Neighbourhoods:
    def __init__(self, host: MilpHost, budget: Budget) -> None:
        self.host, self.budget, self.rng = host, budget, np.random.default_rng(0)
        self.embeddings = host.active()
        self.rows = [(each, row) for each in self.embeddings for row in each.switches()]
        self.binaries = [handle for _, row in self.rows for handle in row.handles]
        self.row_of = np.repeat(
            np.arange(len(self.rows)), [len(row.handles) for _, row in self.rows]
        )
        self.free = Interval.up_to(np.ones(len(self.binaries)))
        self.score = -np.inf  # the objective, as one to maximise
        self.setting = np.zeros(len(self.binaries))
        self.start: tuple[list[object], Floats] | None = None

    @property
    def is_worthwhile(self) -> bool:
        """A fixed leaf leaves its inputs no room, so for trees the solver's own heuristics win."""
        stages = (stage for embedding, _ in self.rows for stage in embedding.predictor.stages)
        coupled = len(self.rows) > 1 and len(self.binaries) >= _FEWEST_BINARIES
        return coupled and not any(isinstance(stage, Trees) for stage in stages)

    @property
    def value(self) -> float:
        return self.score if self.host.maximising else -self.score

    def find_start(self, so_far: Outcome) -> bool:
        """Leave the best solution found as the host's start, and the model as it was."""
        self._keep_if_better(so_far)
        try:
            self._from_relaxation()
            if self.start:
                self._improve()
        finally:
            self.host.redefine(self.binaries, self.free, integer=True)
        if self.start:
            self.host.start(*self.start)
        return self.start is not None

    def _limits(self) -> Limits:
        budget = self.budget.within(_STEP_SECONDS)
        return Limits(budget=budget, gap=1e-3, proving=self.start is not None)

    def _try(self, setting: Floats) -> bool:
        """Solve with all binaries fixed. Whether that gains notably."""
        self.host.redefine(self.binaries, Interval(setting, setting), integer=True)
        return self._keep_if_better(self.host.solve(self._limits()))

    def _gathered(self, by_column: Callable[[Embedding], Floats | Bools]) -> Floats:
        """One entry for each binary, from one for each column of each embedding."""
        found = {id(embedding): by_column(embedding) for embedding in self.embeddings}
        return np.concatenate([found[id(e)][row.columns] for e, row in self.rows], dtype=float)

    def _from_relaxation(self) -> None:
        """The relaxation's inputs meet the user's constraints on them; take their regions."""
        self.host.redefine(self.binaries, self.free, integer=False)
        solved = self.host.solve(Limits(budget=self.budget)).found
        if solved and self._try(self._gathered(Embedding.completion)):
            self._cross_edges()

    def _cross_edges(self) -> None:
        """Climb from the host's present solution, which must be the best so far."""
        on_edge, tries = self._gathered(Embedding.on_edge), 0
        while on_edge.any() and tries < _CROSSING_TRIES and self.budget.left:
            crossed = on_edge * self.rng.random(len(on_edge)) > 1 - _CROSSING_SHARE
            before = self.score
            notable = self._try(np.where(crossed, 1 - self.setting, self.setting))
            tries = 0 if notable else tries + 1
            if self.score > before:
                on_edge = self._gathered(Embedding.on_edge)

    def _improve(self) -> None:
        """Free rows in turn, until a whole round gains nothing or they are half of the model."""
        n_rows, size = len(self.rows), 1
        while size <= n_rows / 2:
            began, gained, order = time.monotonic(), False, self.rng.permutation(n_rows)
            steps = np.array_split(order, n_rows // size)
            for rows in steps:
                if not self.budget.left:
                    return
                gained |= self._step(np.isin(self.row_of, rows))
            quick = time.monotonic() - began < _QUICK_STEP * len(steps)
            if quick or not gained:
                if not (gained or quick or n_rows > 8 * size):
                    return
                size *= 2

    def _step(self, freed: Bools) -> bool:
        fixed = Interval(np.where(freed, 0, self.setting), np.where(freed, 1, self.setting))
        self.host.redefine(self.binaries, fixed, integer=True)
        if self.start:
            self.host.start(*self.start)
        if gained := self._keep_if_better(self.host.solve(self._limits())):
            self._cross_edges()
        return gained

    def _keep_if_better(self, outcome: Outcome) -> bool:
        """Whether the host's present solution is notably better."""
        score = outcome.value if self.host.maximising else -outcome.value
        if not (outcome.found and score > self.score):
            return False
        notable = score - self.score > 1e-3 * abs(score)
        variables = list(self.host.all_variables())
        self.score, self.start = score, (variables, self.host.values(variables, None))
        self.setting = np.round(self.host.values(self.binaries, None))
        return notable
