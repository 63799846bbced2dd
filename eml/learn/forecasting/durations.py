"""A trained model of job durations: a point forecast to embed, and a distribution around it."""

import logging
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
from eml.learn.forecasting.names import names_jobs, refuse_near_misses
from eml.learn.forecasting.spread import stratified_levels
from eml.learn.forecasting.storage import KIND, ModelParts, from_saved, save
from eml.learn.forecasting.support import SHAPE_LEVELS, distinct_rows
from eml.learn.forecasting.workflows import PROCESS, TAG, with_process
from eml.predictors import Feature, evaluate
from eml.predictors.arrays import Floats

if TYPE_CHECKING:
    from eml.learn.forecasting.distil import Distilled

QUARTILES = (0.25, 0.5, 0.75)
_OVERDUE = 0.98  # the level past which a job's distribution is taken to have a Pareto tail
_LEAST_TAIL = 0.1  # that tail's exponent: an overdue job has some 7% of its time still to run
_ONE_DEVIATION = np.array([0.16, 0.84])  # the levels on either side of a normal median
_NOVEL_DOUBT = 0.3  # of a decision that no job like this one has had
# The part of a forecast's variance that is the model's, and so shared with other jobs.
_SHARED_IF_NEW, _SHARED_IF_KNOWN, _MOST_SHARED = 0.35, 0.25, 0.9


