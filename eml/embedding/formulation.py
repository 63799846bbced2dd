"""From a predictor and its inputs to a finished fragment. Nothing here touches the user's model."""

from dataclasses import dataclass

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.sizes import term_sizes
from eml.embedding.choice import Choice
from eml.embedding.domain import Domain
from eml.embedding.effort import bound_rows, widest_argument
from eml.embedding.inputs import Inputs
from eml.embedding.tighten import Bounds
from eml.embedding.trust import Trusted
from eml.encoders.chain import Accuracy, approximates, encode
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Fragment, PrecisionError
from eml.encoders.lowering import lower
from eml.encoders.planes import Enclosure
from eml.encoders.signal import USUAL_ARGUMENT, Signal, equation_scale, hold, measure
from eml.encoders.softmax import without_softmax
from eml.encoders.tabulation import combinations, tabulate
from eml.encoders.tracing import along, polylines
from eml.encoders.vertices import Meshes
from eml.errors import EmlError, UnsupportedError
from eml.predictors import (
    Activation,
    Affine,
    Argmax,
    Curve,
    Impute,
    OneHot,
    Output,
    Predictor,
    Stage,
    Trees,
    evaluate,
)
from eml.predictors.arrays import Bools, Floats, Ints

# The default tolerance as a share of the outputs' spread, and what to settle for if it is too fine.
RELATIVE_TOLERANCES = 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2
MAX_TUPLES = 2_000_000  # over all rows
_CLEARANCE = 1e-4  # of an output's range, between it and its variable's bounds
_LEAST_CLEARANCE = 1e-5  # presolve fixes a variable whose bounds are within its tolerance
_RESOLUTION = 1e-4  # of an output's scale: what a solver must tell apart in an objective
_WIDEST_ARGUMENT = 2.0**22  # of a neuron: past this, no tolerance keeps a big-M from leaking
_WORTH_TABULATING = 128, 4096  # tuples a row: always up to the first, never past the second


