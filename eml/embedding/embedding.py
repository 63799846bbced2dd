"""A model embedded in a host: its outputs, its check, and a warm start."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eml.bounds.interval import Interval
from eml.embedding.check import Report, compare
from eml.embedding.containers import arrange
from eml.embedding.formulation import Formulation, Request
from eml.embedding.inputs import Inputs
from eml.embedding.naming import new_stem
from eml.embedding.placing import Tell, changed_inputs, formulate, require_tolerance
from eml.embedding.progress import showing_steps
from eml.embedding.replacing import revised
from eml.embedding.starting import first_points
from eml.embedding.summary import EmbeddingSummary
from eml.embedding.tighten import Bounds
from eml.embedding.whole import unwritten
from eml.errors import EmlError
from eml.files.outputs import write_file
from eml.hosts.host import Handle, Host, MilpHost, Outcome, Placement
from eml.hosts.tolerances import meet
from eml.hosts.watch import watch_solves
from eml.predictors import Predictor
from eml.predictors.arrays import Floats


class Embedding:
    """What `eml.embed` returns.

    `outputs` are the host's own variables: (k,) for one row of inputs, (n, k) for a batch. CP-SAT
    has only integers, so there `integer_outputs` are the variables, equal to the prediction times
    `scale`, and `outputs` are those divided by `scale`, which CP-SAT takes in an objective.
    """

    def __init__(
        self,
        host: Host,
        request: Request,
        tolerance: float | None,
        whole: bool = False,
        name: str | None = None,
        tell: Tell = str,
    ) -> None:
        self.name, self.is_written, self._was_whole = name, not whole, whole
        self._host, self._tolerance = host, tolerance
        formulation = self._formulate(request, tolerance, tell)
        tell(f"adding {len(formulation.fragment.row_lower):,} rows to {host.name}")
        self._place(request, formulation, kept_outputs=[])
        self._show_outputs()
        self._rank: int = host.embeddings[-1]._rank + 1 if host.embeddings else 0
        host.embeddings.append(self)

    @property
    def predictor(self) -> Predictor:
        return self._request.predictor

    @property
    def _inputs(self) -> Inputs:
        return self._request.inputs

    @property
    def _columns(self) -> list[Handle]:
        return self.placement.columns

    def _formulate(
        self, request: Request, tolerance: float | None, tell: Tell = str
    ) -> Formulation:
        if not self.is_written:
            return unwritten(request)
        formulation = formulate(self._host, request, tolerance, tell)
        if not self._was_whole and formulation.output_scales is not None:
            self._host.require_resolvable(formulation.fragment, formulation.output_scales)
        return formulation

    def _place(
        self, request: Request, formulation: Formulation, kept_outputs: list[Handle]
    ) -> None:
        given, fragment = dict(enumerate(request.inputs.ports)), formulation.fragment
        given.update(zip(formulation.outputs.tolist(), kept_outputs, strict=False))
        if self.name is not None:
            fragment = replace(fragment, name=new_stem(self._host, self.name))
            formulation = replace(formulation, fragment=fragment)
        self.placement = self._host.place(fragment, given)
        self.placement.outputs = formulation.outputs
        self._request, self._formulation = request, formulation
        scale = float(1 / formulation.unit)
        self.scale = float(round(scale)) if scale > 1 else scale
        self.error_bound = float(formulation.error.max())
        self._settle()

    def _settle(self) -> None:
        """Prepare the host for this embedding's solves."""
        host, formulation = self._host, self._formulation
        self._start: Floats | None = None
        self.placement.owner = self
        meet(host, formulation.fragment.needs)
        self.note_bounds()
        watch_solves(host)
        if formulation.fragment.is_nonlinear and isinstance(host, MilpHost):
            host.find_starts_with(first_points)
        if formulation.output_scales is not None:
            host.guard_scales(self.placement, formulation.output_scales)

    @property
    def _outputs(self) -> list[Handle]:
        return [self._columns[column] for column in self._formulation.outputs.tolist()]

    def _show_outputs(self) -> None:
        host, unit = self._host, float(self._formulation.unit)
        variables = host.array(self._outputs, self.output_bounds.lower.shape)
        self.integer_outputs = variables if host.abilities.integer_only else None
        self.outputs = variables if unit == 1 else variables * unit

    def note_bounds(self) -> None:
        """Tell later embeddings the bounds that this one rests on, and its outputs' range."""
        host, formulation, record = self._host, self._formulation, self._host.embeddings
        ends = (end.tolist() for end in self._inputs.bounds)
        for key, lower, upper in zip(map(host.key, self._inputs.ports), *ends, strict=True):
            least, most = record.held.get(key, (lower, upper))
            record.held[key] = max(least, lower), min(most, upper)
        for key in map(host.key, self._outputs):
            record.ranges.pop(key, None)
        if formulation.wide_outputs:
            span = formulation.output_bounds
            span = span.widened(formulation.error).rounded_outward(span.magnitude)
            keys = map(host.key, self._outputs)
            record.ranges.update(zip(keys, zip(*span, strict=True), strict=True))

    def renumber(self) -> None:
        """Follow the placement, after the host has given its variables new handles."""
        ports = self._columns[: len(self._inputs.ports)]
        self._request = replace(self._request, inputs=self._inputs.on(self._host, ports))
        self._show_outputs()
        self.note_bounds()

    def copied_to(self, host: Host, placement: Placement) -> "Embedding":
        """The same embedding in a copy of the host."""
        twin = copy.copy(self)
        twin._host, twin.placement = host, placement
        twin.renumber()
        twin._settle()
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Embedding":
        """What never changes is shared."""
        request, formulation = self._request, self._formulation
        shared = request.predictor, request.trust, request.bounds, formulation
        memo.update((id(part), part) for part in shared if part is not None)
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def replace(
        self,
        model: Any = None,
        inputs: Any = None,
        *,
        constants: Mapping[Any, Any] | None = None,
        tolerance: float | None = None,
        bounds: str | Bounds | None = None,
        trust: Any = None,
        progress: bool | None = None,
    ) -> None:
        """Put another model, or other inputs, behind the same outputs.

        `constants` gives some inputs, by name or position, a new value or one a row. What is not
        given stays as it was. Embeddings that take these outputs follow. A refusal changes nothing.
        """
        require_tolerance(tolerance)
        host, tolerance = self._host, tolerance or self._tolerance
        self._follow()
        with showing_steps(progress) as tell:
            tell("reading the model and its inputs")
            host.update()
            given = {"model": model, "inputs": inputs, "constants": constants}
            request = revised(host, self._request, **given, bounds=bounds, trust=trust)
            active = host.active()
            later = active[active.index(self) :] if self in active else [self]
            outputs = {host.key(output) for each in later for output in each._outputs}
            if not outputs.isdisjoint(map(host.key, request.inputs.ports)):
                raise EmlError(
                    "An input is an output of this embedding or of a later one. Call remove(), and "
                    "embed again."
                )
            formulation = self._formulate(self._on_same_outputs(request), tolerance, tell)
            tell(f"adding {len(formulation.fragment.row_lower):,} rows to {host.name}")
            before = [(each, each._request, each._formulation) for each in later]
            try:
                self._replace(request, formulation)
                refresh_embeddings(host, later[1:])
            except EmlError:
                for each, old_request, old_formulation in before:
                    if each._formulation is not old_formulation:
                        each._replace(old_request, old_formulation)
                refresh_embeddings(host, [])
                raise
        self._tolerance = tolerance

    def _on_same_outputs(self, request: Request) -> Request:
        is_scaled = self._host.abilities.integer_only
        return replace(request, unit=float(self._formulation.unit)) if is_scaled else request

    def is_outgrown(self) -> bool:
        """Whether the inputs have wider bounds, or other parameters, than it was encoded for."""
        return changed_inputs(self._host, self.predictor, self._inputs) is not None

    def _refresh(self) -> None:
        """Encode the model anew, onto the same outputs, if its inputs have outgrown it."""
        host = self._host
        inputs = changed_inputs(host, self.predictor, self._inputs)
        if inputs is None:
            return
        request = replace(self._request, inputs=inputs)
        try:
            formulation = self._formulate(self._on_same_outputs(request), self._tolerance)
        except EmlError as error:
            raise EmlError(
                f"The inputs of {self!r} have wider bounds or other values than when it was "
                f"embedded, and it cannot follow: {error} Or call its remove() and embed again."
            ) from error
        self._replace(request, formulation)

    # Hosts cannot import these three, and need them around the user's own call to a solver.

    @staticmethod
    def _prepare_all(host: Host) -> None:
        refresh_embeddings(host)
        for embedding in host.active():
            embedding.write_out()

    @staticmethod
    def _review(host: Any, *answer: Any) -> Outcome | None:
        from eml.embedding.own_call import reviewed

        return reviewed(host, *answer)

    @staticmethod
    def _refuse_wrong(host: Any, claim: Outcome, seconds: float) -> None:
        from eml.embedding.own_call import refuse_wrong

        refuse_wrong(host, claim, seconds)

    def write_out(self) -> None:
        """Give a model that was embedded whole its default encoding, for any solver to take."""
        if not self.is_written and isinstance(self._host, MilpHost):
            self._follow()
            host, old = self._host, self._inputs
            # An earlier model's outputs may have narrower bounds now.
            inputs = replace(Inputs.read(host, self.predictor, old.entries), single=old.single)
            request = replace(self._request, inputs=inputs)
            self._replace(request, formulate(host, request, self._tolerance))
            self.is_written = True

    def _replace(self, request: Request, formulation: Formulation) -> None:
        host, old, outputs = self._host, self.placement, self._outputs
        host.require_withdrawable()
        present = np.array(host.domains(outputs), float)[:, :2].T
        before = np.array([old.fragment.lower, old.fragment.upper])[:, old.outputs]
        new = formulation.fragment
        after = np.array([new.lower, new.upper])[:, formulation.outputs]
        self._place(request, formulation, kept_outputs=outputs)
        host.withdraw(old)
        ends = np.where(present == before, after, present)  # a bound of the user's own stays
        ends = np.where(ends[0] > ends[1], np.where(present == before, ends[::-1], ends), ends)
        host.redefine(outputs, Interval(*ends), bool(new.integer[formulation.outputs].any()))

    def remove(self) -> None:
        """Take the model out of the host. Its outputs stay as variables, tied to nothing."""
        host, record = self._host, self._host.embeddings
        host.follow()
        if self not in record:
            return
        active, outputs = host.active(), self._outputs
        keys = set(map(host.key, outputs))
        for other in active:
            if not keys.isdisjoint(map(host.key, other._inputs.ports)):
                raise EmlError(f"These outputs are inputs of {other!r}. Remove that one first.")
        if host.is_present(self.placement):
            host.require_withdrawable()
            host.withdraw(self.placement)
            if isinstance(host, MilpHost):
                free = np.full(len(outputs), np.inf)
                host.redefine(outputs, Interval(-free, free), integer=False)
        record.remove(self)
        self.placement.owner = None
        for key in keys:
            record.ranges.pop(key, None)

    def _follow(self) -> None:
        self._host.follow()
        if self not in self._host.embeddings:
            self._host.gather()
        if not (self in self._host.embeddings and self._host.is_present(self.placement)):
            raise EmlError("This embedding was removed from its model. Embed the model again.")

    def _shaped(self, flat: NDArray[Any]) -> NDArray[Any]:
        return flat.ravel() if self._inputs.single else flat.reshape(len(self._inputs.entries), -1)

    @property
    def output_bounds(self) -> Interval:
        return Interval(*map(self._shaped, self._formulation.output_bounds))

    def check(self, solver: Any = None, trust: Any = None) -> Report:
        """Compare the solution with the original model. CP-SAT needs its solver passed in.

        With a trust region or training data, given here or to `embed`, the report also tells how
        far outside the data the solution lies.
        """
        if solver is None:
            self._follow()
        return compare(self._host, self._request, self._formulation, self._outputs, solver, trust)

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
        self._follow()
        self._start = self._formulation.fragment.complete(ports)
        # A host keeps one start, so it gets those of all its embeddings together.
        starts = {
            self._host.key(handle): (handle, value)
            for embedding in (*self._host.active(), self)
            if embedding._start is not None
            for handle, value in zip(embedding._columns, embedding._start, strict=True)
        }
        handles, values = zip(*starts.values(), strict=True)
        self._host.start(handles, np.array(values))

    def summary(self) -> EmbeddingSummary:
        """What was added to the host, and what the bounds removed. It prints as a table."""
        summary = EmbeddingSummary.of(self._host.name, self._request.choice, self._formulation)
        return summary if self.is_written else replace(summary, encoding="whole")

    def write(self, path: str | PathLike[str]) -> None:
        """Write the whole host model, in the format that the file's ending names."""
        self._host.follow_bounds()
        with TemporaryDirectory() as folder:
            draft = Path(folder, Path(path).name)
            self._host.write(str(draft))
            write_file(path, draft.read_bytes())

    def __repr__(self) -> str:
        summary = self.summary()
        name = "" if self.name is None else f" {self.name!r}"
        return (
            f"<Embedding{name} in {summary.host} ({summary.encoding}): "
            f"outputs {self.outputs.shape}, "
            f"{summary.variables} variables, {summary.binaries} binary, {summary.rows} rows>"
        )


def refresh_embeddings(host: Host, among: Sequence[Embedding] | None = None) -> None:
    """Encode anew those whose inputs have changed; oldest first, since outputs feed inputs."""
    host.update()
    host.gather()
    active = host.active()
    for embedding in active if among is None else among:
        embedding._refresh()
    host.embeddings.held.clear()
    for embedding in active:
        embedding.note_bounds()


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
