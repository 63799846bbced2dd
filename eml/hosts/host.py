"""What eml asks of a modelling layer."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, Status
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies
from eml.errors import EmlError
from eml.hosts.model import HostModel
from eml.hosts.placement import Embedded as Embedded
from eml.hosts.placement import Handle as Handle
from eml.hosts.placement import Placement as Placement
from eml.predictors.arrays import Floats, Ints

Domain = tuple[float, float, bool]  # lower, upper, integer
STRICT_TOLERANCE = 1e-9
GRACE_SECONDS = 0.3  # for a solver to heed its own time limit, before it is stopped


class Linear(NamedTuple):
    handles: list[Handle]
    coefficients: list[float]
    constant: float


class Row(NamedTuple):
    columns: list[int]
    coefficients: list[float]
    lower: float
    upper: float


@dataclass(frozen=True)
class Limits:
    """How long and how hard a solver may work."""

    budget: Budget = field(default_factory=Budget)
    gap: float = 1e-4
    proving: bool = False  # a good start is in hand, so the solver's own heuristics can rest
    strict: bool = False  # the usual tolerances are too coarse for this model
    presolve: bool = True


class Outcome(NamedTuple):
    status: Status
    value: float = np.nan
    bound: float = np.nan
    solver: Any = None  # holds the values, where the host model does not

    @property
    def found(self) -> bool:
        return self.status in ("optimal", "feasible")


def status_of(proven: bool, found: bool, infeasible: bool, unbounded: bool = False) -> Status:
    if unbounded or infeasible:
        return "unbounded" if unbounded else "infeasible"
    return "optimal" if proven else "feasible" if found else "unknown"


@contextmanager
def watching(budget: Budget, cancel: Callable[[], object], grace: float = 0.0) -> Iterator[None]:
    """Cancel a solver on this thread, again and again, once the budget is stopped or overdue."""
    done, overdue = threading.Event(), Budget(deadline=budget.deadline + grace)

    def watch() -> None:
        while not done.wait(0.02):
            if budget.stopped or not overdue.left:
                cancel()

    watcher = threading.Thread(target=watch, name="eml", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


class Host(ABC):
    """Copies fragments into one user's model, and reads values back."""

    name: ClassVar[str]
    abilities: ClassVar[Abilities]
    # The library's calls that start a solve and are given the model, each as (its owner, its name).
    # It is empty if eml sees a solve begin in another way, and None if it cannot.
    solve_calls: ClassVar[Sequence[tuple[Any, str]] | None] = ()

    def __init__(self, model: Any) -> None:
        self.model = model

    def unpack(self, container: Any) -> Any:
        """The host's own containers of variables as lists or dicts; anything else as it is."""
        return container

    @abstractmethod
    def linear(self, expression: Any) -> Linear | None:
        """The terms of one of the user's expressions; None if it is not a linear one of ours."""

    def frozen(self, entry: Any) -> Any:
        """A copy of an expression that the user could change in place; anything else as it is."""
        return entry

    def key(self, handle: Handle) -> Hashable:
        return handle

    def variable(self, handle: Handle) -> Any:
        return handle

    def array(self, handles: Sequence[Handle], shape: tuple[int, ...]) -> Any:
        """Some variables in the container that the host's users slice and sum."""
        return np.fromiter(map(self.variable, handles), object, len(handles)).reshape(shape)

    def label(self, handle: Handle) -> str:
        return str(self.variable(handle))

    @abstractmethod
    def domains(self, handles: Sequence[Handle]) -> list[Domain]: ...

    def post(self, fragment: Fragment, ports: Sequence[Handle]) -> Sequence[Handle]:
        """Add a fragment to the model, and return a handle for each of its columns."""
        return self.place(fragment, dict(enumerate(ports))).columns

    @abstractmethod
    def place(self, fragment: Fragment, given: Mapping[int, Handle]) -> Placement:
        """Add a fragment. The `given` columns, the ports among them, are variables already."""

    @abstractmethod
    def withdraw(self, placement: Placement) -> None:
        """Take out a fragment's constraints and inner columns. The user's objects stay valid."""

    def require_withdrawable(self) -> None:  # noqa: B027
        """Refuse before anything changes, if `withdraw` cannot work."""

    def is_present(self, placement: Placement) -> bool:
        """Whether the model still holds the fragment's constraints."""
        return True

    def is_active(self, placement: Placement) -> bool:
        return self.is_present(placement)

    def binds(self, placement: Placement) -> bool:
        """Whether an active fragment applies in the present solution, as a disjunct may not."""
        return True

    def active(self) -> list[Any]:
        """The embeddings that the user has not deleted, deactivated or popped."""
        return [embedding for embedding in self.embeddings if self.is_active(embedding.placement)]

    @property
    def placements(self) -> list[Placement]:
        return [embedding.placement for embedding in self.active()]

    def follow(self) -> None:
        """Bring the placements up to date, after a copy or where a deletion moves handles."""
        if (record := self.embeddings).is_stale:
            record.is_stale = False
            for embedding in self.active():
                embedding.note_bounds()

    def gather(self) -> None:
        """`follow`, and take in the embeddings of parts that the user has added to the model."""
        self.follow()

    def update(self) -> None:  # noqa: B027
        """Apply the user's pending changes, though that may discard a solution."""

    def contains(self, placement: Placement) -> bool:
        """Whether a fragment lies in the very object that the user gave, such as one block."""
        return True

    def refuse_lost(self) -> None:  # noqa: B027
        """Refuse a copy of a model whose embeddings did not come along."""

    def labels(self) -> Iterable[str]:
        """The names that the model's variables have so far."""
        return ()

    def redefine(self, handles: Sequence[Handle], span: Interval, integer: bool) -> None:  # noqa: B027
        """Change the bounds and the kind of some variables that eml added, if they have any."""

    def guard_scales(self, placement: Placement, scales: Floats) -> None:  # noqa: B027
        """In a model that carries no options, refuse the solves that need finer ones."""

    def require_resolvable(self, fragment: Fragment, scales: Floats) -> None:  # noqa: B027
        """Refuse a fragment that needs finer options, if `guard_scales` could not guard it."""

    def outgrown(self) -> Any:
        """The first embedding that no solver can take: it is whole, or its inputs have changed."""
        self.update()
        for embedding in self.active():
            if not embedding.is_written:
                return embedding
            # What is no input any more, such as an empty range, is the solver's to report.
            with suppress(EmlError):
                if embedding.is_outgrown() and not self._is_relaxed(embedding.placement):
                    return embedding
        return None

    def _is_relaxed(self, placement: Placement) -> bool:
        """Whether the user has made its integers continuous, and so asks for the relaxation."""
        whole = (j for j in placement.inner_columns if placement.fragment.integer[j])
        some = [placement.columns[j] for j in islice(whole, 1)]
        return not all(integer for _, _, integer in self.domains(some))

    def follow_bounds(self) -> None:
        """Make every embedding fit for any solver."""
        if embedding := self.outgrown():
            embedding._prepare_all(self)

    def refuse_solver(self, solver: Any) -> None:  # noqa: B027
        """Refuse a solver that would answer for another model than this."""

    def before_own_call(self) -> None:
        """The user is about to call a solver."""
        self.gather()
        self.follow_bounds()

    def after_own_call(self, seconds: float) -> None:
        """That call has ended. Refuse its answer, if the solver's rounding has made it wrong."""
        fragile = [each for each in self.active() if each.placement.fragment.is_fragile]
        if fragile and (claim := self.last_claim()):
            fragile[0]._refuse_wrong(self, claim, seconds)

    def last_claim(self) -> Outcome | None:
        """What the last solve says of the model as it is. The value of an optimum is its bound."""
        return None

    def snapshot(self, solver: Any) -> Any:
        """What to give `values` as its solver, to read one solution many times."""
        return solver

    @abstractmethod
    def values(self, handles: Sequence[Handle], solver: Any) -> Floats: ...

    @abstractmethod
    def start(self, handles: Sequence[Handle], values: Floats) -> None: ...

    @abstractmethod
    def solve(self, limits: Limits) -> Outcome:
        """Solve the whole model, and leave the solver's options as they were."""

    def require_solvable(self) -> None:  # noqa: B027
        """Refuse what `eml.solve` cannot finish, before it starts."""

    def conclude(self, outcome: Outcome) -> Any:
        """Note how `eml.solve` ended where the host's users look. Returns `Solution.solver`."""
        return outcome.solver

    def price(self, prices: Mapping[Any, float], constraint: Any) -> Any:
        """Look one of the user's constraints up, among the rows of `read`."""
        is_numbered = isinstance(next(iter(prices)), int)
        key = getattr(constraint, "index", constraint) if is_numbered else constraint
        if key not in prices:
            raise EmlError(f"{constraint!r} is not one of the model's own linear constraints.")
        return prices[key]

    @abstractmethod
    def write(self, path: str) -> None: ...

    @property
    def embeddings(self) -> Embedded:
        """What has been embedded so far. It lives on the model, and so exactly as long."""
        if not hasattr(self.model, "_eml_embeddings"):
            self.model._eml_embeddings = Embedded()
        return self.model._eml_embeddings

    def unsolved(self) -> EmlError:
        return EmlError(f"The {self.name} model has no solution to check. Solve it first.")

    def foreign(self) -> EmlError:
        return EmlError(
            f"An input is a variable of another {self.name} model. Pass the model that owns it."
        )


