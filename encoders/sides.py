"""One binary z = [x > threshold] for each cut, shared by everything that tests it.

The binaries of a value are ordered, so with cells [A_c, B_c]

    A_0 + Σ (A_c - A_{c-1}) z_c  <=  x  <=  B_0 + Σ (B_c - B_{c-1}) z_c.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.cuts import Cuts
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Implies, UnboundedError
from eml.predictors.arrays import Ints


def side_binaries(builder: Builder, cuts: Cuts) -> Ints:
    binary = builder.shares("above", len(cuts.entry), lambda at: 1.0 * cuts.passed(at))
    same = np.flatnonzero(cuts.entry[1:] == cuts.entry[:-1])
    builder.rows("cut_order", Forms.of(binary[same]) - Forms.of(binary[same + 1]), lower=0)
    if not builder.abilities.tolerance:
        _link_exactly(builder, cuts, binary)
    elif np.isfinite(cuts.span).all():
        _link_by_rows(builder, cuts, binary)
    elif Implies in builder.abilities.native:
        edges = cuts.edges(builder.abilities)
        x, scale = (cuts.forms * edges.scale)[cuts.entry], edges.scale[cuts.entry]
        builder.rows("left_of_cut", x, upper=edges.left * scale, unless=binary)
        builder.rows("right_of_cut", x, lower=edges.right * scale, only_if=binary)
    else:
        raise UnboundedError("split margins need finite bounds")
    return binary


def answers(cuts: Cuts, binary: Ints) -> Forms:
    """For each question, 1 where its value is right of its threshold."""
    open_ = np.flatnonzero(cuts.asked >= 0)
    return Forms.of(binary[cuts.asked[open_]]).summed(open_, len(cuts.asked)) + 1.0 * cuts.settled


def _link_by_rows(builder: Builder, cuts: Cuts, binary: Ints) -> None:
    edges, entry, z = cuts.edges(builder.abilities), cuts.entry, Forms.of(binary)
    # Presolve would take a hair in the chained rows for a real gap, and refuse the threshold.
    # So they give way at a closed side, and a row with one big coefficient holds it instead.
    on_left, give = cuts.closed_left, edges.give[entry]
    sign = np.where(on_left, 1.0, -1.0)
    crossed = z * sign + 1.0 * ~on_left
    excess = (cuts.forms[entry] - np.where(on_left, edges.left, edges.right)) * sign
    closed = (excess - crossed * edges.width[entry]) * edges.scale[entry]
    builder.rows("closed_side", closed[np.flatnonzero(give)], upper=0)

    first, last = np.diff(entry, prepend=-1) > 0, np.diff(entry, append=len(cuts.forms)) > 0
    starts, ends = edges.right - give * ~on_left, edges.left + give * on_left
    rises = starts - np.where(first, edges.ends.lower[entry], np.roll(starts, 1))
    start = (z * rises).summed(entry, len(cuts.forms)) + edges.ends.lower
    builder.rows("cell_start", (cuts.forms - start) * edges.scale, lower=0)
    rises = np.where(last, edges.ends.upper[entry], np.roll(ends, -1)) - ends
    end = (z * rises).summed(entry, len(cuts.forms)) + ends[first]
    builder.rows("cell_end", (cuts.forms - end) * edges.scale, upper=0)


def _link_exactly(builder: Builder, cuts: Cuts, binary: Ints) -> None:
    """With exact arithmetic, a real number goes to the side of the float64 nearest to it."""
    x, gridded = cuts.forms[cuts.entry], cuts.gridded[cuts.entry]
    if gridded.all():
        builder.rows("left_of_cut", x, upper=cuts.below, unless=binary)
        builder.rows("right_of_cut", x, lower=cuts.above + 1, only_if=binary)
        return
    # Half a float64 step cannot be added to a threshold, so the threshold becomes a coefficient.
    one = builder.columns("one", Interval(np.ones(1), np.ones(1)), lambda _: 1.0)
    ones = Forms.of(np.repeat(one, len(binary)))
    half = (np.nextafter(cuts.above, np.inf) - cuts.above) / 2
    slack, gap = np.where(gridded, 0, half * (1 - 1e-9)), np.where(gridded, 1, half * (1 + 1e-9))
    builder.rows("left_of_cut", x - ones * cuts.below, upper=slack, unless=binary)
    builder.rows("right_of_cut", x - ones * cuts.above, lower=gap, only_if=binary)
