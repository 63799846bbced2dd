"""A trained model of job durations: a point forecast to embed, and a distribution around it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files import logs
from eml.files.model import DAMAGE, damaged, load_model
from eml.files.tables import Source
from eml.learn.forecasting.history import REFERENCE
from eml.learn.forecasting.inputs import (
    as_labels,
    checked_column,
    encoded,
    find_feature,
    optional_feature,
)
from eml.learn.forecasting.spread import stratified_levels
from eml.learn.forecasting.storage import KIND, ModelParts, from_saved, save
from eml.predictors import Feature, evaluate
from eml.predictors.arrays import Floats

if TYPE_CHECKING:
    from eml.learn.forecasting.distil import Distilled

QUARTILES = (0.25, 0.5, 0.75)


class DurationModel(ModelParts):
    """What `eml.learn.fit` returns.

    Wherever a method takes `at` and `since`, history features use only jobs that ended before
    both the job's submission and `at` (seconds on the log's clock, one value or one a job). They
    come from the training log, from `jobs` itself, and from the further log `since`.
    """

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
        from eml.learn.forecasting.distil import distil

        levels = checked_levels([level])
        return distil(self, lambda x: self.quantiles_at(x, levels)[:, 0])

    def iq_predictor(self) -> "Distilled":
        """An embeddable model of the interquartile range."""
        from eml.learn.forecasting.distil import distil

        return distil(self, self.iq_at)

    def at_quantile(self, level: float) -> "DurationModel":
        """This model with a quantile as its duration, so that plans hold with that probability."""
        student = self.quantile_predictor(level)
        scores = self.scores | {"quantile": level, "distillation_error": student.error}
        return replace(self, predictor=student.predictor, scores=scores)

    def save(self, path: str | PathLike[str]) -> None:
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


def load(path: str | PathLike[str]) -> DurationModel:
    """Open a model that `eml fit` or `DurationModel.save` wrote."""
    saved = load_model(path, KIND)
    try:
        return _tried(from_saved(DurationModel, saved))
    except DAMAGE as error:
        raise damaged(path, error) from None


def _tried(model: DurationModel) -> DurationModel:
    """Parts that do not fit together fail here, where the file can be blamed."""
    if not (model.quantiles_at(model.examples[:1], np.array(QUARTILES)) > 0).all():
        raise ValueError("its forecasts are not positive")
    if (memory := model.memory) is not None and (
        "user" not in dict(memory.columns)
        or len(set(map(len, memory.history.arrays().values()))) > 1
    ):
        raise ValueError("its history is incomplete")
    return model
