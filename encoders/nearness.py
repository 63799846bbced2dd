"""Keep points within a radius, in the maximum norm, of a convex mix of one group of samples.

One group gives the samples' convex hull, and a group for each sample its neighbourhood.
"""

from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal, measure
from eml.predictors.arrays import Floats, Ints

_WHOLE_WEIGHT = 2.0**12  # where weights must be whole numbers, they add up to this


class Samples(NamedTuple):
    points: Floats  # scaled to [0, 1]
    group: Ints

    def nearest_mix(self, point: Floats) -> tuple[Floats, float]:
        """The weights of the mix nearest to a point, and its distance."""
        from scipy.optimize import linprog

        gaps = self.points - point
        distances = np.abs(gaps).max(axis=1)
        weights, least = 1.0 * (np.arange(len(gaps)) == distances.argmin()), distances.min()
        for group in np.flatnonzero(np.bincount(self.group) > 1):
            own = self.group == group
            limits = np.column_stack(
                [np.vstack([gaps[own].T, -gaps[own].T]), -np.ones(2 * len(point))]
            )
            radius = np.append(np.zeros(own.sum()), 1)
            found = linprog(radius, limits, np.zeros(len(limits)), [1 - radius], [1])
            if found.success and found.fun < least:
                weights, least = np.zeros(len(gaps)), found.fun
                weights[own] = found.x[:-1]
        return weights, max(float(least), 0.0)


def near_samples(builder: Builder, points: Forms, samples: Samples, radius: float) -> None:
    count, width = samples.points.shape
    n_rows, n_groups = len(points) // width, samples.group.max() + 1
    alone = n_groups == count
    total = _WHOLE_WEIGHT if builder.abilities.integer_only and not alone else 1.0

    def mixes(at: Floats) -> Floats:
        found = np.array(
            [samples.nearest_mix(point)[0] for point in points.at(at).reshape(-1, width)]
        )
        held = np.cumsum(found, axis=1) * total  # rounding the running sum keeps the total
        return np.diff(np.round(held) if total > 1 else held, prepend=0).ravel()

    span = Interval(np.zeros(n_rows * count), np.full(n_rows * count, total))
    weight = builder.columns("sample_weight", span, mixes, integer=alone)
    row, sample = np.divmod(np.arange(len(weight)), count)
    builder.rows("sample_weights", Forms.of(weight).summed(row, n_rows), total, total)
    if n_groups > 1 and not alone:
        share = Forms.of(weight).summed(row * n_groups + samples.group[sample], n_rows * n_groups)
        chosen = builder.shares("cluster", len(share), lambda at: share.at(at) / total)
        builder.rows("one_cluster", share - Forms.of(chosen) * total, 0, 0)

    entry = (row[:, None] * width + np.arange(width)).ravel()
    mix = Forms(
        entry, np.repeat(weight, width), samples.points[sample].ravel() / total, 0 * points.offset
    )
    ones = np.ones(len(points))
    gap = measure(
        builder, ColumnSignal.exact(points - mix), Interval(-ones, ones), ones / _WHOLE_WEIGHT
    )
    # Whole weights reach a point of the hull only to within a few of their steps.
    reach = radius + gap.error + (width / total if total > 1 else 0)
    limit = reach / gap.unit * gap.ratio
    builder.rows("near_samples", gap.forms, -limit, limit)