class MilpHost(Host):
    """A host that can be read back, and whose variables can be relaxed or fixed between solves."""

    @abstractmethod
    def read(self, budget: Budget | None = None) -> HostModel:
        """The user's part of the model. A slow host raises a TimeoutError at the budget's end."""

    def adopt(self, handles: Sequence[Handle], values: Floats) -> bool:
        """Make a point the host's solution, without a search. Returns whether that worked.

        It needs every variable of `read`, and must meet the user's rows, but not the embeddings'.
        """
        return self._adopt(*self.completed(handles, values))

    @abstractmethod
    def _adopt(self, handles: Sequence[Handle], values: Floats) -> bool: ...

    def completed(self, handles: Sequence[Handle], values: Floats) -> tuple[list[Handle], Floats]:
        """Add the inner columns that are not given, by a forward pass from the inputs."""
        position = {self.key(handle): j for j, handle in enumerate(handles)}
        every, parts = list(handles), [values]
        for placement in (embedding.placement for embedding in self.active()):
            fragment, inner = placement.fragment, placement.inner
            if inner and self.key(inner[0]) not in position:
                ports = [position[self.key(port)] for port in placement.columns[: fragment.n_ports]]
                every += inner
                parts.append(fragment.complete(values[ports])[placement.inner_columns])
        return every, np.concatenate(parts)

    def find_starts_with(self, search: Callable[["MilpHost", float], Any]) -> None:
        """Have the user's own solves try the points of `search(host, time limit)`, if they can."""

    def solve(self, limits: Limits) -> Outcome:
        outcome = self._run(limits)
        if outcome.status != "unbounded":
            return outcome
        with self._without_objective():
            probe = self._run(limits)
        if not probe.found:
            return Outcome("infeasible" if probe.status == "infeasible" else "unknown")
        return Outcome("unbounded", bound=np.inf if self.maximising else -np.inf)

    def _run(self, limits: Limits) -> Outcome:
        """One call to the solver. Its "unbounded" leaves open whether there is any solution."""
        raise NotImplementedError

    def _without_objective(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def option(self, name: str) -> Any:
        raise NotImplementedError

    def set_option(self, name: str, value: Any) -> None:
        raise NotImplementedError

    @contextmanager
    def options(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """Set some of the solver's options for a while."""
        saved = {name: self.option(name) for name in settings}
        try:
            for name, value in settings.items():
                self.set_option(name, value)
            yield
        finally:
            for name, value in reversed(saved.items()):
                self.set_option(name, value)

    def holds(self, handles: Sequence[Handle], values: Floats) -> bool:
        """Whether the host's solution is this point."""
        try:
            return np.allclose(self.values(handles, None), values, rtol=1e-9, atol=1e-9)
        except EmlError:
            return False

    @property
    @abstractmethod
    def maximising(self) -> bool: ...

    @abstractmethod
    def all_variables(self) -> Sequence[Handle]: ...

    @abstractmethod
    def redefine(self, handles: Sequence[Handle], span: Interval, integer: bool) -> None: ...


def new_columns(fragment: Fragment, given: Mapping[int, Handle]) -> Ints:
    new = np.ones(len(fragment.lower), bool)
    new[list(given)] = False
    return np.flatnonzero(new)


def merged(given: Mapping[int, Handle], added: Sequence[Handle]) -> list[Handle]:
    """A handle for each column: the given one, or the next of those added."""
    fresh = iter(added)
    return [given[j] if j in given else next(fresh) for j in range(len(given) + len(added))]


def rows_of(matrix: sparse.csr_array, lower: Floats, upper: Floats) -> Iterator[Row]:
    columns, coefficients, ends = (
        matrix.indices.tolist(),
        matrix.data.tolist(),
        matrix.indptr.tolist(),
    )
    for first, last, low, high in zip(
        ends[:-1], ends[1:], lower.tolist(), upper.tolist(), strict=True
    ):
        yield Row(columns[first:last], coefficients[first:last], low, high)


def plain_rows(fragment: Fragment) -> Iterator[Row]:
    return rows_of(fragment.matrix, fragment.row_lower, fragment.row_upper)


def implied_rows(implies: Implies, fragment: Fragment) -> Iterator[tuple[int, Row]]:
    """Each row with its literal's column."""
    rows = implies.rows
    matrix = rows.forms.matrix(len(fragment.lower))
    return zip(implies.literal.tolist(), rows_of(matrix, rows.lower, rows.upper), strict=True)


def upper_limits(row: Row) -> Iterator[tuple[list[float], float]]:
    """A row as inequalities of the form coefficients · x <= limit."""
    if row.upper < np.inf:
        yield row.coefficients, row.upper
    if row.lower > -np.inf:
        yield [-coefficient for coefficient in row.coefficients], -row.lower
