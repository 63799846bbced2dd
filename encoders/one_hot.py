"""[x = v] for a whole-numbered x is [x > v - ½] - [x > v + ½]."""

import numpy as np

from eml.encoders.absorption import exact_integers
from eml.encoders.cuts import cut
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.sides import answers, side_binaries
from eml.encoders.signal import ColumnSignal, Site, grid_steps
from eml.errors import EmlError
from eml.predictors import OneHot


def one_hot(builder: Builder, stage: OneHot, signal: ColumnSignal, site: Site) -> ColumnSignal:
    n_rows = len(signal.error) // stage.n_inputs
    source = (np.arange(n_rows)[:, None] * stage.n_inputs + stage.source).ravel()
    match = np.tile(stage.match, n_rows)
    tested, open_ = ~np.isnan(match), site.after.lower < site.after.upper
    settled, asked = np.flatnonzero(tested & ~open_), np.flatnonzero(tested & open_)
    output = signal[source].replaced(
        settled, ColumnSignal.exact(Forms.constant(site.after.lower[settled]))
    )
    if not len(asked):
        return output
    step = grid_steps(builder, signal.forms)[source[asked]]
    if not step.all():
        raise EmlError(
            "The model treats one of its inputs as a category, but it is given a continuous "
            "variable. Make that variable an integer."
        )
    signal = exact_integers(builder, signal, np.unique(source[asked]))
    near = np.concatenate([match[asked] - 1e-3 * step, match[asked] + 1e-3 * step])
    entry = np.tile(source[asked], 2)
    cuts = cut(builder, signal, site.before, entry, near, np.arange(len(near)) >= len(asked))
    passed = answers(cuts, side_binaries(builder, cuts))
    lower, upper = np.arange(len(near)).reshape(2, -1)
    return output.replaced(asked, ColumnSignal.exact(passed[lower] - passed[upper]))
