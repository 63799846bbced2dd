"""Mappings that are built, not searched for."""

import time

import numpy as np

from eml.predictors.arrays import Ints
from eml.thermal.problem import Best, Problem, loads

_SORTED_SHARES = 0.85, 0.7, 1.0
_MOST_CORES = 1000  # matching scores every bundle on every core


def balanced(jobs: int, cores: int) -> Ints:
    """The naive policy: deal the jobs out by CPI, back and forth, so that the heat is even."""
    turn, core = np.divmod(np.arange(jobs), cores)
    return np.where(turn % 2, cores - 1 - core, core)


def offer_bundles(best: Best, deadline: float) -> None:
    """Bundle jobs of like CPI, since one hot job spoils a core, and match the bundles to cores.

    The coolest jobs are wasted together, so some are dealt out instead.
    """
    jobs, cores = len(best.problem.cpi), best.problem.n_cores
    for share in _SORTED_SHARES if cores <= _MOST_CORES else ():
        seats, alike = np.arange(jobs) % cores, round(share * jobs / cores) * cores
        bundle = np.append(np.sort(seats[:alike]), seats[alike:])
        best.offer(_match(best.problem, bundle)[bundle])
        if time.monotonic() > deadline:
            return


def _match(problem: Problem, bundle: Ints) -> Ints:
    """Each bundle's core. From the weakest core up, each takes the bundle that suits it best."""
    cores = problem.n_cores
    (mean,), (least,) = loads(problem.cpi, bundle[None], cores)
    inputs = np.column_stack([mean, least, *np.full((2, cores), mean.mean())])
    scores = np.array([problem.predict_core(core, inputs) for core in range(cores)])
    core_of = np.zeros(cores, np.int64)
    for core in np.argsort(scores.mean(axis=1)):
        taken = scores[core].argmax()
        core_of[taken], scores[:, taken] = core, -np.inf
    return core_of
