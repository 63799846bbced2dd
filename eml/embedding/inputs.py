"""Read the user's mix of variables, linear expressions and constants."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.errors import EmlError
from eml.hosts.host import Handle, Host, Linear
from eml.predictors import Predictor
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.features import is_missing
from eml.predictors.predictor import Table

_INFINITE = 1e20  # as solvers have it


@dataclass(frozen=True, eq=False)
class Inputs:
    """An (n, n_inputs) table of entries. The host's variables in it are the ports."""

    entries: NDArray[np.object_]
    single: bool  # given as one row rather than as a batch
    symbolic: Bools  # entries that are not plain constants
    forms: Forms  # over the ports, one an entry; zero for constants
    ports: list[Handle]
    bounds: Interval
    integer: Bools

    @classmethod
    def read(cls, host: Host, predictor: Predictor, given: Any) -> "Inputs":
        entries, single = arrange(host, predictor, given)
        return cls.of(host, predictor, entries, single)

    @classmethod
    def of(cls, host: Host, predictor: Predictor, entries: Table, single: bool) -> "Inputs":
        flat = entries.ravel()
        symbolic = np.array([not _is_constant(entry) for entry in flat])
        ports: dict[Hashable, tuple[int, Handle]] = {}
        rows: list[int] = []
        columns, coefficients, offset = [], [], np.zeros(len(flat))
        for position in np.flatnonzero(symbolic).tolist():
            linear = _linear(host, predictor, flat[position], position)
            for handle in linear.handles:
                columns.append(ports.setdefault(host.key(handle), (len(ports), handle))[0])
            rows += [position] * len(linear.handles)
            coefficients += linear.coefficients
            offset[position] = linear.constant
        forms = Forms(
            np.array(rows, int), np.array(columns, int), np.array(coefficients, float), offset
        )
        handles = [handle for _, handle in ports.values()]
        lower, upper, whole = np.array(host.domains(handles), float).reshape(-1, 3).T
        lower, upper = (
            np.where(abs(b) < _INFINITE, b, np.copysign(np.inf, b)) for b in (lower, upper)
        )
        bounds = Interval(
            np.where(whole, np.ceil(lower - 1e-9), lower),
            np.where(whole, np.floor(upper + 1e-9), upper),
        )
        for port in np.flatnonzero(~(bounds.lower <= bounds.upper)):
            raise EmlError(
                f"Variable {host.label(handles[port])} has no value within its bounds "
                f"[{lower[port]:g}, {upper[port]:g}]. Widen them."
            )
        return cls(
            entries, single, symbolic.reshape(entries.shape), forms, handles, bounds, whole > 0
        )

    def rows(self, index: Ints) -> "Inputs":
        """Some rows' entries, for `table`."""
        return replace(self, entries=self.entries[index], symbolic=self.symbolic[index])

    def table(self, predictor: Predictor, codes: Floats) -> Table:
        """The rows as the source model takes them, with these numbers for the symbolic entries."""
        table, codes = self.entries.copy(), codes.reshape(self.entries.shape)
        for j in np.flatnonzero(self.symbolic.any(axis=0)):
            rows = self.symbolic[:, j]
            table[rows, j] = predictor.features[j].decode(codes[rows, j])
        if predictor.prelude or any(feature.by_position for feature in predictor.features):
            return table
        return predictor.encode(table)


def _is_constant(entry: Any) -> bool:
    plain = str, bytes, Number, np.generic, type(None)
    return isinstance(entry, plain) or type(entry).__module__.startswith(("pandas", "datetime"))


def _linear(host: Host, predictor: Predictor, entry: Any, position: int) -> Linear:
    linear = host.linear(entry)
    if linear is None or not np.isfinite([linear.constant, *linear.coefficients]).all():
        name = predictor.feature_names[position % predictor.n_inputs]
        raise EmlError(
            f"Input {name!r} is a {type(entry).__name__}, not a constant or a linear expression "
            f"of this {host.name} model. Give it a variable of its own, with bounds."
        )
    return linear


def shape_of_a_row(host: Host, given: Any) -> list[int] | int | None:
    """A guess from the nesting, for networks that do not fix the size of their input."""
    shape = []
    while isinstance(given := host.unpack(given), list | tuple | np.ndarray | Mapping) and len(
        given
    ):
        shape.append(len(given))
        given = next(iter(given.values())) if isinstance(given, Mapping) else given[0]
    return shape[-3:] if len(shape) > 2 else shape[-1] if shape else None


def arrange(host: Host, predictor: Predictor, given: Any) -> tuple[Table, bool]:
    """The entries as a 2-D array in the model's order, and whether they were one row."""
    width = predictor.n_inputs
    nested = _nested(host, predictor, given)
    shape, flat = [], [nested]
    while flat and all(isinstance(item, list) for item in flat):
        if len({len(item) for item in flat}) > 1:
            raise EmlError("The rows of `inputs` differ in length. Give each row every input.")
        shape.append(len(flat[0]))
        flat = [entry for item in flat for entry in item]
    batch = len(shape) > 1 and np.prod(shape[1:]) == width and (len(shape) == 2 or shape[0] > 1)
    if not flat or not (batch or len(flat) == width) or any(isinstance(x, list) for x in flat):
        raise EmlError(
            f"The model takes {width} inputs a row ({', '.join(predictor.feature_names[:20])}), "
            f"but `inputs` has shape {tuple(shape)}. Give one row, or a list of rows."
        )
    return np.fromiter(flat, object, len(flat)).reshape(-1, width), not batch


def _nested(host: Host, predictor: Predictor, given: Any) -> Any:
    """Any container as lists within lists; named entries are put in the model's order."""
    if type(given).__name__ == "DataFrame":
        columns = given.iloc[:, predictor.positions(list(given.columns))]
        return columns.astype(object).to_numpy().tolist()
    given = given.to_dict() if type(given).__name__ == "Series" else host.unpack(given)
    if isinstance(given, Mapping):
        return _from_mapping(host, predictor, given)
    if isinstance(given, np.ndarray):
        given = np.asarray(given).tolist()
    if isinstance(given, list | tuple):
        return [_nested(host, predictor, item) for item in given]
    return np.nan if _is_constant(given) and is_missing(given) else given


def _from_mapping(host: Host, predictor: Predictor, given: Mapping[Any, Any]) -> list[Any]:
    keys, values = list(given), list(given.values())
    if not any(isinstance(key, str) for key in keys):  # indexed by number or tuple, not by name
        rows: dict[Any, list[Any]] = {}
        for key, value in given.items():
            row = key[0] if isinstance(key, tuple) else None
            rows.setdefault(row, []).append(_nested(host, predictor, value))
        return rows.get(None) or list(rows.values())
    columns = [_nested(host, predictor, values[j]) for j in predictor.positions(keys)]
    lengths = {len(column) for column in columns if isinstance(column, list)}
    if len(lengths) > 1:
        raise EmlError("The columns of `inputs` differ in length. Give each one entry a row.")
    if not lengths:
        return columns
    return [[c[i] if isinstance(c, list) else c for c in columns] for i in range(lengths.pop())]
