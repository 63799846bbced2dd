"""The label of the largest score: one binary a class, and w_c implies s_c >= s_j + margin.

The margin keeps the solver off the decision boundary, where the source model's rounding decides.
Votes of trees really do tie, so there the earlier class wins with no margin, as in the source.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.cuts import RESOLUTION
from eml.encoders.forms import Forms
from eml.encoders.fragment import MARGIN, Builder
from eml.encoders.signal import USUAL_ARGUMENT, ColumnSignal, Site, hold, measure
from eml.predictors import Argmax


def argmax(
    builder: Builder, stage: Argmax, signal: ColumnSignal, site: Site, votes: bool
) -> ColumnSignal:
    k = stage.n_inputs
    n_rows = len(signal.error) // k
    row = np.repeat(np.arange(n_rows), k)
    earlier, later = (
        (np.arange(n_rows)[:, None] * k + side).ravel() for side in np.triu_indices(k, 1)
    )
    scores = site.before
    span = Interval(
        scores.lower[earlier] - scores.upper[later], scores.upper[earlier] - scores.lower[later]
    )
    difference = signal.forms[earlier] - signal.forms[later]
    difference = Forms.from_matrix(difference.matrix(builder.n_columns), difference.offset)
    width = np.where(np.isfinite(span.width) & (span.width > 0), span.width, 1.0)
    builder.resolve(width / USUAL_ARGUMENT)
    # Loose bounds must not widen the margin by more than finer tolerances can make up for.
    view = np.clip(USUAL_ARGUMENT, width / 2**12, width)
    error = signal.error[earlier] + signal.error[later]
    allowed = np.maximum(RESOLUTION * width / 10, error / 4)
    lead = measure(builder, ColumnSignal(difference, error), span, allowed)
    column = Forms.of(hold(builder, "score_lead", lead))

    def winners(at: np.ndarray) -> np.ndarray:
        best = signal.forms.at(at).reshape(n_rows, k).argmax(axis=1)
        return np.eye(k)[best].ravel()

    wins = builder.shares("label", n_rows * k, winners)
    builder.rows("one_label", Forms.of(wins).summed(row, n_rows), 1, 1)
    size = np.nan_to_num(scores.magnitude[earlier] + scores.magnitude[later], posinf=1.0)
    unsure = np.maximum(MARGIN * builder.abilities.tolerance * view, 16 * builder.precision * size)
    margin = (unsure + 2 * lead.error + 1e-12 * width) / lead.unit
    keeps = -(lead.error + 1e-13 * width) / lead.unit if votes else margin
    builder.rows("label_leads", column, lower=keeps, only_if=wins[earlier])
    builder.rows("label_overtakes", column, upper=-margin, only_if=wins[later])
    return ColumnSignal.exact((Forms.of(wins) * np.tile(stage.labels, n_rows)).summed(row, n_rows))
