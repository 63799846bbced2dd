"""A framework's trees as flat arrays, and how they come to test the model's own inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import LEAF, Stage, Trees
from eml.predictors.arrays import Bools, Floats, Ints, dense
from eml.readers.columns import MISSING, UNSEEN, Frame
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.signals import Signal, join


class CategorySet(NamedTuple):
    """A split that sends these codes one way, and every other code the other way."""

    codes: Any
    go_left: bool

    @classmethod
    def of_bits(cls, words: Any) -> "CategorySet":
        """The codes that go left, from a bit set in 32-bit words."""
        bits = np.unpackbits(np.asarray(words, "<u4").view(np.uint8), bitorder="little")
        return cls(np.flatnonzero(bits).tolist(), go_left=True)


@dataclass(frozen=True, eq=False)
class SourceForest:
    """The fields of `Trees`, over a frame's columns, with nodes in any order."""

    roots: Ints
    base: Floats
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    tie_left: Bools
    value: Floats
    slopes: Floats | None = None
    part_of: Ints | None = None
    sets: Any = None  # an object array with a CategorySet at each categorical split

    @classmethod
    def of(cls, sizes: Any, left: Any, right: Any, feature: Any, **rest: Any) -> "SourceForest":
        """Trees laid end to end. Each numbers its nodes from 0; a leaf's `left` is negative."""
        sizes = np.asarray(sizes, np.int64)
        roots = np.cumsum(sizes) - sizes
        offsets, is_leaf = np.repeat(roots, sizes), left < 0
        return cls(
            roots=roots,
            feature=np.where(is_leaf, LEAF, np.asarray(feature, np.int64)),
            left=np.where(is_leaf, LEAF, left + offsets),
            right=np.where(is_leaf, LEAF, right + offsets),
            **rest,
        )

    def stage(self, n_inputs: int) -> Trees:
        arrays = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "sets"}
        return Trees(n_inputs, **arrays)

    def take(self, nodes: Any, **changes: Any) -> "SourceForest":
        """The given nodes' entries, with some fields replaced."""
        per_node = {f.name: getattr(self, f.name) for f in fields(self)[2:]}
        taken = {name: array[nodes] for name, array in per_node.items() if array is not None}
        return replace(self, **(taken | changes))

    def ordered(self) -> "SourceForest":
        """Only the nodes that can be reached, tree by tree, children after their parent."""
        levels, owners = [self.roots], [np.arange(len(self.roots))]
        reached = 0
        while len(levels[-1]):
            if (reached := reached + len(levels[-1])) > len(self.feature):
                raise EmlError("The model's nodes do not form trees. Save or train it again.")
            splits = self.feature[levels[-1]] != LEAF
            parents = levels[-1][splits]
            levels.append(np.concatenate([self.left[parents], self.right[parents]]))
            owners.append(np.tile(owners[-1][splits], 2))
        nodes = np.concatenate(levels)[np.argsort(np.concatenate(owners), kind="stable")]
        places = np.full(len(self.feature) + 1, LEAF)
        places[nodes] = np.arange(len(nodes))
        left, right = places[self.left[nodes]], places[self.right[nodes]]
        return self.take(nodes, roots=places[self.roots], left=left, right=right)

    def on(self, frame: Frame) -> Signal:
        """The trees' value, testing the model's inputs wherever a frame's columns allow it."""
        if self.feature.max(initial=LEAF) >= len(frame.columns):
            raise EmlError("The model's trees test an input that it does not have. Save it again.")
        if self.sets is not None:
            for i in np.unique(self.feature[np.flatnonzero(self.sets)]).tolist():
                if frame.columns[i].lookup is None:
                    raise UnsupportedError(
                        f"it splits column {i} by categories that it does not list"
                    )
        rewritten = "feature", "threshold", "left", "right", "missing_left", "tie_left"
        forest = replace(self, **{name: getattr(self, name).copy() for name in rewritten})
        _see_through_warps(forest, frame)
        tested = join([_bases(frame), *_test_categories(forest, frame)])
        used = np.flatnonzero(np.bincount(forest.feature + 1, minlength=tested.size + 1)[1:])
        places = np.full(tested.size + 1, LEAF)
        places[used] = np.arange(len(used))
        forest, tested = replace(forest, feature=places[forest.feature]), tested.take(used)
        if forest.slopes is not None:
            forest, tested = _with_linear_leaves(forest, tested, frame)
        if not tested.terms:
            tested = join([tested, frame.inputs.signal.take([0])])  # trees need one input
        return tested.through(forest.stage(tested.size))


def through_stages(stages: Sequence[Stage], frame: Frame) -> Signal:
    """A predictor's value on a frame. Trees at its start see through the frame's steps."""
    signal = frame.signal
    for place, stage in enumerate(stages):
        if place == 0 and isinstance(stage, Trees):
            arrays = {f.name: getattr(stage, f.name) for f in fields(stage)[1:]}
            signal = SourceForest(**arrays).on(frame)
        else:
            signal = signal.through(stage)
    return signal


def spread_over(outputs: int, output: Ints, values: Floats) -> Floats:
    """Node values that each add to one of several outputs."""
    check_limit(len(values) * outputs, MOST_NUMBERS, "nodes × outputs")
    value = np.zeros((len(values), outputs))
    value[np.arange(len(values)), output] = values
    return value


