"""Splits on categories as 0-1 columns that trees can test.

A test on one category is a lookup of its label. A test on several is a sum over their
combinations, each of which is relu(the sum of k indicators - k + 1). Where the labels are not
known, or combine in too many ways, the prelude computes the test from constant inputs.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from eml.errors import EmlError
from eml.predictors import Curve
from eml.predictors.arrays import Bools, Ints
from eml.readers.catboost.format import CatBoostDocument, LabelSplit, StatisticSplit
from eml.readers.catboost.hashing import NO_HASH, hashes_of, small_numbers
from eml.readers.catboost.statistics import Counts
from eml.readers.columns import MISSING, MISSING_TEXT, Column, Frame, Opaque
from eml.readers.limits import MOST_CATEGORY_CODES, MOST_NUMBERS, check_limit
from eml.readers.signals import Signal, join

MOST_COMBINATIONS = 5_000  # that the model has seen, over all its sets of categories
_MOST_TRIED = 1 << 22  # keys looked up in one table
_UNLISTED = (
    "CatBoost's hashing of labels (to choose among them, pass eml.read(model, categories=X))"
)
_TOO_MANY = (
    f"CatBoost's table of over {MOST_COMBINATIONS:,} combinations of labels (list fewer in "
    "eml.read(model, categories=...), or train with max_ctr_complexity=1)"
)
CategorySplit = LabelSplit | StatisticSplit


class _Labels(NamedTuple):
    """A column's hash for each entry of a lookup of input `source`."""

    source: int
    hashes: Ints
    listed: bool  # else the labels were guessed, and the column may have others


def columns_for(
    document: CatBoostDocument, splits: Sequence[CategorySplit], frame: Frame
) -> list[list[Column]]:
    """For each split, and each case of its conditions, a column that is 1 where it goes right."""
    labels = {i: _labels_of(document, i, frame) for i in document.categorical}
    groups: dict[tuple[int, ...], list[int]] = {}
    for k, split in enumerate(splits):
        columns = (split.column,) if isinstance(split, LabelSplit) else _counts(split).columns
        groups.setdefault(columns, []).append(k)
    found: dict[int, list[Column]] = {}
    room = MOST_COMBINATIONS
    for columns, members in sorted(groups.items(), key=lambda group: len(group[0])):
        own = [splits[k] for k in members]
        known = [entry for i in columns if (entry := labels[i]) is not None]
        if len(known) < len(columns):
            tests = _on_constants(document, own, columns, frame, _UNLISTED)
        elif len(columns) == 1:
            source = Column(frame.inputs.signal, known[0].source, frozenset([known[0].source]))
            lookups = _outcomes(own, [known[0].hashes]).astype(float)
            tests = [source._replace(lookup=lookup) for lookup in lookups]
        elif (seen := _seen_combinations(own, known)) is None:
            listed = all(entry.listed for entry in known)
            tests = _on_constants(document, own, columns, frame, _TOO_MANY if listed else _UNLISTED)
        elif len(seen[0]) > room:
            tests = _on_constants(document, own, columns, frame, _TOO_MANY)
        else:
            tests, room = _on_combinations(own, known, seen, frame), room - len(seen[0])
        ends = np.cumsum([cases_of(split) for split in own]).tolist()
        found |= {k: tests[a:b] for k, a, b in zip(members, [0, *ends], ends, strict=False)}
    return [found[k] for k in range(len(splits))]


def cases_of(split: CategorySplit) -> int:
    return 1 if isinstance(split, LabelSplit) else 1 << len(_counts(split).conditions)


def _counts(split: StatisticSplit) -> Counts:
    return split.statistic.counts


def _tables(splits: Sequence[CategorySplit]) -> list[Counts]:
    return list(dict.fromkeys(_counts(s) for s in splits if isinstance(s, StatisticSplit)))


def _outcomes(splits: Sequence[CategorySplit], hashes: Sequence[Ints]) -> Bools:
    """A row for each case of each split, on the same columns: whether each point goes right."""
    check_limit(sum(map(cases_of, splits)) * len(hashes[0]), MOST_NUMBERS, "splits × labels")
    rows = {table: table.find(hashes) for table in _tables(splits)}
    return np.vstack(
        [
            hashes[0] == split.hash
            if isinstance(split, LabelSplit)
            else split.statistic.values[rows[_counts(split)]] > split.border
            for split in splits
        ]
    )


