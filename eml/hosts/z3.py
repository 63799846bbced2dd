"""z3, as a Solver or an Optimize. Its variables take their bounds from the assertions so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil, floor
from pathlib import Path
from typing import Any

import numpy as np
import z3

from eml.encoders.fragment import Abilities, Fragment, IfThenElse, Implies, Relu
from eml.errors import EmlError, UnsupportedError
from eml.hosts.copies import follow_copies, inherit
from eml.hosts.host import (
    Domain,
    Host,
    Limits,
    Linear,
    Outcome,
    Placement,
    Row,
    implied_rows,
    plain_rows,
)
from eml.hosts.z3_journal import Journal
from eml.hosts.z3_solving import as_fraction, solve
from eml.predictors.arrays import Floats

Terms = dict[int | None, tuple[Any, Fraction]]  # by a term's id; None is the constant
_MOST_CASES = 32
_LIMITS = {  # which ends of its left side a comparison bounds, and whether strictly
    z3.Z3_OP_LE: ((1,), False),
    z3.Z3_OP_LT: ((1,), True),
    z3.Z3_OP_GE: ((-1,), False),
    z3.Z3_OP_GT: ((-1,), True),
    z3.Z3_OP_EQ: ((1, -1), False),
}


class Z3Host(Host):
    name = "z3"
    abilities = Abilities(frozenset({Implies, Relu, IfThenElse}))

    def linear(self, expression: Any) -> Linear | None:
        if not isinstance(expression, z3.ExprRef):
            return None
        if expression.ctx is not self.model.ctx:
            raise self.foreign()
        terms = _terms(_number(expression))
        constant = terms.pop(None, (None, 0))[1]
        pairs = terms.values()
        return Linear([term for term, _ in pairs], [float(a) for _, a in pairs], float(constant))

    def key(self, handle: Any) -> Hashable:
        return handle.get_id()

    def variable(self, handle: Any) -> Any:
        return _number(handle)

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        ours = vars(self.model).get("_eml_assertions", {})
        limits: dict[tuple[int, int], list[float]] = defaultdict(list)
        for assertion in self.model.assertions():
            if assertion.get_id() not in ours:
                for key, end, limit in _limits(assertion):
                    limits[key, end].append(limit)
        domains = []
        for term in handles:
            low, high = _own_range(term)
            lower, upper = limits[term.get_id(), -1], limits[term.get_id(), 1]
            domains.append((max([low, *lower]), min([high, *upper]), term.is_int()))
        return domains

    def place(self, fragment: Fragment, given: Mapping[int, Any]) -> Placement:
        if any(
            z3.is_bool(x) and not fragment.binary[j]
            for j, x in given.items()
            if j >= fragment.n_ports
        ):
            raise EmlError(
                "An output is a Boolean, and the new model has more labels. Embed it anew."
            )
        writer = _Writer(self.model.ctx, fragment, given)
        whole = z3.And(*writer.facts(), z3.BoolVal(True, self.model.ctx))
        (self._journal or self.model).add(whole)
        return self._noted(Placement(fragment, writer.columns, whole))

    def _noted(self, placement: Placement) -> Placement:
        vars(self.model).setdefault("_eml_assertions", {})[placement.rows.get_id()] = placement.rows
        if hasattr(self.model, "translate"):  # which `copy` and `deepcopy` call
            follow_copies(self, _copy, "translate")
        return placement

    @property
    def _journal(self) -> Journal | None:
        return Journal.of(self.model) if isinstance(self.model, z3.Optimize) else None

    def require_withdrawable(self) -> None:
        """A Solver starts afresh, and then it forgets its scopes and what it tracked."""
        if journal := self._journal:
            can = journal.can_forget([each.placement.rows for each in self.active()])
            where = "in an Optimize that is no copy, and has no scope open from after an embedding"
        else:
            can = not (
                self.model.num_scopes() or any(map(_may_be_tracked, self.model.assertions()))
            )
            where = "in a Solver with no scopes and no tracked assertions"
        if not can:
            raise UnsupportedError(
                f"z3 can take back an assertion only {where}. Call push() before eml.embed, and "
                "pop() to remove."
            )

    def withdraw(self, placement: Placement) -> None:
        if journal := self._journal:
            journal.forget(placement.rows)
            return
        kept = [fact for fact in self.model.assertions() if not fact.eq(placement.rows)]
        self.model.reset()
        self.model.add(kept)

    def is_present(self, placement: Placement) -> bool:
        return placement.rows.get_id() in self._asserted()

    def active(self) -> list[Any]:
        asserted = self._asserted()
        return [each for each in self.embeddings if each.placement.rows.get_id() in asserted]

    def _asserted(self) -> set[int]:
        return {assertion.get_id() for assertion in self.model.assertions()}

    def values(self, handles: Sequence[Any], solver: Any) -> Floats:
        try:
            model = solver if isinstance(solver, z3.ModelRef) else self.model.model()
        except z3.Z3Exception:
            raise self.unsolved() from None
        if not len(model):
            raise self.unsolved()
        found = (model.eval(_number(handle), model_completion=True) for handle in handles)
        return np.array([float(as_fraction(value)) for value in found])

    def start(self, handles: Sequence[Any], values: Floats) -> None:
        for handle, value in zip(handles, values.tolist(), strict=True):
            if z3.is_const(handle):
                whole = round(value) if z3.is_int(handle) else value
                self.model.set_initial_value(handle, value > 0.5 if z3.is_bool(handle) else whole)

    def solve(self, limits: Limits) -> Outcome:
        ours = vars(self.model).get("_eml_assertions", {})
        terms = [fact for fact in self.model.assertions() if fact.get_id() not in ours]
        terms += [port for each in self.active() for port in each.placement.visible]
        return solve(self.model, terms, self.domains, limits)

    def write(self, path: str) -> None:
        if not path.endswith(".smt2"):
            raise EmlError("z3 writes only SMT-LIB. Name the file .smt2.")
        Path(path).write_text(self.model.sexpr(), encoding="utf-8")


class _Writer:
    """States a fragment in exact arithmetic, with Booleans for its binary columns."""

    def __init__(self, context: Any, fragment: Fragment, given: Mapping[int, Any]) -> None:
        self.context, self.fragment = context, fragment
        self.columns = [given.get(j) for j in range(len(fragment.lower))]
        kinds = (fragment.integer.astype(int) + fragment.binary).tolist()
        for name, members, _ in fragment.column_blocks:
            prefix = f"{fragment.name}_{name}" if fragment.name else name
            for j in (j for j in members.tolist() if j not in given):
                self.columns[j] = (z3.FreshReal, z3.FreshInt, z3.FreshBool)[kinds[j]](
                    prefix, context
                )
        self.is_boolean = [z3.is_bool(column) for column in self.columns]

    def facts(self) -> Iterator[Any]:
        fragment, columns = self.fragment, self.columns
        for j in range(fragment.n_ports, len(columns)):
            if not self.is_boolean[j] or fragment.lower[j] == fragment.upper[j]:
                yield self.relation(Row([j], [1.0], fragment.lower[j], fragment.upper[j]))
        # Integer cuts on float64 coefficients can stall z3 past any timeout; cases avoid them.
        for j in np.flatnonzero(fragment.integer[: fragment.n_ports]).tolist():
            if (width := fragment.upper[j] - fragment.lower[j]) < _MOST_CASES:
                values = [int(fragment.lower[j]) + step for step in range(int(width) + 1)]
                yield z3.Or([columns[j] == value for value in values])
        yield from map(self.relation, plain_rows(fragment))
        for part in fragment.structured:
            match part:
                case Implies():
                    for j, row in implied_rows(part, fragment):
                        literal = columns[j] if part.when else z3.Not(columns[j])
                        yield z3.Implies(literal, self.relation(row))
                case Relu():
                    for a, y in zip(part.argument, part.output, strict=True):
                        yield columns[y] == z3.If(columns[a] > 0, columns[a], 0)
                case IfThenElse():
                    for output, root in zip(part.outputs, part.roots, strict=True):
                        yield columns[output] == self.conditional(part, root)

    def conditional(self, part: IfThenElse, node: int) -> Any:
        if node < 0:
            return self.exactly(part.constants[~node])
        otherwise, then = (self.conditional(part, branch) for branch in part.branches[node])
        return z3.If(self.columns[part.condition[node]], then, otherwise)

    def exactly(self, value: float) -> Any:
        return z3.RealVal(str(Fraction(value)), self.context)

    def relation(self, row: Row) -> Any:
        pairs = list(zip(row.columns, row.coefficients, strict=True))
        if pairs and all(self.is_boolean[j] and abs(a) == 1 for j, a in pairs):
            return self.counting(row)
        terms = [self.term(j, coefficient) for j, coefficient in pairs] or [self.exactly(0)]
        body = z3.Sum(terms) if len(terms) > 1 else terms[0]
        if row.lower == row.upper:
            return body == self.exactly(row.upper)
        sides = [body >= self.exactly(row.lower)] if row.lower > -np.inf else []
        sides += [body <= self.exactly(row.upper)] if row.upper < np.inf else []
        return z3.And(*sides, self.context)

    def term(self, j: int, coefficient: float) -> Any:
        if self.is_boolean[j]:
            return z3.If(self.columns[j], self.exactly(coefficient), self.exactly(0))
        return self.columns[j] if coefficient == 1 else self.exactly(coefficient) * self.columns[j]

    def counting(self, row: Row) -> Any:
        """A row that counts literals stays propositional."""
        pairs = zip(row.columns, row.coefficients, strict=True)
        literals = [self.columns[j] if a > 0 else z3.Not(self.columns[j]) for j, a in pairs]
        negated = row.coefficients.count(-1)
        least = ceil(max(row.lower + negated, 0))
        most = floor(min(row.upper + negated, len(literals)))
        sides = []
        if least > 0:
            sides.append(z3.Or(literals) if least == 1 else z3.AtLeast(*literals, least))
        if most == len(literals) - 1:
            sides.append(z3.Not(z3.And(literals)))
        elif most < len(literals):
            sides.append(z3.AtMost(*literals, most))
        return z3.And(*sides, self.context)


def _copy(host: Z3Host, plain: Callable[[Any], Any], target: Any) -> Any:
    twin = Z3Host(plain(target))

    def find(placement: Placement) -> Placement:
        whole, *columns = (
            term if target is term.ctx else term.translate(target)
            for term in (placement.rows, *placement.columns)
        )
        return twin._noted(replace(placement, columns=columns, rows=whole))

    inherit(twin, host, find)
    return twin.model


def _may_be_tracked(fact: Any) -> bool:
    """`assert_and_track` leaves an implication from a plain Boolean."""
    return z3.is_implies(fact) and z3.is_const(fact.arg(0))


def _number(term: Any) -> Any:
    return z3.If(term, 1, 0) if z3.is_bool(term) else term


def _is_numeral(term: Any) -> bool:
    return z3.is_int_value(term) or z3.is_rational_value(term)


def _own_range(term: Any) -> tuple[float, float]:
    if z3.is_app_of(term, z3.Z3_OP_ITE) and all(map(_is_numeral, term.children()[1:])):
        ends = [float(as_fraction(branch)) for branch in term.children()[1:]]
        return min(ends), max(ends)
    return -np.inf, np.inf


def _terms(expression: Any) -> Terms:
    """A sum of multiples of terms; whatever is not a sum or a multiple counts as one term."""
    terms: Terms = {}
    pending = [(z3.simplify(expression, som=True), Fraction(1))]
    while pending:
        term, factor = pending.pop()
        if z3.is_add(term) or z3.is_to_real(term):
            pending += [(child, factor) for child in term.children()]
        elif z3.is_mul(term) and term.num_args() == 2 and _is_numeral(term.arg(0)):
            pending.append((term.arg(1), factor * as_fraction(term.arg(0))))
        else:
            key, part = (
                (None, factor * as_fraction(term)) if _is_numeral(term) else (term.get_id(), factor)
            )
            terms[key] = term, terms.get(key, (term, 0))[1] + part
    return terms


def _limits(assertion: Any) -> Iterator[tuple[int, int, float]]:
    """(term's id, 1 for an upper or -1 for a lower bound, the bound) for simple comparisons."""
    if z3.is_and(assertion):
        for part in assertion.children():
            yield from _limits(part)
    elif (
        z3.is_app(assertion)
        and assertion.decl().kind() in _LIMITS
        and z3.is_arith(assertion.arg(0))
    ):
        terms = _terms(assertion.arg(0) - assertion.arg(1))
        constant = terms.pop(None, (None, 0))[1]
        if len(terms) == 1:
            ((term, factor),) = terms.values()
            ends, strict = _LIMITS[assertion.decl().kind()]
            for end in ends if factor > 0 else [-end for end in ends]:
                limit = -constant / factor
                excluded = strict and term.is_int() and limit.denominator == 1
                yield term.get_id(), end, float(limit - end * excluded)
