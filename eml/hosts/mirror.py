"""A private copy in HiGHS of a model that lives in any MILP host."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import highspy
import numpy as np
from scipy import sparse

from eml.errors import EmlError
from eml.hosts.highs import HighsHost
from eml.hosts.host import Handle, Limits, Outcome, Placement
from eml.hosts.model import HostModel
from eml.hosts.tolerances import meet
from eml.predictors.arrays import Floats


def joined(
    model: HostModel, placements: Sequence[Placement], key: Callable[[Handle], Hashable]
) -> HostModel:
    """The model with the fragments' inner columns and plain rows after its own."""
    handles = list(model.handles)
    position = {key(handle): j for j, handle in enumerate(handles)}
    lower, upper, integer = [model.lower], [model.upper], [model.integer]
    fragments, indices = [placement.fragment for placement in placements], []
    for placement, fragment in zip(placements, fragments, strict=True):
        index = np.array([position.setdefault(key(h), len(position)) for h in placement.columns])
        new = np.flatnonzero(index >= len(handles))
        handles += [placement.columns[j] for j in new.tolist()]
        lower.append(fragment.lower[new])
        upper.append(fragment.upper[new])
        integer.append(fragment.integer[new])
        indices.append(index[fragment.matrix.indices])
    matrices = [model.matrix, *(fragment.matrix for fragment in fragments)]
    counts = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])
    entries = np.concatenate([matrix.data for matrix in matrices])
    parts = entries, np.concatenate([model.matrix.indices, *indices]), np.cumsum(counts)
    return replace(
        model,
        handles=handles,
        lower=np.concatenate(lower),
        upper=np.concatenate(upper),
        integer=np.concatenate(integer),
        matrix=sparse.csr_array(parts, shape=(len(counts) - 1, len(handles))),
        row_lower=np.concatenate([model.row_lower, *(part.row_lower for part in fragments)]),
        row_upper=np.concatenate([model.row_upper, *(part.row_upper for part in fragments)]),
        cost=np.pad(model.cost, (0, len(handles) - len(model.cost))),
    )


def mirror(model: HostModel, placements: Sequence[Placement]) -> HighsHost:
    """Column j of the copy is the model's handle j. Its options suit the placed fragments."""
    highs, matrix, count = highspy.Highs(), model.matrix, len(model.handles)
    highs.silent()
    columns = np.arange(count, dtype=np.int32)
    rows = len(model.row_lower), model.row_lower, model.row_upper
    statuses = (
        highs.addVars(count, model.lower, model.upper),
        highs.addRows(*rows, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data),
        highs.changeColsCost(count, columns, model.cost),
    )
    if highspy.HighsStatus.kError in statuses:
        largest = np.abs(matrix.data).max(initial=0)
        raise EmlError(
            f"HiGHS refuses the model's numbers; its largest coefficient is {largest:g}. "
            "Keep coefficients, such as a big-M, finite and below 1e15."
        )
    if model.integer.any():
        highs.changeColsIntegrality(count, columns, model.integer.astype(np.uint8))
    highs.changeObjectiveOffset(model.offset)
    if model.maximising:
        highs.setMaximize()
    copy = HighsHost(highs)
    for needs in {placement.fragment.needs for placement in placements}:
        meet(copy, needs)
    return copy


def solve_mirror(
    model: HostModel, placements: Sequence[Placement], limits: Limits, start: Floats
) -> tuple[Outcome, Floats | None]:
    """The outcome on a copy, and its point if it found one. `start` is NaN where it is unknown."""
    copy = mirror(model, placements)
    if model.integer.any() and len(known := np.flatnonzero(np.isfinite(start))):
        copy.start(known.tolist(), np.clip(start, model.lower, model.upper)[known])
    outcome = copy.solve(limits)
    return outcome, copy.values(range(len(model.handles)), None) if outcome.found else None
