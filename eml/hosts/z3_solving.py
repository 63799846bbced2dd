"""Solve a z3 model, and say no more than is proven.

z3's optimum is exact only for linear problems. Where a strict inequality keeps it out of reach,
z3 returns any point at all. In both cases a plain solver bisects on the objective instead.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import z3

from eml.anytime import Budget, Status, run_all
from eml.hosts.host import Domain, Limits, Outcome

_LEAST_GAP, _HUGE = 1e-9, 1e20
_MOST_CASES = 256  # values of an integer factor, to make a product linear
_QUOTIENTS = z3.Z3_OP_DIV, z3.Z3_OP_IDIV, z3.Z3_OP_MOD, z3.Z3_OP_REM


class _Goal(NamedTuple):
    """The first objective that is not a group of soft constraints."""

    place: int  # among z3's objectives
    gain: Any  # the term to maximise
    sign: int  # of the user's objective in it

    def at(self, point: Any) -> float:
        return float(as_fraction(point.eval(self.gain, model_completion=True)))


def as_fraction(value: Any) -> Fraction:
    if z3.is_int_value(value) or z3.is_bv_value(value):
        return Fraction(value.as_long())
    return (value if z3.is_rational_value(value) else value.approx(30)).as_fraction()


def solve(
    model: Any, users_terms: list[Any], domains: Callable[[list[Any]], list[Domain]], limits: Limits
) -> Outcome:
    goal = _goal(model)
    nonlinear = list(_nonlinear_terms([*users_terms, *model.objectives()])) if goal else []
    alone = goal is not None and len(model.objectives()) == 1 and z3.is_arith(goal.gain)
    if goal and alone and nonlinear:
        return _bisect(model, goal, None, np.inf, limits, _by_cases(nonlinear, domains))
    answer = _check(model, limits.budget)
    if answer == z3.unsat:
        return Outcome("infeasible")
    point = model.model() if answer == z3.sat else _best_so_far(model)
    if point is None:
        return Outcome("unknown")
    if goal is None:
        return Outcome("optimal" if answer == z3.sat else "feasible", solver=point)
    value, bound = goal.at(point), np.inf
    if answer == z3.sat and not nonlinear:
        infinite, finite, _ = z3.OptimizeObjective(model, goal.place, True).upper_values()
        if as_fraction(infinite):
            return Outcome("unbounded", bound=goal.sign * np.inf)
        bound = goal.sign * float(as_fraction(finite))
        if alone and bound - value > _allowed(value, limits):
            return _bisect(model, goal, point, bound, limits, [])
    return _outcome(goal, point, bound, limits)


def _outcome(goal: _Goal, point: Any, bound: float, limits: Limits) -> Outcome:
    value = goal.at(point)
    status: Status = "optimal" if bound - value <= _allowed(value, limits) else "feasible"
    return Outcome(status, goal.sign * value, goal.sign * bound, point)


def _allowed(value: float, limits: Limits) -> float:
    return max(limits.gap * abs(value), _LEAST_GAP)


def _check(solver: Any, budget: Budget, *assumptions: Any) -> Any:
    def check() -> Any:
        try:
            return solver.check(*assumptions)
        except z3.Z3Exception:  # how some of its parts answer an interrupt
            return z3.unknown

    solver.set("ctrl_c", False)  # or z3 takes Ctrl-C for itself, and just says "unknown"
    try:
        # An interrupt, unlike the timeout option, leaves nothing behind in the user's solver.
        return run_all([check], budget, cancel=solver.ctx.interrupt)[0]
    finally:
        z3.SimpleSolver(solver.ctx).check()  # uses up an interrupt that came too late
        solver.set("ctrl_c", True)


def _best_so_far(model: Any) -> Any:
    try:
        point = model.model()
    except z3.Z3Exception:
        return None
    holds = len(point) and z3.is_true(point.eval(z3.And(model.assertions()), True))
    return point if holds else None


def _goal(model: Any) -> _Goal | None:
    if not isinstance(model, z3.Optimize) or not len(terms := model.objectives()):
        return None
    # z3 hands every objective back as one to minimise. Only its text keeps the user's sense.
    groups = set()
    for command in re.split(r"\n(?=\()", model.sexpr()):
        if command.startswith("(assert-soft"):
            groups.add(tuple(re.findall(r":id (.*)\)", command)))
        elif command.startswith(("(maximize", "(minimize")):
            sign, term = 1 if command.startswith("(max") else -1, terms[len(groups)]
            if z3.is_bv(term):
                return None
            return _Goal(place=len(groups), gain=-term, sign=sign)
    return _Goal(place=0, gain=-terms[0], sign=-1)


def _nonlinear_terms(terms: list[Any]) -> Iterator[Any]:
    seen = set()
    while terms:
        term = terms.pop()
        if term.get_id() in seen:
            continue
        seen.add(term.get_id())
        if not z3.is_app(term):  # a quantifier
            yield term
            continue
        kind, parts = term.decl().kind(), term.children()
        if kind in (z3.Z3_OP_MUL, z3.Z3_OP_POWER, *_QUOTIENTS):
            varies = [not _is_constant(part) for part in parts]
            if {z3.Z3_OP_MUL: sum(varies) > 1, z3.Z3_OP_POWER: any(varies)}.get(kind, varies[-1]):
                yield term
        terms += parts


def _is_constant(term: Any) -> bool:
    return z3.is_int_value(term := z3.simplify(term)) or z3.is_rational_value(term)


def _by_cases(
    terms: list[Any], domains: Callable[[list[Any]], list[Domain]]
) -> list[tuple[Any, Any]]:
    """Each product that has a small integer factor, with the same as a choice of multiples."""
    factors = [
        (term, whole)
        for term in terms
        if z3.is_mul(term)
        for part in term.children()
        if z3.is_int(whole := part.arg(0) if z3.is_to_real(part) else part)
    ]
    rewritten = {}
    for (term, whole), (lower, upper, _) in zip(
        factors, domains([f for _, f in factors]), strict=True
    ):
        if 0 <= upper - lower < _MOST_CASES:
            cases = term - term
            for value in range(int(np.floor(lower)), int(np.ceil(upper)) + 1):
                multiple = z3.substitute(term, (whole, z3.IntVal(value, term.ctx)))
                cases = z3.If(whole == value, multiple, cases)
            rewritten[term.get_id()] = term, z3.simplify(cases)
    return list(rewritten.values())


def _bisect(
    model: Any,
    goal: _Goal,
    point: Any,
    bound: float,
    limits: Limits,
    rewrites: list[tuple[Any, Any]],
) -> Outcome:
    """Ask for ever better points, and leave the best in the user's solver."""

    def ask(*demands: Any) -> tuple[Any, Any]:
        solver = z3.Solver(ctx=model.ctx)  # used once, it picks a complete method
        solver.add(z3.substitute(z3.And(*model.assertions(), *demands, model.ctx), *rewrites))
        answer = _check(solver, limits.budget)
        return answer, solver.model() if answer == z3.sat else None

    if point is None:
        answer, point = ask()
        if point is None:
            return Outcome("infeasible" if answer == z3.unsat else "unknown")
    value, supremum = goal.at(point), bound
    stride = max(abs(value), 1.0)
    while bound - value > _allowed(value, limits) and stride < _HUGE and limits.budget.left:
        near = supremum - _allowed(supremum, limits) / 4 if supremum < np.inf else -np.inf
        target = max(min(value + stride, (value + bound) / 2), near if near < bound else -np.inf)
        answer, better = ask(goal.gain >= z3.RealVal(str(Fraction(target)), model.ctx))
        if answer == z3.unknown:
            break
        if better is None:
            bound = target
        else:
            point, value, stride = better, goal.at(better), 4 * stride
    pins = [name() == point[name] for name in point.decls() if name.arity() == 0]
    if (
        _check(model, Budget().within(max(limits.budget.left, 0.5)), z3.And(*pins, model.ctx))
        == z3.unsat
    ):
        return Outcome("unknown")  # tracked assertions, which only the user's solver knows of
    return _outcome(goal, point, bound, limits)
