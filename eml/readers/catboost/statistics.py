"""CatBoost's target statistics ("CTRs"): tables of counts, looked up by hashes of labels.

A table's key mixes the hashes of one or more labels with the outcomes of some plain splits, its
conditions. A statistic is a ratio of that key's counts, with a prior, in float32.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eml.predictors.arrays import Floats, Ints
from eml.readers.limits import check_limit
from eml.readers.refusals import require, require_known

EMPTY_SLOT = str((1 << 64) - 1)  # CatBoost writes one of these into most tables
_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_MOST_CONDITIONS = 12
_FREQUENCIES = ("Counter", "FeatureFreq")
_MEANS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")


@dataclass(frozen=True, eq=False)
class Counts:
    kind: str
    columns: tuple[int, ...]
    conditions: tuple[int, ...]  # as indices of splits
    keys: NDArray[np.uint64]  # in rising order
    rows: Floats  # one for each key, and last one of zeros for any other key
    denominator: int

    @classmethod
    def of(
        cls, kind: str, columns: tuple[int, ...], conditions: tuple[int, ...], table: dict[str, Any]
    ) -> "Counts":
        require_known("target statistic", [kind], ("Borders", "Buckets", *_FREQUENCIES, *_MEANS))
        check_limit(len(conditions), _MOST_CONDITIONS, "splits in one combination of features")
        stride = table["hash_stride"]
        least, most = (2, 2) if kind in _FREQUENCIES else (3, 3 if kind in _MEANS else 1 << 16)
        require(least <= stride <= most)
        entries = np.array(table["hash_map"], object).reshape(-1, stride)
        entries = entries[entries[:, 0] != EMPTY_SLOT]
        keys, order = np.unique(entries[:, 0].astype(np.uint64), return_index=True)
        require(len(keys) == len(entries) > 0)
        return cls(
            kind=kind,
            columns=columns,
            conditions=conditions,
            keys=keys,
            rows=np.pad(entries[order, 1:].astype(float), ((0, 1), (0, 0))),
            denominator=table["counter_denominator"],
        )

    def values(self, statistic: dict[str, Any]) -> NDArray[np.float32]:
        """A statistic for each of the rows."""
        rows, target = self.rows, statistic["target_border_idx"]
        if self.kind in _FREQUENCIES:
            good, total = rows[:, 0], np.full(len(rows), self.denominator)
        elif self.kind in _MEANS:
            good, total = rows.T
        else:
            require(0 <= target < rows.shape[1])
            chosen = rows[:, [target]] if self.kind == "Buckets" else rows[:, target + 1 :]
            good, total = chosen.sum(axis=1), rows.sum(axis=1)
        prior, weight, shift, scale = (
            np.float32(statistic[field])
            for field in ("prior_numerator", "prior_denomerator", "shift", "scale")
        )
        with np.errstate(all="ignore"):
            ratio = (good.astype(np.float32) + prior) / (total.astype(np.float32) + weight)
            return (ratio + shift) * scale

    def find(self, hashes: Sequence[Ints]) -> Ints:
        """The row for each case of the conditions and each point, or -1: (cases, points).

        `hashes` has one array a column. Bit i of a case is the outcome of condition i.
        """
        cases = np.arange(1 << len(self.conditions))[:, None]
        key = np.zeros((1, 1), np.uint64)
        for part in (*hashes, *(cases >> i & 1 for i in range(len(self.conditions)))):
            key = _MULTIPLIER * (key + _MULTIPLIER * part.astype(np.uint64))
        found = np.minimum(np.searchsorted(self.keys, key), len(self.keys) - 1)
        return np.where(self.keys[found] == key, found, -1)


class Statistic(NamedTuple):
    counts: Counts
    values: NDArray[np.float32]  # one for each of the counts' rows
