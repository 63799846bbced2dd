"""Which solver runs when, and for how long. Start here to find your way among them.

1. `local.construct` builds first plans by priority rules, and `bounds.work` gives a first bound.
2. Flow time and tardiness on identical machines go to `identical.sweeping`. Any other problem gets
   short turns of `local.anneal`, of `bounds.ascent` for prices, of `local.lookahead` on those
   prices, and, if it is small, of `exact.branching`.
3. The time that remains goes to annealing, in turns with the solvers of `exact` if a proof is near.

They share only a `core.session.Session`, which keeps the best plan and the best bound.
"""

import itertools
import math
import time
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Literal

from eml.errors import UnsupportedError
from eml.scheduling.bounds import work
from eml.scheduling.bounds.ascent import Ascent, raise_by_prices
from eml.scheduling.bounds.pricing import Tariff
from eml.scheduling.core.session import Session
from eml.scheduling.exact.branching import Tree, can_branch
from eml.scheduling.exact.outline import OutOfTime
from eml.scheduling.identical.beam import can_sweep
from eml.scheduling.identical.sweeping import sweep
from eml.scheduling.local.anneal import LocalSearch
from eml.scheduling.local.compiled import KERNELS
from eml.scheduling.local.construct import constructed, prices_for
from eml.scheduling.local.lookahead import can_look_ahead, look_ahead

Solver = Literal["auto", "search", "cpsat", "milp", "time-indexed"]
_TINY = 10  # jobs; a proof often comes sooner than numba loads
_SMALL = 40  # jobs; a proof is within reach
_MODES_A_SECOND = 30  # of the time limit, for CP-SAT to be worth a turn on a larger problem
_INTERPRETED = 300  # jobs; with more, annealing gets nowhere until it is compiled
LOADING_SECONDS = 1.0  # a warm cache has loaded by then


