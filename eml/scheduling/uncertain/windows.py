"""Cut a log into windows of jobs, each with the forecasts that could be made as it opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.files import logs
from eml.files.columns import numbers
from eml.files.tables import Source
from eml.learn.forecasting.choosing import choose_target
from eml.learn.forecasting.durations import DurationModel
from eml.learn.forecasting.inputs import as_labels, encoded, optional_feature
from eml.predictors import evaluate
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.uncertain.policies import SCENARIOS


class Window(NamedTuple):
    """Jobs in order of submission. Only `actual` was unknown when the window opened."""

    first_job: str
    release: Floats
    requested: Floats | None
    duration: Floats
    iq: Floats
    samples: Floats
    actual: Floats


@dataclass(frozen=True, eq=False)
class Log:
    """`runs` has the jobs that ran to their end, by submission; its index is rows of `table`."""

    table: pd.DataFrame
    runs: pd.DataFrame
    target: str | None
    features: Sequence[str] | None
    is_dated: bool

    @classmethod
    def of(cls, source: Source, target: str | None, features: Sequence[str] | None) -> "Log":
        table = logs.read_jobs(source).reset_index(drop=True)
        target = choose_target(table, target)
        facts = logs.read_log(table, target)
        runs = facts[facts["state"].isin(logs.RAN_TO_END) & (facts["runtime"] > 0)]
        if is_dated := runs["submit"].nunique() > 1:
            runs = runs.dropna(subset="submit").sort_values("submit", kind="stable")
            runs = runs.assign(end=runs["end"].fillna(runs["submit"] + runs["runtime"]))
        return cls(table, runs, target, features, is_dated)

    def ended_before(self, place: int) -> Ints:
        """The places of the runs whose outcome was known when this one was submitted."""
        if not self.is_dated:
            return np.arange(place)
        return np.flatnonzero(self.runs["end"].iloc[:place] < self.runs["submit"].iloc[place])

    def windows(self, places: Ints, seed: int) -> list[Window]:
        """A window for each row of places, with a model of what had ended before the first."""
        from eml.learn.api import fit

        past = self.table.loc[np.sort(self.runs.index[self.ended_before(places.min())])]
        model, runs = fit(past, self.target, self.features), self.runs.iloc[places.ravel()]
        jobs = _as_known(self.table.loc[runs.index], past, model)
        submit = runs["submit"].to_numpy(float) if self.is_dated else np.zeros(len(runs))
        opened = np.repeat(submit[:: places.shape[1]], places.shape[1])
        x = encoded(model.predictor.features, model.inputs(jobs, at=opened, since=self.table))
        duration, iq = evaluate(model.predictor.stages, x)[:, 0], model.iq_at(x)
        requested, actual = self._requested(runs), runs["runtime"].to_numpy(float)
        return [
            Window(
                runs["job"].iloc[rows[0]],
                (submit - opened)[rows],
                None if requested is None else requested[rows],
                duration[rows],
                iq[rows],
                model.sample_at(x[rows], SCENARIOS, seed),
                actual[rows],
            )
            for rows in np.arange(len(runs)).reshape(places.shape)
        ]

    def _requested(self, runs: pd.DataFrame) -> Floats | None:
        """A job with no request goes last."""
        if "requested_time" not in runs or not (self.runs["requested_time"].notna()).any():
            return None
        requested = numbers(runs, "requested_time", missing=True)
        return np.where(requested > 0, requested, np.inf)


def spread_windows(places: Ints, size: int, most: int) -> Ints:
    """Up to `most` disjoint rows of `size` neighbouring places, evenly spread."""
    count = len(places) // size
    picked = np.linspace(0, count - 1, min(count, most)).round().astype(int)
    return places[: count * size].reshape(count, size)[picked]


def _as_known(jobs: pd.DataFrame, past: pd.DataFrame, model: DurationModel) -> pd.DataFrame:
    """A blank or a category that the model would refuse becomes the past's commonest value."""
    strict = [feature.name for feature in model.predictor.features if feature.strict]
    labelled = {feature.name for feature in model.predictor.features if feature.labels}
    for name in (*model.predictor.feature_names, *model.constants):
        if (column := optional_feature(jobs, name)) is None or past[column].isna().all():
            continue
        new = jobs[column].isna() & past[column].notna().all()
        if name in model.constants or (name in labelled and name in strict):
            new |= jobs[column].notna() & ~as_labels(jobs[column]).isin(as_labels(past[column]))
        jobs = jobs.assign(**{column: jobs[column].mask(new, past[column].mode().iloc[0])})
    return jobs
