"""A sum of 0-1 columns times a bounded value v, exactly.

Each 0-1 column z gets a column q = z·v. A *case* is a linear form w of such columns that is itself
0 or 1, and in which v lies in [a, b]. Multiplying out w·(v - a) >= 0 and w·(b - v) >= 0 gives two
rows in z, q and v. A lone binary has the cases z and 1 - z, which give McCormick's rows. A tree's
cases are its leaves. If it tests v, each leaf narrows [a, b], and the rows are the convex hull.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal, held, row_scale
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.steps import after_steps, steps
from eml.encoders.trees.thresholds import thresholds
from eml.predictors import Activation, Curve
from eml.predictors.arrays import Bools, Floats, Ints, spans

_SLACK = 1e-11  # of a value's size, for the rounding of a threshold that changes its units
# Of a value's range. A row that met a threshold would put a vertex on it, beside that of the
# split's own row, which keeps the value on the right side.
_CLEARANCE = 2e-5
# A product pushes its factor against the splits, as far as a solver's tolerances let it. So ask for
# finer ones, or where a host carries no options, keep a share of the range clear on both sides.
_FEASIBILITY, _MARGIN = 1e-8, 1.5e-6


class Conditions(NamedTuple):
    """In case[i], column[i] lies above end[i] if `above`, and else below it."""

    case: Ints
    column: Ints
    end: Floats
    above: Bools


class Cases(NamedTuple):
    """Cases in order of group. A column stands in the cases of one group only."""

    weight: Forms
    group: Ints
    conditions: Conditions | None = None
    ordered: bool = False  # whether each group's columns are the ordered cuts of one value

    @classmethod
    def of_binaries(cls, columns: Ints) -> "Cases":
        on = np.tile([1.0, 0.0], len(columns))
        weight = Forms.of(np.repeat(columns, 2)) * (2 * on - 1) + (1 - on)
        return cls(weight, np.arange(len(on)) // 2)

    def groups_of(self, columns: Ints) -> Ints:
        """-1 for a column that stands in no case."""
        group = np.full(max(columns.max(initial=0), self.weight.column.max()) + 1, -1)
        group[self.weight.column] = self.group[self.weight.row]
        return group[columns]

    def members(self, owner: Ints, group: Ints) -> tuple[Ints, Ints]:
        """Each group's cases, with the group's owner."""
        counts = np.bincount(self.group)[group]
        return np.repeat(owner, counts), spans(np.searchsorted(self.group, group), counts)

    def are_steps(self, signal: ColumnSignal) -> Bools:
        """Which values are exact step functions of one value."""
        forms, group = signal.forms, self.groups_of(signal.forms.column)
        highest = np.full(len(forms), -1)
        np.maximum.at(highest, forms.row, group)
        is_one = (highest >= 0) & (forms.totals(group != highest[forms.row]) == 0)
        return is_one & (signal.error == 0) & self.ordered

    def cover(self, forms: Forms) -> Bools:
        """Which forms are sums of these cases' columns."""
        return forms.totals(~np.isin(forms.column, self.weight.column)) == 0


@dataclass
class CaseFinder:
    """The formulation of trees whose sum is then multiplied. It keeps their cases for that."""

    cases: Cases | None = None

    def __call__(self, builder: Builder, leaves: Leaves) -> Forms:
        if not len(leaves.cut):
            return steps(builder, leaves)
        if leaves.tests_one_value.all():
            self.cases = _cells(leaves)
            return steps(builder, leaves)
        levels = thresholds(builder, leaves)
        self.cases = _leaves(leaves, builder.named("leaf")[-len(leaves) :])
        return levels


def _cells(leaves: Leaves) -> Cases:
    """Where each tree tests one value: the cells between that value's cuts."""
    entry, z = leaves.cuts.entry, Forms.of(leaves.binary)
    cut = np.arange(len(entry))
    before, group = cut + entry, np.sort(np.append(entry, np.unique(entry)))
    first = 1.0 * (np.diff(group, prepend=-1) > 0)
    weight = z.summed(before + 1, len(group)) - z.summed(before, len(group)) + first
    sides = np.repeat([False, True], len(cut))
    conditions = _conditions(leaves, np.append(before, before + 1), np.tile(cut, 2), sides)
    return Cases(weight, group, conditions, ordered=True)


def _leaves(leaves: Leaves, columns: Ints) -> Cases:
    """Each tree's leaves, then the case that never holds: that none of them is reached."""
    place, z = np.arange(len(leaves)) + leaves.tree, Forms.of(columns)
    group = np.sort(np.append(leaves.tree, np.arange(leaves.n_trees)))
    none = np.flatnonzero(np.diff(group, append=leaves.n_trees))
    weight = z.summed(place, len(group)) - z.summed(none[leaves.tree], len(group))
    weight += 1.0 * np.isin(np.arange(len(group)), none)
    return Cases(weight, group, _conditions(leaves, place[leaves.leaf], leaves.cut, leaves.right))


def _conditions(leaves: Leaves, case: Ints, cut: Ints, right: Bools) -> Conditions:
    """Those on values that are multiples of one column, in terms of that column."""
    cuts = leaves.cuts
    kept = cuts.forms.term_counts()[cuts.entry[cut]] == 1
    case, cut, right = case[kept], cut[kept], right[kept]
    entry, below, above, _ = cuts.thresholds
    tested = cuts.forms[entry[cut]]
    end = np.where(right, above[cut] + cuts.gridded[entry[cut]], below[cut]) - tested.offset
    rising = tested.coefficient > 0
    return Conditions(case, tested.column, end / tested.coefficient, right == rising)


