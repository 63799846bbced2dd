"""Embeddings as the models themselves: for `encoding="whole"`, and for eml's own solver."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.embedding.domain import Domain
from eml.embedding.formulation import Formulation, Request
from eml.embedding.tighten import Bounds
from eml.encoders.forms import Forms
from eml.encoders.fragment import Abilities, Builder
from eml.encoders.lowering import lower
from eml.errors import EmlError, UnsupportedError
from eml.hosts.host import Host, Placement
from eml.hosts.model import HostModel
from eml.predictors import evaluate
from eml.predictors.arrays import Floats, Ints
from eml.solver.program import CONSTANT, ModelProgram, ModelRows, reach_of

_PLAIN_MILP = Abilities(tolerance=1e-6)
_OUT_OF_REACH = 1e-4  # past any solver's tolerance, yet small enough to be waived for a solution


class Whole(NamedTuple):
    """A model on the ports and on the further columns of `builder`, whose rows keep its inputs."""

    builder: Builder
    rows: ModelRows


def kept_whole(request: Request) -> Whole | None:
    """None if a variable feeds preprocessing that eml can only run."""
    inputs, predictor = request.inputs, request.predictor
    builder = Builder(_PLAIN_MILP, inputs.bounds, inputs.integer, predictor.precision)
    domain = Domain.of(builder, predictor, inputs, request.trust)
    if domain.needs_prelude.any():
        return None
    if isinstance(request.bounds, Bounds) and request.bounds.region:
        request.bounds.region.impose(builder, domain.forms)
    lower(builder)
    forms, shape = domain.forms, domain.integer.shape
    variable, coefficient = np.full(len(forms), CONSTANT), np.zeros(len(forms))
    variable[forms.row], coefficient[forms.row] = forms.column, forms.coefficient
    stages = predictor.whole_stages_for(request.output)
    count = stages[-1].n_outputs if stages else domain.width
    rows = ModelRows(
        stages=stages,
        variable=variable.reshape(shape),
        coefficient=coefficient.reshape(shape),
        constant=forms.offset.reshape(shape),
        outputs=np.arange(shape[0] * count).reshape(-1, count),
        precision=predictor.precision,
        samples=request.trust.samples(domain.width) if request.trust else None,
    )
    return Whole(builder, rows)


def unwritten(request: Request) -> Formulation:
    """Only the outputs, and a row that cannot hold: a solver must not take them for free."""
    if (whole := kept_whole(request)) is None:
        raise UnsupportedError(
            'A variable feeds preprocessing that eml can only run. Use encoding="auto".'
        )
    rows, inputs = whole.rows, request.inputs
    bounds = Interval(whole.builder.lower, whole.builder.upper)
    inside = np.clip(0.0, *bounds)
    with np.errstate(all="ignore"):
        is_missing = np.isnan(rows.constant) & np.isnan(rows.predict(rows.inputs_at(inside))).any(
            axis=1, keepdims=True
        )
    if is_missing.any():
        name = request.predictor.feature_names[is_missing.any(axis=0).argmax()]
        raise EmlError(f"Input {name!r} is missing, which this model cannot take. Fill it in.")
    builder = Builder(_PLAIN_MILP, inputs.bounds, inputs.integer, request.predictor.precision)
    free, domain = np.full(rows.outputs.size, np.inf), whole.builder.finish()

    def predictions(at: Floats) -> Floats:
        x = rows.inputs_at(domain.complete(at[: domain.n_ports]))
        return evaluate(rows.stages, x).ravel()

    outputs = builder.columns("output", Interval(-free, free), predictions)
    never = builder.columns("needs_eml_solve", Interval.up_to([0.0]), lambda _: 0.0, integer=True)
    builder.rows("needs_eml_solve", Forms.of(never), lower=_OUT_OF_REACH)
    reach = reach_of(rows, bounds).flat()
    return Formulation(
        fragment=builder.finish(),
        outputs=outputs,
        unit=1.0,
        error=np.zeros(len(outputs)),
        output_bounds=Interval(np.fmax(reach.lower, -free), np.fmin(reach.upper, free)),
        tabulated=np.zeros(len(rows.outputs), bool),
        stages=request.predictor.stages_for(request.output),
        spans=[],
        meshed=False,
        wide_outputs=True,
    )


def model_program(
    host: Host, model: HostModel, embedded: Sequence[tuple[Request, Placement]]
) -> ModelProgram | None:
    """The user's model, as one to maximise. Its first variables and rows are those of `model`."""
    position = {host.key(handle): j for j, handle in enumerate(model.handles)}
    lower, upper, integer = [model.lower.copy()], [model.upper.copy()], [model.integer]
    entries = [model.matrix.tocoo()]
    rows, columns, limits = [entries[0].row], [entries[0].col], [(model.row_lower, model.row_upper)]
    n_columns, n_rows, models = len(model.handles), len(model.row_lower), []
    for request, placement in embedded:
        if (whole := kept_whole(request)) is None:
            return None
        visible = np.array([position[host.key(handle)] for handle in placement.visible], np.int64)
        fragment, n_ports = whole.builder.finish(), placement.fragment.n_ports
        ports, outputs = np.split(visible, [n_ports])
        _free(lower[0], placement.fragment.lower[placement.outputs], outputs, -np.inf)
        _free(upper[0], placement.fragment.upper[placement.outputs], outputs, np.inf)
        added = n_columns + np.arange(len(fragment.lower) - n_ports)
        index = np.concatenate([ports, added, [CONSTANT]])
        lower.append(fragment.lower[n_ports:])
        upper.append(fragment.upper[n_ports:])
        integer.append(fragment.integer[n_ports:])
        entries.append(fragment.matrix.tocoo())
        rows.append(n_rows + entries[-1].row)
        columns.append(index[entries[-1].col])
        limits.append((fragment.row_lower, fragment.row_upper))
        n_columns, n_rows = n_columns + len(added), n_rows + len(fragment.row_lower)
        own = whole.rows
        models.append(replace(own, variable=index[own.variable], outputs=outputs[own.outputs]))
    terms = np.concatenate([part.data for part in entries])
    matrix = sparse.csr_array(
        (terms, (np.concatenate(rows), np.concatenate(columns))), shape=(n_rows, n_columns)
    )
    matrix.eliminate_zeros()
    row_lower, row_upper = map(np.concatenate, zip(*limits, strict=True))
    sign = 1.0 if model.maximising else -1.0
    return ModelProgram(
        lower=np.concatenate(lower),
        upper=np.concatenate(upper),
        integer=np.concatenate(integer),
        matrix=matrix,
        row_lower=row_lower,
        row_upper=row_upper,
        gains=np.pad(sign * model.cost, (0, n_columns - len(model.cost))),
        offset=sign * model.offset,
        models=tuple(models),
    )


def _free(ends: Floats, own: Floats, outputs: Ints, infinity: float) -> None:
    """Drop the bounds that the encoding gave its outputs, and keep those that the user set."""
    ends[outputs] = np.where(ends[outputs] == own, infinity, ends[outputs])
