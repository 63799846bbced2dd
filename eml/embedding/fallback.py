"""Maximise what no search takes, by embedding it in HiGHS, and doubt what HiGHS proves.

The first solve leaves no margin beside the splits, so its bound holds for every point. The second
has another formulation and no presolve. Its margins give a point that is clear of the splits, and
with samples and a local climb it may refute the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from eml.anytime import in_time
from eml.bounds.interval import Interval
from eml.bounds.rows import implied_bounds
from eml.embedding.choice import choose
from eml.embedding.climb import climb
from eml.embedding.formulation import Formulation, Formulator, Request
from eml.embedding.inputs import Inputs
from eml.encoders.signal import equation_scale, origin_of
from eml.errors import EmlError
from eml.hosts.highs import HighsHost
from eml.hosts.tolerances import meet
from eml.predictors import Box, Predictor, Stage, evaluate
from eml.search.linear import program_over, run, snap
from eml.search.points import interval_bound, sample_best
from eml.search.query import Query, Result

HURRIED_SECONDS = 60.0  # with less time than this, none goes into LPs for tighter bounds
SOLVER_SHARE = 0.95  # of the time left, since HiGHS stops a little late
_OBJECTIVE_RANGE = 1e3  # so that HiGHS's absolute tolerances are small beside it
_NOISE = 1e-7  # of the outputs' range: a point that beats a bound by less does not refute it
_SPARE_NODES = 200  # for the second solve, beyond those of the first


class _Attempt(NamedTuple):
    margins: bool
    presolve: bool


_ATTEMPTS = (
    _Attempt(margins=False, presolve=True),
    _Attempt(margins=True, presolve=False),
    _Attempt(margins=False, presolve=False),  # only once the first is refuted
)


@dataclass(frozen=True)
class _Answer:
    result: Result
    error: float  # of the embedding's approximations
    noise: float


def search_milp(stages: Sequence[Stage], query: Query) -> Result:
    """Solve, then again with finer approximations while their error keeps the gap open."""
    query = _within_rows(query)
    x, value = climb(stages, query, sample_best(stages, query)[0])
    best = Result(x, value, max(interval_bound(stages, query), value), "unknown")
    tolerance = None
    while not query.is_settled_by(best) and query.budget.left:
        try:
            answer = _doubted(stages, query, best, tolerance)
        except EmlError:
            if tolerance is None:
                raise
            break  # no approximation is that fine, so the coarser answer stands
        best, wanted = best.combined(answer.result), query.tolerance(answer.result.value) / 4
        if answer.result.status != "optimal" or not 0 < wanted < answer.error:
            break
        tolerance = wanted
    return query.judged(best)


def _within_rows(query: Query) -> Query:
    """The same query, in the smallest box that its rows plainly allow."""
    box, sides = query.box, Interval(query.row_lower, query.row_upper)
    lower, upper = implied_bounds(query.rows, sides, Interval(box.lower, box.upper), box.integer)
    return replace(query, box=Box(lower, upper, box.integer)) if (lower <= upper).all() else query


def _doubted(
    stages: Sequence[Stage], query: Query, best: Result, tolerance: float | None
) -> _Answer:
    """The best point, and the first bound that no point refutes."""
    proofs: list[_Answer] = []
    for attempt in _ATTEMPTS:
        part = replace(query, within=query.budget)
        work = partial(_solve, stages, part, best, tolerance, attempt, proofs[:1])
        if (answer := in_time(work, query.budget, part.within.stop)) is None:
            break
        if answer.result.value > best.value:
            x, value = climb(stages, query, answer.result.x)
            best = replace(best, x=x, value=value)
        proofs += [answer] * (not attempt.margins)
        proofs = [proof for proof in proofs if proof.result.bound + proof.noise >= best.value]
        unfinished = answer.result.status not in ("optimal", "infeasible")
        if proofs and (attempt != _ATTEMPTS[0] or unfinished):
            break
    if not proofs:
        return _Answer(best, error=0.0, noise=0.0)
    return replace(proofs[0], result=replace(proofs[0].result, x=best.x, value=best.value))


def _solve(
    stages: Sequence[Stage],
    query: Query,
    start: Result,
    tolerance: float | None,
    attempt: _Attempt,
    proofs: list[_Answer],
) -> _Answer:
    """One embedding's answer. If it only checks `proofs`, it gets about as many nodes as they."""
    box = Interval(query.box.lower, query.box.upper)
    origin = origin_of(box)
    unit = np.where(query.box.integer, 1.0, 1 / equation_scale(box.width))
    program = program_over(query, origin, unit)
    host = HighsHost(program.highs)
    entries = [
        box.lower[j] if box.width[j] == 0 else float(unit[j]) * host.variable(j) + float(origin[j])
        for j in range(len(unit))
    ]
    table = np.fromiter(entries, object, len(entries))[None]
    inputs = Inputs.of(host, Predictor.of(*stages), table, single=True)
    formulation = _formulate(host, stages, inputs, query, tolerance, attempt)
    columns = np.array(host.post(formulation.fragment, inputs.ports))
    meet(host, formulation.fragment.needs._replace(gap=np.inf))

    span, error = formulation.output_bounds, float(formulation.error[0])
    worth = (np.nan_to_num(span.width[0], posinf=0.0) or 1.0) / _OBJECTIVE_RANGE
    program.set_costs(1 / worth, columns[formulation.outputs])
    program.set_options(user_objective_scale=0, presolve="choose" if attempt.presolve else "off")
    if proofs:
        program.set_options(mip_max_nodes=proofs[0].result.nodes + _SPARE_NODES)
    if query.target is not None:
        program.set_options(objective_target=(query.target + error) / worth)
    if start.x is not None:
        values = np.full(program.n_columns, np.nan)
        values[columns] = formulation.fragment.complete(((start.x - origin) / unit)[inputs.ports])
        program.set_start(values)
    gap, budget = max(query.absolute_gap, error) / worth, query.budget.share(SOLVER_SHARE)
    found = run(program.highs, replace(query, absolute_gap=gap, within=budget))
    found = replace(found, bound=worth * found.bound + error)
    if found.x is not None:
        x = snap(origin + unit * found.x[: len(unit)], query)
        found = replace(found, x=x, value=float(evaluate(stages, x[None])[0, 0]))
    return _Answer(found, error=error, noise=_NOISE * _OBJECTIVE_RANGE * worth)


def _formulate(
    host: HighsHost,
    stages: Sequence[Stage],
    inputs: Inputs,
    query: Query,
    tolerance: float | None,
    attempt: _Attempt,
) -> Formulation:
    # Without margins, only shared thresholds keep two trees on one side of a split.
    choice = choose(host, "auto" if attempt.margins else ["auto", "thresholds"])
    if not attempt.margins:
        choice = replace(choice, abilities=replace(choice.abilities, margin=0))
    request = Request(
        predictor=Predictor.of(*stages),
        output="value",
        inputs=inputs,
        choice=choice,
        bounds="linear" if query.budget.left < HURRIED_SECONDS else "auto",
        trust=None,
    )
    return Formulator(request).formulate(tolerance)