def _bases(frame: Frame) -> Signal:
    """Each column before its warps."""
    bases = list(dict.fromkeys(column.base for column in frame.columns))
    starts = dict(zip(bases, np.cumsum([0, *(base.size for base in bases)]), strict=False))
    return join(bases).take([starts[column.base] + column.row for column in frame.columns])


def _see_through_warps(forest: SourceForest, frame: Frame) -> None:
    """Move each threshold back through the steps before it, the last step first."""
    warps = {warp for column in frame.columns for warp, _ in column.warps}
    for warp in sorted(warps, key=lambda warp: -warp.order):
        places = [dict(column.warps).get(warp, -1) for column in frame.columns]
        place = np.array([*places, -1])[forest.feature]
        nodes = np.flatnonzero(place >= 0)
        if warp.fills is not None:
            filled = warp.apply(place[nodes], np.full(len(nodes), np.nan))
            forest.missing_left[nodes] = filled <= forest.threshold[nodes]
        forest.threshold[nodes] = warp.boundaries(place[nodes], forest.threshold[nodes])


def _test_categories(forest: SourceForest, frame: Frame) -> list[Signal]:
    """Make splits on lookups test 0-1 values that follow the columns, and return those."""
    tests: dict[int, list[tuple[Ints, Bools]]] = {}
    if all(column.lookup is None for column in frame.columns):
        return []
    by_column = np.argsort(forest.feature, kind="stable")
    for i, column in enumerate(frame.columns):
        if column.lookup is not None:
            nodes = by_column[slice(*np.searchsorted(forest.feature, [i, i + 1], sorter=by_column))]
            tests.setdefault(column.row, []).append(
                (nodes, _go_right(forest, nodes, column.lookup))
            )
    signals, start = [], len(frame.columns)
    for j, parts in tests.items():
        nodes, go_right = (np.concatenate(part) for part in zip(*parts, strict=True))
        if len(nodes):
            signals.append(_test_labels(forest, frame, j, nodes, go_right, start))
            start += signals[-1].size
    return signals


def _go_right(forest: SourceForest, nodes: Ints, lookup: Floats) -> Bools:
    """Which entries of a lookup each node sends right."""
    go_right = lookup > forest.threshold[nodes, None]
    if forest.sets is not None:
        entries, entry_of = np.unique(lookup, return_inverse=True)
        place = {entry: i for i, entry in enumerate(entries.tolist())}
        first_use: dict[int, int] = {}
        for k, split in enumerate(forest.sets[nodes]):
            if split is None:
                continue
            if (first := first_use.setdefault(id(split), k)) < k:  # nodes may share one set
                go_right[k] = go_right[first]
            else:
                sent_right = np.full(len(entries), split.go_left)
                sent_right[[place[c] for c in split.codes if c in place]] = not split.go_left
                go_right[k] = sent_right[entry_of]
    go_right[:, np.isnan(lookup)] = ~forest.missing_left[nodes, None]
    return go_right


def _test_labels(
    forest: SourceForest, frame: Frame, j: int, nodes: Ints, go_right: Bools, start: int
) -> Signal:
    """The values that decide the splits on input j: itself, if they all cut its labels in order."""
    feature = frame.inputs.features[j]
    labels = go_right[:, :UNSEEN]
    ordinal = labels.shape[1] > 2 and (np.diff(feature.codes) == 1).all()
    unseen_is_least = feature.strict or (feature.by_position and not go_right[:, UNSEEN].any())
    if ordinal and unseen_is_least and (labels[:, 1:] >= labels[:, :-1]).all():
        forest.feature[nodes], forest.tie_left[nodes] = start, True
        forest.threshold[nodes] = feature.codes[0] + (~labels).sum(axis=1) - 0.5
        forest.missing_left[nodes] = ~go_right[:, MISSING]
        return frame.inputs.signal.take([j])
    turned = nodes[go_right[:, UNSEEN]]  # so that a label outside the set always goes left
    forest.left[turned], forest.right[turned] = forest.right[turned], forest.left[turned]
    members = go_right ^ go_right[:, [UNSEEN]]
    packed = np.packbits(members, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    forest.feature[nodes], forest.threshold[nodes] = start + which, 0.5
    forest.tie_left[nodes] = True
    return frame.inputs.looked_up(j, members[firsts])


def _with_linear_leaves(
    forest: SourceForest, tested: Signal, frame: Frame
) -> tuple[SourceForest, Signal]:
    """Append what the leaves' slopes read: the inputs, where the columns are affine in them."""
    assert forest.slopes is not None
    used = np.flatnonzero(forest.slopes.any(axis=(0, 1)))
    slopes, read, value = forest.slopes[:, :, used], frame.signal.take(used), forest.value
    terms = {node: dense(matrix) for node, matrix in read.terms.items()}
    if all(node is frame.inputs.node or not matrix.any() for node, matrix in terms.items()):
        weights = terms.get(frame.inputs.node, np.zeros((len(used), frame.inputs.node.width)))
        inputs = np.flatnonzero(weights.any(axis=0))
        value, slopes = value + slopes @ read.bias, slopes @ weights[:, inputs]
        read = frame.inputs.signal.take(inputs)
    slopes = np.pad(slopes, ((0, 0), (0, 0), (tested.size, 0)))
    return replace(forest, value=value, slopes=slopes), join([tested, read])
