"""A table on its way through preprocessing, and what is known of each of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Feature, Impute, OneHot
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.features import is_missing
from eml.predictors.predictor import Table
from eml.readers.limits import MOST_INPUTS, check_limit
from eml.readers.listed import ListedLabels
from eml.readers.probes import Scales
from eml.readers.signals import Node, Signal, join
from eml.readers.thresholds import REACH, last_within

UNSEEN, MISSING = -2, -1  # a lookup's last two entries, after one for each label
MISSING_TEXT = "nan"


def as_label(value: Any) -> int | str:
    """A value as a source takes it that wants whole numbers or text, and never a missing value."""
    is_number = isinstance(value, Real | np.bool_)
    if is_number and float(value).is_integer():
        return int(value)
    return MISSING_TEXT if is_missing(value) else str(value)


@dataclass(frozen=True, eq=False)
class Warp:
    """A step that maps each column on its own, never downward, so trees can see through it."""

    apply: Callable[[Ints, Floats], Floats]  # values, and the column that each stands in
    bracket: Callable[[Ints, Floats], tuple[Floats, Floats]] | None = None  # around the inverse
    least: float = -REACH
    fills: Sequence[Any] | None = None  # an imputer's values: it changes nothing else
    order: int = field(default_factory=count().__next__)

    def boundaries(self, columns: Ints, limits: Floats) -> Floats:
        """The largest value of each column that this step maps to at most its limit."""
        if self.fills is not None:
            return limits
        found = np.full(len(limits), np.inf)
        if self.bracket is not None:
            found = self._search(columns, limits, *self.bracket(columns, limits))
        unknown = np.flatnonzero(np.isinf(found) & np.isfinite(limits))
        if len(unknown):
            pairs, back = np.unique(columns[unknown] + 1j * limits[unknown], return_inverse=True)
            low, high = np.full(len(pairs), self.least), np.full(len(pairs), REACH)
            found[unknown] = self._search(pairs.real.astype(int), pairs.imag, low, high)[back]
        return np.where(np.isfinite(limits), found, limits)

    def _search(self, columns: Ints, limits: Floats, low: Floats, high: Floats) -> Floats:
        return last_within(lambda i, x: self.apply(columns[i], x), limits, low, high)


def by_column(
    run: Callable[[Floats], Floats], sources: Ints, width: int
) -> Callable[[Ints, Floats], Floats]:
    """A warp's `apply` from a function of whole tables, whose column i depends on sources[i]."""

    def apply(columns: Ints, values: Floats) -> Floats:
        places = sources[columns]
        order = np.argsort(places, kind="stable")
        rows = np.empty(len(places), np.int64)
        rows[order] = np.arange(len(places)) - np.searchsorted(places[order], places[order])
        table, known = np.ones((rows.max(initial=0) + 1, width)), ~np.isnan(values)
        table[rows[known], places[known]] = values[known]
        return np.where(known, run(table)[rows, columns], np.nan)

    return apply


class Column(NamedTuple):
    """Element `row` of `base` after some warps; or, for a category, a lookup of its label."""

    base: Signal
    row: int
    needs: frozenset[int]  # the model's inputs that it depends on
    warps: tuple[tuple[Warp, int], ...] = ()
    lookup: Floats | None = None


@dataclass(frozen=True, eq=False)
class Opaque(Node):
    """The outputs of a step that eml can run but not encode."""

    name: str = ""
    needs: Sequence[frozenset[int]] = ()
    compute: Callable[[Table], Any] = np.asarray