def _labels_of(document: CatBoostDocument, i: int, frame: Frame) -> _Labels | None:
    """Declare the labels of column i, if they are listed or can be found."""
    column, inputs = frame.columns[i], frame.inputs
    if column.lookup is not None:
        return _Labels(source=column.row, hashes=hashes_of(column.lookup.tolist()), listed=True)
    if not frame.is_category(i):
        return None
    inputs.as_labels.add(column.row)
    if not column.warps:
        inputs.blank[column.row] = MISSING_TEXT
    feature = inputs.features[column.row]
    listed = inputs.listed.labels_of(column.row, feature.name) or feature.labels
    if not (labels := listed or _recovered(document, i)):
        return None
    check_limit(len(labels), MOST_CATEGORY_CODES, "labels for one category")
    fills = [warp.fills[at] for warp, at in column.warps if warp.fills is not None]
    labels = inputs.declare(column.row, labels, strict=bool(listed))
    hashes = hashes_of([*labels, fills[0] if fills else MISSING_TEXT])
    return _Labels(
        source=column.row, hashes=np.insert(hashes, MISSING, NO_HASH), listed=bool(listed)
    )


def _recovered(document: CatBoostDocument, i: int) -> list[Any]:
    """The labels behind all of a column's own hashes, among small numbers and those saved."""
    trials: list[tuple[list[Any], Ints]] = [small_numbers()]
    # One-hot splits alone would name only some of the saved labels.
    if document.saved_labels and any(table.columns == (i,) for table in document.counts.values()):
        trials.append((document.saved_labels, hashes_of(document.saved_labels)))
    for labels, hashes in trials:
        held, are_all = _held(document, i, hashes)
        if are_all:
            return sorted(labels[k] for k in np.flatnonzero(held))
    return []


def _held(document: CatBoostDocument, i: int, hashes: Ints) -> tuple[Bools, bool]:
    """Which hashes the model holds for column i on its own, and whether it holds no others."""
    own = [s.hash for s in document.splits if isinstance(s, LabelSplit) and s.column == i]
    tables = [table for table in document.counts.values() if table.columns == (i,)]
    rows = [table.find([hashes]) for table in tables]
    held = np.isin(hashes, own)
    for found in rows:
        held |= (found >= 0).any(axis=0)
    return held, bool(np.isin(own, hashes).all()) and all(map(_explains, tables, rows))


def _explains(table: Counts, rows: Ints) -> bool:
    return len(np.unique(rows[rows >= 0])) == len(table.keys)


def _seen_combinations(
    splits: Sequence[CategorySplit], known: Sequence[_Labels]
) -> list[Ints] | None:
    """Each column's hash in every combination that a table holds; None if they cannot be found."""
    axes, tables = [np.unique(entry.hashes) for entry in known], _tables(splits)
    if prod(map(len, axes)) << max(len(table.conditions) for table in tables) > _MOST_TRIED:
        return None
    grid = [axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]
    seen = np.zeros(len(grid[0]), bool)
    for table in tables:
        rows = table.find(grid)
        if not (all(entry.listed for entry in known) or _explains(table, rows)):
            return None
        seen |= (rows >= 0).any(axis=0)
    return [axis[seen] for axis in grid]


def _on_combinations(
    splits: Sequence[CategorySplit], known: Sequence[_Labels], seen: list[Ints], frame: Frame
) -> list[Column]:
    outcomes = _outcomes(splits, [np.append(hashes, NO_HASH) for hashes in seen])
    outcomes, which = np.unique(outcomes, axis=0, return_inverse=True)
    gains = outcomes[:, :-1].astype(float) - outcomes[:, -1:]  # over an unseen combination
    matter = gains.any(axis=0)
    signal = Signal.of(outcomes[:, -1])
    if matter.any():
        total = Signal.of(1.0 - len(known))
        for entry, hashes in zip(known, seen, strict=True):
            total += frame.inputs.looked_up(entry.source, hashes[matter, None] == entry.hashes)
        signal += join([total.curved(Curve.RELU)]).linear(gains[:, matter])
    needs = frozenset(entry.source for entry in known)
    return [Column(signal, row, needs) for row in which.ravel().tolist()]


def _on_constants(
    document: CatBoostDocument,
    splits: Sequence[CategorySplit],
    columns: tuple[int, ...],
    frame: Frame,
    name: str,
) -> list[Column]:
    numbers = small_numbers()[1]
    found = [_held(document, i, numbers) for i in columns]
    never_numbers = [k for k, (held, are_all) in enumerate(found) if not (are_all or held.any())]

    def compute(table: Any) -> Any:
        cells = np.asarray(frame.compute(table), object)[:, list(columns)]
        hashes = hashes_of(cells.T.ravel()).reshape(len(columns), -1)
        for k in never_numbers:  # where a small number can only be meant as a position
            small = cells[np.isin(hashes[k], numbers), k]
            if name == _UNLISTED and not all(isinstance(cell, str) for cell in small):
                raise EmlError(
                    f"CatBoost's column {document.names[columns[k]]!r} is given a number that eml "
                    "cannot match to its labels. List them, also to choose by position: "
                    "eml.read(model, categories=X)."
                )
        return _outcomes(splits, list(hashes)).T

    count, needs = sum(map(cases_of, splits)), frame.pick(list(columns)).needs()
    signal = Opaque(count, name=name, needs=[needs] * count, compute=compute).output()
    return [Column(signal, row, needs) for row in range(count)]
