"""A duration model in a model file."""

from os import PathLike

import numpy as np
import pandas as pd

from eml.files.model import DAMAGE, SavedModel, damaged, load_model, save_model
from eml.learn.durations import QUARTILES, DurationModel
from eml.learn.history import History
from eml.learn.inputs import Memory, Seen
from eml.learn.spread import Spread
from eml.predictors import Predictor, Trees

_KIND = "duration"
_MAPPINGS = ("scores", "left_out", "skipped", "constants")
_SPREAD = ("reach", "absolute", "ceiling")
_MEMORY = ("columns", "target", "usual", "origin")


def save(model: DurationModel, path: str | PathLike[str]) -> None:
    predictors = {"duration": model.predictor, "spread": Predictor.of(model.spread.trees)}
    if model.anchor not in (None, model.predictor):
        predictors["anchor"] = model.anchor
    metadata = {name: getattr(model, name) for name in ("kind", "target", *_MAPPINGS)} | {
        "anchored": model.anchor is None,
        "spread": {name: getattr(model.spread, name) for name in _SPREAD},
        "seen": model.seen,
        "held_out": list(model.held_out.columns),
        "follows": {name: cases.to_dict("list") for name, cases in model.follows.items()},
    }
    arrays = {
        "kept": model.spread.kept,
        "grid": model.spread.grid,
        "examples": model.examples,
        "held_out": model.held_out.to_numpy(),
    }
    if (memory := model.memory) is not None:
        metadata["memory"] = {name: getattr(memory, name) for name in _MEMORY}
        arrays |= {f"history.{name}": array for name, array in memory.history.arrays().items()}
    save_model(path, SavedModel(_KIND, predictors, metadata, arrays))


def load(path: str | PathLike[str]) -> DurationModel:
    """Open a model that `eml fit` or `DurationModel.save` wrote."""
    saved = load_model(path, _KIND)
    try:
        return _tried(_assembled(saved))
    except DAMAGE as error:
        raise damaged(path, error) from None


def _assembled(saved: SavedModel) -> DurationModel:
    about, arrays, predictor = saved.metadata, saved.arrays, saved.predictors["duration"]
    (trees,) = saved.predictors["spread"].stages
    if not isinstance(trees, Trees) or trees.n_inputs != predictor.n_inputs:
        raise ValueError("the quantile forest is missing")
    memory = None
    if "memory" in about:
        parts = {k.removeprefix("history."): v for k, v in arrays.items() if "history." in k}
        memory = Memory(History(**parts), **about["memory"])
    seen = {name: Seen(*about["seen"][name]) for name in predictor.feature_names}
    return DurationModel(
        predictor=predictor,
        anchor=None if about["anchored"] else saved.predictors.get("anchor", predictor),
        spread=Spread(trees, arrays["kept"], arrays["grid"], **about["spread"]),
        memory=memory,
        seen={
            name: s._replace(values=s.values and tuple(s.values), gaps=bool(s.gaps))
            for name, s in seen.items()
        },
        examples=arrays["examples"],
        held_out=pd.DataFrame(arrays["held_out"], columns=about["held_out"], copy=True),
        follows={name: pd.DataFrame(cases) for name, cases in about["follows"].items()},
        kind=str(about["kind"]),
        target=str(about["target"]),
        **{name: dict(about[name]) for name in _MAPPINGS},
    )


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