@dataclass(frozen=True, eq=False)
class Formulation:
    """Output i is unit times column outputs[i], within error[i] of the model's prediction."""

    fragment: Fragment
    outputs: Ints
    unit: float
    error: Floats
    output_bounds: Interval
    tabulated: Bools  # by row
    stages: tuple[Stage, ...]
    spans: list[Interval]  # of the rows that are not tabulated
    meshed: bool
    wide_outputs: bool  # whether their columns' bounds are wider than `output_bounds`


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked for, read and checked."""

    predictor: Predictor
    output: Output
    inputs: Inputs
    choice: Choice
    bounds: str | Bounds
    trust: Trusted | None


class Formulator:
    def __init__(self, request: Request) -> None:
        self.predictor, self.inputs, self.choice = request.predictor, request.inputs, request.choice
        self.how, self.trust = request.bounds, request.trust
        self.whole_model = self.predictor.stages_for(request.output)
        self.builder, self.domain = self._begin()
        self.tabulated = self._rows_to_tabulate()
        self.stages = self.whole_model
        self.core: Enclosure | Meshes | None = None
        self.traced: int | None = None
        self.spans: list[Interval] = []
        if len(rows := np.flatnonzero(~self.tabulated)):
            self.stages = without_softmax(self.whole_model)
            box, integer = self.domain.box.at(rows), self.domain.integer[rows]
            found = bound_rows(self.stages, box, integer, self.how, self.choice)
            self.spans, self.core, self.traced = found
            self._refuse_missing(rows)

    def formulate(self, tolerance: float | None) -> Formulation:
        if self.choice.abilities.is_milp and tolerance is None:
            self._refuse_loose()
        spread = 1.0 if self._is_exact or tolerance else self._spread()
        *finer, coarsest = (share for share in RELATIVE_TOLERANCES if share >= self._finest())
        for share in finer:
            try:
                return self._within(Accuracy(tolerance or share * spread, share))
            except PrecisionError:
                self.builder, self.domain = self._begin()
        return self._within(Accuracy(tolerance or coarsest * spread, coarsest))

    @property
    def _is_exact(self) -> bool:
        curved = any(approximates(stage, False) for stage in self.stages)
        return not (curved or self.choice.abilities.integer_only)

    def _finest(self) -> float:
        """An SMT solver optimises over many segments very slowly, so it starts coarser."""
        abilities = self.choice.abilities
        if abilities.is_milp or abilities.integer_only:
            return 0.0
        curves = [stage.curves for stage in self.stages if isinstance(stage, Activation)]
        return 1e-4 if sum(int((own > Curve.RELU).sum()) for own in curves) <= 1 else 1e-3

    def _begin(self) -> tuple[Builder, Domain]:
        inputs, abilities = self.inputs, self.choice.abilities
        builder = Builder(abilities, inputs.bounds, inputs.integer, self.predictor.precision)
        if abilities.is_milp:
            # The encoding holds only within today's bounds, which the user could widen later.
            bounded = np.flatnonzero(np.isfinite(inputs.bounds).any(axis=0))
            builder.rows("input_bounds", Forms.of(bounded), *inputs.bounds.at(bounded))
        domain = Domain.of(builder, self.predictor, inputs, self.trust)
        if isinstance(self.how, Bounds) and self.how.region:
            if abilities.integer_only:
                raise UnsupportedError(
                    "CP-SAT cannot take bounds that rest on real-valued constraints. "
                    "Call eml.tighten without `constraints`."
                )
            self.how.region.impose(builder, domain.forms)
        return builder, domain

    def _rows_to_tabulate(self) -> Bools:
        counts = combinations(self.builder, self.domain.forms, self.domain.width)
        forced = self.domain.needs_prelude | bool(self.choice.tabulate)
        if counts[forced].sum() > MAX_TUPLES:
            prelude = self.predictor.prelude
            raise UnsupportedError(
                f"{prelude.name} cannot be encoded, so its inputs must be constants, or all free "
                "inputs discrete and few. Fix them, or apply that step outside the model."
                if prelude and not self.choice.tabulate
                else f"Tabulating needs discrete inputs with at most {MAX_TUPLES:,} combinations. "
                'Use encoding="auto".'
            )
        size = sum(map(_size, self.whole_model))
        limit = np.clip(size, *_WORTH_TABULATING) if size and self.choice.tabulate is None else 1
        chosen = forced | (counts <= limit)
        return chosen if counts[chosen].sum() <= MAX_TUPLES else forced | (counts == 1)

    def _refuse_missing(self, rows: Ints) -> None:
        for position, span in enumerate(self.spans[1:], 1):
            last = position == len(self.stages)
            if self.traced is not None and position > self.traced:
                return  # the trace has far tighter bounds
            if np.isnan(span.lower).any() and (last or isinstance(self.stages[position], Argmax)):
                row = rows[np.isnan(span.lower).any(axis=1).argmax()]
                missing = np.isnan(self.domain.box.lower[row, : self.predictor.n_inputs])
                if not missing.any():
                    raise EmlError("The model is undefined within these bounds. Narrow them.")
                name = self.predictor.feature_names[missing.argmax()]
                raise EmlError(
                    f"Input {name!r} is missing, which this model cannot take. Fill it in."
                )

    def _refuse_loose(self) -> None:
        if (width := widest_argument(self.stages, self.spans)) <= _WIDEST_ARGUMENT:
            return
        widest = self.spans[0].width.max(axis=0)[: self.predictor.n_inputs]
        if self.choice.relu not in ("indicator", "max") or not self._is_exact:
            raise EmlError(
                f"Input {self.predictor.feature_names[np.nanargmax(widest)]!r} has a range of "
                f"{np.nanmax(widest):g}, over which the model's values span {width:.2g}: too much "
                "for a MILP solver's tolerances. Narrow the variable's bounds, or add the "
                "constraints that limit it before you embed. If it does range that far, pass "
                "`tolerance`, the error that you can accept."
            )

    def _term_sizes(self) -> Floats:
        """The outputs' scale at the inputs nearest to zero, which loose bounds do not move."""
        with np.errstate(all="ignore"):
            return term_sizes(self.whole_model, np.clip(0.0, *self.domain.box))

    def _spread(self) -> float:
        """The range of the outputs, from seeded samples, since bounds can be far too wide."""
        box = self.domain.box
        count = max(4, 512 // len(box.lower))
        share = np.random.default_rng(0).random((count, *box.lower.shape))
        lower = np.nan_to_num(box.lower, nan=np.nan, neginf=-1.0)
        points = lower + share * np.nan_to_num(box.upper - lower, posinf=1.0)
        points = np.where(self.domain.integer, np.round(points), points)
        outputs = evaluate(self.whole_model, points.reshape(-1, self.domain.width))
        outputs = np.nan_to_num(outputs, posinf=0, neginf=0)
        spreads = np.ptp(outputs, axis=0)
        bounded = self.spans and self.traced is None
        width = np.nan_to_num(self.spans[-1].width, posinf=0).max() if bounded else 0
        floor = max(1e-3 * spreads.max(), 1e-3 * np.abs(outputs).max(), 1e-4 * width)
        spread = max(spreads.min(), floor) or 1.0
        if widest_argument(self.stages, self.spans) > USUAL_ARGUMENT:  # the bounds may be loose
            return float(np.fmin(spread, 10 * self._term_sizes().max())) or spread
        return spread

    def _within(self, accuracy: Accuracy) -> Formulation:
        builder, domain = self.builder, self.domain
        k = self.whole_model[-1].n_outputs if self.whole_model else domain.width
        size = len(self.tabulated) * k
        signal, span = Signal.exact(Forms.constant(np.zeros(size))), np.zeros((2, size))
        inner = accuracy.tolerance * (0.8 if builder.abilities.integer_only else 1)
        for in_table in (True, False):
            if not len(rows := np.flatnonzero(self.tabulated == in_table)):
                continue
            forms = domain.forms[_entries(rows, domain.width)]
            if in_table:
                predict = domain.predicting(self.predictor, self.inputs, self.whole_model, rows)
                part, bounds = tabulate(builder, forms, domain.width, predict, inner)
            else:
                part, bounds = self._encoded(forms, accuracy._replace(tolerance=inner))
            signal = signal.replaced(_entries(rows, k), part)
            span[:, _entries(rows, k)] = bounds.flat()
        columns, unit, error = self._outputs(signal, Interval(*span), accuracy.tolerance - inner)
        lower(builder)
        self._ask_for_resolution(Interval(*span), error)
        return Formulation(
            fragment=builder.finish(),
            outputs=columns,
            unit=unit,
            error=error,
            output_bounds=Interval(*span),
            tabulated=self.tabulated,
            stages=self.stages,
            spans=self.spans,
            meshed=isinstance(self.core, Meshes),
            wide_outputs=builder.abilities.is_milp,
        )

    def _encoded(self, inputs: Forms, accuracy: Accuracy) -> tuple[Signal, Interval]:
        """The outputs of the rows that are not tabulated, and their bounds."""
        stages, spans, lines = self.stages, self.spans, []
        if self.traced is not None:
            stages, tail, spans = (
                stages[: self.traced],
                stages[self.traced :],
                spans[: self.traced + 1],
            )
            share = accuracy.tolerance / (1 + any(approximates(stage, False) for stage in stages))
            lines = polylines(tail, spans[-1], share)
            gain = max(line.steepest.max() for line in lines)
            accuracy = accuracy._replace(tolerance=share / max(gain, 1e-300))
        signal, formulations = Signal.exact(inputs), self.choice.formulations
        signal = encode(self.builder, stages, signal, spans, formulations, accuracy, self.core)
        return along(self.builder, lines, signal) if lines else (signal, spans[-1])

    def _ask_for_resolution(self, span: Interval, error: Floats) -> None:
        """Solvers judge an objective and its slopes in absolute terms, however small they are."""
        sizes, builder = self._term_sizes(), self.builder
        width = np.where(np.isfinite(span.width), span.width, sizes.ravel()).reshape(sizes.shape)
        scales = np.fmin(width, np.fmax(4 * sizes, 1e-6 * width)).max(axis=0)
        gaps = np.maximum(_RESOLUTION * scales, error.reshape(sizes.shape).max(axis=0))
        if (scales > 0).any():
            gap = float(gaps[scales > 0].min())
            ranges = builder.upper - builder.lower
            builder.need(gap=gap, optimality=gap / ranges[np.isfinite(ranges)].max(initial=1))

    def _outputs(
        self, signal: Signal, span: Interval, allowed: float
    ) -> tuple[Ints, float, Floats]:
        builder = self.builder
        if builder.abilities.integer_only:
            measured = measure(builder, signal, span, np.array([allowed]))
            return hold(builder, "output", measured), measured.unit[0], measured.error
        label = bool(self.stages) and isinstance(self.stages[-1], Argmax)
        # A bound within tolerance of the optimum would be a false vertex, with inexact binaries.
        clearance = _CLEARANCE * span.width
        if builder.abilities.is_milp:
            clearance = np.maximum(clearance, _LEAST_CLEARANCE * np.maximum(span.magnitude, 1))
        reach = span if label else span.widened(signal.error + clearance + 1e-12 * span.magnitude)
        if builder.abilities.raw_integers and _ends_in_steps(self.stages):
            # Presolve removes a column whose row implies its bounds. Left in, that dense row would
            # blur the solution: 2.9999999999999996 for an integer, or 1e-16 for a zero.
            implied = builder.range_of(signal.forms)
            reach = Interval(
                np.fmin(reach.lower, implied.lower), np.fmax(reach.upper, implied.upper)
            )
        columns = builder.columns("output", reach, signal.forms.at, integer=label)
        scale = equation_scale(np.maximum(span.width, 1e-6 * span.magnitude))
        builder.rows("output", (Forms.of(columns) - signal.forms) * scale, 0, 0)
        return columns, 1.0, signal.error


def _ends_in_steps(stages: tuple[Stage, ...]) -> bool:
    """Whether the outputs are sums over leaves or categories, which nothing bends afterwards."""
    last = next((stage for stage in stages[::-1] if not isinstance(stage, Affine)), None)
    return isinstance(last, Trees | OneHot)


def _entries(rows: Ints, width: int) -> Ints:
    return (rows[:, None] * width + np.arange(width)).ravel()


def _size(stage: Stage) -> int:
    """Roughly how many tuples a table may have before encoding this stage is cheaper."""
    if isinstance(stage, Activation):
        return int(
            32 * (stage.curves == Curve.RELU).sum() + 256 * (stage.curves > Curve.RELU).sum()
        )
    if isinstance(stage, Trees):
        return len(stage.feature)
    return 0 if isinstance(stage, Affine | OneHot | Impute) else 256
