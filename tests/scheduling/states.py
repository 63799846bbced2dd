"""Searches stopped after their first plan, for tests of single algorithms."""

from eml.anytime import Budget
from eml.scheduling.bounds.subgradient import Subgradient
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.search import PortfolioSearch


def begun(problem, resolution=None):
    search = PortfolioSearch(BestPlan(prune(tabulate(problem, resolution))))
    search.begin()
    return search.state


def priced(problem, steps=200):
    state = begun(problem)
    state.subgradient = Subgradient.opening(state)
    state.subgradient.climb(state, Budget(), steps)
    return state
