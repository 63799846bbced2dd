"""Compare what a solver claims with what the original model predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eml.bounds.sizes import term_sizes
from eml.embedding.derived import source_output
from eml.embedding.formulation import Formulation, Request
from eml.embedding.inputs import Inputs
from eml.embedding.trust import Trusted
from eml.hosts.host import Handle, Host
from eml.predictors import Predictor
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table

_SOLVER_NOISE = 3e-6  # of an output's scale: three times the usual feasibility tolerance


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The solver's claim beside the original model's prediction at the solver's inputs."""

    ok: bool
    error: float  # the largest absolute difference
    inputs: Table
    claimed: Floats
    predicted: Floats
    distance: float | None = None  # from the data, as a share of its range; 0 inside

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "agrees with" if self.ok else "DIFFERS from"
        place = (
            "" if self.distance is None else f"; {self.distance:.1%} of its range outside the data"
        )
        return f"<Report: the solution {verdict} the model; largest error {self.error:.3g}{place}>"


def compare(
    host: Host,
    request: Request,
    formulation: Formulation,
    outputs: Sequence[Handle],
    solver: Any = None,
    trust: Any = None,
) -> Report:
    """Check the host's present solution. `outputs` are the handles of the output columns."""
    predictor = request.predictor
    # Read the expressions again: a parameter in them may have changed since.
    inputs = Inputs.of(host, predictor, request.inputs.entries, request.inputs.single)
    claimed = host.values(outputs, solver) * formulation.unit
    ports = host.values(inputs.ports, solver)
    ports = np.where(inputs.integer, np.round(ports), ports)
    table = inputs.table(predictor, inputs.forms.at(ports))
    predicted = np.ravel(source_output(predictor, table, request.output))
    x = predictor.encode(table)
    errors = np.abs(claimed - predicted)
    allowed = formulation.error + _noise(predictor, formulation, x, predicted)
    trusted = request.trust if trust is None else Trusted(trust, predictor)
    shape = (-1,) if inputs.single else (len(table), -1)
    return Report(
        ok=bool((errors <= allowed).all()),
        error=float(errors.max()),
        inputs=table[0] if inputs.single else table,
        claimed=claimed.reshape(shape),
        predicted=predicted.reshape(shape),
        distance=trusted.distance(x) if trusted else None,
    )


def _noise(predictor: Predictor, formulation: Formulation, x: Floats, predicted: Floats) -> Floats:
    """What the solver's tolerances and the source's rounding explain, at these inputs.

    An output's scale is the width of its bounds, but no more than its terms at the point suggest,
    so that loose bounds excuse nothing.
    """
    scale = np.fmin(formulation.output_bounds.width, 4 * term_sizes(formulation.stages, x).ravel())
    size = np.abs(predicted)
    stored = 1e-7 * np.minimum(size, 1) + 1e-9 * size + 1e-12  # solvers hold a number no better
    return _SOLVER_NOISE * scale + stored + 32 * predictor.precision * (size + scale)
