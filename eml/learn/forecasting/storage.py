"""What a duration model consists of, and how that is kept in a model file."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, TypeVar

import pandas as pd

from eml.files.model import SavedModel, save_model
from eml.learn.forecasting.history import History
from eml.learn.forecasting.inputs import Memory, Seen
from eml.learn.forecasting.spread import Spread
from eml.learn.forecasting.support import Support
from eml.predictors import Predictor, Trees
from eml.predictors.arrays import Floats

KIND = "duration"
_MAPPINGS = ("scores", "left_out", "skipped", "constants")
_SPREAD = ("reach", "absolute", "ceiling")
_MEMORY = ("columns", "target", "usual", "origin")


@dataclass(frozen=True, eq=False, repr=False)
class ModelParts:
    """The data of a duration model."""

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
    # Files from before version 0.3 have none of these.
    support: Support | None = None  # of a table of runs
    job_names: tuple[str, ...] = ()  # categories where a misspelt label is an error
    in_seconds: bool = False  # whether the durations are known to be seconds


Model = TypeVar("Model", bound=ModelParts)


def save(model: ModelParts, path: str | PathLike[str]) -> None:
    predictors = {"duration": model.predictor, "spread": Predictor.of(model.spread.trees)}
    if model.anchor not in (None, model.predictor):
        predictors["anchor"] = model.anchor
    metadata = {name: getattr(model, name) for name in ("kind", "target", *_MAPPINGS)} | {
        "anchored": model.anchor is None,
        "spread": {name: getattr(model.spread, name) for name in _SPREAD},
        "seen": model.seen,
        "job_names": model.job_names,
        "in_seconds": model.in_seconds,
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
    if (support := model.support) is not None:
        arrays |= {f"support.{part.name}": getattr(support, part.name) for part in fields(support)}
    save_model(path, SavedModel(KIND, predictors, metadata, arrays))


def from_saved(cls: type[Model], saved: SavedModel) -> Model:
    about, arrays, predictor = saved.metadata, saved.arrays, saved.predictors["duration"]
    (trees,) = saved.predictors["spread"].stages
    if not isinstance(trees, Trees) or trees.n_inputs != predictor.n_inputs:
        raise ValueError("the quantile forest is missing")

    def group(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    memory = None
    if "memory" in about:
        memory = Memory(History(**group("history.")), **about["memory"])
    seen = {name: Seen(*about["seen"][name]) for name in predictor.feature_names}
    return cls(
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
        support=Support(**group("support.")) if group("support.") else None,
        job_names=tuple(about.get("job_names", ())),
        in_seconds=bool(about.get("in_seconds")),
        kind=str(about["kind"]),
        target=str(about["target"]),
        **{name: dict(about[name]) for name in _MAPPINGS},
    )
