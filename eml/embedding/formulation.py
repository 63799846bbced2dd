"""From a predictor and its inputs to a finished fragment. Nothing here touches the user's model."""

from dataclasses import dataclass

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.sizes import term_sizes
from eml.bounds.surface import Surface
from eml.embedding.choice import EncodingChoice
from eml.embedding.domain import Domain
from eml.embedding.effort import bound_rows, widest_argument
from eml.embedding.fineness import RELATIVE_TOLERANCES, affordable_share, finest_share, surface_for
from eml.embedding.fractions import allowed_error, denominators, divided_exactly
from eml.embedding.inputs import Inputs
from eml.embedding.slack import Slack, with_slack
from eml.embedding.tighten import Bounds
from eml.embedding.trust import Trusted
from eml.encoders.allowances import Accuracy, approximates
from eml.encoders.chain import encode
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Fragment, PrecisionError
from eml.encoders.grid import on_grid
from eml.encoders.lowering import lower
from eml.encoders.outputs import output_columns, output_scales, resolve_objective
from eml.encoders.planes import Enclosure
from eml.encoders.signal import USUAL_ARGUMENT, ColumnSignal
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
    Product,
    Stage,
    Trees,
    evaluate,
)
from eml.predictors.arrays import Bools, Floats, Ints

MAX_TUPLES = 2_000_000  # over all rows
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
    output_scales: Floats | None = None  # how far each varies, however loose the bounds are
    slack: Slack | None = None  # where the default chords are coarse


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked for, read and checked."""

    predictor: Predictor
    output: Output
    inputs: Inputs
    choice: EncodingChoice
    bounds: str | Bounds
    trust: Trusted | None
    unit: float | None = None  # of whole-numbered outputs that the user holds already


class Formulator:
    def __init__(self, request: Request) -> None:
        self.predictor, self.inputs, self.choice = request.predictor, request.inputs, request.choice
        self.how, self.trust, self.unit = request.bounds, request.trust, request.unit
        self.whole_model = self.predictor.stages_for(request.output)
        self.builder, self.domain = self._begin()
        self.tabulated = self._rows_to_tabulate()
        self.stages = self.whole_model
        self.core: Enclosure | Meshes | None = None
        self.traced: int | None = None
        self.surface: Surface | None = None  # of the stages from `traced` on
        self.spans: list[Interval] = []
        self.by_default = False  # whether there is an error that the user did not set
        if len(rows := np.flatnonzero(~self.tabulated)):
            self.stages = without_softmax(self.whole_model)
            box, integer = self.domain.box.at(rows), self.domain.integer[rows]
            found = bound_rows(self.stages, box, integer, self.how, self.choice)
            self.spans, self.core, self.traced = found
            self._refuse_missing(rows)

    def formulate(self, tolerance: float | None) -> Formulation:
        if self.choice.abilities.is_milp and not self._is_smooth:
            self._refuse_loose(tolerance or 0.0)
        spread = 1.0 if self._is_exact or tolerance else self._spread()
        self.by_default = not (tolerance or self._is_exact or self.choice.is_smooth)
        finest = self._finest(tolerance, spread)
        *finer, coarsest = (share for share in RELATIVE_TOLERANCES if share >= finest)
        for share in finer:
            try:
                return self._surely_within(Accuracy(tolerance or share * spread, share))
            except PrecisionError:
                self.builder, self.domain = self._begin()
        try:
            return self._surely_within(Accuracy(tolerance or coarsest * spread, coarsest))
        except PrecisionError as error:
            if not self.choice.abilities.is_milp:
                raise
            way_out = 'Or embed with encoding="whole" and call eml.solve, which needs no chords.'
            raise PrecisionError(f"{error} {way_out}") from None

    def _surely_within(self, accuracy: Accuracy) -> Formulation:
        """Errors are shared out to first order, so a coarse tolerance can be overshot."""
        found, asked = self._within(accuracy), accuracy.tolerance
        while found.error.max() > asked and not (self.surface or self.choice.is_smooth):
            if accuracy.tolerance < asked / 100:
                raise PrecisionError(
                    f"The encoding cannot keep within {asked:.3g} of the model. Raise `tolerance`."
                )
            self.builder, self.domain = self._begin()
            found = self._within(accuracy := accuracy._replace(tolerance=accuracy.tolerance / 4))
        return found

    @property
    def _is_exact(self) -> bool:
        curved = any(approximates(stage, False) for stage in self.stages)
        return not (curved or self.choice.abilities.integer_only)

    @property
    def _is_smooth(self) -> bool:
        """Whether the model has no binaries, and so needs no bounds."""
        return self.choice.is_smooth and all(
            (stage.curves != Curve.RELU).all()
            if isinstance(stage, Activation)
            else isinstance(stage, Affine | Product)
            for stage in self.stages
        )

    def _finest(self, tolerance: float | None, spread: float) -> float:
        """The share of the outputs' spread to try first. It also settles whether a grid is used."""
        if self.choice.is_smooth:
            return 0.0
        finest = finest_share(self.stages, self.choice.abilities, int((~self.tabulated).sum()))
        if self._is_exact or not self.spans:
            return finest
        stages, spans = self.stages[: self.traced], self.spans
        chords = 0.0 if tolerance else affordable_share(stages, spans, spread)
        is_loose = widest_argument(stages, spans) > USUAL_ARGUMENT
        if self.choice.traces and self.traced != 0 and not is_loose:
            found = surface_for(self.stages, spans, tolerance, chords)
            self.traced, self.surface = found or (self.traced, None)
        return min(max(finest, chords), RELATIVE_TOLERANCES[-1])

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

    def _refuse_loose(self, tolerance: float) -> None:
        if (width := widest_argument(self.stages, self.spans)) <= _WIDEST_ARGUMENT:
            return
        # A binary's tolerance costs a plain ReLU network no more than that share of its outputs.
        plain = self._is_exact and not isinstance(self.stages[-1], Argmax)
        leak = self.choice.abilities.tolerance * self.spans[-1].width.max() if plain else np.inf
        if tolerance >= leak or (plain and self.choice.relu in ("indicator", "max")):
            return
        ranges = self.spans[0].width.max(axis=0)[: self.predictor.n_inputs]
        accepted = f" Or accept that error with tolerance={1.1 * leak:.2g}." if plain else ""
        raise EmlError(
            f"Input {self.predictor.feature_names[np.nanargmax(ranges)]!r} has a range of "
            f"{np.nanmax(ranges):g}, over which values inside the model span {width:.2g}: too much "
            "for a MILP solver's tolerances. Narrow the variable's bounds, or add the constraints "
            f"that limit it before you embed, or embed with "
            f'encoding="whole" and call eml.solve.{accepted}'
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
        signal, span = ColumnSignal.exact(Forms.constant(np.zeros(size))), np.zeros((2, size))
        counts = denominators(() if builder.abilities.is_milp else self.whole_model, k)
        accuracy = accuracy._replace(tolerance=min(accuracy.tolerance, allowed_error(counts)))
        inner = accuracy.tolerance * (0.8 if builder.abilities.integer_only else 1)
        inner /= 2 if self.unit else 1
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
        bounds = Interval(*span)
        allowed = accuracy.tolerance / (2 if self.unit else 1) - inner
        slack = None
        if self.by_default and self.spans:
            signal, slack = with_slack(builder, self.stages, signal, accuracy)
        scales = output_scales(bounds, self._term_sizes())
        found = output_columns(builder, self.stages, signal, bounds, scales, allowed)
        counts = np.tile(counts, len(self.tabulated))
        columns, unit, error = divided_exactly(
            builder, found, counts, self.unit, accuracy.tolerance
        )
        if self.choice.is_global:  # a solver that meets these has its proof
            builder.rows("output_range", Forms.of(columns), *bounds.widened(error))
        lower(builder)
        if self.choice.continuous and builder.integer[builder.n_ports :].any():
            raise UnsupportedError(
                "This model's ReLUs or trees need binaries, which Ipopt would ignore. For ReLUs, "
                f'give encoding=["{self.choice.curve}", "omlt-complementarity"]. For a solver that '
                'takes integers, name their encoding too, as "bigm" or "thresholds".'
            )
        resolve_objective(builder, scales[:k], error.reshape(-1, k).max(axis=0))
        return Formulation(
            fragment=builder.finish(),
            outputs=columns,
            unit=unit,
            error=error,
            output_bounds=bounds,
            tabulated=self.tabulated,
            stages=self.stages,
            spans=self.spans,
            meshed=isinstance(self.core, Meshes) or self.traced == 0,
            wide_outputs=builder.abilities.is_milp,
            output_scales=scales,
            slack=slack,
        )

    def _encoded(self, inputs: Forms, accuracy: Accuracy) -> tuple[ColumnSignal, Interval]:
        """The outputs of the rows that are not tabulated, and their bounds."""
        stages, spans, lines = self.stages, self.spans, []
        tail: tuple[Stage, ...] = ()
        if self.traced is not None:
            stages, tail = stages[: self.traced], stages[self.traced :]
            spans = spans[: self.traced + 1]
        if tail and self.surface is None:
            share = accuracy.tolerance / (1 + any(approximates(stage, False) for stage in stages))
            lines = polylines(tail, spans[-1], share)
            gain = max(line.steepest.max() for line in lines)
            accuracy = accuracy._replace(tolerance=share / max(gain, 1e-300))
        signal, formulations = ColumnSignal.exact(inputs), self.choice.formulations
        signal = encode(self.builder, stages, signal, spans, formulations, accuracy, self.core)
        if self.surface is not None:
            return on_grid(self.builder, self.surface, signal, spans[-1])
        return along(self.builder, lines, signal) if lines else (signal, spans[-1])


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
