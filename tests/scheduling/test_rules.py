"""Every rule and objective, in the annealer, in CP-SAT and in the bounds, against brute force."""

import math
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from eml.anytime import Budget
from eml.errors import UnsupportedError
from eml.scheduling import NoSchedule, portfolio, solving
from eml.scheduling.bounds import shortest, subgradient
from eml.scheduling.core.kernels.annealer import BEST_COST
from eml.scheduling.core.kernels.compiled import GENERAL
from eml.scheduling.local.annealing import GeneralAnnealer, GeneralWalk
from eml.scheduling.objectives import TERMS
from eml.scheduling.search import check_supported
from tests.scheduling.oracle import OBJECTIVES, RULES, Case, go_together
from tests.scheduling.states import begun

SUMS = ("makespan+0.5*cost", "earliness+2*tardiness", "flow+3*late+setup")
# CP-SAT is given the model without the rounding of durations, or a relaxation of the rule.
ROUGHLY_STATED = {"start", "beside", "beside_label"}


def mixed(seed):
    rng = random.Random(seed)
    while True:
        rules, objective = rng.sample(RULES, rng.randint(2, 5)), rng.choice([*OBJECTIVES, *SUMS])
        if go_together(rules, objective) and not {"opaque", "start"} <= set(rules):
            return seed, tuple(rules), objective


CASES = [
    *((k, (rule,), OBJECTIVES[k % 3]) for k, rule in enumerate(RULES)),
    *((k, ("after",), objective) for k, objective in enumerate([*OBJECTIVES[3:], *SUMS])),
    *map(mixed, range(16)),
]


def annealed(case):
    """The search after its bounds and a set number of moves, and the annealer's own score."""
    state = begun(case.problem, resolution=1)
    if not state.instance.tabulated:
        shortest.bound(state, Budget())
    if state.best.status == "infeasible":
        return state, math.inf
    annealer = GeneralAnnealer(state, state.instance)
    walk = GeneralWalk(annealer, GENERAL.wait().anneal, np.random.default_rng(0))
    for heat in [*np.geomspace(8, 0.2, 10)] * 6:
        walk.cool(400, float(heat * annealer.hot))
    if state.best.point is not None and set(case.terms) & portfolio.BY_JOB:
        subgradient.bound(state, Budget().within(60))
    return state, walk.scores.records[BEST_COST]


def check_annealer_and_bounds(case):
    state, score = annealed(case)
    instance, best = state.instance, state.best
    if case.optimum == math.inf:
        assert best.point is None
        return
    assert best.status != "infeasible"
    result = solving.checked(best, None, 0.0)
    assert result.objective == pytest.approx(case.optimum)
    assert instance.value(score) == pytest.approx(case.optimum)
    assert instance.value(best._bound) <= case.optimum + 1e-9


def check_cpsat(case):
    solve = partial(solving.solve, case.problem, 60, solver="cpsat", threads=1, resolution=1)
    # An embedded model gives only the least duration, which is no limit where a later end pays.
    is_exact = not (case.rules & ROUGHLY_STATED or (case.derived and "earliness" in case.terms))
    if case.optimum == math.inf:
        with pytest.raises(NoSchedule) as failure:
            solve()
        assert failure.value.proven or not is_exact
        return
    result = solve()
    assert result.bound <= case.optimum + 1e-9 <= result.objective + 2e-9
    if is_exact:
        assert (result.status, result.objective) == ("optimal", pytest.approx(case.optimum))


@pytest.mark.parametrize(("seed", "rules", "objective"), CASES, ids=str)
def test_rules_against_brute_force(seed, rules, objective):
    case = Case(seed, rules, objective, count=3 + (len(rules) == 1 and "beside" not in rules[0]))
    check_annealer_and_bounds(case)
    if "opaque" not in case.problem.rules:
        check_cpsat(case)


def test_every_term_is_declared_and_stated():
    from eml.scheduling.exact.terms import _TERMS

    assert set(TERMS) == set(_TERMS) == portfolio.TERMS


def test_a_rule_that_nothing_declares_is_refused_by_name():
    instance = replace(begun(Case(0).problem).instance)
    vars(instance)["rules"] = instance.rules | {"batching"}
    rows = (*portfolio.FIRST, *portfolio.OPENING, *portfolio.ROUND)
    assert not any(row.takes(instance, "auto") for row in rows)
    with pytest.raises(UnsupportedError, match="cannot take `batching`"):
        check_supported(instance, "auto")


def test_a_solver_names_the_rule_that_it_lacks():
    with pytest.raises(UnsupportedError, match=r"milp cannot take `setup`.*Use the solver auto"):
        solving.solve(Case(0, ["setup"]).problem, solver="milp")
