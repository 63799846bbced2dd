"""Let CP-SAT improve the best plan, bound it and prove it."""

import math

from ortools.sat.python import cp_model

from eml.anytime import Budget, run_all
from eml.errors import EmlError
from eml.scheduling.exact import embedded, intervals, sequences, terms
from eml.scheduling.exact.intervals import IntervalModel
from eml.scheduling.exact.outline import Outline, Unbuilt
from eml.scheduling.exact.variables import ScheduleVariables
from eml.scheduling.state import SearchState

_RULES = (
    intervals.jobs_wait_for_predecessors,
    intervals.jobs_meet_deadlines,
    intervals.machines_run_one_job_at_a_time,
    intervals.demands_fit_resources,
    intervals.spending_fits_budgets,
    intervals.jobs_work_in_open_time,
    sequences.jobs_follow_one_another,
    embedded.durations_follow_the_model,
)


def search(state: SearchState, budget: Budget) -> None:
    try:
        shop = built(Outline(state, budget))
    except Unbuilt:
        return
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = min(budget.left, 1e9)
    solver.parameters.num_workers = budget.threads
    solver.parameters.random_seed = budget.seed % 2**31
    solver.parameters.catch_sigint_signal = False
    solver.parameters.absolute_gap_limit = 0.0
    (status,) = run_all(
        [lambda: solver.solve(shop.model)],
        budget,
        cancel=solver.stop_search,
        poll=state.best.report,
    )
    if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        shop.offer(solver)
        shop.outline.conclude(solver.best_objective_bound, finished=status == cp_model.OPTIMAL)
    elif status == cp_model.INFEASIBLE:
        shop.outline.conclude(math.inf if state.best.point is None else 0.0, finished=True)
    elif status == cp_model.MODEL_INVALID:
        if "custom" in state.instance.rules:
            raise EmlError(
                f"CP-SAT refuses the model with your constraints: {shop.model.validate()}"
            )
        state.best.exhaust()  # its numbers are too large, and would be again


def built(outline: Outline) -> IntervalModel:
    shop = IntervalModel(outline)
    for state_rule in _RULES:
        state_rule(shop)
    if (constrain := outline.instance.problem.constrain) is not None:
        constrain(ScheduleVariables(shop))
    terms.minimise(shop)
    shop.hint(outline.best.plan)
    return shop
