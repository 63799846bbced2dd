"""A piece of an optimisation model that belongs to no solver, and the builder that grows it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import count, islice, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.curves import Functions
from eml.predictors.pickling import HoldsFunctions

Recipe = Callable[[Floats], ArrayLike]  # from the values of earlier columns to those of new ones
MARGIN = 3  # solver tolerances: a gap that they cannot bridge


class UnboundedError(EmlError):
    """A formulation needs a finite bound that an input lacks."""


class PrecisionError(EmlError):
    """The accuracy asked for needs more segments or larger integers than a solver can take."""


class Rows(NamedTuple):
    """lower <= forms <= upper, for forms with no offset."""

    name: str
    forms: Forms
    lower: Floats
    upper: Floats


class Implies(NamedTuple):
    """Row i holds wherever binary column literal[i] equals `when`."""

    literal: Ints
    when: bool
    rows: Rows


class Relu(NamedTuple):
    """output = max(argument, 0), column by column."""

    argument: Ints
    output: Ints


class Table(NamedTuple):
    """The columns take the values of one of the tuples."""

    columns: Ints
    tuples: Floats


class Diagram(NamedTuple):
    """The columns spell a path from state 0 to `final` along (state, value, next state) arcs."""

    columns: Ints
    arcs: list[tuple[int, int, int]]
    final: int


class IfThenElse(NamedTuple):
    """Each output equals a nested conditional, which starts at its root.

    Node i picks branches[i, 1] if binary condition[i] is set, else branches[i, 0]. A branch is a
    later node, or ~j for constants[j].
    """

    outputs: Ints
    roots: Ints
    condition: Ints
    branches: Ints
    constants: Floats


class Layer(NamedTuple):
    """outputs = relu(weights @ inputs + bias), by one of the host's own methods."""

    method: str
    inputs: Ints
    weights: Floats
    bias: Floats
    span: Interval  # of the ReLUs' arguments
    outputs: Ints


