"""The combinatorial half of the exact models: jobs on cores, and the four inputs that follow.

It is built once as arrays, and posted to whichever solver is asked for. A core's least CPI comes
from a ladder: `seen[j, c]` is set once core c has one of the j + 1 hottest jobs.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.lowering import lower
from eml.hosts import host_for
from eml.predictors.arrays import Floats, Ints
from eml.thermal.problem import MappingProblem

_DIGITS = 7  # that a CPI keeps where a solver has only integers
_INPUT_DIGITS = 6


class Assignment(NamedTuple):
    """A solver's own variables. Input i of core c is `sums[c][i] * units[c, i]`."""

    on: list[Any]  # job j is on core c: at j * cores + c
    handles: list[Any]  # the same, as the host knows them
    sums: list[list[Any]]
    units: Floats
    span: Interval  # of the sums

    def inputs(self, core: int) -> list[Any]:
        return [
            v * unit for v, unit in zip(self.sums[core], self.units[core].tolist(), strict=True)
        ]


def add_assignment(model: Any, problem: MappingProblem) -> Assignment:
    """Add the assignment to any model that `eml.embed` takes."""
    host, none = host_for(model), np.zeros(0)
    builder = Builder(host.abilities, Interval(none, none), np.zeros(0, bool), 0.0)
    scale = _whole_scale(problem.cpi) if host.abilities.integer_only else 1.0
    cpi = np.round(problem.cpi * scale) if host.abilities.integer_only else problem.cpi
    rules = _Rules(builder, problem, cpi)
    columns, units = rules.inputs()
    if host.abilities.integer_only:
        columns, steps = _shortened(builder, columns)
        units = units * steps
    lower(builder)
    fragment = builder.finish()
    handles = host.post(fragment, [])
    variables = np.fromiter(map(host.variable, handles), object)
    return Assignment(
        on=variables[rules.on].tolist(),
        handles=[handles[column] for column in rules.on.tolist()],
        sums=variables[columns].tolist(),
        units=units / scale,
        span=Interval(fragment.lower[columns], fragment.upper[columns]),
    )


def _whole_scale(cpi: Floats) -> float:
    """The least power of ten that makes every CPI whole, within the digits that are kept."""
    scales = 10.0 ** np.arange(max(_DIGITS - np.ceil(np.log10(cpi[0])), 0) + 1)
    exact = (s for s in scales if np.allclose(cpi * s, np.round(cpi * s), 1e-13, 0))
    return float(next(exact, scales[-1]))


def _shortened(builder: Builder, sums: Ints) -> tuple[Ints, Floats]:
    """The sums in steps that leave `_INPUT_DIGITS`, since more would overflow in a network.

    A sum between two steps may round either way, so no mapping is valued below its due.
    """
    span = Interval(builder.lower[sums.ravel()], builder.upper[sums.ravel()])
    step = 10 ** np.maximum(np.ceil(np.log10(span.upper)) - _INPUT_DIGITS, 0)
    short = builder.columns("short", Interval(span.lower / step, span.upper / step), np.zeros_like)
    builder.rows("short", Forms.of(short) * step - Forms.of(sums.ravel()), 1 - step, step - 1)
    return short.reshape(sums.shape), step.reshape(sums.shape)


class _Rules:
    def __init__(self, builder: Builder, problem: MappingProblem, cpi: Floats) -> None:
        self.builder, self.problem, self.cpi, self.cores = builder, problem, cpi, problem.n_cores
        self.job, self.core = np.divmod(np.arange(len(cpi) * self.cores), self.cores)
        self.on = builder.shares("on", len(self.job), np.zeros_like)
        builder.rows("one_core", Forms.of(self.on).summed(self.job, len(cpi)), 1, 1)

    def inputs(self) -> tuple[Ints, Floats]:
        """The columns behind each core's inputs, and their units: both (cores, 4)."""
        layout, cores = self.problem.platform.layout, self.cores
        mean, degree = self._means(), layout.degree
        everywhere = np.zeros(cores, np.int64)
        total = self._sum("total", Forms.of(mean).summed(everywhere, 1), np.array([cores]))
        overall, others = Forms.of(total[everywhere]), cores - 1 - degree
        link = layout.adjacency.tocoo()
        around = Forms.of(mean[link.col]).summed(link.row.astype(np.int64), cores)
        rest = (overall - Forms.of(mean) - around) * (others > 0) + overall * (others == 0)
        counts = np.where(degree > 0, degree, cores), np.where(others > 0, others, cores)
        near = self._sum("near", around + overall * (degree == 0), counts[0])
        columns = mean, self._least(), near, self._sum("other", rest, counts[1])
        unit = np.full(cores, 1 / prod(self.problem.sizes))
        units = unit, np.ones(cores), unit / counts[0], unit / counts[1]
        return np.column_stack(columns), np.column_stack(units)

    def _means(self) -> Ints:
        """Each core's mean, times the product of the sizes so that it stays whole."""
        builder, sizes = self.builder, self.problem.sizes
        count, load = self._by_core(Forms.of(self.on)), self._weighted(Forms.of(self.on))
        if len(sizes) == 1:
            builder.rows("balance", count, sizes[0], sizes[0])
            return self._sum("mean", load, np.ones(self.cores, np.int64))
        larger = builder.shares("larger", self.cores, np.zeros_like)
        builder.rows("balance", count - Forms.of(larger), sizes[0], sizes[0])
        mean = builder.columns("mean", self._span(np.ones(self.cores, np.int64)), np.zeros_like)
        builder.rows("mean", Forms.of(mean) - load * sizes[0], 0, 0, only_if=larger)
        builder.rows("mean", Forms.of(mean) - load * sizes[1], 0, 0, unless=larger)
        return mean

    def _least(self) -> Ints:
        builder, cpi, on = self.builder, self.cpi, Forms.of(self.on)
        binary = not builder.abilities.is_milp  # in a MILP the rows make it whole
        seen = builder.shares("seen", len(on), np.zeros_like, binary)
        step = Forms.of(seen) - Forms.of(np.roll(seen, self.cores)) * (self.job > 0)
        builder.rows("seen_stays", step, lower=0)
        builder.rows("seen_if_on", Forms.of(seen) - on, lower=0)
        builder.rows("seen_only_if_on", step - on, upper=0)
        builder.rows("seen_in_the_end", Forms.of(seen[-self.cores :]), 1, 1)
        span = Interval(*np.outer([cpi[0], cpi[-self.problem.sizes[0]]], np.ones(self.cores)))
        return self._define("least", self._weighted(step), span)

    def _by_core(self, forms: Forms) -> Forms:
        return forms.summed(self.core, self.cores)

    def _weighted(self, forms: Forms) -> Forms:
        return self._by_core(forms * self.cpi[self.job])

    def _span(self, cores: Ints) -> Interval:
        """Bounds on a sum of that many cores' means."""
        sums, sizes = np.append(0, np.cumsum(self.cpi)), self.problem.sizes
        jobs, factor = cores * sizes[0], prod(sizes[1:])
        span = Interval(sums[jobs] * factor, (sums[-1] - sums[-1 - jobs]) * factor)
        return span.widened(1e-12 * sums[-1] * factor)

    def _sum(self, name: str, forms: Forms, cores: Ints) -> Ints:
        return self._define(name, forms, self._span(cores))

    def _define(self, name: str, forms: Forms, span: Interval) -> Ints:
        columns = self.builder.columns(name, span, forms.at)
        self.builder.rows(name, Forms.of(columns) - forms, 0, 0)
        return columns