class Search:
    def __init__(self, session: Session, solver: Solver = "auto") -> None:
        self.session, self.instance, self.solver = session, session.instance, solver
        self.relaxed = self.instance  # with fixed durations that no schedule can beat
        self.seeds = itertools.count()
        self.local: LocalSearch | None = None
        self.tree: Tree | None = None
        self.ascent: Ascent | None = None
        self.embeddable, self.has_waited = True, False
        # An embedded model is sometimes far easier for one solver than for the other.
        turns = ["cpsat"] if self.instance.tabulated else ["cpsat", "milp"]
        self.exact_solvers = itertools.cycle(turns if solver == "auto" else [solver])

    def run(self) -> None:
        """Go on from `begin`. Ctrl-C ends the search, and leaves the best plan in the session."""
        session = self.session
        try:
            self._relax()
            if self.solver in ("cpsat", "milp"):
                self.price(0.1 * session.left)
                self._exact(session.left)
            elif self.solver == "time-indexed":
                from eml.scheduling.identical import timeindexed

                self.price(0.2 * session.left)
                timeindexed.solve(session, self.ascent, session.left)
            else:
                self._open()
                self._alternate()
        except KeyboardInterrupt:
            session.ctrl_c.set()

    def begin(self) -> None:
        """A first bound and a first plan, however little time there is."""
        session, instance = self.session, self.instance
        until = time.monotonic() + 0.15 * session.left
        horizon = math.inf
        if instance.tabulated and instance.makespan:
            self._bound()
            horizon = 1.02 * session.bound
        self.prices = prices_for(instance, horizon)
        if instance.tabulated and not instance.makespan:
            self._bound()
        session.offer_each(constructed(instance, self.prices, horizon), until)

    def polish(self, seconds: float) -> None:
        """A brief effort, for a problem that is only a point of comparison."""
        if self.instance.n_jobs <= _TINY and self.instance.tabulated:
            self.price(seconds / 4)
            self._branch(seconds / 2)
        else:
            self.anneal(min(seconds, 0.025 + self.instance.n_jobs / 400))

    def _relax(self) -> None:
        if not self.instance.tabulated:
            from eml.scheduling.bounds.shortest import relaxation

            self.relaxed = relaxation(self.session, 0.05 * self.session.left)
            self._bound()

    def _bound(self) -> None:
        if self.instance.makespan:
            self.session.raise_bound(work.work_bound(self.relaxed))
        else:
            self.session.raise_bound(work.chain_bound(self.relaxed))
            self.session.raise_bound(work.busy_time_bound(self.relaxed, self.prices))

    def _open(self) -> None:
        """Short first turns, so that easy problems end early."""
        session, n_jobs = self.session, self.instance.n_jobs
        if can_sweep(self.instance):
            return sweep(session, self.prices)
        if n_jobs <= _TINY and self.solver == "auto":
            self.price(0.05 * session.left)
            self._branch(min(0.3 * session.left, 1.5))
        self.anneal(min(0.05 * session.left, 0.1 + n_jobs / 300))
        if self.tree is None:
            self.price(0.2 * session.left)
        if self.ascent is not None and session.left and can_look_ahead(self.instance):
            look_ahead(session, self.ascent, min(0.6 * session.left, n_jobs / 50))
        self._branch(min(0.1 * session.left, 1.0))

    def _alternate(self) -> None:
        """Rounds that double in length. The smaller the problem, the more goes to proving."""
        session = self.session
        share = 0.6 if self.instance.n_jobs <= 2 * _TINY else 0.2
        length = 3.0 if self.instance.n_jobs <= _SMALL else session.left
        while session.left > 0.02 and (session.loads_numba or self._kernel(0.0)):
            span = session.left if session.left < 2 * length else length
            if self._exact_is_worthwhile(span):
                self.anneal(0.3 * (1 - share) * span)
                self._exact(share * span * (1 if self.tree is None else 0.6))
                self._branch(0.4 * share * span)
                span *= 0.7 * (1 - share)
            self.anneal(span if session.left > 1.3 * span else session.left)
            length *= 2

    def _exact_is_worthwhile(self, seconds: float) -> bool:
        instance = self.instance
        if self.solver != "auto" or self.session.exhausted or not self.embeddable:
            return False
        if instance.n_jobs <= _SMALL:
            return seconds > 0.5
        return instance.tabulated and len(instance.modes.job) <= min(
            _MODES_A_SECOND * seconds, 5000
        )

    def anneal(self, seconds: float) -> None:
        """One cooling on every thread. Until the kernel is compiled, slow ones on one thread."""
        session = self.session
        if not session.left or session.plan is None:
            return
        if not (self.has_waited or KERNELS.is_compiling):
            self.has_waited = True
            self._kernel(min(LOADING_SECONDS, session.left / 2))
        until = time.monotonic() + seconds
        while (left := min(until - time.monotonic(), session.left)) > 0.005:
            if (kernel := self._kernel(0.0)) is None:
                if not session.loads_numba:
                    return
                session.run([partial(self._kernel, min(left, 0.1))])
                continue
            self.local = self.local or LocalSearch(self.instance, self.prices, session.plan)
            slow = kernel is KERNELS.interpreted
            run = partial(self.local.run, session, kernel.anneal, min(left, 0.5) if slow else left)
            threads = 1 if slow else session.threads
            session.run([partial(run, next(self.seeds)) for _ in range(threads)])

    def _kernel(self, patience: float) -> SimpleNamespace | None:
        """The compiled kernel if it comes in time, else the interpreted one if that is of use."""
        if self.session.loads_numba:
            KERNELS.compiled(timeout=patience)
        kernel = KERNELS.pick(step=0.0, job=0.0, deadline=math.inf)
        useless = kernel is KERNELS.interpreted and self.instance.n_jobs > _INTERPRETED
        return None if useless else kernel

    def price(self, seconds: float) -> None:
        """A makespan needs no prices over time, since `begin` has found its flat ones."""
        if not self.instance.makespan:
            self.ascent = raise_by_prices(self.session, self.relaxed, self.prices, seconds)

    def _branch(self, seconds: float) -> None:
        if self.tree is None and self.session.left and can_branch(self.instance):
            if self.instance.makespan:
                self.tree = Tree(self.session, Tariff.flat(self.instance, self.prices))
            elif self.ascent is not None:
                self.tree = Tree(self.session, self.ascent.tariff())
        if self.tree is not None:
            self.tree.explore(seconds)

    def _exact(self, seconds: float) -> None:
        if not self.session.left:
            return
        solve = import_module(f"eml.scheduling.exact.{next(self.exact_solvers)}").solve
        try:
            solve(self.session, min(seconds, self.session.left))
        except OutOfTime:
            pass
        except UnsupportedError:
            if self.solver != "auto":
                raise
            self.embeddable = False  # the local search needs only `predict`
