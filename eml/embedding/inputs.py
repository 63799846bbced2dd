"""Read the user's mix of variables, linear expressions and constants."""

import math
from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eml.bounds.interval import Interval, image
from eml.embedding.containers import arrange, is_constant
from eml.embedding.implied import within_rows
from eml.encoders.forms import Forms
from eml.errors import EmlError
from eml.hosts.host import Handle, Host, Linear, MilpHost
from eml.predictors import Affine, Predictor
from eml.predictors.arrays import Bools, Floats, Ints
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
        inputs = cls.of(host, predictor, entries, single)
        # An affine model takes any bounds, and should not tie the user to today's rows.
        bends = predictor.classifier or not all(isinstance(s, Affine) for s in predictor.stages)
        if bends and isinstance(host, MilpHost):
            return replace(inputs, bounds=within_rows(host, inputs.ports, inputs.bounds))
        return inputs

    @classmethod
    def of(cls, host: Host, predictor: Predictor, entries: Table, single: bool) -> "Inputs":
        flat = entries.ravel()
        symbolic = np.array([not is_constant(entry) for entry in flat])
        ports: dict[Hashable, tuple[int, Handle]] = {}
        rational = not (host.abilities.is_milp or host.abilities.integer_only)
        computed: dict[Hashable, tuple[float, float]] = {}
        rows: list[int] = []
        columns, coefficients, offset = [], [], np.zeros(len(flat))
        for position in np.flatnonzero(symbolic).tolist():
            linear = _linear(host, predictor, flat[position], position)
            if rational and (whole_range := _as_one_value(host, linear)):
                linear = Linear([flat[position]], [1.0], 0.0)
                computed[host.key(flat[position])] = whole_range
            for handle in linear.handles:
                columns.append(ports.setdefault(host.key(handle), (len(ports), handle))[0])
            rows += [position] * len(linear.handles)
            coefficients += linear.coefficients
            offset[position] = linear.constant
        forms = Forms(
            np.array(rows, int), np.array(columns, int), np.array(coefficients, float), offset
        )
        handles = [handle for _, handle in ports.values()]
        domains: Floats = np.array(host.domains(handles), float).reshape(-1, 3).T
        domains = np.where(abs(domains) < _INFINITE, domains, np.copysign(np.inf, domains))
        lower, upper, whole = domains
        if ranges := ChainMap(computed, host.embeddings.ranges):
            known = np.array([ranges.get(key, (-np.inf, np.inf)) for key in ports]).reshape(-1, 2)
            lower, upper = Interval(lower, upper).within(Interval(*known.T))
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
            entries=entries,
            single=single,
            symbolic=symbolic.reshape(entries.shape),
            forms=forms,
            ports=handles,
            bounds=bounds,
            integer=whole > 0,
        )

    @property
    def most_free(self) -> int:
        """The most entries of one row that can vary."""
        varying = self.forms.totals(1.0 * (self.bounds.width > 0)[self.forms.column]) > 0
        return int(varying.reshape(self.entries.shape).sum(axis=1).max())

    def frozen(self, host: Host) -> "Inputs":
        """With copies of the expressions that the user could change in place."""
        entries = self.entries.copy()
        for place in zip(*np.nonzero(self.symbolic), strict=True):
            entries[place] = host.frozen(entries[place])
        return replace(self, entries=entries)

    def on(self, host: Host, ports: list[Handle]) -> "Inputs":
        """The same inputs, where their variables have other handles."""
        entries, symbolic, forms = self.entries.flatten(), self.symbolic.ravel(), self.forms
        entries[symbolic] = forms.offset[symbolic].tolist()
        terms = forms.row.tolist(), forms.column.tolist(), forms.coefficient.tolist()
        for entry, port, coefficient in zip(*terms, strict=True):
            term = host.variable(ports[port])
            term = term if coefficient == 1 else term * coefficient
            is_first = isinstance(entries[entry], float) and not entries[entry]
            entries[entry] = term if is_first else entries[entry] + term
        return replace(self, entries=entries.reshape(self.entries.shape), ports=ports)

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


def _linear(host: Host, predictor: Predictor, entry: Any, position: int) -> Linear:
    linear = host.linear(entry)
    if linear is None or not all(map(math.isfinite, [linear.constant, *linear.coefficients])):
        name = predictor.feature_names[position % predictor.n_inputs]
        raise EmlError(
            f"Input {name!r} is a {type(entry).__name__}, not a constant or a linear expression "
            f"of this {host.name} model. Give it a variable of its own, with bounds."
        )
    return linear


def _as_one_value(host: Host, linear: Linear) -> tuple[float, float] | None:
    """The range of an expression of real variables; None for a plain variable or for integers.

    A solver in rational arithmetic must compare the user's own expression with a threshold. Its
    terms, rounded to float64, can add up to the other side.
    """
    if (linear.coefficients, linear.constant) == ([1.0], 0.0):
        return None
    lower, upper, whole = np.array(host.domains(linear.handles), float).reshape(-1, 3).T
    if ((whole > 0) | (lower == upper)).all():
        return None
    total = Affine(np.array([linear.coefficients]), np.array([linear.constant]))
    span = image(total, Interval(lower[None], upper[None]))
    return span.lower.item(), span.upper.item()
