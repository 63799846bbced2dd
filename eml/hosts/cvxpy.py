"""CVXPY. A problem cannot change, so `embed` takes a list of constraints, and `solve` a problem.

A fragment becomes a vector variable for each family of columns, and two constraints: its equations
and its inequalities. These carry the embeddings along, into any list or problem that holds them.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution, failure_solution
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.fragment import Fragment
from eml.errors import EmlError, UnsupportedError
from eml.hosts.cvxpy_guard import GUARD
from eml.hosts.cvxpy_reading import (
    Element,
    Entries,
    Expression,
    Reading,
    domain_of,
    elements,
    fill_in_bounds,
    flat,
    leaves_of,
    read_all,
    stacked,
    structures,
)
from eml.hosts.host import Domain, Embedded, Linear, Outcome, Placement
from eml.hosts.linear import LinearHost, UserRow
from eml.predictors.arrays import Floats


@dataclass(eq=False)
class _Origin:
    """What eml's constraints carry."""

    record: Embedded
    placement: Placement
    withdrawn: bool = False

    @property
    def lineage(self) -> Element:
        """What stays the same when an embedding is encoded anew: its first output."""
        return self.placement.columns[self.placement.outputs[0]]


class EmbeddingVariable(cp.Variable):
    """One that eml added."""


