"""Give the algorithms of `portfolio` their turns."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from eml.anytime import Budget
from eml.errors import UnsupportedError
from eml.scheduling import portfolio
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.instance import Instance
from eml.scheduling.portfolio import Algorithm, Solver
from eml.scheduling.state import SearchState

_FIRST_ROUND = 3.0  # seconds, where a proof is within reach; each next round is twice as long
_SHORTEST_ROUND = 0.02  # seconds
_WITHOUT_OWN_CONSTRAINTS = 0.2  # of the time, for a bound and a plan that CP-SAT starts from
_MEANINGS = {
    "after": "precedences",
    "beside": "durations that depend on what runs beside a job",
    "custom": "constraints of your own",
    "fine_range": "a range too fine to tabulate",
    "like_machines_apart": "rules that tell like machines apart",
    "machine_total": "durations that depend on a machine's total",
    "modes": "choices",
    "no_machines": "a pool without machines",
    "opaque": "derived inputs to a model that `eml.read` does not take",
    "opaque_start": "the start as an input to a model that `eml.read` does not take",
    "order_ends": "orders with several last operations",
    "position": "durations that depend on the position",
    "previous": "durations that depend on the previous job",
    "shared": "machines that run several jobs at once",
    "start": "durations that depend on the start",
    "sum": "a sum of objectives",
    "unlike_machines": "machines that are not identical",
}


class PortfolioSearch:
    """`without` names algorithms to leave out, to measure what they buy."""

    def __init__(
        self, best: BestPlan, solver: Solver = "auto", without: Collection[str] = ()
    ) -> None:
        self.state, self.solver, self.without = SearchState(best), solver, without
        self.best, self.instance, self.budget = best, best.instance, best.budget
        check_supported(self.instance, solver)

    def begin(self) -> None:
        """A first bound and a first plan, however little time there is."""
        whole = next(self.budget.rounds())
        for algorithm, seconds in self._turns(portfolio.FIRST, whole):
            if self.best.status != "infeasible":
                algorithm.run(self.state, whole.within(seconds))
        if "custom" in self.instance.rules and not self.best.proven:
            self._draft(whole.share(_WITHOUT_OWN_CONSTRAINTS))

    def run(self) -> None:
        """Go on from `begin`, until a proof, the end of the budget or Ctrl-C."""
        try:
            for number, whole in enumerate(self.budget.rounds()):
                for algorithm, seconds in self._turns(() if number else portfolio.OPENING, whole):
                    if whole.left:
                        algorithm.run(self.state, whole.within(seconds))
                if not self._rounds(whole):
                    break
        except KeyboardInterrupt:
            self.budget.interrupt()

    def _rounds(self, whole: Budget) -> bool:
        """Returns whether any algorithm could use more time."""
        seconds = _FIRST_ROUND if self.instance.n_jobs <= portfolio.SMALL else math.inf
        while whole.left > _SHORTEST_ROUND:
            rows = list(self._applying(portfolio.ROUND))
            is_last = whole.left < 2 * seconds or len(rows) == 1
            part = whole if is_last else whole.within(seconds)
            total = sum(row.share for row in rows)
            rows = [
                r for r in rows if r.seconds(self.instance, r.share / total, part.left) is not None
            ]
            if not rows:
                return False
            for k, row in enumerate(rows):
                if part.left and not (row.is_exact and self.best.exhausted):
                    self._run(row, part.share(row.share / sum(r.share for r in rows[k:])))
            if is_last:
                break
            seconds *= 2
        return True

    def _run(self, row: Algorithm, budget: Budget) -> None:
        try:
            row.run(self.state, budget)
        except UnsupportedError:
            if self.solver != "auto" or "custom" in self.instance.rules:
                raise
            self.without = {*self.without, row.name}  # a model that cannot be embedded

    def _applying(self, rows: Sequence[Algorithm]) -> Iterator[Algorithm]:
        taken: set[str] = set()
        for row in rows:
            if row.role not in taken and self._takes(row):
                taken |= {row.role} - {""}
                yield row

    def _turns(self, rows: Sequence[Algorithm], whole: Budget) -> Iterator[tuple[Algorithm, float]]:
        """Each row that applies when its turn comes, with its seconds."""
        taken: set[str] = set()
        for row in rows:
            seconds = row.seconds(self.instance, row.share, whole.left)
            if seconds is not None and row.role not in taken and self._takes(row):
                taken |= {row.role} - {""}
                yield row, seconds

    def _takes(self, row: Algorithm) -> bool:
        done = row.name in self.without or (row.is_exact and self.best.exhausted)
        done |= row.until_valid and self.best.point is not None
        return not done and row.takes(self.instance, self.solver)

    def _draft(self, budget: Budget) -> None:
        """Only CP-SAT knows the user's own constraints. Without them, the others bound and hint."""
        free = replace(self.instance, problem=replace(self.instance.problem, constrain=None))
        search = PortfolioSearch(draft := BestPlan(free, budget), "search", self.without)
        search.begin()
        search.run()
        self.best.raise_bound(draft.bound)
        if draft.has_attempt:
            self.best.nearest = math.inf, draft.plan


def check_supported(instance: Instance, solver: Solver) -> None:
    """Refuse, by name, what none of the solver's algorithms has declared."""
    lacking = [row.unsupported(instance) for row in portfolio.ROUND if solver in row.solvers]
    if all(lacking):
        names = min(map(sorted, lacking), key=lambda names: len(names))
        what = " and ".join(_MEANINGS.get(name, f"`{name}`") for name in names)
        others = any(not row.unsupported(instance) for row in portfolio.ROUND)
        remedy = "Use the solver auto." if others else "Leave that out."
        raise UnsupportedError(f"The solver {solver} cannot take {what} in this problem. {remedy}")
