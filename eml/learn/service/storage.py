"""What a model of service times consists of, and how that is kept in a model file."""

from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from eml.files.model import SavedModel, save_model
from eml.learn.forecasting.spread import Spread
from eml.learn.service.arrivals import ArrivalProcess, Gaps, Weights
from eml.learn.service.context import Context
from eml.learn.service.covariates import Covariates
from eml.learn.service.history import ArrivalHistory
from eml.learn.service.samplers import ForestSampler, Generator, LogNormal, Resampling, Sampler
from eml.learn.service.scales import ScoreScale
from eml.learn.service.scoring import Scores
from eml.learn.service.visits import TimeColumns
from eml.predictors import Predictor, Trees
from eml.predictors.arrays import Floats

KIND = "service"
_PLAIN = ("kind", "dated", "rows", "skipped", "left_out")


@dataclass(frozen=True, eq=False, repr=False)
class ServiceParts:
    """The data of a model of service times."""

    kind: str  # the model that samples by default
    columns: TimeColumns
    dated: bool  # whether times are dates, rather than numbers
    context: Context
    samplers: dict[str, Sampler]
    recent: Floats  # the log's last arrivals
    validation: Scores  # on the last 20% of the log
    rows: int
    skipped: dict[str, int]  # how many rows were not learned from, by cause
    left_out: dict[str, str]  # why a named column is no feature


Model = TypeVar("Model", bound=ServiceParts)


def save(model: ServiceParts, path: str | PathLike[str]) -> None:
    context, scores = model.context, model.validation
    about = {name: getattr(model, name) for name in _PLAIN} | {
        "columns": model.columns,
        "history": asdict(context.history),
        "scales": context.scales,
        "covariates": vars(context.covariates),
        "validation": [
            scores.table.to_dict("split"),
            scores.quantiles.to_dict("split"),
            scores.rows,
        ],
    }
    saved = SavedModel(KIND, {}, about, {"recent": model.recent})
    if context.process is not None:
        about["gaps"] = context.process.gaps
        saved.arrays.update(context.process.weights._asdict())
    for sampler in reversed(model.samplers.values()):  # the generator first, for `eml.read`
        _add(saved, sampler)
    save_model(path, saved)


def _add(saved: SavedModel, sampler: Sampler) -> None:
    match sampler:
        case Resampling():
            saved.arrays["times"] = sampler.times
        case LogNormal():
            saved.metadata["lognormal"] = asdict(sampler)
        case ForestSampler():
            saved.metadata["forest"] = sampler.names
            saved.predictors["forest"] = Predictor.of(sampler.spread.trees)
            saved.arrays.update(kept=sampler.spread.kept, grid=sampler.spread.grid)
        case Generator():
            saved.metadata["gan"] = {"scales": sampler.scales, "seconds": sampler.seconds}
            saved.predictors.update(generator=sampler.predictor(), network=sampler.network)


def from_saved(cls: type[Model], saved: SavedModel) -> Model:
    about, arrays = saved.metadata, saved.arrays
    history, process = ArrivalHistory(**about["history"]), None
    if "gaps" in about:
        weights = Weights(*(arrays[name] for name in Weights._fields))
        process = ArrivalProcess(history, Gaps(*about["gaps"]), weights)
    table, quantiles, rows = about["validation"]
    covariates = Covariates(**about["covariates"])
    return cls(
        columns=TimeColumns(*about["columns"]),
        context=Context(history, _scales(about["scales"]), covariates, process),
        samplers=_samplers(saved),
        recent=arrays["recent"],
        validation=Scores(pd.DataFrame(**table), pd.DataFrame(**quantiles), rows),
        **{name: about[name] for name in _PLAIN},
    )


def _samplers(saved: SavedModel) -> dict[str, Sampler]:
    about, arrays = saved.metadata, saved.arrays
    samplers: dict[str, Sampler] = {
        "resampling": Resampling(arrays["times"]),
        "lognormal": LogNormal(**about["lognormal"]),
    }
    if "forest" in about:
        (trees,) = saved.predictors["forest"].stages
        if not isinstance(trees, Trees) or trees.n_inputs != len(about["forest"]):
            raise ValueError("the quantile forest is missing")
        samplers["forest"] = ForestSampler(
            about["forest"], Spread(trees, arrays["kept"], arrays["grid"])
        )
    if "gan" in about:
        seconds = ScoreScale(*np.array(about["gan"]["seconds"], float))
        network = saved.predictors["network"]
        samplers["gan"] = Generator(network, _scales(about["gan"]["scales"]), seconds)
    return samplers


def _scales(entries: dict[str, Any]) -> dict[str, ScoreScale]:
    return {name: ScoreScale(*np.array(entry, float)) for name, entry in entries.items()}