class ModelInputs:
    """A model's inputs. Reading its steps shows which are categories, and their usual sizes."""

    def __init__(self, width: int, names: Sequence[Any] | None) -> None:
        check_limit(width, MOST_INPUTS, "inputs")
        self.names = None if names is None else list(names)
        self.features = [Feature(f"x{j}" if names is None else str(names[j])) for j in range(width)]
        self.node = Node(width)
        self.signal = self.node.output()
        self.scales = Scales(
            centre=np.zeros(width), spread=np.full(width, np.nan), whole=np.zeros(width, bool)
        )
        self.typed: set[int] = set()  # inputs that the source takes as pandas categories
        self.as_labels: set[int] = set()  # inputs that it takes as whole numbers or text
        self.listed = ListedLabels()
        self.blank: dict[int, Any] = {}  # what the source takes for a missing label, if not NaN
        self.steps: list[tuple[str, Frame]] = []
        self._indicators: dict[int, tuple[Signal, Signal]] = {}

    def frame(self, is_alone: bool = False) -> "Frame":
        columns = [Column(self.signal, j, frozenset([j])) for j in range(self.node.width)]
        return Frame(self, self.signal, columns, self.for_source, is_alone=is_alone)

    def declare(self, j: int, labels: Sequence[Any], strict: bool) -> tuple[Any, ...]:
        """Make input j a category, and return its labels."""
        known = self.features[j]
        plain = tuple(
            x.item() if isinstance(x, np.number | np.bool_ | np.str_) else x for x in labels
        )
        if known.labels is not None and not set(plain) <= set(known.labels):
            raise UnsupportedError(f"two steps know different categories of {known.name!r}")
        strict = strict or (known.labels is not None and known.strict)
        by_spelling = j in self.as_labels and (known.labels is None or known.by_spelling)
        self.features[j] = Feature(known.name, known.labels or plain, strict, by_spelling)
        return known.labels or plain

    def looked_up(self, j: int, lookups: Floats | Bools) -> Signal:
        """One value for each row of `lookups`, chosen by the label of input j."""
        tables = lookups if lookups.dtype == bool else np.nan_to_num(lookups)
        unseen = tables[:, UNSEEN]
        differing = (tables != unseen[:, None]).any(axis=0)  # few labels, where codes are sparse
        gains = tables[:, differing].astype(float) - unseen[:, None]
        plain, with_missing = self._indicators_of(j)
        indicators = with_missing if differing[MISSING] else plain
        return indicators.take(np.flatnonzero(np.delete(differing, UNSEEN))).linear(gains) + unseen

    def for_source(self, table: Table) -> Any:
        """Rows as the source model takes them."""
        plain = self.names is None and not self.typed and not self.as_labels
        if plain and all(f.labels is None for f in self.features):
            try:
                return table.astype(float)
            except (TypeError, ValueError):
                return table.copy()
        columns = [self._source_column(j, table[:, j]) for j in range(self.node.width)]
        if self.names is None and not self.typed:
            mixed = any(column.dtype == object for column in columns)
            return np.array(columns, object if mixed else float).T
        import pandas as pd

        for j in self.typed:
            labels = self.features[j].labels or ()
            codes = {label: code for code, label in enumerate(labels)}
            found = [codes.get(value, -1) for value in columns[j].tolist()]
            columns[j] = pd.Categorical.from_codes(found, list(labels))
        return pd.DataFrame(dict(zip(self.names or count(), columns, strict=False)))

    def _source_column(self, j: int, values: Any) -> Any:
        feature, blank = self.features[j], self.blank.get(j, np.nan)
        if j in self.as_labels:
            return np.array([blank if is_missing(x) else as_label(x) for x in values], object)
        if feature.labels is None:
            try:
                return feature.encode(values)
            except ValueError:
                return np.array(values.tolist(), object)  # text, for a step that eml only runs
        labels = dict(zip(feature.labels, feature.labels, strict=True))
        column = [blank if is_missing(x) else labels.get(x, x) for x in values.tolist()]
        numeric = all(isinstance(x, int | float) for x in (*labels, blank))
        return np.array(column, None if numeric else object)

    def _indicators_of(self, j: int) -> tuple[Signal, Signal]:
        """Whether input j has each label; and the same followed by whether it is missing."""
        if j not in self._indicators:
            codes, value = self.features[j].codes, self.signal.take([j])
            stand_in = np.array([codes.min(initial=0) - 2.5])  # no label, seen or unseen, has it
            filled = value.through(Impute(stand_in))
            self._indicators[j] = _equals(value, codes), _equals(filled, np.append(codes, stand_in))
        return self._indicators[j]


