"""The request that takes the place of an earlier one, with another model or other inputs."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from eml.embedding.containers import arrange, is_constant, read_for
from eml.embedding.formulation import Request
from eml.embedding.inputs import Inputs
from eml.embedding.tighten import Bounds
from eml.embedding.trust import Trusted
from eml.errors import EmlError
from eml.hosts.host import Host
from eml.predictors import Predictor
from eml.predictors.predictor import Table


def revised(
    host: Host,
    old: Request,
    *,
    model: Any,
    inputs: Any,
    constants: Mapping[Any, Any] | None,
    bounds: str | Bounds | None,
    trust: Any,
) -> Request:
    """Whatever is None stays as it was."""
    predictor, entries = old.predictor, old.inputs.entries
    if model is not None:
        predictor = read_for(host, model, entries if inputs is None else inputs)
        _require_same_outputs(old, predictor)
    if inputs is not None:
        entries, _ = arrange(host, predictor, inputs)
        if len(entries) != len(old.inputs.entries):
            raise EmlError(
                f"The embedding has outputs for {len(old.inputs.entries)} rows of inputs, not "
                f"{len(entries)}. Give as many, or remove() it and embed again."
            )
    elif model is not None:
        entries = _for_other_model(old, predictor)
    entries = _with_constants(entries, predictor, {} if constants is None else constants)
    given = replace(Inputs.read(host, predictor, entries), single=old.inputs.single)
    if bounds is None:
        bounds = _kept_bounds(old.bounds, is_same_model=model is None)
    if trust is None and old.trust is not None:
        trust = old.trust.region
    return replace(
        old,
        predictor=predictor,
        inputs=given.frozen(host),
        choice=old.choice.suited_to(predictor, given.most_free),
        bounds=bounds,
        trust=None if trust is None else Trusted(trust, predictor),
    )


def _require_same_outputs(old: Request, new: Predictor) -> None:
    def outputs(predictor: Predictor) -> str:
        stages = predictor.stages_for(old.output)
        count = stages[-1].n_outputs if stages else predictor.n_outputs
        classes = np.array(predictor.classifier.classes).tolist() if predictor.classifier else None
        return f"{count} outputs" + (f" for the classes {classes}" if classes else "")

    if outputs(old.predictor) != outputs(new):
        raise EmlError(
            f"The embedded model has {outputs(old.predictor)}, and the new one {outputs(new)}. "
            "Call remove(), and embed the new one."
        )


def _for_other_model(old: Request, new: Predictor) -> Table:
    """The same entries, matched to the new model's inputs by name if both models have names."""
    before = old.predictor
    places = list(range(before.n_inputs))
    if before.feature_names != [f"x{j}" for j in places]:
        places = new.positions(before.feature_names)
    if not len(places) == new.n_inputs == before.n_inputs:
        raise EmlError(
            f"The embedded model takes {before.n_inputs} inputs, and the new one {new.n_inputs}. "
            "Pass `inputs` too."
        )
    for feature, j in zip(new.features, places, strict=True):
        earlier = before.features[j]
        is_coded = (earlier.by_position or feature.by_position) and old.inputs.symbolic[:, j].any()
        if is_coded and (feature.labels or ())[: len(earlier.labels or ())] != earlier.labels:
            raise EmlError(
                f"A variable stands for a position among the categories of {feature.name!r}, "
                "and the new model has others. Pass `inputs` too, if that is meant."
            )
    return old.inputs.entries[:, places]


def _with_constants(entries: Table, predictor: Predictor, constants: Mapping[Any, Any]) -> Table:
    if not hasattr(constants, "items"):
        raise EmlError('`constants` must map inputs to values, as in {"size": [2, 5]}.')
    entries, names = entries.copy(), predictor.feature_names
    for key, given in constants.items():
        if key not in names and not (isinstance(key, Integral) and 0 <= int(key) < len(names)):
            raise EmlError(f"The model has no input {key!r}. It has: {', '.join(names[:20])}.")
        j = names.index(key) if key in names else key
        values = list(given) if np.ndim(given) else [given] * len(entries)
        if len(values) != len(entries) or not all(map(is_constant, values)):
            raise EmlError(f"Give {key!r} one constant, or one for each of {len(entries)} rows.")
        if not all(map(is_constant, entries[:, j])):
            raise EmlError(f"Input {key!r} is a variable. To make it a constant, pass `inputs`.")
        entries[:, j] = values
    return entries


def _kept_bounds(bounds: str | Bounds, is_same_model: bool) -> str | Bounds:
    if isinstance(bounds, str) or is_same_model:
        return bounds
    if bounds.region:
        raise EmlError(
            "The embedding keeps to the constraints that eml.tighten was given. Call eml.tighten "
            "on the new model, and pass the result as `bounds`."
        )
    return "auto"
