"""One binary z = [x > threshold] for each cut, shared by everything that tests it.

The binaries of a value are ordered, so with cells [A_c, B_c]

    A_0 + Σ (A_c - A_{c-1}) z_c  <=  x  <=  B_0 + Σ (B_c - B_{c-1}) z_c.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.cuts import Cuts
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Implies, UnboundedError
from eml.predictors.arrays import Bools, Ints


def side_binaries(builder: Builder, cuts: Cuts) -> Ints:
    binary = ordered_binaries(builder, cuts, np.arange(len(cuts.entry)))
    if not builder.abilities.is_milp:
        _link_exactly(builder, cuts, binary)
    elif np.isfinite(cuts.span).all():
        _link_by_rows(builder, cuts, binary)
    elif Implies in builder.abilities.native:
        edges = cuts.edges
        x, scale = (cuts.forms * edges.scale)[cuts.entry], edges.scale[cuts.entry]
        builder.rows("left_of_cut", x, upper=edges.left * scale, unless=binary)
        builder.rows("right_of_cut", x, lower=edges.right * scale, only_if=binary)
    else:
        raise UnboundedError("split margins need finite bounds")
    return binary


def ordered_binaries(builder: Builder, cuts: Cuts, chosen: Ints) -> Ints:
    """Binaries for some of the cuts, tied to each other but not yet to the values."""
    binary = builder.shares("above", len(chosen), lambda at: 1.0 * cuts.passed(at)[chosen])
    same = np.flatnonzero(np.diff(cuts.entry[chosen]) == 0)
    builder.rows("cut_order", Forms.of(binary[same]) - Forms.of(binary[same + 1]), lower=0)
    return binary


def on_side(binary: Ints, right: Bools) -> Forms:
    """1 where each binary picks the given side, else 0."""
    return Forms.of(binary) * (2.0 * right - 1) + (1.0 - right)


def answers(cuts: Cuts, binary: Ints) -> Forms:
    """For each question, 1 where its value is right of its threshold."""
    open_ = np.flatnonzero(cuts.asked >= 0)
    return Forms.of(binary[cuts.asked[open_]]).summed(open_, len(cuts.asked)) + 1.0 * cuts.settled


def _link_by_rows(builder: Builder, cuts: Cuts, binary: Ints) -> None:
    edges, entry, z = cuts.edges, cuts.entry, Forms.of(binary)
    first, last = np.diff(entry, prepend=-1) > 0, np.diff(entry, append=len(cuts.forms)) > 0
    starts, ends = edges.right, edges.left
    rises = starts - np.where(first, edges.ends.lower[entry], np.roll(starts, 1))
    start = (z * rises).summed(entry, len(cuts.forms)) + edges.ends.lower
    builder.rows("cell_start", (cuts.forms - start) * edges.scale, lower=0)
    rises = np.where(last, edges.ends.upper[entry], np.roll(ends, -1)) - ends
    end = (z * rises).summed(entry, len(cuts.forms)) + ends[first]
    builder.rows("cell_end", (cuts.forms - end) * edges.scale, upper=0)


def _link_exactly(builder: Builder, cuts: Cuts, binary: Ints) -> None:
    """With exact arithmetic, a real number goes to the side of the float64 nearest to it."""
    entry, below, above, _ = cuts.thresholds
    x, gridded = cuts.forms[entry], cuts.gridded[entry]
    if gridded.all():
        builder.rows("left_of_cut", x, upper=below, unless=binary)
        builder.rows("right_of_cut", x, lower=above + 1, only_if=binary)
        return
    # Half a float64 step cannot be added to a threshold, so the threshold becomes a coefficient.
    one = builder.columns("one", Interval(np.ones(1), np.ones(1)), lambda _: 1.0)
    ones = Forms.of(np.repeat(one, len(binary)))
    half = (np.nextafter(above, np.inf) - above) / 2
    slack, gap = np.where(gridded, 0, half * (1 - 1e-9)), np.where(gridded, 1, half * (1 + 1e-9))
    gap = np.maximum(gap, np.nextafter(0, 1))  # at zero, half a step rounds to none
    builder.rows("left_of_cut", x - ones * below, upper=slack, unless=binary)
    builder.rows("right_of_cut", x - ones * above, lower=gap, only_if=binary)