def distributed(
    builder: Builder,
    sums: Forms,
    cases: Cases,
    value: ColumnSignal,
    span: Interval,
    allowed: Floats,
) -> ColumnSignal:
    """`sums` times `value`. The error is the value's own, to which fixed point adds."""
    n_columns, n_groups = builder.n_columns, cases.group[-1] + 1
    stored = in_one_column(builder, value, span, allowed)
    column, unit, origin = stored.forms.column, stored.forms.coefficient, stored.forms.offset
    reach = Interval(builder.lower[column], builder.upper[column])

    pairs = np.unique(sums.row * n_groups + cases.groups_of(sums.column))
    owner, case = cases.members(*np.divmod(pairs, n_groups))
    weight = cases.weight[case]
    keys, term = np.unique(owner[weight.row] * n_columns + weight.column, return_inverse=True)
    own, binary = np.divmod(keys, n_columns)
    part = builder.columns(
        "product_part",
        Interval(np.minimum(reach.lower, 0)[own], np.maximum(reach.upper, 0)[own]),
        lambda at: at[binary] * at[column[own]],
    )

    clearance = 2 * stored.error + _CLEARANCE * span.width * builder.abilities.is_milp
    limits = _limits(cases, case, value.forms[owner]).widened(clearance[owner])
    ends = (np.array(limits) - origin[owner]) / unit[owner]
    limits = Interval(*np.where(unit[owner] > 0, ends, ends[::-1]))
    if builder.abilities.integer_only:
        limits = Interval(np.ceil(limits.lower - 1e-3), np.floor(limits.upper + 1e-3))
    lower, upper = (np.clip(end, *reach.at(owner)) for end in limits)
    lifted = Forms(weight.row, part[term], weight.coefficient, 0 * weight.offset)
    lifted += Forms.of(column[owner]) * weight.offset
    builder.rows("product_least", lifted - weight * lower, lower=0)
    builder.rows("product_most", lifted - weight * upper, upper=0)

    parts = part[np.searchsorted(keys, sums.row * n_columns + sums.column)]
    total = Forms(sums.row, parts, sums.coefficient, 0 * sums.offset)
    total += Forms.of(column) * sums.offset
    return ColumnSignal(total * unit + sums * origin, stored.error)


def on_each_step(builder: Builder, curve: Curve, scores: Forms) -> ColumnSignal:
    """A curve of step functions is a step function too."""
    link = [Activation.of(curve, 1)]
    return ColumnSignal.exact(after_steps(link, scores, len(scores), builder.n_columns))


def keep_clear(builder: Builder, cases: Cases, factors: Forms) -> None:
    """Keep the continuous variables among some factors on their own side of the trees' splits."""
    builder.need(feasibility=_FEASIBILITY)
    known, abilities = cases.conditions, builder.abilities
    if known is None or not (abilities.raw_integers and abilities.bound_tolerance):
        return
    bounds, n_groups = Interval(builder.lower, builder.upper), cases.group[-1] + 1
    usable = (~builder.integer & np.isfinite(bounds.width))[known.column]
    pushed = usable & np.isin(known.column, factors.column)
    pairs = np.unique((known.column * n_groups + cases.group[known.case])[pushed])
    column, group = np.divmod(pairs, n_groups)
    pair, case = cases.members(np.arange(len(pairs)), group)
    limits, reach = _limits(cases, case, Forms.of(column[pair])), bounds.at(column[pair])
    limits = limits.widened(-_MARGIN * reach.width * (limits.width > 4 * _MARGIN * reach.width))
    for sign, end in zip((1, -1), np.clip(limits, *reach), strict=True):
        wall = (cases.weight[case] * end).summed(pair, len(pairs))
        inside = (Forms.of(column) - wall) * (sign * row_scale(bounds.width[column]))
        builder.rows("clear_of_splits", inside, lower=0)


def in_one_column(
    builder: Builder, value: ColumnSignal, span: Interval, allowed: Floats
) -> ColumnSignal:
    """In fixed point, a value that has a column already keeps it, and is not rounded again."""
    has_one = (value.forms.term_counts() == 1) & builder.abilities.integer_only
    if len(rest := np.flatnonzero(~has_one)):
        own = held(builder, "factor", value[rest], span.at(rest), allowed[rest])
        value = value.replaced(rest, own)
    return value[np.arange(len(allowed))]  # with its terms in order


def _limits(cases: Cases, case: Ints, values: Forms) -> Interval:
    """Bounds on values[i] in case[i], where that has conditions on the value's only column."""
    lower, upper = np.full(len(case), -np.inf), np.full(len(case), np.inf)
    if (known := cases.conditions) is None:
        return Interval(lower, upper)
    lone = np.flatnonzero(values.term_counts() == 1)
    values, order = values[lone], np.argsort(known.case, kind="stable")
    first, last = (np.searchsorted(known.case[order], case[lone], s) for s in ("left", "right"))
    which, condition = np.repeat(np.arange(len(lone)), last - first), spans(first, last - first)
    same = known.column[order[condition]] == values.column[which]
    which, condition = which[same], order[condition[same]]
    term, offset = known.end[condition] * values.coefficient[which], values.offset[which]
    end, slack = term + offset, _SLACK * (np.abs(term) + np.abs(offset))
    above = known.above[condition] == (values.coefficient[which] > 0)
    np.maximum.at(lower, lone[which[above]], (end - slack)[above])
    np.minimum.at(upper, lone[which[~above]], (end + slack)[~above])
    return Interval(lower, upper)
