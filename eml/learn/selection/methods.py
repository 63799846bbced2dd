"""Run one method of selection on prepared examples, and describe what it found."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import pandas as pd

from eml.errors import EmlError
from eml.learn.selection import grouping, search
from eml.learn.selection.folds import Candidates
from eml.learn.selection.judge import Progress, SubsetJudge, judging
from eml.learn.selection.models import Booster, Estimator, Model, Subset

METHODS = (
    "fast",
    "backward",
    "forward",
    "exhaustive",
    "grouped",
    "rfe",
    "univariate",
    "importance",
)
_RANKINGS = ("rfe", "univariate", "importance")
_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
_TOLERANCE = 0.01  # a larger subset must lower the error by at least this share


@dataclass(frozen=True)
class SelectionSettings:
    method: str = "fast"
    keep: int | None = None
    threshold: float = 0.8
    estimator: Any = None
    scoring: Any = None
    n_jobs: int | None = -1

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise EmlError(f"The method must be one of {', '.join(METHODS)}; got {self.method!r}.")
        if self.keep is not None and not (isinstance(self.keep, Integral) and self.keep > 0):
            raise EmlError(f"Keep a whole number of features, at least 1; got {self.keep!r}.")
        if not 0 < self.threshold <= 1:
            raise EmlError(f"The threshold lies above 0 and up to 1; got {self.threshold!r}.")
        if self.scoring is not None and self.estimator is None:
            raise EmlError("The default model is scored by RMSE. Give `scoring` an estimator.")
        if self.n_jobs == 0:
            raise EmlError("Use at least 1 core, or -1 for all of them.")

    @property
    def model(self) -> Model:
        return Booster() if self.estimator is None else Estimator(self.estimator, self.scoring)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The chosen features, and the evidence for them.

    Errors are on the rows that steered the search, so the chosen subset's is a little optimistic.
    """

    features: list[str]
    error: float
    error_of_all: float
    method: str
    pinned: list[str]
    path: pd.DataFrame  # size, error, features
    correlations: pd.DataFrame
    threshold: float
    evaluations: int  # distinct subsets that were trained
    thresholds: pd.DataFrame | None  # threshold, groups, size, error, evaluations
    target: str = "the target"
    split: str = ""
    rows: int = 0
    left_out: dict[str, str] = field(default_factory=dict)  # why a column was no candidate
    skipped: dict[str, int] = field(default_factory=dict)  # rows not used, by cause

    @property
    def groups(self) -> list[list[str]]:
        """The correlation groups, the largest first."""
        groups = grouping.connected_groups(self.correlations.to_numpy(), self.threshold)
        names = self.correlations.columns
        return [names[list(group)].tolist() for group in sorted(groups, key=len, reverse=True)]

    def __repr__(self) -> str:
        return (
            f"<Selection of {len(self.features)} from {len(self.correlations)} features: "
            f"error {self.error:.4g}, with all {self.error_of_all:.4g}>"
        )


def run(
    examples: Candidates,
    settings: SelectionSettings,
    pinned: Subset = (),
    explore: bool = False,
    progress: Progress | None = None,
) -> Selection:
    """Select features. To `explore` is to go on to smaller subsets, and to try other thresholds."""
    if settings.keep is not None and settings.keep < len(pinned):
        raise EmlError(
            f"{len(pinned)} features are pinned, but only {settings.keep} may be kept. "
            "Keep more, or pin fewer."
        )

    def named(subset: Subset) -> list[str]:
        return [examples.names[feature] for feature in subset]

    with judging(examples, settings.model, settings.n_jobs, progress) as judge:
        task = _Task(judge, examples, pinned)
        chosen, path = task.solve(settings)
        evaluations, sweep = len(judge.asked), None
        if explore:
            path[:1] = search.lazy_backward(judge, path[0], pinned, max(1, len(pinned)))[::-1]
            sweep = task.sweep(replace(settings, keep=len(chosen)))
        steps = {"size": list(map(len, path)), "error": judge.errors(path)}
        return Selection(
            features=named(chosen),
            error=judge.error(chosen),
            error_of_all=judge.error(task.pool),
            method=settings.method,
            pinned=named(pinned),
            path=pd.DataFrame(steps | {"features": list(map(named, path))}),
            correlations=pd.DataFrame(task.correlations, examples.names, examples.names),
            threshold=settings.threshold,
            evaluations=evaluations,
            thresholds=sweep,
            rows=len(examples.y),
        )


class _Task:
    def __init__(self, judge: SubsetJudge, examples: Candidates, pinned: Subset) -> None:
        self.judge, self.examples, self.pinned = judge, examples, pinned
        self.pool = tuple(range(len(examples.names)))
        self.correlations = grouping.correlations(examples)

    def solve(self, settings: SelectionSettings) -> tuple[Subset, list[Subset]]:
        """The chosen subset, and the path in order of size."""
        keep = settings.keep and min(settings.keep, len(self.pool))
        sizes = range(keep or max(1, len(self.pinned)), (keep or len(self.pool)) + 1)
        path = {len(subset): subset for subset in self._path(settings, sizes)}
        size = keep or self._smallest_good_size(list(path.values()))
        if settings.method == "fast":
            path[size] = search.exchange(self.judge, self.pool, self.pinned, path[size])
        path.setdefault(len(self.pool), self.pool)
        return path[size], sorted(path.values(), key=len)

    def sweep(self, settings: SelectionSettings) -> pd.DataFrame:
        rows = []
        for threshold in sorted({*_THRESHOLDS, settings.threshold}):
            self.judge.asked.clear()
            chosen, _ = self.solve(replace(settings, method="grouped", threshold=threshold))
            groups = len(grouping.connected_groups(self.correlations, threshold))
            error = self.judge.error(chosen)
            rows.append((threshold, groups, len(chosen), error, len(self.judge.asked)))
        columns = ["threshold", "groups", "size", "error", "evaluations"]
        return pd.DataFrame(rows, columns=columns)

    def _path(self, settings: SelectionSettings, sizes: range) -> list[Subset]:
        judge, pool, pinned = self.judge, self.pool, self.pinned
        if settings.method in _RANKINGS:
            from eml.learn.selection.rankings import ranking

            ranked = ranking(settings.method, self.examples, settings.estimator, pinned)
            order = (*pinned, *search.without(tuple(ranked), *pinned))
            return [tuple(sorted(order[:size])) for size in range(max(1, len(pinned)), sizes.stop)]
        if settings.method == "exhaustive":
            return search.exhaustive(judge, pool, pinned, sizes)
        if settings.method == "forward":
            return search.forward(judge, pool, pinned, sizes[-1])
        if settings.method == "backward":
            return search.backward(judge, pool, pinned, sizes[0])
        if settings.method == "grouped":
            groups = grouping.connected_groups(self.correlations, settings.threshold)
            pool = grouping.representatives(judge, groups, pinned)
            if len(pool) < sizes[0]:  # fewer groups than features to keep
                return search.forward(judge, self.pool, pool, sizes[0])
        elif settings.keep is not None:
            pool = search.shortlist(judge, pool, pinned, sizes[0])
        return search.lazy_backward(judge, pool, pinned, sizes[0])

    def _smallest_good_size(self, path: list[Subset]) -> int:
        errors = self.judge.errors(path)
        held_out = sum(len(held) for _, held in self.examples.splits)
        standard_error = (2 * held_out) ** -0.5  # of an RMSE, relative to it
        limit = min(errors) + max(_TOLERANCE, standard_error) * abs(min(errors))
        return min(len(s) for s, error in zip(path, errors, strict=True) if error <= limit)
