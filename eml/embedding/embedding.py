"""A model embedded in a host: its outputs, its check, and a warm start."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from eml.bounds.interval import Interval
from eml.embedding.containers import arrange
from eml.embedding.derived import source_output
from eml.embedding.formulation import Formulation, Request
from eml.embedding.inputs import Inputs
from eml.embedding.summary import Summary
from eml.embedding.trust import Trusted
from eml.errors import EmlError
from eml.files.outputs import write_file
from eml.hosts.host import Handle, Host, Placement
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.predictor import Table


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


class Switches(NamedTuple):
    columns: Ints  # in the embedding's own fragment
    handles: list[Handle]


class Embedding:
    """What `eml.embed` returns.

    `outputs` are the host's own variables: (k,) for one row of inputs, (n, k) for a batch. CP-SAT
    has only integers, so there `integer_outputs` are the variables, equal to the prediction times
    `scale`, and `outputs` are those divided by `scale`, which CP-SAT takes in an objective.
    """

    def __init__(
        self, host: Host, request: Request, formulation: Formulation, placement: Placement
    ) -> None:
        self.predictor = request.predictor
        self._host, self._request, self._inputs = host, request, request.inputs
        self.placement, columns = placement, placement.columns
        self._formulation, self._columns = formulation, columns
        self._start: Floats | None = None
        self.scale = float(1 / formulation.unit)
        self.error_bound = float(formulation.error.max())
        self._outputs = [columns[column] for column in formulation.outputs]
        variables = [host.variable(handle) for handle in self._outputs]
        self.integer_outputs = self._objects(variables) if host.abilities.integer_only else None
        unit = float(formulation.unit)
        self.outputs = self._objects(variables if unit == 1 else [v * unit for v in variables])

    def _shaped(self, flat: NDArray[Any]) -> NDArray[Any]:
        return flat.ravel() if self._inputs.single else flat.reshape(len(self._inputs.entries), -1)

    def _objects(self, items: list[Any]) -> NDArray[np.object_]:
        return self._shaped(np.fromiter(items, object, len(items)))

    @property
    def output_bounds(self) -> Interval:
        return Interval(*map(self._shaped, self._formulation.output_bounds))

    def check(self, solver: Any = None, trust: Any = None) -> Report:
        """Compare the solution with the original model. CP-SAT needs its solver passed in.

        With a trust region or training data, given here or to `embed`, the report also tells how
        far outside the data the solution lies.
        """
        host, predictor, formulation = self._host, self.predictor, self._formulation
        # Read the expressions again: a parameter in them may have changed since.
        inputs = Inputs.of(host, predictor, self._inputs.entries, self._inputs.single)
        claimed = host.values(self._outputs, solver) / self.scale
        ports = host.values(inputs.ports, solver)
        ports = np.where(inputs.integer, np.round(ports), ports)
        table = inputs.table(predictor, inputs.forms.at(ports))
        predicted = np.ravel(source_output(predictor, table, self._request.output))

        width = np.nan_to_num(formulation.output_bounds.width, posinf=0.0)
        size = np.abs(predicted)
        noise = 3e-6 * width + 1e-7 * size + 32 * predictor.precision * (size + width) + 1e-12
        errors = np.abs(claimed - predicted)
        ok = bool((errors <= formulation.error + noise).all())
        rows = table[0] if inputs.single else table
        trusted = self._request.trust if trust is None else Trusted(trust, predictor)
        distance = trusted.distance(predictor.encode(table)) if trusted else None
        claimed, predicted = self._shaped(claimed), self._shaped(predicted)
        return Report(ok, float(errors.max()), rows, claimed, predicted, distance)

    def warm_start(self, inputs: Any) -> None:
        """Give the solver a start: input values, shaped like the inputs, fix every variable."""
        given, predictor = self._inputs, self.predictor
        entries, _ = arrange(self._host, predictor, inputs)
        if entries.shape != given.entries.shape:
            raise EmlError(
                f"The start needs {len(given.entries)} rows of inputs, not {len(entries)}."
            )
        codes = np.zeros(entries.shape)
        for j in np.flatnonzero(given.symbolic.any(axis=0)):
            rows = given.symbolic[:, j]
            codes[rows, j] = predictor.features[j].encode(entries[rows, j])
        self.start_from_variables(_solve_for_ports(given, codes.ravel()))

    def start_from_variables(self, ports: Floats) -> None:
        """Start from values of the variables that stand in the inputs, in order of appearance."""
        self._start = self._formulation.fragment.complete(ports)
        # A host keeps one start, so it gets those of all its embeddings together.
        starts = {
            self._host.key(handle): (handle, value)
            for embedding in (*self._host.embeddings, self)
            if embedding._start is not None
            for handle, value in zip(embedding._columns, embedding._start, strict=True)
        }
        handles, values = zip(*starts.values(), strict=True)
        self._host.start(handles, np.array(values))

    def switches(self) -> list[Switches]:
        """The free binaries of each row of inputs. Fixing them leaves that row's model linear."""
        from scipy.sparse.csgraph import connected_components

        fragment = self._formulation.fragment
        own = abs(fragment.matrix[:, fragment.n_ports :])
        _, part = connected_components(sparse.block_array([[None, own.T], [own, None]]))
        free = (fragment.binary & (fragment.lower < fragment.upper))[fragment.n_ports :]
        part, columns = part[: len(free)][free], fragment.n_ports + np.flatnonzero(free)
        groups = np.split(columns[np.argsort(part, kind="stable")], np.cumsum(np.bincount(part)))
        return [Switches(g, [self._columns[j] for j in g]) for g in groups if len(g)]

    def completion(self) -> Floats:
        """Every column's right value at the inputs of the host's present solution."""
        ports = self._host.values(self._inputs.ports, None)
        ports = np.where(self._inputs.integer, np.round(ports), ports)
        return self._formulation.fragment.complete(np.clip(ports, *self._inputs.bounds))

    def on_edge(self) -> Bools:
        """The binary columns that could as well flip at the present inputs, as at a ReLU's kink."""
        fragment, values = self._formulation.fragment, self.completion()
        terms = fragment.matrix.tocoo()
        flipped = (fragment.matrix @ values)[terms.row] + terms.data * (1 - 2 * values[terms.col])
        miss = np.maximum(
            fragment.row_lower[terms.row] - flipped, flipped - fragment.row_upper[terms.row]
        )
        return fragment.binary & (np.bincount(terms.col, miss > 1e-6, len(values)) == 0)

    def summary(self) -> Summary:
        """What was added to the host, and what the bounds removed. It prints as a table."""
        return Summary.of(self._host.name, self._request.choice, self._formulation)

    def write(self, path: str | PathLike[str]) -> None:
        """Write the whole host model, in the format that the file's ending names."""
        with TemporaryDirectory() as folder:
            draft = Path(folder, Path(path).name)
            self._host.write(str(draft))
            write_file(path, draft.read_bytes())

    def __repr__(self) -> str:
        summary = self.summary()
        return (
            f"<Embedding in {summary.host} ({summary.encoding}): outputs {self.outputs.shape}, "
            f"{summary.variables} variables, {summary.binaries} binary, {summary.rows} rows>"
        )


def _solve_for_ports(inputs: Inputs, codes: Floats) -> Floats:
    """Values of the user's variables at which the inputs take the given values."""
    forms, bounds = inputs.forms, inputs.bounds
    ports = np.clip(0.0, *bounds)
    alone = forms.term_counts()[forms.row] == 1
    ports[forms.column[alone]] = (codes - forms.offset)[forms.row[alone]] / forms.coefficient[alone]
    if not alone.all():
        from scipy.sparse.linalg import lsqr

        matrix = forms.matrix(len(ports))
        ports += lsqr(matrix, codes - forms.at(ports), atol=1e-14, btol=1e-14)[0]
    ports = np.where(inputs.integer, np.round(ports), ports)
    slack = 1e-6 * np.nan_to_num(bounds.width, posinf=1.0)
    ports = np.where(
        np.abs(ports - np.clip(ports, *bounds)) <= slack, np.clip(ports, *bounds), np.nan
    )
    if not np.allclose(forms.at(ports), codes, rtol=1e-6, atol=1e-6 * np.abs(codes).max()):
        raise EmlError(
            "The start lies outside the variables' bounds, or does not settle their values. "
            "Give values that the variables can take, or use start_from_variables."
        )
    return ports