class CvxpyHost(LinearHost):
    name = "CVXPY"
    solve_calls = ()

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.problem = model if isinstance(model, cp.Problem) else None
        for item in self.constraints:
            if not isinstance(item, cp.Constraint | bool | np.bool_):
                raise UnsupportedError(
                    "A list stands for the constraints of a CVXPY problem, but this one holds a "
                    f"{type(item).__name__}. Pass a flat list of constraints, which may be empty."
                )

    @property
    def constraints(self) -> list[Any]:
        return self.model if self.problem is None else self.problem.constraints

    def unpack(self, container: Any) -> Any:
        if not (isinstance(container, cp.Expression) and container.shape):
            return container
        whole = Entries(container)
        entries = np.array([Expression(whole, j) for j in range(container.size)], object)
        return entries.reshape(container.shape)

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, cp.Expression):
            expression = Expression(Entries(expression), 0)
        if not isinstance(expression, Expression):
            return None
        return expression.whole.terms(expression.position)

    def variable(self, handle: Element) -> Any:
        leaf = handle.leaf
        return leaf[np.unravel_index(handle.index, leaf.shape, "F")] if leaf.shape else leaf

    def label(self, handle: Element) -> str:
        place = np.unravel_index(handle.index, handle.leaf.shape, "F")
        return handle.leaf.name() + (str(list(map(int, place))) if place else "")

    def array(self, handles: Sequence[Element], shape: tuple[int, ...]) -> Any:
        vector, position = stacked(handles)
        if not np.array_equal(position, np.arange(vector.size)):
            vector = vector[position]
        return vector if len(shape) == 1 else cp.reshape(vector, shape, order="C")

    def domains(self, handles: Sequence[Element]) -> list[Domain]:
        """In a problem, a Parameter is a variable that is fixed at its value."""
        known = {id(leaf): domain_of(leaf) for leaf in leaves_of(handles)}
        for leaf in leaves_of(handles):
            if self.problem is not None and isinstance(leaf, cp.Parameter):
                known[id(leaf)][:, :2] = flat(leaf, leaf.value)[:, None]
        if self.problem is None:
            users = (id(x) for x in leaves_of(handles) if not isinstance(x, EmbeddingVariable))
            fill_in_bounds({key: known[key] for key in users}, self.model)
        rows = {key: list(map(tuple, ends.tolist())) for key, ends in known.items()}
        return [rows[id(each.leaf)][each.index] for each in handles]

    def place(self, fragment: Fragment, given: Mapping[int, Element]) -> Placement:
        if self.problem is not None:
            raise UnsupportedError(
                "A CVXPY Problem cannot be changed. Embed into a list of constraints, and then "
                "build cp.Problem(objective, constraints)."
            )
        record, placement = self.embeddings, super().place(fragment, given)
        origin = _Origin(record, placement)
        for constraint in placement.rows.handles:
            constraint._eml_origin = origin
        self.model += placement.rows.handles
        return placement

    def add_variables(self, names: list[str], domains: list[Domain]) -> list[Element]:
        families, ends = defaultdict(list), np.array(domains, float)
        for j, (name, domain) in enumerate(zip(names, domains, strict=True)):
            families[name.rpartition("_")[0], domain[2]].append(j)
        added, taken = np.empty(len(names), object), set()
        for (name, integer), members in families.items():
            name += "_other" * (name in taken)
            taken.add(name)
            bounds = list(ends[members, :2].T)
            added[members] = elements(
                EmbeddingVariable(len(members), name, bounds=bounds, integer=integer)
            )
        return added.tolist()

    def redefine(self, handles: Sequence[Element], span: Interval, integer: bool) -> None:
        ends = {id(leaf): domain_of(leaf)[:, :2] for leaf in leaves_of(handles)}
        for handle, lower, upper in zip(handles, *span, strict=True):
            ends[id(handle.leaf)][handle.index] = lower, upper
        for x in leaves_of(handles):  # in place, since the user's expressions hold the outputs
            value = x.value
            x.__init__(x.shape, x.name(), x.id, bounds=list(ends[id(x)].T), integer=integer)
            x.save_value(value)

    def add_rows(self, stem: str, fragment: Fragment, columns: list[Element]) -> list[Any]:
        vector, position = stacked(columns)
        own, lower, upper = fragment.matrix, fragment.row_lower, fragment.row_upper
        parts = own.data, position[own.indices], own.indptr
        matrix, equal = sparse.csr_array(parts, (len(lower), vector.size)), lower == upper
        above, below = ~equal & (lower > -np.inf), ~equal & (upper < np.inf)
        added = [matrix[equal] @ vector == lower[equal] + GUARD] if equal.any() else []
        if above.any() or below.any():
            limits = np.append(upper[below], -lower[above])
            added.append(sparse.vstack([matrix[below], -matrix[above]]) @ vector <= limits + GUARD)
        return added

    def remove_rows(self, rows: list[Any]) -> None:
        self.model[:] = [each for each in self.model if not any(each is row for row in rows)]
        rows[0]._eml_origin.withdrawn = True

    def remove_variables(self, handles: list[Element]) -> None:
        """They went with their rows."""

    def origins(self) -> list[_Origin]:
        """Those whose constraints are all here."""
        here = set(map(id, self.constraints))
        origins = (getattr(constraint, "_eml_origin", None) for constraint in self.constraints)
        return [
            origin
            for origin in dict.fromkeys(origins)
            if origin and here.issuperset(map(id, origin.placement.rows.handles))
        ]

    def is_present(self, placement: Placement) -> bool:
        own = placement.rows.handles[0]._eml_origin
        return not own.withdrawn and any(each.lineage is own.lineage for each in self.origins())

    def active(self) -> list[Any]:
        """An outdated constraint stands for its embedding as that is now."""
        here = {origin.lineage for origin in self.origins()}
        origins = [each.placement.rows.handles[0]._eml_origin for each in self.embeddings]
        pairs = zip(self.embeddings, origins, strict=True)
        return [each for each, own in pairs if own.lineage in here and not own.withdrawn]

    @cached_property
    def embeddings(self) -> Embedded:
        """Lists that were joined share the record of the first."""
        records = {id(origin.record): origin.record for origin in self.origins()}
        first, *others = list(records.values()) or [Embedded()]
        for other in others:
            first += [embedding for embedding in other if embedding not in first]
            first.ranges.update(other.ranges)
            first.held.update(other.held)
            other.ranges, other.held = first.ranges, first.held
        return first

    def _readings(self) -> dict[Any, Reading]:
        """Of the user's constraints, and last of the objective."""
        ours = {id(row) for origin in self.origins() for row in origin.placement.rows.handles}
        parts: list[Any] = [
            c for c in self.constraints if isinstance(c, cp.Constraint) and id(c) not in ours
        ]
        parts += [] if self.problem is None else [self.problem.objective]
        return dict(zip(parts, read_all(parts), strict=True))

    def rows(self, skipped: Container[Hashable]) -> Iterator[UserRow]:
        for part, (own, sides, further, _) in self._readings().items():
            if isinstance(part, cp.Constraint):
                yield from (((part, i), terms, *sides) for i, terms in enumerate(own))
            yield from (((part, ~i), *row) for i, row in enumerate(further))

    def row_label(self, row: tuple[Any, int]) -> str:
        return getattr(row[0], "label", None) or ""

    def price(self, prices: Any, constraint: Any) -> Any:
        """Shaped like the constraint. Its limit is b in a <= b, in b >= a and in a == b."""
        size, shape = getattr(constraint, "size", 1), getattr(constraint, "shape", ())
        own = [LinearHost.price(self, prices, (constraint, i)) for i in range(size)]
        return np.reshape(own, shape, order="F")[()]

    def objective(self) -> tuple[Linear, bool]:
        if self.problem is None:
            return Linear([], [], 0.0), False
        goal = self.problem.objective
        return (read_all([goal])[0].own or [Linear([], [], 0.0)])[0], isinstance(goal, cp.Maximize)

    def _users_variables(self) -> list[Any]:
        parts = self._readings()
        ports = [port for each in self.placements for port in each.visible]
        return list({id(x): x for p in parts for x in p.variables()}.values()) + leaves_of(ports)

    def variables(self) -> Iterable[Element]:
        leaves = {id(x): x for x in self._users_variables() if isinstance(x, cp.Variable)}
        return [each for leaf in leaves.values() for each in elements(leaf)]

    def unread(self) -> Iterable[str]:
        yield from (each.unread for each in self._readings().values() if each.unread)
        yield from (name for leaf in self._users_variables() for name in structures(leaf))

    def require_solvable(self) -> None:
        if self.problem is None:
            raise UnsupportedError(
                "A list of constraints has no objective. Pass cp.Problem(objective, constraints)."
            )
        for parameter in self.problem.parameters():
            if parameter.value is None:
                raise EmlError(f"The Parameter {parameter.name()} has no value. Set it first.")
        super().require_solvable()

    def values(self, handles: Sequence[Element], solver: Any) -> Floats:
        if any(leaf.value is None for leaf in leaves_of(handles)):
            raise self.unsolved()
        known = {id(leaf): flat(leaf, leaf.value) for leaf in leaves_of(handles)}
        return np.array([known[id(each.leaf)][each.index] for each in handles], float)

    def store(self, handles: Sequence[Element], values: Floats) -> None:
        leaves = leaves_of(handles)
        known = {
            id(x): np.clip(0.0, *domain_of(x).T[:2]) if x.value is None else flat(x, x.value) * 1.0
            for x in leaves
        }
        for handle, value in zip(handles, values.tolist(), strict=True):
            known[id(handle.leaf)][handle.index] = value
        for x in (leaf for leaf in leaves if isinstance(leaf, cp.Variable)):
            x.save_value(known[id(x)].reshape(x.shape, order="F"))

    def start(self, handles: Sequence[Element], values: Floats) -> None:
        super().start(handles, values)
        self.store(handles, values)  # for the solvers that CVXPY can warm up

    def conclude(self, outcome: Outcome) -> Any:
        problem: Any = self.problem
        if outcome.found:
            status = cp.OPTIMAL if outcome.status == "optimal" else cp.USER_LIMIT
            values = {x.id: x.value for x in problem.variables()}
            problem.unpack(Solution(status, outcome.value, values, {}, {}))
            return
        ending = failure_solution(cp.UNBOUNDED if outcome.status == "unbounded" else cp.INFEASIBLE)
        ending.opt_val *= -1 if self.maximising else 1
        problem.unpack(ending)
        if outcome.status == "unknown":  # CVXPY has no word for it, so the problem is unsolved
            problem._status = problem._value = problem._solution = None
