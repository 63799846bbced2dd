"""A trained model of service times."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column
from eml.files.model import DAMAGE, damaged, load_model
from eml.files.tables import Source, read_table
from eml.files.times import as_datetimes
from eml.learn.forecasting.spread import stratified_levels
from eml.learn.service.samplers import NOISE, Generator, Sampler
from eml.learn.service.scoring import Scores, compare
from eml.learn.service.storage import KIND, ServiceParts, from_saved, save
from eml.learn.service.visits import warn_of_unusable
from eml.predictors import Predictor
from eml.predictors.arrays import Floats

KINDS = ("gan", "forest", "lognormal", "resampling")
MOST_DRAWS = 100_000_000  # in one call: 800 MB
MOST_ARRIVALS = 5_000_000
_DRAWS_AT_ONCE = 1 << 20


class ServiceModel(ServiceParts):
    """What `eml.learn.service.fit` returns. Nothing here needs torch.

    The rows of a table of arrivals are one stream, in any order. If it begins after the training
    log ends, it continues that log's history; otherwise it finds the system empty.
    """

    @property
    def arrival(self) -> str:
        return self.columns.arrival

    @property
    def features(self) -> list[str]:
        return self.context.covariates.names

    @property
    def generator(self) -> Predictor:
        """The GAN's generator as a ReLU network in seconds. `inputs` gives its rows."""
        generator = self._sampler("gan")
        assert isinstance(generator, Generator)
        return generator.predictor()

    def sample(
        self, arrivals: Source, count: int = 1, seed: int = 0, *, kind: str | None = None
    ) -> Floats:
        """(arrivals, count) seconds: independent between arrivals, and stratified within each."""
        sampler, table = self._sampler(kind or self.kind), self._read(arrivals)
        if not 0 < count <= MOST_DRAWS / max(1, len(table)):
            raise EmlError(
                f"Cannot draw {count:,} samples for each of {len(table):,} arrivals. Ask for at "
                f"least 1, and for at most {MOST_DRAWS:,} in all."
            )
        samples, rng = np.empty((len(table), count)), _random(seed)
        if len(table):
            inputs = self._inputs(table, isinstance(sampler, Generator))
            step = max(1, _DRAWS_AT_ONCE // count)
            for start in range(0, len(table), step):
                part = inputs.iloc[start : start + step]
                levels = stratified_levels(len(part), count, rng)
                samples[start : start + step] = sampler.draw(part, levels)
        return samples

    def scenarios(
        self, arrivals: Source, count: int = 1, seed: int = 0, *, kind: str | None = None
    ) -> pd.DataFrame:
        """`sample` as a table, with the columns sample_1, sample_2, …"""
        table = self._read(arrivals)
        samples = self.sample(table, count, seed, kind=kind)
        return pd.DataFrame(samples, table.index, [f"sample_{k + 1}" for k in range(count)])

    def inputs(
        self, arrivals: Source, seed: int = 0, *, decided: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The generator's inputs, a row an arrival, with its noise drawn and so fixed.

        The numeric features in `decided` need not be in the table. Their columns are left out,
        for the caller to fill with a solver's variables.
        """
        self._sampler("gan")
        table, medians = self._read(arrivals), self.context.covariates.medians
        if unknown := [name for name in decided if name not in medians]:
            raise EmlError(
                f"Only a numeric feature can be decided, and {unknown[0]!r} is none. "
                f"The model has: {', '.join(medians) or 'none'}."
            )
        if not len(table):
            raise EmlError("The table of arrivals has no rows. Give at least one.")
        filled = table.assign(**{find_column(table, n) or n: medians[n] for n in decided})
        noise = {NOISE: _random(seed).normal(size=len(table))}
        return self._inputs(filled, True).drop(columns=list(decided)).assign(**noise)

    def score(self, log: Source) -> Scores:
        """Compare every kind of model in this one with the real times of another log."""
        table = self._read(log)
        times, stays = self.columns.arrivals(table, missing=True), self.columns.stays(table)
        warn_of_unusable(times, stays)
        if np.isin(self.recent, times).all():
            logging.getLogger("eml").warning(
                "This log holds rows that the model learned from, which flatters its scores. "
                "Score a later log."
            )
        table, stays = table[~np.isnan(times)], stays[~np.isnan(times)]
        if not (usable := stays >= 0).any():
            raise EmlError("No row has a departure at or after its arrival. Check the log.")
        return compare(
            self.samplers, self._inputs(table, "gan" in self.samplers)[usable], stays[usable]
        )

    def generate_arrivals(self, count: int, seed: int = 0) -> pd.DataFrame:
        """`count` arrivals that go on from the end of the log, under its column's name."""
        if self.context.process is None:
            raise EmlError(
                "This model has not learned the arrivals. Fit it with --kind auto or gan, and with "
                'torch installed: pip install ".[torch]"'
            )
        if not 0 < count <= MOST_ARRIVALS:
            raise EmlError(f"Ask for 1 to {MOST_ARRIVALS:,} arrivals, not {count:,}.")
        times: Any = self.context.process.generate(self.recent, count, _random(seed))
        times = as_datetimes(times, "ms") if self.dated else times * self.columns.per_second
        return pd.DataFrame({self.arrival: times})

    def save(self, path: str | PathLike[str]) -> None:
        save(self, path)

    def _sampler(self, kind: str) -> Sampler:
        if kind not in KINDS:
            raise EmlError(f"--kind must be one of {', '.join(KINDS)}; got {kind!r}.")
        if kind not in self.samplers:
            raise EmlError(f"This model was fitted without a {kind}. Fit it with --kind {kind}.")
        return self.samplers[kind]

    def _read(self, source: Source) -> pd.DataFrame:
        return read_table(source, text=self.context.covariates.texts)

    def _inputs(self, table: pd.DataFrame, recurrent: bool) -> pd.DataFrame:
        times = self.columns.arrivals(table)
        past = self.recent if times.min() >= self.recent[-1] else self.recent[:0]
        return self.context.inputs(table, times, past, recurrent)

    def __repr__(self) -> str:
        crps = self.validation.table["crps"]
        return (
            f"<ServiceModel: {self.kind}, validation CRPS {crps[self.kind]:.4g} s against "
            f"{crps['resampling']:.4g} s for resampling>"
        )


def load(path: str | PathLike[str]) -> ServiceModel:
    """Open a model that `eml queue fit` or `ServiceModel.save` wrote."""
    saved = load_model(path, KIND)
    try:
        return _tried(from_saved(ServiceModel, saved))
    except DAMAGE as error:
        raise damaged(path, error) from None


def _tried(model: ServiceModel) -> ServiceModel:
    """Parts that do not fit together fail here, where the file can be blamed."""
    row = pd.DataFrame(np.nan, [0], model.features)
    inputs = model.context.inputs(row, model.recent[-1:], model.recent[:1], True)
    for kind in {model.kind, *model.samplers}:
        if not model.samplers[kind].draw(inputs, np.full((1, 1), 0.5)).item() >= 0:
            raise ValueError("it draws no valid time")
    return model


def _random(seed: int) -> np.random.Generator:
    if seed < 0:
        raise EmlError(f"The seed must not be negative; got {seed}.")
    return np.random.default_rng(seed)
