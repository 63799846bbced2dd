"""Which methods a problem gets, and their shares of the time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from eml.anytime import Budget, one_blas_thread, run_all
from eml.errors import EmlError
from eml.thermal.annealing import KERNELS, MappingAnnealer, can_compile
from eml.thermal.bound import rough_bound, tighten_bound
from eml.thermal.enumeration import enumerate_all
from eml.thermal.pairing import Pairing
from eml.thermal.problem import BestMapping
from eml.thermal.starts import offer_bundles

_ENUMERATED = 2e6  # mappings × cores, up to which all are tried
_PROVEN_BY_MILP = 120  # jobs × cores, up to which the MILP gets the rest of the time

# Each share is of the time that is left when that step begins.
_START_SHARE, _START_SECONDS = 0.3, 3.0  # annealing, before an exact model takes over
_EXACT_SHARE = 0.97
_BUNDLES_SHARE = 0.1
_LOADING_SHARE = 0.6  # the longest wait for numba's cache
_FIRST_SHARE, _FIRST_SECONDS_A_JOB = 0.15, 1e-3  # a short cooling, so that Ctrl-C finds a result
_BOUND_SHARE = 0.4
_LEAST_SECONDS_FOR_BOUND = 0.3  # in less, the mapping needs all the time


def search(best: BestMapping, method: str, budget: Budget) -> None:
    """Improve `best` until it is proven or the budget ends."""
    problem, rng = best.problem, np.random.default_rng(budget.seed)
    rough_bound(best)
    few = problem.n_mappings * problem.n_cores <= _ENUMERATED
    if not (best.proven or (few and budget.left)):
        offer_bundles(best, budget.share(_BUNDLES_SHARE, _START_SECONDS))
    if method != "auto":
        if not few:
            _anneal_and_bound(best, budget.share(_START_SHARE, _START_SECONDS), rng)
        _solve_exactly(best, method, budget)
    elif few:
        enumerate_all(best, budget)
    elif len(problem.cpi) * problem.n_cores <= _PROVEN_BY_MILP:
        _anneal_and_bound(best, budget.share(_START_SHARE, _START_SECONDS), rng)
        with suppress(EmlError):  # a model that no MILP can hold
            _solve_exactly(best, "milp", budget)
    else:
        for part in budget.rounds():
            _anneal_and_bound(best, part, rng)


def _solve_exactly(best: BestMapping, method: str, budget: Budget) -> None:
    if budget.left:
        from eml.thermal.exact import solve_exactly

        solve_exactly(best, method, budget.share(_EXACT_SHARE))


def _anneal_and_bound(best: BestMapping, budget: Budget, rng: np.random.Generator) -> None:
    """One thread makes a short cooling, the bound and a long cooling. Others make one long one."""
    if not budget.left:
        return
    annealer = None
    if can_compile(best.problem):
        KERNELS.ready(budget.share(_LOADING_SHARE), best.report)
        if KERNELS.is_loaded or KERNELS.is_loading:
            annealer = MappingAnnealer(best.problem)
    own, *others = rng.spawn(budget.threads)

    def anneal(part: Budget) -> None:
        """In NumPy, until the compiled annealer can take over."""
        Pairing(best, own).improve(part, until=lambda: bool(annealer) and KERNELS.is_loaded)
        if annealer:
            annealer.improve(best, part, own)

    def anneal_and_bound() -> None:
        if budget.left > _LEAST_SECONDS_FOR_BOUND:
            anneal(budget.share(_FIRST_SHARE, _FIRST_SECONDS_A_JOB * len(best.mapping)))
            tighten_bound(best, budget.share(_BOUND_SHARE).with_threads(1))
        anneal(budget)

    tasks: list[Callable[[], None]] = [anneal_and_bound]
    if annealer:
        tasks += [partial(annealer.improve, best, budget, rng) for rng in others]
    with one_blas_thread:
        run_all(tasks, budget, poll=best.report)
