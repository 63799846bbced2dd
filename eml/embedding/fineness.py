"""How closely smooth layers are followed by default: as closely as a solver can bear.

The budgets are sizes that HiGHS solves in seconds (`benchmarks/chords.py`). Work is counted, never
timed, so the same call builds the same model.
"""

from collections.abc import Sequence

import numpy as np

from eml.bounds.chain import undecided
from eml.bounds.interval import Interval
from eml.bounds.lagrangian import Layer
from eml.bounds.surface import Surface, Surveyor
from eml.encoders.allowances import Accuracy, allowances
from eml.encoders.fragment import Abilities, PrecisionError
from eml.encoders.piecewise import segments
from eml.encoders.tracing import open_curves
from eml.predictors import Activation, Curve, Impute, OneHot, Stage

# The default tolerance as a share of the outputs' spread, and what to settle for if it is too fine.
RELATIVE_TOLERANCES = 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2
_SHARE_A_ROW, _COARSEST_FOR_ROWS = 1e-6, 3e-4  # where a large batch starts among those
_SEGMENTS = 1000  # in a row
_ROWS_COUNTED = 4
_GRID_INPUTS, _GRID_CURVES = 5, 4  # at most, and at least
_USUAL_POINTS, _MOST_POINTS, _MOST_IN_A_BATCH = 5000, 20_000, 300_000
_COARSEST_GRID = 5e-2  # where chords are past their budget, a grid is the only form that solves


def finest_share(stages: Sequence[Stage], abilities: Abilities, n_rows: int) -> float:
    """Segments cost a MILP solver in every row of a batch, and an SMT solver even in one."""
    if abilities.is_milp:
        return min(_SHARE_A_ROW * n_rows, _COARSEST_FOR_ROWS)
    if abilities.integer_only:
        return 0.0
    curves = [stage.curves for stage in stages if isinstance(stage, Activation)]
    return 1e-4 if sum(int((own > Curve.RELU).sum()) for own in curves) <= 1 else 1e-3


def affordable_share(stages: Sequence[Stage], spans: Sequence[Interval], spread: float) -> float:
    """The finest share at which chords stay within their budget; infinite if none does."""
    if sum(map(open_curves, stages, spans)) <= 1:
        return 0.0
    rows = np.unique(np.linspace(0, len(spans[0].lower) - 1, _ROWS_COUNTED).astype(np.int64))
    spans, found = [span.at(rows) for span in spans[: len(stages) + 1]], np.inf
    for share in reversed(RELATIVE_TOLERANCES):
        if _segment_count(stages, spans, Accuracy(share * spread, share)) > _SEGMENTS * len(rows):
            break
        found = share
    return found


def _segment_count(stages: Sequence[Stage], spans: Sequence[Interval], accuracy: Accuracy) -> float:
    count = 0
    for stage, span, allowed in zip(
        stages, spans, allowances(stages, spans, accuracy), strict=False
    ):
        if not isinstance(stage, Activation):
            continue
        for curve, _ in stage.groups():
            own = undecided(stage, span) & (stage.curves == curve) & np.isfinite(span.width)
            if curve > Curve.RELU and own.any():
                try:
                    count += len(segments(curve, span.at(own), allowed[own]).neuron)
                except PrecisionError:
                    return np.inf
    return count


def surface_for(
    stages: Sequence[Stage], spans: Sequence[Interval], tolerance: float | None, chords: float
) -> tuple[int, Surface] | None:
    """The stage from which each row is best written as a grid, and that grid.

    Without a `tolerance`, it must come near the share that `chords` can afford. A grid's relaxation
    is tight, which counts for more in a batch.
    """
    first = next(i for i, stage in enumerate(stages) if not isinstance(stage, OneHot | Impute))
    layers, boxes = [stage for stage in stages[first:] if isinstance(stage, Layer)], spans[first]
    if not (
        first + len(layers) == len(stages)
        and np.isfinite(boxes).all()
        and (boxes.width > 0).any(axis=0).sum() <= _GRID_INPUTS
        and sum(map(open_curves, stages, spans)) >= _GRID_CURVES
    ):
        return None
    surveyor, n_rows = Surveyor(layers, boxes, tolerance), len(boxes.lower)
    most = min(_MOST_POINTS, _MOST_IN_A_BATCH // n_rows)
    if tolerance:
        limit, counts = 1.0, surveyor.counts_for(0.8, most)
    else:
        limit = min(chords * n_rows, _COARSEST_GRID)
        usual = min(int(_USUAL_POINTS / np.sqrt(n_rows)), most)
        counts = surveyor.counts_for(RELATIVE_TOLERANCES[0], usual)
        if surveyor.expected_error(counts) > RELATIVE_TOLERANCES[-1]:
            counts = surveyor.counts_for(RELATIVE_TOLERANCES[-1], most)
    if not surveyor.expected_error(counts) <= 2 * limit:
        return None
    surface = surveyor.surface(counts)
    return (first, surface) if (surface.error <= limit * surveyor.scales).all() else None