class Nonlinear(NamedTuple):
    """Column outputs[i] equals gain[i] times formula(a library's functions, each argument's i)."""

    outputs: Ints
    gain: Floats
    formula: Callable[..., Any]
    arguments: tuple[Forms, ...]

    def expressions(
        self, functions: Functions, affine: Callable[[list[int], list[float], float], Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each output and what it equals. `affine` takes columns, coefficients and a constant."""
        sums = zip(*(starmap(affine, forms.listed()) for forms in self.arguments), strict=True)
        for j, gain, own in zip(self.outputs.tolist(), self.gain.tolist(), sums, strict=True):
            value = self.formula(functions, *own)
            yield j, value if gain == 1 else gain * value


class Inlined(Nonlinear):
    """The same, but each output is only a name for its formula, and no variable."""


class Bisect(NamedTuple):
    """Advice: halve these columns' domains, and the rest follows by propagation."""

    columns: Ints


Structured = Implies | Relu | Table | Diagram | IfThenElse | Layer | Nonlinear | Bisect


@dataclass(frozen=True)
class Abilities:
    """What a host takes natively, and in what arithmetic."""

    native: frozenset[type] = frozenset()
    tolerance: float = 0.0  # the larger of its feasibility and integrality tolerances
    integer_only: bool = False
    raw_integers: bool = False  # if it returns them as its simplex left them, not rounded
    keeps_copies: bool = False  # if its presolve can be told to keep an input's scaled copy
    bound_tolerance: float = 0.0  # if it holds rows of two variables only as bounds, unscaled
    nests_sums: bool = False  # if it solves f(w·x) sooner than f(a) with a = w·x
    margin: float = MARGIN  # tolerances, kept clear beside a split; with 0, no point is lost

    @property
    def is_milp(self) -> bool:
        """Whether it computes in floating point, as opposed to whole or rational numbers."""
        return self.tolerance > 0


Copies = dict[int, list[tuple[int, float, float]]]  # of a column: another, its factor and offset


class ToleranceNeeds(NamedTuple):
    """What a fragment asks of a MILP solver's options. The defaults ask nothing."""

    feasibility: float = np.inf  # the most that its feasibility and integrality tolerances may be
    optimality: float = np.inf  # the same for reduced costs
    gap: float = np.inf  # and for a difference in an objective that is made of the outputs
    well_scaled: bool = True  # whether the inputs could do without scaled copies
    bears_defaults: bool = True  # whether a solver that gets none of these can be trusted
    bears_probing: bool = True  # SCIP's can cut off feasible leaves behind category splits
    stepwise: bool = True  # whether no input has a slope in the outputs

    @property
    def is_tiny(self) -> bool:
        return self.gap < 1e-7


@dataclass(frozen=True, eq=False)
class Fragment(HoldsFunctions):
    """Columns, rows and structured constraints. The first columns are the user's own variables."""

    n_ports: int
    lower: Floats
    upper: Floats
    integer: Bools
    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    structured: list[Structured]
    column_blocks: list[tuple[str, Ints, Recipe]]
    row_blocks: list[tuple[str, int]]
    needs: ToleranceNeeds
    kept: Ints  # columns that presolve should not substitute away, where it can be told
    split_at_zero: Ints  # ports that a model tells apart from any value but exactly zero
    exact_copies: Copies
    name: str = ""  # if the user gave one: a stem that any file takes, and that is new in the host

    _functions = ("column_blocks",)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Fragment":
        return self

    def column_names(self, stem: str) -> list[str]:
        """A name for each column, such as stem_output_0. The ports' are empty."""
        sizes = [(name, len(columns)) for name, columns, _ in self.column_blocks]
        return [""] * self.n_ports + _numbered(stem, sizes)

    def row_names(self, stem: str) -> list[str]:
        """A name for each plain row, such as stem_output_rows_0."""
        return _numbered(stem, [(f"{name}_rows", size) for name, size in self.row_blocks])

    @property
    def is_nonlinear(self) -> bool:
        return any(isinstance(part, Nonlinear) for part in self.structured)

    @property
    def is_fragile(self) -> bool:
        """Whether a solver's rounding can matter: beside an exact zero, or at an awkward scale."""
        return bool(len(self.split_at_zero)) or not self.needs.well_scaled or self.needs.is_tiny

    @property
    def binary(self) -> Bools:
        return self.integer & (self.lower >= 0) & (self.upper <= 1)

    def violation(self, values: Floats) -> float:
        """The most by which these values of the columns miss a linear row, relative to its size."""

        def misses(activity: Floats, lower: Floats, upper: Floats) -> Floats:
            return np.maximum(lower - activity, activity - upper) / np.maximum(np.abs(activity), 1)

        found = [misses(self.matrix @ values, self.row_lower, self.row_upper)]
        for part in (part for part in self.structured if isinstance(part, Implies)):
            own = misses(part.rows.forms.at(values), part.rows.lower, part.rows.upper)
            found.append(own[values[part.literal] == part.when])
        return float(np.concatenate(found).max(initial=0))

    def complete(self, port_values: Floats) -> Floats:
        """The value of every column at the given values of the user's variables."""
        values = np.zeros(len(self.lower))
        values[: self.n_ports] = port_values
        for _, columns, recipe in self.column_blocks:
            found = np.asarray(recipe(values), float)
            found = np.where(self.integer[columns], np.round(found), found)
            values[columns] = np.clip(found, self.lower[columns], self.upper[columns])
        return values


def _numbered(stem: str, blocks: list[tuple[str, int]]) -> list[str]:
    """Blocks of one name are numbered through."""
    numbers: dict[str, Iterator[int]] = defaultdict(count)
    return [f"{stem}_{name}_{k}" for name, size in blocks for k in islice(numbers[name], size)]


class Builder:
    """Collects whole arrays of columns and rows."""

    def __init__(
        self, abilities: Abilities, ports: Interval, integer: Bools, precision: float
    ) -> None:
        self.abilities = abilities
        self.precision = precision  # of the source model's arithmetic
        self.n_ports = len(integer)
        self.lower, self.upper, self.integer = ports.lower, ports.upper, integer
        self.structured: list[Structured] = []
        self.needs = ToleranceNeeds()
        self.has_play = False  # whether some input is tied to its copy only loosely
        self.copies: dict[Hashable, tuple[float, ...]] = {}  # of inputs: column, unit, origin
        self.split_at_zero: set[int] = set()
        self.exact_copies: Copies = defaultdict(list)
        self._kept = [np.zeros(0, np.int64)]
        self._columns: list[tuple[str, Ints, Recipe]] = []
        self._rows: list[Rows] = []

    @property
    def n_columns(self) -> int:
        return len(self.lower)

    def columns(self, name: str, span: Interval, start: Recipe, integer: bool = False) -> Ints:
        """New columns; `start` tells their values in a warm start."""
        integer = integer or self.abilities.integer_only
        lower, upper = (np.floor(span.lower), np.ceil(span.upper)) if integer else span
        columns = self.n_columns + np.arange(len(lower))
        self.lower, self.upper = np.append(self.lower, lower), np.append(self.upper, upper)
        self.integer = np.append(self.integer, np.full(len(lower), integer))
        self._columns.append((name, columns, start))
        return columns

    def shares(self, name: str, count: int, start: Recipe, binary: bool = True) -> Ints:
        """New columns from 0 to 1."""
        return self.columns(name, Interval(np.zeros(count), np.ones(count)), start, binary)

    def keep(self, columns: Ints) -> Ints:
        """Ask that presolve keep these columns, and drop those that equations tie to them."""
        self._kept.append(columns)
        return columns

    def need(self, **tolerances: Any) -> None:
        """Ask for some of the `ToleranceNeeds`, where they are finer than those so far."""
        self.needs = ToleranceNeeds._make(map(min, self.needs, ToleranceNeeds(**tolerances)))

    def resolve(self, looseness: Floats) -> None:
        """Ask for tolerances that suit ranges so many times wider than what matters in them.

        A binary within tolerance of 0 or 1 lets that share of a big-M through.
        """
        if (most := looseness[np.isfinite(looseness)].max(initial=0)) > 1:
            self.need(feasibility=self.abilities.tolerance / most)

    def named(self, name: str) -> Ints:
        """The columns of that name so far, oldest first."""
        blocks = [columns for own, columns, _ in self._columns if own == name]
        return np.concatenate([np.zeros(0, np.int64), *blocks])

    def rows(
        self,
        name: str,
        forms: Forms,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        only_if: Ints | None = None,
        unless: Ints | None = None,
    ) -> None:
        """Require lower <= forms <= upper, always or depending on one binary a row."""
        low, high = np.subtract(lower, forms.offset), np.subtract(upper, forms.offset)
        if self.abilities.integer_only:
            low, high = np.ceil(low), np.floor(high)
        rows = Rows(name, forms - forms.offset, low, high)
        if not len(forms):
            return
        if only_if is not None:
            self.structured.append(Implies(only_if, True, rows))
        elif unless is not None:
            self.structured.append(Implies(unless, False, rows))
        else:
            self._rows.append(rows)

    def range_of(self, forms: Forms) -> Interval:
        """What the columns' own bounds say about some forms."""
        rising = forms.coefficient > 0
        lower, upper = self.lower[forms.column], self.upper[forms.column]
        least = forms.totals(forms.coefficient * np.where(rising, lower, upper))
        most = forms.totals(forms.coefficient * np.where(rising, upper, lower))
        return Interval(least + forms.offset, most + forms.offset)

    def finish(self) -> Fragment:
        if self.abilities.integer_only:
            self._check_overflow()
        blocks = [Rows("", Forms.constant([]), np.zeros(0), np.zeros(0)), *self._rows]
        firsts = np.cumsum([0, *(len(rows.forms) for rows in blocks)])
        forms = Forms(
            np.concatenate([rows.forms.row + firsts[i] for i, rows in enumerate(blocks)]),
            np.concatenate([rows.forms.column for rows in blocks]),
            np.concatenate([rows.forms.coefficient for rows in blocks]),
            np.zeros(firsts[-1]),
        )
        return Fragment(
            n_ports=self.n_ports,
            lower=self.lower,
            upper=self.upper,
            integer=self.integer,
            matrix=forms.matrix(self.n_columns),
            row_lower=np.concatenate([rows.lower for rows in blocks]),
            row_upper=np.concatenate([rows.upper for rows in blocks]),
            structured=self.structured,
            column_blocks=self._columns,
            row_blocks=[(rows.name, len(rows.forms)) for rows in self._rows],
            needs=self.needs,
            kept=np.unique(np.concatenate(self._kept)),
            split_at_zero=np.array(sorted(self.split_at_zero), np.int64),
            exact_copies=dict(self.exact_copies),
        )

    def _check_overflow(self) -> None:
        """Whole numbers are exact in float64 up to 2**53, well inside the solver's 64 bits."""
        size = np.maximum(Interval(self.lower, self.upper).magnitude, 1)
        implied = [part.rows for part in self.structured if isinstance(part, Implies)]
        for rows in (*self._rows, *implied):
            forms = rows.forms
            if forms.totals(np.abs(forms.coefficient) * size[forms.column]).max() > 2.0**53:
                raise PrecisionError(
                    "Fixed-point arithmetic at this accuracy would overflow the solver's integers. "
                    "Raise `tolerance`, narrow the inputs' bounds, or use a MILP solver."
                )