def _equals(value: Signal, codes: Floats) -> Signal:
    each = np.arange(len(codes))
    return value.take(0 * each).through(OneHot(len(codes), each, codes))


@dataclass(frozen=True, eq=False)
class Frame:
    """The table at one point of a pipeline: as a signal, by column, and as the source has it."""

    inputs: ModelInputs
    signal: Signal
    columns: list[Column]
    compute: Callable[[Table], Any]
    sparse: bool = False  # whether the source holds it as a sparse matrix
    is_alone: bool = False  # whether one estimator reads it, with no other beside

    def needs(self) -> frozenset[int]:
        return frozenset().union(*(column.needs for column in self.columns))

    def pick(self, positions: Any) -> "Frame":
        columns = [self.columns[i] for i in positions]
        return replace(self, signal=self.signal.take(positions), columns=columns)

    def mixed(self, signal: Signal) -> "Frame":
        """New columns, each of which may depend on all of these."""
        return self.computed(signal, [self.needs()] * signal.size)

    def computed(self, signal: Signal, needs: Sequence[frozenset[int]]) -> "Frame":
        """New columns, each with the model's inputs that it depends on."""
        columns = [Column(signal, row, inputs) for row, inputs in enumerate(needs)]
        return replace(self, signal=signal, columns=columns)

    def beside(self, frames: Sequence["Frame"]) -> "Frame":
        columns = [column for frame in frames for column in frame.columns]
        signal, sparse = join([frame.signal for frame in frames]), any(f.sparse for f in frames)
        return replace(self, signal=signal, columns=columns, sparse=sparse)

    def warped(self, warp: Warp, signal: Signal) -> "Frame":
        """The columns after a warp, whose effect on numbers `signal` holds."""
        columns = [c._replace(warps=(*c.warps, (warp, i))) for i, c in enumerate(self.columns)]
        frame = replace(self, signal=signal, columns=columns)
        lookups = {
            i: warp.apply(np.full(len(column.lookup), i), column.lookup)
            for i, column in enumerate(self.columns)
            if column.lookup is not None
        }
        return frame.with_lookups(lookups)

    def with_lookups(self, lookups: dict[int, Floats]) -> "Frame":
        """Some columns replaced by lookups of the input that each comes from."""
        if not lookups:
            return self
        columns, places = list(self.columns), np.arange(len(self.columns))
        by_input: dict[int, list[int]] = {}
        for i, lookup in lookups.items():
            columns[i] = columns[i]._replace(warps=(), lookup=lookup)
            by_input.setdefault(columns[i].row, []).append(i)
        parts = [self.signal]
        for j, group in by_input.items():
            places[group] = sum(part.size for part in parts) + np.arange(len(group))
            parts.append(self.inputs.looked_up(j, np.array([lookups[i] for i in group])))
        return replace(self, signal=join(parts).take(places), columns=columns)

    def is_category(self, i: int) -> bool:
        """Whether column i is a lookup already, or an input that has at most been imputed."""
        column = self.columns[i]
        untouched = all(warp.fills is not None for warp, _ in column.warps)
        return column.base is self.inputs.signal and untouched

    def category_codes(self, i: int, categories: Sequence[Any], strict: bool) -> Ints:
        """Where column i stands among a step's categories, for each entry of a lookup; or -1."""
        column = self.columns[i]
        if not self.is_category(i):
            raise UnsupportedError(f"its categorical column {i} is computed from other values")
        codes = {x: code for code, x in enumerate(categories) if not is_missing(x)}
        blank = next((code for code, x in enumerate(categories) if is_missing(x)), -1)
        if column.lookup is not None:
            return np.array([blank if x != x else codes.get(x, -1) for x in column.lookup.tolist()])
        labels = self.inputs.declare(column.row, list(codes), strict)
        fills = [warp.fills[at] for warp, at in column.warps if warp.fills is not None]
        if fills:
            blank = codes.get(fills[0], -1)
        elif blank >= 0:
            self.inputs.blank[column.row] = categories[blank]
        return np.array([*(codes.get(label, -1) for label in labels), -1, blank])
