"""The plan of attack: construct, bound, anneal, and let exact solvers improve and prove."""

import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Literal

from eml.errors import UnsupportedError
from eml.scheduling.bounds import work
from eml.scheduling.bounds.pricing import Tariff, raise_by_prices
from eml.scheduling.core import kernels
from eml.scheduling.core.session import Session
from eml.scheduling.exact.branching import Tree
from eml.scheduling.exact.outline import OutOfTime
from eml.scheduling.identical.beam import can_sweep
from eml.scheduling.identical.sweeping import sweep
from eml.scheduling.local.anneal import LocalSearch
from eml.scheduling.local.compiled import KERNELS
from eml.scheduling.local.construct import constructed, prices_for

Solver = Literal["auto", "search", "cpsat", "milp", "time-indexed"]
_TINY = 10  # jobs; a proof often comes sooner than numba loads
_SMALL = 40  # jobs; a proof is within reach
_MODES_A_SECOND = 30  # of the time limit, for CP-SAT to be worth a turn on a larger problem
_LOADING_SECONDS = 1.0  # a warm cache has loaded by then


class Search:
    def __init__(self, session: Session, solver: Solver = "auto") -> None:
        self.session, self.instance, self.solver = session, session.instance, solver
        self.relaxed = self.instance  # with fixed durations that no schedule can beat
        self.seeds = itertools.count()
        self.local: LocalSearch | None = None
        self.tree: Tree | None = None
        self.embeddable = True
        # An embedded model is sometimes far easier for one solver than for the other.
        turns = ["cpsat"] if self.instance.tabulated else ["cpsat", "milp"]
        self.exact_solvers = itertools.cycle(turns if solver == "auto" else [solver])

    def run(self, after_first_plan: Callable[[], None]) -> None:
        """Leave the best plan and bound in the session. Ctrl-C ends the search, not the program."""
        session = self.session
        try:
            self.begin()
            self._relax()
            after_first_plan()
            if self.solver in ("cpsat", "milp"):
                self._price(0.1 * session.left)
                self._exact(session.left)
            elif self.solver == "time-indexed":
                from eml.scheduling.identical import timeindexed

                timeindexed.solve(session, self._price(0.2 * session.left), session.left)
            else:
                if can_sweep(self.instance):
                    sweep(session, self.prices, 0.93 * session.left)
                self._open()
                self._alternate()
        except KeyboardInterrupt:
            if session.plan is None:
                raise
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
        for plan in constructed(instance, self.prices, horizon):
            session.offer(plan)
            session.on_progress(session)
            if session.proven or session.interrupted or time.monotonic() > until:
                break

    def polish(self, seconds: float) -> None:
        """A brief effort, for a problem that is only a point of comparison."""
        if self.instance.n_jobs > _TINY:
            self.anneal(min(seconds, self.instance.n_jobs / 400))
        elif self.instance.tabulated:
            self._plant(seconds / 4)
            self._branch(seconds / 2)
        else:
            self.anneal(min(seconds, 0.05), wait=False)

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
        if n_jobs <= _TINY and self.solver == "auto":
            self._plant(0.05 * session.left)
            self._branch(min(0.3 * session.left, 1.5))
        self.anneal(min(0.05 * session.left, 0.1 + n_jobs / 300))
        self._plant(0.15 * session.left)
        self._branch(min(0.1 * session.left, 1.0))

    def _alternate(self) -> None:
        """Rounds that double in length. The smaller the problem, the more goes to proving."""
        session = self.session
        share = 0.6 if self.instance.n_jobs <= 2 * _TINY else 0.2
        length = 3.0 if self.instance.n_jobs <= _SMALL else session.left
        while session.left > 0.02:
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

    def anneal(self, seconds: float, wait: bool = True) -> None:
        """One cooling on every thread. Until the kernel is compiled, slow ones on one thread."""
        session, until = self.session, time.monotonic() + seconds
        if not session.left or session.plan is None:
            return
        compiled = KERNELS.compiled(timeout=0) if wait else None
        self.local = self.local or LocalSearch(self.instance, self.prices, session.plan)
        if wait and session.patient and not KERNELS.is_compiling:
            session.patient = False
            compiled = KERNELS.compiled(timeout=min(_LOADING_SECONDS, session.left / 2))
            until = time.monotonic() + seconds
        while session.left and (left := min(until - time.monotonic(), session.left)) > 0.005:
            annealer = compiled.anneal if compiled else kernels.anneal
            run = partial(self.local.run, session, annealer, left if compiled else min(left, 0.5))
            threads = session.threads if compiled else 1
            session.run([partial(run, next(self.seeds)) for _ in range(threads)])
            compiled = KERNELS.compiled(timeout=0) if wait else None

    def _price(self, seconds: float) -> Tariff | None:
        if self.instance.makespan:
            return Tariff.flat(self.instance, self.prices)
        return (
            raise_by_prices(self.session, self.relaxed, self.prices, seconds) if seconds else None
        )

    def _plant(self, seconds: float) -> None:
        """Find prices, and with them start a tree search if the instance is small enough."""
        instance = self.instance
        if self.tree is None and (tariff := self._price(seconds)) and instance.tabulated:
            most = 14 if instance.makespan else _SMALL
            small = instance.n_jobs <= most and len(instance.modes.job) <= 600
            if small and instance.modes.duration.all():
                self.tree = Tree(self.session, tariff)

    def _branch(self, seconds: float) -> None:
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
