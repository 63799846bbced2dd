"""What eml asks of a modelling layer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies
from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.search.query import Status

Handle = Any  # whatever identifies one of the host's variables most cheaply
Domain = tuple[float, float, bool]  # lower, upper, integer
STRICT_TOLERANCE = 1e-9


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

    seconds: float = np.inf
    gap: float = 1e-4
    threads: int = 1
    proving: bool = False  # a good start is in hand, so the solver's own heuristics can rest
    strict: bool = False  # the usual tolerances are too coarse for this model


class Outcome(NamedTuple):
    status: Status
    value: float = np.nan
    bound: float = np.nan
    solver: Any = None  # holds the values, where the host model does not

    @property
    def found(self) -> bool:
        return self.status in ("optimal", "feasible")


def status_of(proven: bool, found: bool, infeasible: bool) -> Status:
    return (
        "optimal" if proven else "feasible" if found else "infeasible" if infeasible else "unknown"
    )


class Embedded(list[Any]):
    """A model's embeddings, and by key the ranges of outputs whose own bounds are wider."""

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[Hashable, tuple[float, float]] = {}


class Host(ABC):
    """Copies fragments into one user's model, and reads values back."""

    name: ClassVar[str]
    abilities: ClassVar[Abilities]

    def __init__(self, model: Any) -> None:
        self.model = model

    def unpack(self, container: Any) -> Any:
        """The host's own containers of variables as lists or dicts; anything else as it is."""
        return container

    @abstractmethod
    def linear(self, expression: Any) -> Linear | None:
        """The terms of one of the user's expressions; None if it is not a linear one of ours."""

    def key(self, handle: Handle) -> Hashable:
        return handle

    def variable(self, handle: Handle) -> Any:
        return handle

    def label(self, handle: Handle) -> str:
        return str(self.variable(handle))

    @abstractmethod
    def domains(self, handles: Sequence[Handle]) -> list[Domain]: ...

    @abstractmethod
    def post(self, fragment: Fragment, ports: Sequence[Handle]) -> Sequence[Handle]:
        """Add a fragment to the model, and return a handle for each of its columns."""

    @abstractmethod
    def values(self, handles: Sequence[Handle], solver: Any) -> Floats: ...

    @abstractmethod
    def start(self, handles: Sequence[Handle], values: Floats) -> None: ...

    @abstractmethod
    def solve(self, limits: Limits) -> Outcome:
        """Solve the whole model, and leave the solver's options as they were."""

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
    """A host whose binaries can be relaxed or fixed between solves."""

    @property
    @abstractmethod
    def maximising(self) -> bool: ...

    @abstractmethod
    def all_variables(self) -> Sequence[Handle]: ...

    @abstractmethod
    def redefine(self, binaries: Sequence[Handle], span: Interval, integer: bool) -> None: ...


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