class DurationModel(ModelParts):
    """What `eml.learn.fit` returns.

    Wherever a method takes `at` and `since`, history features use only jobs that ended before
    both the job's submission and `at` (seconds on the log's clock, one value or one a job). They
    come from the training log, from `jobs` itself, and from the further log `since`.
    """

    def read_jobs(self, jobs: Source) -> pd.DataFrame:
        """A table of jobs, with this model's categories left as typed."""
        labelled = [f.name for f in self.predictor.features if f.labels]
        strict = [f.name for f in self.predictor.features if f.strict and f.labels]
        table = logs.read_jobs(jobs, (*strict, *self.job_names, *self.constants))
        return with_process(table, tuple(part for part in (PROCESS, TAG) if part in labelled))

    def inputs(
        self, jobs: Source, *, at: ArrayLike | None = None, since: Source | None = None
    ) -> pd.DataFrame:
        """The predictor's inputs for each job, less those that the table leaves open."""
        table = self.read_jobs(jobs)
        for name, label in self.constants.items():
            if (found := optional_feature(table, name)) is not None:
                _check_constant(name, label, as_labels(table[found]))
        columns: dict[str, Any] = {}
        if self.memory is not None:
            columns = self.memory.describe(
                table, at, None if since is None else self.read_jobs(since)
            )
        for feature in self.predictor.features:
            if feature.name not in columns and (found := optional_feature(table, feature.name)):
                columns[feature.name] = checked_column(
                    table,
                    found,
                    feature,
                    self.seen[feature.name],
                    pools=self.support is not None,
                    spelt=feature.name in self.job_names,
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
        quantiles = self.spread.quantiles(x, anchor, levels)
        if self.support is None:
            return quantiles
        levels = np.broadcast_to(levels, quantiles.shape)
        if (far := (doubt := self.doubt_at(x)) > 0).any():
            from scipy.special import ndtri

            median = self.spread.quantiles(x[far], anchor[far], np.array([0.5]))
            added = doubt[far, None] * ndtri(levels[far])
            distance = np.hypot(np.log(quantiles[far] / median), added)
            quantiles[far] = median * np.exp(np.sign(added) * distance)
        known = ~np.isnan(scatter := self.support.scatter_at(x))
        errors = scatter[known, None] * np.interp(levels[known], SHAPE_LEVELS, self.support.shape)
        quantiles[known] = anchor[known, None] * np.exp(errors)
        return quantiles

    def doubt_at(self, x: Floats) -> Floats:
        """What distance from the log adds to the standard deviation of a duration's logarithm."""
        return np.zeros(len(x)) if self.support is None else self.support.doubt_at(x)

    def uncertainty_at(self, x: Floats, decided: Sequence[str]) -> Floats:
        """How far the model may be off, as the standard deviation of a duration's logarithm.

        It is 0 for a configuration that recurs in the log, since a run's own noise is left out.
        `decided` names the inputs that a plan sets, whose combination with the others may be new.
        """
        if self.support is None:
            return np.zeros(len(x))
        _, first, same = np.unique(distinct_rows(x), return_index=True, return_inverse=True)
        x, is_decided = x[first], np.isin(self.predictor.feature_names, decided)
        novelty = _NOVEL_DOUBT * self.support.novelty_at(x, is_decided)
        low, high = np.log(self.spread.quantiles(x, np.ones(len(x)), _ONE_DEVIATION)).T
        total = (high - low) / 2 + np.maximum(self.doubt_at(x), novelty)
        return np.where(np.isnan(self.support.scatter_at(x)), total, 0.0)[same]

    def scenarios_at(self, x: Floats, count: int, seed: int = 0) -> Floats:
        """(jobs, count) durations, in which like jobs are misjudged alike, as by a real model.

        Independent errors would cancel in a plan, and make its range far too narrow.
        """
        return self.quantiles_at(x, self.levels_at(x, count, seed))

    def levels_at(self, x: Floats, count: int, seed: int = 0) -> Floats:
        """The levels of the quantiles that `scenarios_at` takes."""
        from eml.learn.forecasting.scenarios import correlated_levels

        return correlated_levels(x, self._shared_at(x), count, seed)

    def _shared_at(self, x: Floats) -> Floats:
        """The part of each forecast's variance that is the model's error, not a run's own noise.

        Where a log has repeats, they show that noise.
        """
        if self.support is None:
            return np.full(len(x), _SHARED_IF_NEW if self.memory is None else _SHARED_IF_KNOWN)
        shared = np.full(len(x), _SHARED_IF_NEW)
        if len(scatter := self.support.scatter[~np.isnan(self.support.scatter)]):
            low, high = np.log(self.quantiles_at(x, _ONE_DEVIATION)).T
            usual = (((high - low) / 2) ** 2 - self.doubt_at(x) ** 2).clip(1e-18)
            shared = (1 - np.median(scatter) ** 2 / usual).clip(_SHARED_IF_NEW, _MOST_SHARED)
        return np.where(np.isnan(self.support.scatter_at(x)), shared, _SHARED_IF_KNOWN)

    def remaining(
        self,
        jobs: Source,
        elapsed: ArrayLike,
        level: float = 0.5,
        *,
        at: ArrayLike | None = None,
        since: Source | None = None,
    ) -> Floats:
        """The time within which each job ends with probability `level`, having run `elapsed`."""
        return self.remaining_at(self._encoded(jobs, at, since)[1], elapsed, level)

    def remaining_at(self, x: Floats, elapsed: ArrayLike, level: float = 0.5) -> Floats:
        """Remaining times for encoded inputs. They are positive, even for a job that is overdue."""
        checked_levels([level])
        ran = np.asarray(elapsed, float)
        if ran.shape not in ((), (len(x),)) or not (np.isfinite(ran) & (ran >= 0)).all():
            raise EmlError("Give the time that has elapsed, 0 or more: one value, or one a job.")
        ran, levels = np.broadcast_to(ran, len(x)), np.linspace(0.002, _OVERDUE, 200)
        quantiles = self.quantiles_at(x, levels)
        last, earlier = quantiles[:, -1], quantiles[:, np.searchsorted(levels, 0.9)]
        tail = (np.log(last / earlier) / np.log(0.1 / (1 - _OVERDUE))).clip(_LEAST_TAIL, 1)
        passed = np.append(0, levels)[(quantiles <= ran[:, None]).sum(axis=1)]
        wanted = passed + level * (1 - passed)
        within = quantiles[np.arange(len(x)), np.searchsorted(levels[:-1], wanted)]
        beyond = np.maximum(last, ran) * ((1 - _OVERDUE) / (1 - wanted)) ** tail
        return np.where(wanted <= _OVERDUE, within, beyond) - ran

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


def _check_constant(name: str, label: str, column: pd.Series) -> None:
    """A category of which the log had one label: another machine is an error, another job news."""
    if not names_jobs(name):
        Feature(name, (label,)).encode(column.unique())
    elif len(new := column[column.notna() & (column != label)]):
        refuse_near_misses(name, new.unique(), [label])
        logging.getLogger("eml").warning(
            "%d job(s) have a new %r, such as %r. They are forecast as if it were %r, the log's "
            "only one.",
            len(new),
            name,
            new.iloc[0],
            label,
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
