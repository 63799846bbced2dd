"""Formulate a request, and tell whether a formulation still fits the host's variables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eml.embedding.formulation import Formulation, Formulator, Request
from eml.embedding.inputs import Inputs
from eml.encoders.fragment import UnboundedError
from eml.errors import EmlError
from eml.hosts.host import Host
from eml.predictors import Predictor

Tell = Callable[[str], object]  # hears of each step as it begins


def formulate(
    host: Host, request: Request, tolerance: float | None, tell: Tell = str
) -> Formulation:
    try:
        tell(f"bounding the model on {len(request.inputs.entries):,} rows of inputs")
        formulator = Formulator(request)
        tell("encoding the model")
        return formulator.formulate(tolerance)
    except UnboundedError as error:
        raise _naming_unbounded(host, request.predictor, request.inputs, error) from None


def require_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 < tolerance < np.inf:
        raise EmlError(f"`tolerance` must be a positive number, not {tolerance!r}.")


def changed_inputs(host: Host, predictor: Predictor, old: Inputs) -> Inputs | None:
    """The inputs as they are now, if a bound is wider or a parameter has changed since."""
    if _covers(host, old, Inputs.of(host, predictor, old.entries, old.single)):
        return None
    new = replace(Inputs.read(host, predictor, old.entries), single=old.single)  # rows bound too
    return None if _covers(host, old, new) else new


def _covers(host: Host, old: Inputs, new: Inputs) -> bool:
    if list(map(host.key, old.ports)) != list(map(host.key, new.ports)):
        return False
    same = all(
        np.array_equal(getattr(old.forms, part), getattr(new.forms, part))
        for part in ("row", "column", "coefficient", "offset")
    )
    inside = (new.bounds.lower >= old.bounds.lower) & (new.bounds.upper <= old.bounds.upper)
    return same and bool((inside & (new.integer >= old.integer)).all())


def _naming_unbounded(
    host: Host, predictor: Predictor, inputs: Inputs, error: UnboundedError
) -> EmlError:
    terms = np.flatnonzero(np.isinf(inputs.bounds.width)[inputs.forms.column])
    if not len(terms):
        return EmlError(f"The model overflows within these bounds, and {error}. Narrow them.")
    named = {
        predictor.feature_names[inputs.forms.row[term] % predictor.n_inputs]: term
        for term in terms[::-1]
    }
    listed = ", ".join(
        f"{name!r} (variable {host.label(inputs.ports[inputs.forms.column[term]])})"
        for name, term in list(named.items())[::-1][:5]
    )
    return EmlError(
        f"Input {listed} has no finite bound, and {error}. "
        "Set a lower and an upper bound on the variable itself."
    )
