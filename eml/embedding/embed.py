"""The one verb: put a trained model inside the user's own optimisation model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.embedding.choice import choose
from eml.embedding.containers import read_for
from eml.embedding.embedding import Embedding, refresh_embeddings
from eml.embedding.formulation import Request
from eml.embedding.inputs import Inputs
from eml.embedding.naming import require_new
from eml.embedding.placing import require_tolerance
from eml.embedding.progress import showing_steps
from eml.embedding.tighten import Bounds
from eml.embedding.trust import Trusted
from eml.errors import UnsupportedError
from eml.hosts import host_for
from eml.hosts.host import Host, MilpHost
from eml.predictors import Output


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
    name: str | None = None,
    progress: bool | None = None,
) -> Embedding:
    """Add variables to `host` that equal the model's prediction at `inputs`.

    `host` is a Pyomo block, a `highspy.Highs`, a CP-SAT `CpModel`, a z3 solver, a PySCIPOpt,
    gurobipy or MathOpt model, a PuLP problem, a `pywraplp.Solver`, or a list of CVXPY constraints.
    `inputs` is one row or a batch of rows (a list, array, dict or DataFrame) of variables, linear
    expressions and constants. `tolerance` limits the absolute error where the encoding must
    approximate. `bounds` is a method of `eml.tighten`, or its result. `trust` is a `TrustRegion`,
    or training data to stay within the convex hull of. A refusal leaves `host` as it was. An
    earlier embedding of a variable whose bounds have widened is encoded anew.
    `encoding="whole"` writes no formulation, which saves time if `eml.solve` will solve the model.
    `name` shows in LP and MPS files, and finds the embedding in `eml.embeddings(host)`. `progress`
    is shown on a terminal by default, once the call has taken a second.
    """
    require_tolerance(tolerance)
    target = host_for(host)
    whole = isinstance(encoding, str) and encoding == "whole"
    if whole and not isinstance(target, MilpHost):
        raise UnsupportedError(f'{target.name} cannot keep a model whole. Use encoding="auto".')
    choice = choose(target, "auto" if whole else encoding)
    target.update()
    target.follow()
    if name is not None:
        require_new(target, name)
    with showing_steps(progress) as tell:
        tell("reading the model and its inputs")
        predictor = read_for(target, model, inputs)
        given = Inputs.read(target, predictor, inputs)
        if _outgrow_an_embedding(target, given):
            refresh_embeddings(target)
            given = replace(Inputs.read(target, predictor, given.entries), single=given.single)
        request = Request(
            predictor=predictor,
            output=output,
            inputs=given.frozen(target),
            choice=choice.suited_to(predictor, given.most_free),
            bounds=bounds,
            trust=None if trust is None else Trusted(trust, predictor),
        )
        return Embedding(target, request, tolerance, whole, name, tell)


def _outgrow_an_embedding(host: Host, inputs: Inputs) -> bool:
    """Whether an earlier embedding holds one of these variables to narrower bounds."""
    held = host.embeddings.held
    ends = [held.get(host.key(port), (-np.inf, np.inf)) for port in inputs.ports]
    lower, upper = np.reshape(ends, (-1, 2)).T
    return bool(((inputs.bounds.lower < lower) | (inputs.bounds.upper > upper)).any())
