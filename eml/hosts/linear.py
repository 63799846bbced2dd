"""A whole MILP host from a few methods, for a modelling layer that only holds linear rows.

A subclass adds, lists and deletes rows, and passes bounds and values both ways. Reading the model
back, solving it, writing it, and removing or replacing an embedding follow from those.
"""

import re
from abc import abstractmethod
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment
from eml.errors import UnsupportedError
from eml.hosts.host import (
    Domain,
    Handle,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    Placement,
    merged,
    new_columns,
    plain_rows,
)
from eml.hosts.mirror import joined, mirror, solve_mirror
from eml.hosts.model import HostModel, RowCollector, with_infinities
from eml.hosts.resolution import TINY
from eml.predictors.arrays import Floats

UserRow = tuple[Hashable, Linear, float, float]  # the host's row, and lower <= terms <= upper


class AddedRows(NamedTuple):
    stem: str  # of their names
    handles: list[Any]


class LinearHost(MilpHost):
    """Besides the abstract methods, write `add_variable` and `add_row`, or their plural forms."""

    # Any solver may follow, so these are the loosest defaults among the usual ones.
    abilities = Abilities(tolerance=1e-5, raw_integers=True, bound_tolerance=1e-6)
    solve_calls: ClassVar[Sequence[tuple[Any, str]] | None] = None

    def add_variable(self, name: str, lower: float, upper: float, integer: bool) -> Handle:
        raise NotImplementedError(f"{type(self).__name__} needs add_variable or add_variables.")

    def add_row(self, name: str, terms: Linear, lower: float, upper: float) -> Hashable:
        """Require lower <= terms <= upper. The terms have no constant; a side may be infinite."""
        raise NotImplementedError(f"{type(self).__name__} needs add_row or add_rows.")

    @abstractmethod
    def remove_rows(self, rows: list[Any]) -> None: ...

    @abstractmethod
    def rows(self, skipped: Container[Hashable]) -> Iterable[UserRow]:
        """The model's linear rows. The `skipped` are eml's, and leaving them out saves time."""

    @abstractmethod
    def objective(self) -> tuple[Linear, bool]:
        """The linear objective, and whether it is maximised."""

    @abstractmethod
    def store(self, handles: Sequence[Handle], values: Floats) -> None:
        """Put values where `values` and the library's users read a solution."""

    # What follows has a default.

    def unread(self) -> Iterable[str]:
        """What the model holds besides linear rows and objective. eml then refuses to solve it."""
        return ()

    def variables(self) -> Iterable[Handle]:
        """Variables that need a value in a solution, even if they stand in no row."""
        return ()

    def has_rows(self, rows: list[Any]) -> bool:
        """Whether the user has deleted none of these."""
        return True

    def add_variables(self, names: list[str], domains: list[Domain]) -> list[Handle]:
        return [self.add_variable(name, *ends) for name, ends in zip(names, domains, strict=True)]

    def add_rows(self, stem: str, fragment: Fragment, columns: list[Handle]) -> list[Any]:
        """Add the fragment's rows, given a handle for each of its columns."""
        return [
            self.add_row(name, Linear([columns[j] for j in used], coefficients, 0.0), lower, upper)
            for name, (used, coefficients, lower, upper) in zip(
                fragment.row_names(stem), plain_rows(fragment), strict=True
            )
        ]

    def remove_variables(self, handles: list[Handle]) -> None:
        """These stand in no row any more. By default they stay, fixed at 0."""
        self.redefine(handles, Interval.up_to(np.zeros(len(handles))), integer=False)

    def labels(self) -> Iterable[str]:
        return map(self.label, self.variables())

    def row_label(self, row: Any) -> str:
        return str(getattr(row, "name", ""))

    # The rest is built on those.

    def place(self, fragment: Fragment, given: Mapping[int, Handle]) -> Placement:
        stem = fragment.name or f"eml_{next(self.embeddings.serial)}"
        own, names = new_columns(fragment, given), fragment.column_names(stem)
        parts = (part[own].tolist() for part in (fragment.lower, fragment.upper, fragment.integer))
        domains: list[Any] = list(zip(*parts, strict=True))
        columns = merged(given, self.add_variables([names[j] for j in own.tolist()], domains))
        return Placement(fragment, columns, AddedRows(stem, self.add_rows(stem, fragment, columns)))

    def withdraw(self, placement: Placement) -> None:
        self.remove_rows(placement.rows.handles)
        self.remove_variables(placement.inner)

    def is_present(self, placement: Placement) -> bool:
        return self.has_rows(placement.rows.handles)

    def guard_scales(self, placement: Placement, scales: Floats) -> None:
        placement.scales = scales

    def require_resolvable(self, fragment: Fragment, scales: Floats) -> None:
        is_tiny = ((scales > 0) & (scales < TINY)).any()
        if self.solve_calls is None and (is_tiny or not fragment.needs.bears_defaults):
            cause = "An output varies too little" if is_tiny else "An input is too wide"
            raise UnsupportedError(
                f"{cause} for a solver's default tolerances, and eml cannot see a solve begin in "
                f'{self.name}. Embed with encoding="whole" and use eml.solve, or list the '
                f"library's calls to solve in {type(self).__name__}.solve_calls."
            )

    def before_own_call(self) -> None:
        from eml.hosts.guard import refuse_unresolved

        self.follow_bounds()
        refuse_unresolved(self)

    def read(self, budget: Budget | None = None) -> HostModel:
        placements = self.placements
        model = self._without_fragments(placements, budget)
        inner = {self.key(handle) for placement in placements for handle in placement.inner}
        return model.without(np.array([self.key(h) in inner for h in model.handles], bool))

    def _without_fragments(self, placements: list[Placement], budget: Budget | None) -> HostModel:
        position: dict[Hashable, int] = {}
        handles: list[Handle] = []

        def columns(used: Iterable[Handle]) -> list[int]:
            found = []
            for handle in used:
                found.append(position.setdefault(self.key(handle), len(handles)))
                if found[-1] == len(handles):
                    handles.append(handle)
            return found

        for placement in placements:
            columns(placement.visible)
        ours = {row for placement in placements for row in placement.rows.handles}
        rows = RowCollector()
        for row, (used, coefficients, constant), lower, upper in self.rows(ours):
            if budget and not budget.left:
                raise TimeoutError
            if row not in ours and (lower > -np.inf or upper < np.inf):
                rows.add(row, columns(used), coefficients, lower - constant, upper - constant)
        goal, maximising = self.objective()
        priced = np.array(columns(goal.handles), np.int64)
        columns(self.variables())
        return HostModel(
            handles=handles,
            **self._domain_arrays(handles),
            matrix=rows.matrix(len(handles)),
            row_lower=with_infinities(rows.lower),
            row_upper=with_infinities(rows.upper),
            rows=rows.rows,
            cost=np.bincount(priced, goal.coefficients, len(handles)).astype(float),
            offset=float(goal.constant),
            maximising=maximising,
            unread=tuple(dict.fromkeys(self.unread())),
        )

    def _domain_arrays(self, handles: Sequence[Handle]) -> dict[str, Any]:
        lower, upper, whole = np.array(self.domains(handles), float).reshape(-1, 3).T
        return {
            "lower": with_infinities(lower),
            "upper": with_infinities(upper),
            "integer": whole > 0,
        }

    def whole_model(self, budget: Budget | None = None) -> HostModel:
        """The user's part, and after it the embeddings' inner columns and their rows."""
        placements = self.placements
        model = joined(self._without_fragments(placements, budget), placements, self.key)
        return replace(model, **self._domain_arrays(model.handles))

    def _refuse_unread(self, unread: Sequence[str], way_out: str) -> None:
        if unread:
            raise UnsupportedError(
                f"eml solves and writes {self.name} models with HiGHS, which takes only linear "
                f"ones, and this one has {' and '.join(unread)}. {way_out}"
            )

    def require_solvable(self) -> None:
        self._refuse_unread(
            list(dict.fromkeys(self.unread())),
            f"Solve it with {self.name}'s own call, and then use embedding.check().",
        )

    def solve(self, limits: Limits) -> Outcome:
        """With HiGHS, which comes with eml."""
        self.require_solvable()
        try:
            model = self.whole_model(limits.budget)
        except TimeoutError:
            return Outcome("unknown")
        handles, values = self.embeddings.start
        given = dict(zip(map(self.key, handles), values, strict=True))
        start = np.array([given.get(self.key(handle), np.nan) for handle in model.handles])
        outcome, point = solve_mirror(model, self.placements, limits, start)
        if point is not None:
            self.store(model.handles, point)
        return outcome

    def start(self, handles: Sequence[Handle], values: Floats) -> None:
        self.embeddings.start = list(handles), values.tolist()

    def _adopt(self, handles: Sequence[Handle], values: Floats) -> bool:
        self.store(handles, values)
        return True

    @property
    def maximising(self) -> bool:
        return self.objective()[1]

    def all_variables(self) -> Sequence[Handle]:
        return self.whole_model().handles

    def write(self, path: str) -> None:
        model, placements = self.whole_model(), self.placements
        self._refuse_unread(model.unread, f"Write it with {self.name}'s own functions.")
        copy = mirror(model, placements)
        rows = list(map(self.row_label, model.rows))
        rows += [name for each in placements for name in each.fragment.row_names(each.rows.stem)]
        for j, name in enumerate(_fit_for_files(map(self.label, model.handles), "x")):
            copy.model.passColName(j, name)
        for i, name in enumerate(_fit_for_files(rows, "row")):
            copy.model.passRowName(i, name)
        copy.write(path)


def _fit_for_files(labels: Iterable[str], default: str) -> list[str]:
    """Distinct names that both LP and MPS files take."""
    names: dict[str, None] = {}
    for label in labels:
        name = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")[:200]
        # LP readers take a leading "inf" or "nan" for a number, and a few words for their own.
        if not name or re.match(_RESERVED, name, re.IGNORECASE):
            name = f"{default}_{name or len(names)}"
        while name in names:
            name += f"_{len(names)}"
        names[name] = None
    return list(names)


_RESERVED = (
    r"\d|inf|nan|(st|end|free|sos|semis?|bounds?|bin(ary|aries)?|gen(erals?)?|integers?"
    r"|m(in|ax)(imi[sz]e|imum)?)$"
)
