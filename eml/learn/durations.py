"""A trained model of job durations: a point forecast to embed, and a distribution around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files import logs
from eml.files.tables import Source
from eml.learn.history import REFERENCE
from eml.learn.inputs import (
    Memory,
    Seen,
    as_labels,
    checked_column,
    encoded,
    find_feature,
    optional_feature,
)
from eml.learn.spread import Spread, stratified_levels
from eml.predictors import Feature, Predictor, evaluate
from eml.predictors.arrays import Floats

if TYPE_CHECKING:
    from eml.learn.distil import Distilled

QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False, repr=False)
class DurationModel:
    """What `eml.learn.fit` returns.

    Wherever a method takes `at` and `since`, history features use only jobs that ended before
    both the job's submission and `at` (seconds on the log's clock, one value or one a job). They
    come from the training log, from `jobs` itself, and from the further log `since`.
    """

    predictor: Predictor  # of the duration, always positive
    kind: str
    target: str
    anchor: Predictor | None  # what the spread's ratios multiply; None for the reference time
    spread: Spread
    memory: Memory | None
    seen: dict[str, Seen]
    examples: Floats  # a sample of the log's encoded inputs
    held_out: pd.DataFrame  # actual, duration, q25, q50, q75, baseline
    scores: dict[str, Any]
    left_out: dict[str, str]  # why each column is no feature
    skipped: dict[str, int]  # how many rows were not learned from, by cause
    follows: dict[str, pd.DataFrame]  # a column that others settle: a table of those and itself
    constants: dict[str, str]  # categories of which the log had one only

    def read_jobs(self, jobs: Source) -> pd.DataFrame:
        """A table of jobs, with this model's categories left as typed."""
        labelled = [
            feature.name for feature in self.predictor.features if feature.strict and feature.labels
        ]
        return logs.read_jobs(jobs, (*labelled, *self.constants))

    def inputs(
        self, jobs: Source, *, at: ArrayLike | None = None, since: Source | None = None
    ) -> pd.DataFrame:
        """The predictor's inputs for each job, less those that the table leaves open."""
        table = self.read_jobs(jobs)
        for name, label in self.constants.items():
            if (found := optional_feature(table, name)) is not None:
                Feature(name, (label,)).encode(as_labels(table[found]).unique())
        columns: dict[str, Any] = {}
        if self.memory is not None:
            columns = self.memory.describe(
                table, at, None if since is None else self.read_jobs(since)
            )
        for feature in self.predictor.features:
            if feature.name not in columns and (found := optional_feature(table, feature.name)):
                columns[feature.name] = checked_column(
                    table, found, feature, self.seen[feature.name]
                ).array
        names = [name for name in self.predictor.feature_names if name in columns]
        return pd.DataFrame({name: columns[name] for name in names}, table.index)

    def predict(
        self,
        jobs: Source,
        levels: Sequence[float] = QUARTILES,
        *,
        at: ArrayLike | None = None,
        since: Source | None = None,
    ) -> pd.DataFrame:
        """`duration` and a column such as `q25` for each level, a row a job."""
        index, x = self._encoded(jobs, at, since)
        quantiles = self.quantiles_at(x, checked_levels(levels))
        columns = {f"q{100 * level:g}": q for level, q in zip(levels, quantiles.T, strict=True)}
        return pd.DataFrame(
            {"duration": evaluate(self.predictor.stages, x)[:, 0], **columns}, index
        )

    def sample(
        self,
        jobs: Source,
        count: int,
        seed: int = 0,
        *,
        at: ArrayLike | None = None,
        since: Source | None = None,
    ) -> Floats:
        """(jobs, count) durations: independent between jobs, and stratified within each."""
        return self.sample_at(self._encoded(jobs, at, since)[1], count, seed)

    def sample_at(self, x: Floats, count: int, seed: int = 0) -> Floats:
        """Samples for encoded inputs."""
        return self.quantiles_at(x, stratified_levels(len(x), count, np.random.default_rng(seed)))

    def quantiles_at(self, x: Floats, levels: Floats) -> Floats:
        """Quantiles for encoded inputs."""
        if self.anchor is None:
            anchor = x[:, self.predictor.feature_names.index(REFERENCE)]
        else:
            anchor = evaluate(self.anchor.stages, x)[:, 0]
        return self.spread.quantiles(x, anchor, levels)

    def iq_at(self, x: Floats) -> Floats:
        """Interquartile ranges for encoded inputs, kept positive so that they have a logarithm."""
        low, middle, high = self.quantiles_at(x, np.array(QUARTILES)).T
        return np.maximum(high - low, 1e-3 * middle)

    def quantile_predictor(self, level: float) -> "Distilled":
        """An embeddable model of the duration that a job stays within with probability `level`."""
        from eml.learn.distil import distil

        levels = checked_levels([level])
        return distil(self, lambda x: self.quantiles_at(x, levels)[:, 0])

    def iq_predictor(self) -> "Distilled":
        """An embeddable model of the interquartile range."""
        from eml.learn.distil import distil

        return distil(self, self.iq_at)

    def at_quantile(self, level: float) -> "DurationModel":
        """This model with a quantile as its duration, so that plans hold with that probability."""
        student = self.quantile_predictor(level)
        scores = self.scores | {"quantile": level, "distillation_error": student.error}
        return replace(self, predictor=student.predictor, scores=scores)

    def save(self, path: str | PathLike[str]) -> None:
        from eml.learn.storage import save

        save(self, path)

    def _encoded(
        self, jobs: Source, at: ArrayLike | None, since: Source | None
    ) -> tuple[pd.Index, Floats]:
        table = self.read_jobs(jobs)
        inputs = self.inputs(table, at=at, since=since)
        for name in self.predictor.feature_names:
            if name not in inputs:
                find_feature(table, name, "The jobs table")
        return inputs.index, encoded(self.predictor.features, inputs)

    def __repr__(self) -> str:
        return (
            f"<DurationModel of {self.target}: {self.kind}, {self.predictor.n_inputs} inputs, "
            f"held-out WMAPE {self.scores['wmape']:.1%}>"
        )


def checked_levels(levels: Sequence[float]) -> Floats:
    for level in levels:
        if not 0 < level < 1:
            raise EmlError(f"A quantile's level lies between 0 and 1, such as 0.9; got {level:g}.")
    return np.array(levels, float)
