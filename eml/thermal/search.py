"""The default search: annealing and exact re-solving for the mapping, and a Lagrangian bound."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Ints
from eml.thermal.annealing import KERNELS, Annealer
from eml.thermal.bound import rough_bound, tighten_bound
from eml.thermal.pairing import Pairing
from eml.thermal.problem import Best
from eml.thermal.program import can_compile
from eml.thermal.rearrange import Resolver, enumerate_all
from eml.thermal.starts import offer_bundles

_ENUMERATED = 2e6  # mappings × cores, up to which all are tried
_PROVEN_BY_MILP = 120  # jobs × cores, up to which the MILP gets the rest of the time
_LOADING_SECONDS = 1.5  # a search that is shorter does not load numba
_FIRST_SECONDS_PER_JOB = 1e-3  # of the first, short run
_LEAST_SECONDS_FOR_BOUND = 0.3  # in less, the mapping needs all the time
_START_SECONDS = 3.0  # of searching, at most, before an exact model takes over
_POLL_SECONDS = 0.05
_CLOSING_STEPS = 30  # of exact re-solving after annealing


@dataclass
class Search:
    """Improves `best` until it is proven or the deadline comes. `show` is told of progress."""

    best: Best
    deadline: float
    threads: int = 1
    seed: int = 0
    show: Callable[[Best], None] = lambda best: None
    _annealer: Annealer | None = None
    _over: threading.Event = field(default_factory=threading.Event)
    _runs: list[Future[Ints]] = field(default_factory=list)

    def run(self, method: str) -> None:
        problem = self.best.problem
        rough_bound(self.best)
        if self.best.proven:
            return
        few = problem.n_mappings * problem.n_cores <= _ENUMERATED
        provable = len(problem.cpi) * problem.n_cores <= _PROVEN_BY_MILP
        start_by = min(self._share(0.3), time.monotonic() + _START_SECONDS)
        if method != "auto":
            if not few:
                self._search(start_by)
            self._solve_exactly(method)
        elif few:
            enumerate_all(self.best, self.deadline)
        elif provable:
            self._search(start_by)
            with suppress(EmlError):  # a model that no MILP can hold
                self._solve_exactly("milp")
        else:
            self._search(self.deadline)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _share(self, share: float, deadline: float | None = None) -> float:
        """The time when that share of what is left has gone."""
        now = time.monotonic()
        return now + share * ((deadline or self.deadline) - now)

    def _solve_exactly(self, method: str) -> None:
        from eml.thermal.exact import solve_exactly

        if not self.best.proven:
            solve_exactly(self.best, method, self._share(0.97), self.threads)

    def _search(self, deadline: float) -> None:
        """A short run, the bound, and a long run. Further threads each make one long run."""
        offer_bundles(self.best, self._share(0.1, deadline))
        best, self._annealer = self.best, self._compiled_annealer(deadline)
        closing = max(self._share(0.97, deadline), deadline - 0.3)
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for _ in range(self.threads - 1 if self._annealer else 0):
                    self._launch(pool, closing)
                if closing - time.monotonic() > _LEAST_SECONDS_FOR_BOUND:
                    first = time.monotonic() + _FIRST_SECONDS_PER_JOB * len(best.mapping)
                    self._improve(pool, min(first, self._share(0.15, closing)))
                    tighten_bound(best, self._share(0.4, closing))
                self._improve(pool, closing)
            finally:  # after Ctrl-C too, every run hands in its best
                self._over.set()
                for run in self._runs:
                    best.offer(run.result())
        self._resolve(deadline)

    def _compiled_annealer(self, deadline: float) -> Annealer | None:
        """None if the kernel cannot run these models, or would take too long to load."""
        problem = self.best.problem
        if not all(map(can_compile, problem.platform.cores_by_model)):
            return None
        is_loaded = KERNELS.pick(0.0, 0.0, np.inf) is not KERNELS.interpreted
        if not is_loaded and deadline - time.monotonic() < _LOADING_SECONDS:
            return None
        # numba loads faster while this thread leaves the interpreter to it.
        latest = time.monotonic() + _LOADING_SECONDS
        while not (KERNELS.compiled(0.01) or KERNELS.is_compiling or time.monotonic() > latest):
            self.show(self.best)
        return Annealer(problem)

    def _improve(self, pool: ThreadPoolExecutor, deadline: float) -> None:
        """Anneal: in NumPy, until the compiled search can take over."""
        pairing, began = Pairing(self.best, self._rng), time.monotonic()
        now, took = began, 0.0
        while now + took < deadline and not (self._can_anneal() or self.best.proven):
            pairing.step((now - began) / (deadline - began))
            self.show(self.best)
            took, now = time.monotonic() - now, time.monotonic()
        if self._can_anneal():
            run = self._launch(pool, deadline)
            while not wait([run], _POLL_SECONDS).done:
                self.show(self.best)
            self.best.offer(run.result())

    def _can_anneal(self) -> bool:
        return bool(self._annealer and KERNELS.compiled(0))

    def _launch(self, pool: ThreadPoolExecutor, deadline: float) -> Future[Ints]:
        seed = int(self._rng.integers(1 << 31))
        self._runs.append(pool.submit(self._anneal, deadline, seed))
        return self._runs[-1]

    def _anneal(self, deadline: float, seed: int) -> Ints:
        assert self._annealer is not None
        while not self._can_anneal():
            if self._over.wait(_POLL_SECONDS):
                return self.best.mapping
        return self._annealer.run_until(
            self.best.mapping, deadline, seed, lambda: self._over.is_set() or self.best.proven
        )

    def _resolve(self, deadline: float) -> None:
        resolver = Resolver(self.best, self._rng)
        for _ in range(_CLOSING_STEPS):
            if time.monotonic() > deadline or self.best.proven:
                return
            resolver.step(deadline)
            self.show(self.best)
