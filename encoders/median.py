"""The weighted median y of values v_t.

Binaries mark values that are at most y, and values that are at least y. The first must hold half
of the weight and the second more than half, which only the lower median achieves.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import MARGIN, Builder
from eml.encoders.signal import ColumnSignal, Site, hold, measure
from eml.predictors import WeightedMedian


def weighted_median(
    builder: Builder, stage: WeightedMedian, signal: ColumnSignal, site: Site
) -> ColumnSignal:
    count, n_rows = stage.n_inputs, len(site.allowed)
    row = np.repeat(np.arange(n_rows), count)
    hull = Interval(*np.full((2, len(row)), [[site.before.lower.min()], [site.before.upper.max()]]))
    uniform = ColumnSignal(signal.forms, np.full(len(row), signal.error.max()))
    measured = measure(builder, uniform, hull, site.allowed)
    unit, error = measured.unit[0], np.full(n_rows, measured.error.max())

    def in_units(span: Interval) -> Interval:
        return Interval(*np.divide(span.widened(error[0]), unit))

    values = hold(builder, "member", measured._replace(span=in_units(site.before)))
    median = builder.columns(
        "median", in_units(site.after), lambda at: stage(at[values].reshape(-1, count)).ravel()
    )
    excess = Forms.of(values) - Forms.of(median[row])
    at_most = builder.shares("at_most_median", len(row), lambda at: 1.0 * (excess.at(at) <= 0))
    at_least = builder.shares("at_least_median", len(row), lambda at: 1.0 * (excess.at(at) >= 0))
    builder.rows("at_most_median", excess, upper=0, only_if=at_most)
    builder.rows("at_least_median", excess, lower=0, only_if=at_least)
    builder.rows("either_side", Forms.of(at_most) + Forms.of(at_least), lower=1)

    weights, tolerance = stage.weights / stage.weights.sum(), builder.abilities.tolerance
    weights = weights * 64 if tolerance else np.round(weights * 2.0**32)
    half, strictly = weights.sum() / 2, 64 * MARGIN * tolerance or 0.5
    for marks, least in ((at_most, half), (at_least, half + strictly)):
        marked = (Forms.of(marks) * np.tile(weights, n_rows)).summed(row, n_rows)
        builder.rows("half_the_weight", marked, lower=least)
    return ColumnSignal(Forms.of(median) * unit, error)
