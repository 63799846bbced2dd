"""The one verb: put a trained model inside the user's own optimisation model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eml.embedding.choice import choose
from eml.embedding.containers import read_for
from eml.embedding.embedding import Embedding
from eml.embedding.formulation import Formulator, Request
from eml.embedding.inputs import Inputs
from eml.embedding.tighten import Bounds
from eml.embedding.trust import Trusted
from eml.encoders.fragment import UnboundedError
from eml.errors import EmlError
from eml.hosts import host_for
from eml.hosts.host import Host
from eml.predictors import Output, Predictor


def embed(
    host: Any,
    model: Any,
    inputs: Any,
    output: Output = "value",
    encoding: str | Sequence[str] = "auto",
    *,
    tolerance: float | None = None,
    bounds: str | Bounds = "auto",
    trust: Any = None,
) -> Embedding:
    """Add variables to `host` that equal the model's prediction at `inputs`.

    `host` is a Pyomo block, a `highspy.Highs`, a CP-SAT `CpModel`, a z3 solver, or a PySCIPOpt or
    gurobipy model. `inputs` is one row or a batch of rows (a list, array, dict or DataFrame) of
    variables, linear expressions and constants. `tolerance` limits the absolute error where the
    encoding must approximate. `bounds` is a method of `eml.tighten`, or its result. `trust` is a
    `TrustRegion`, or training data to stay within the convex hull of. A refusal leaves `host` as
    it was.
    """
    if tolerance is not None and not 0 < tolerance < np.inf:
        raise EmlError(f"`tolerance` must be a positive number, not {tolerance!r}.")
    target = host_for(host)
    predictor = read_for(target, model, inputs)
    choice = choose(target, encoding)
    given = Inputs.read(target, predictor, inputs)
    trusted = None if trust is None else Trusted(trust, predictor)
    request = Request(predictor, output, given, choice, bounds, trusted)
    try:
        formulation = Formulator(request).formulate(tolerance)
    except UnboundedError as error:
        raise _naming_unbounded(target, predictor, given, error) from None
    placement = target.place(formulation.fragment, dict(enumerate(given.ports)))
    placement.outputs, columns = formulation.outputs, placement.columns
    embedding, record = Embedding(target, request, formulation, placement), target.embeddings
    record.append(embedding)
    if formulation.wide_outputs:  # for a later model that takes these outputs as inputs
        keys = (target.key(columns[column]) for column in formulation.outputs)
        span = formulation.output_bounds
        ends = span.widened(formulation.error).rounded_outward(span.magnitude)
        record.ranges.update(zip(keys, zip(*ends, strict=True), strict=True))
    return embedding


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
