"""Points that reach each leaf of a predictor's first trees.

The splits above a leaf cut out a box of the inputs. Its lowest and highest corners touch every
face, so the corners of all leaves lie on both sides of every split, one float apart. Further
points in the box try each label of the leaf's own split, and missing values. Where that is too
much work, each leaf that no point has reached yet gets one corner.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import (
    LEAF,
    Activation,
    Affine,
    Feature,
    Impute,
    OneHot,
    Predictor,
    Stage,
    Trees,
    evaluate,
)
from eml.predictors.arrays import Bools, Floats, Ints
from eml.readers.layering import copied_inputs
from eml.readers.thresholds import REACH
from eml.readers.walking import ProbeWalker

# Work is counted in steps of one row down one level of one tree.
_WORK = 2_000_000
_WORK_PER_VALUE = 4  # for each value that enters a stage, or label that a split may send
_LEAST_ROWS = 256
_ROWS_A_LEAF = 3  # two corners, and missing values
_BATCHES = 16  # a row reaches a leaf in every tree, so each batch aims only at those still missed


class Probes(NamedTuple):
    x: Floats
    known: Floats | None = None  # the predictor's value at the first rows, found on the way


class LeafRegions(NamedTuple):
    """For each of some leaves, the inputs that reach it: low < x <= high, or a missing value."""

    low: Floats
    high: Floats
    may_miss: Bools
    labels: dict[int, Bools]  # by categorical input: which of its trial codes are allowed


class LeafProber:
    def __init__(self, predictor: Predictor, place: int, rng: np.random.Generator) -> None:
        """The stage at `place` is the predictor's first trees."""
        trees = predictor.stages[place]
        assert isinstance(trees, Trees)
        self.trees, self._before, self._rng = trees, predictor.stages[:place], rng
        self._stages, self._width = predictor.stages, predictor.n_inputs
        self._after, self._walker = predictor.stages[place + 1 :], ProbeWalker(trees)
        self._gives_values = trees.slopes is None and predictor.prelude is None
        most_labels = max(_LEAST_ROWS, _WORK // max(stage.n_inputs for stage in self._stages))
        self._codes = {
            j: rng.permutation(_trial_codes(feature))[:most_labels]
            for j, feature in enumerate(predictor.features)
            if feature.labels
        }
        source, copied = _sources(self._before, predictor.stages[0].n_inputs)
        by_label = np.isin(source, list(self._codes))
        steered = by_label | (copied & (source < self._width))
        # The input that each node tests, or -1 where eml cannot aim at one side of the split.
        self._tested = np.append(np.where(steered, source, -1), -1)[trees.feature]
        self._by_label = np.append(by_label, False)[trees.feature]
        splits = np.flatnonzero(trees.feature != LEAF)
        self._parent = np.full(len(trees.feature), -1)
        self._parent[trees.left[splits]] = self._parent[trees.right[splits]] = splits
        self._label_values = self._seen_by_trees(self._each_label())

    @classmethod
    def of(cls, predictor: Predictor, rng: np.random.Generator) -> "LeafProber | None":
        for place, stage in enumerate(predictor.stages):
            if isinstance(stage, Trees):
                return cls(predictor, place, rng)
            if not isinstance(stage, Affine | OneHot | Activation | Impute):
                break
        return None

    def spread_among_thresholds(self, x: Floats) -> None:
        """Draw each input that the trees test between two of its thresholds, or next to one."""
        threshold, tested, rng = self.trees.threshold, self._tested, self._rng
        nodes = np.flatnonzero((tested >= 0) & ~self._by_label & (np.abs(threshold) < REACH))
        nodes = nodes[:: 1 + len(nodes) // 4096]
        nodes = nodes[np.argsort(tested[nodes])]
        inputs, starts, counts = np.unique(tested[nodes], return_index=True, return_counts=True)
        a, b = threshold[nodes[starts + rng.integers(counts, size=(2, len(x), len(inputs)))]]
        drawn = a + (b - a) * rng.random(a.shape)
        x[:, inputs] = np.where(rng.random(a.shape) < 0.5, drawn, np.nextafter(drawn, np.inf))

    def points(self, background: Floats, whole: Bools, gaps: bool) -> Probes:
        """Rows that reach every leaf, until the work allowed is spent.

        An input that a leaf leaves free comes from `background`. `gaps` allows missing values.
        """
        leaves = np.flatnonzero((self.trees.feature == LEAF) & (self._parent >= 0))
        missed = self._rng.permutation(leaves)
        rows_left = self._affordable_rows(missed[:_LEAST_ROWS])
        affords_all = _ROWS_A_LEAF * len(missed) <= rows_left
        batch = len(missed) if affords_all else rows_left // _BATCHES
        reached, found, sums = np.zeros(len(self._parent), bool), [background[:0]], []
        while len(missed) and rows_left > 0:
            leaves, missed = missed[:batch], missed[batch:]
            if len(found) > 1:
                at_high = self._rng.random((len(leaves), self._width)) < 0.5
                region = self._regions(leaves, gaps=False)
                found.append(self._corners(region, at_high, background, whole))
            else:
                found.append(self._points_in(leaves, background, whole, gaps))
            rows_left -= len(found[-1])
            ends = self._walker.ends(self._seen_by_trees(found[-1]))
            reached[ends] = True
            missed = missed[~reached[missed]]
            if self._gives_values:
                sums.append(self.trees.value.take(ends, axis=0).sum(axis=0) + self.trees.base)
        return Probes(np.vstack(found), evaluate(self._after, np.vstack(sums)) if sums else None)

    def _affordable_rows(self, some_leaves: Ints) -> int:
        trees, depth = self.trees, len(self._paths(some_leaves)[0]) / max(1, len(some_leaves))
        per_leaf = trees.n_outputs * (1 if trees.slopes is None else trees.n_inputs)
        values = sum(stage.n_inputs for stage in self._stages) + sum(map(len, self._codes.values()))
        per_row = len(trees.roots) * (depth + per_leaf / 4) + _WORK_PER_VALUE * values
        return max(_LEAST_ROWS, int(_WORK / per_row))

    def _points_in(self, leaves: Ints, background: Floats, whole: Bools, gaps: bool) -> Floats:
        region = self._regions(leaves, gaps)
        corners = [self._corners(region, at_high, background, whole) for at_high in (False, True)]
        rows = [*corners, self._with_each_label(leaves, region, corners[0])]
        if gaps:
            blank = region.may_miss & ((region.low > -np.inf) | (region.high < np.inf))
            rows.append(np.where(blank, np.nan, corners[1])[blank.any(axis=1)])
        return np.vstack(rows)

    def _corners(
        self, region: LeafRegions, at_high: Bools | bool, background: Floats, whole: Bools
    ) -> Floats:
        """A corner of each region, with a random allowed label for each category."""
        low = np.where(whole, np.floor(region.low) + 1, np.nextafter(region.low, np.inf))
        high = np.where(whole, np.floor(region.high), region.high)
        low[np.abs(low) >= REACH], high[np.abs(high) >= REACH] = -np.inf, np.inf
        drawn = self._rng.integers(len(background), size=low.shape)
        inside = np.clip(background[drawn, np.arange(self._width)], low, high)
        bound = np.where(at_high, high, low)
        x = np.where(np.isfinite(bound), bound, inside)
        for j, allowed in region.labels.items():
            x[:, j] = self._codes[j][(allowed + self._rng.random(allowed.shape)).argmax(axis=1)]
        return x

    def _with_each_label(self, leaves: Ints, region: LeafRegions, x: Floats) -> Floats:
        """Copies of each leaf's row, one for each label that its parent sends to it."""
        parts = [x[:0]]
        for j, allowed in region.labels.items():
            rows, codes = np.nonzero(allowed & (self._tested[self._parent[leaves]] == j)[:, None])
            kept = self._rng.permutation(len(rows))[: max(len(leaves), _LEAST_ROWS)]
            parts.append(x[rows[kept]])
            parts[-1][:, j] = self._codes[j][codes[kept]]
        return np.vstack(parts)

    def _regions(self, leaves: Ints, gaps: bool) -> LeafRegions:
        trees, shape = self.trees, (len(leaves), self._width)
        rows, nodes = self._paths(leaves)
        steered = self._tested[self._parent[nodes]] >= 0
        rows, nodes = rows[steered], nodes[steered]
        splits = self._parent[nodes]
        inputs, threshold = self._tested[splits], trees.threshold[splits]
        went_left, at = trees.left[splits] == nodes, rows * self._width + inputs
        low, high, may_miss = np.full(shape, -np.inf), np.full(shape, np.inf), np.full(shape, gaps)
        np.minimum.at(high.ravel(), at, np.where(went_left, threshold, np.inf))
        np.maximum.at(low.ravel(), at, np.where(went_left, -np.inf, threshold))
        if gaps:
            filled = self._label_values[-1, trees.feature[splits]]
            gap_left = np.where(np.isnan(filled), trees.missing_left[splits], filled <= threshold)
            may_miss.ravel()[at[gap_left != went_left]] = False
        labels = {}
        for j, codes in self._codes.items():
            own = np.flatnonzero((inputs == j) & self._by_label[splits])
            values = self._label_values[: len(codes), trees.feature[splits[own]]]
            barred, by = np.nonzero((values <= threshold[own]) != went_left[own])
            labels[j] = np.ones((len(leaves), len(codes)), bool)
            labels[j][rows[own[by]], barred] = False
        return LeafRegions(low=low, high=high, may_miss=may_miss, labels=labels)

    def _paths(self, leaves: Ints) -> tuple[Ints, Ints]:
        """Each node on the way to each leaf, but for the root, after that leaf's position."""
        rows, nodes = [np.arange(len(leaves))], [leaves]
        while len(nodes[-1]):
            parents = self._parent[nodes[-1]]
            below_root = self._parent[parents] >= 0
            rows.append(rows[-1][below_root])
            nodes.append(parents[below_root])
        return np.concatenate(rows), np.concatenate(nodes)

    def _each_label(self) -> Floats:
        """Row r holds each categorical input's trial code r; the last row is all missing."""
        x = np.ones((max(map(len, self._codes.values()), default=0) + 1, self._width))
        for j, codes in self._codes.items():
            x[: len(codes), j] = codes
        x[-1] = np.nan
        return x

    def _seen_by_trees(self, x: Floats) -> Floats:
        """The outputs of a prelude, which cannot be aimed at, are taken as 0."""
        extra = self._stages[0].n_inputs - self._width
        return evaluate(self._before, np.pad(x, ((0, 0), (0, extra))) if extra else x)


def _trial_codes(feature: Feature) -> Floats:
    """The codes of an input's labels, and of an unseen one where the model takes numbers."""
    if feature.strict or feature.by_position:
        return feature.codes
    return np.append(feature.codes, feature.codes.max() + 1)


def _sources(stages: Sequence[Stage], width: int) -> tuple[Ints, Bools]:
    """The one input that each output of the stages depends on, or -1; and whether it is a copy."""
    source, copied = np.arange(width), np.ones(width, bool)
    for stage in stages:
        if isinstance(stage, Affine):
            reads = stage.weights != 0
            first = source[reads.argmax(axis=1)]
            mixed = (reads & (source != first[:, None])).any(axis=1) | ~reads.any(axis=1)
            source = np.where(mixed, -1, first)
            copied = np.append(copied, False)[copied_inputs(stage)]
        elif isinstance(stage, OneHot):
            source, copied = source[stage.source], copied[stage.source] & np.isnan(stage.match)
        elif isinstance(stage, Activation):
            copied = copied & (stage.curves == 0)
    return source, copied
