"""Mappings that are built, not searched for."""

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Ints
from eml.thermal.problem import BestMapping, MappingProblem, loads

_SORTED_SHARES = 0.85, 0.7, 1.0
_MOST_CORES = 1000  # matching scores every bundle on every core


def balanced(jobs: int, cores: int) -> Ints:
    """The naive policy: deal the jobs out by CPI, back and forth, so that the heat is even."""
    turn, core = np.divmod(np.arange(jobs), cores)
    return np.where(turn % 2, cores - 1 - core, core)


def offer_bundles(best: BestMapping, budget: Budget) -> None:
    """Bundle jobs of like CPI, since one hot job spoils a core, and match the bundles to cores.

    The coolest jobs would be wasted together, so some are dealt out instead. The first mapping is
    built even without time for it: it is the answer when none is left for annealing.
    """
    jobs, cores = len(best.problem.cpi), best.problem.n_cores
    for share in _SORTED_SHARES if cores <= _MOST_CORES else ():
        seats, alike = np.arange(jobs) % cores, round(share * jobs / cores) * cores
        bundle = np.append(np.sort(seats[:alike]), seats[alike:])
        best.consider(_match(best.problem, bundle)[bundle])
        if not budget.left:
            return


def _match(problem: MappingProblem, bundle: Ints) -> Ints:
    """Each bundle's core. From the weakest core up, each takes the bundle that suits it best."""
    cores = problem.n_cores
    (mean,), (least,) = loads(problem.cpi, bundle[None], cores)
    inputs = np.column_stack([mean, least, *np.full((2, cores), mean.mean())])
    with np.errstate(all="ignore"):  # a model that predicts no number is named when it is scored
        scores = np.nan_to_num([model.score(inputs) for model in problem.platform.models])
    core_of = np.zeros(cores, np.int64)
    for core in np.argsort(scores.mean(axis=1)):
        taken = scores[core].argmax()
        core_of[taken], scores[:, taken] = core, -np.inf
    return core_of
