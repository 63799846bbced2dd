"""Pyomo. Each fragment becomes a block, `eml_0`, `eml_1`, …, or `eml_` and its name."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.expr import (
    identify_variables,
)
from pyomo.gdp import Disjunct
from pyomo.opt import guess_format
from pyomo.repn import generate_standard_repn

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies, Inlined, Layer, Nonlinear
from eml.errors import EmlError
from eml.hosts.host import (
    Domain,
    Embedded,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    Placement,
)
from eml.hosts.model import HostModel
from eml.hosts.pyomo_block import fill
from eml.hosts.pyomo_guard import guard
from eml.hosts.pyomo_reading import Parsed, PyomoReader, domain_of
from eml.predictors.arrays import Floats

_HELD = 1e-5  # the most by which a solver lets a row be missed


class _NotCopied(Embedded):
    """A clone or a pickle starts with none, and then gathers those that its blocks carry."""

    def __init__(self) -> None:
        super().__init__()
        self.is_stale = True

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _NotCopied, ()


class PyomoHost(MilpHost):
    name = "Pyomo"
    # Any solver may follow, so these are the loosest defaults among the usual ones.
    abilities = Abilities(
        frozenset({Implies, Layer, Nonlinear, Inlined}),
        tolerance=1e-5,
        raw_integers=True,
        bound_tolerance=1e-6,
    )

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._parsed: Parsed = {}  # at the last `read`, for the solves that follow it

    def unpack(self, container: Any) -> Any:
        indexed = isinstance(container, IndexedComponent) and container.is_indexed()
        return dict(container.items()) if indexed else container

    def linear(self, expression: Any) -> Linear | None:
        if not hasattr(expression, "is_numeric_type") or not expression.is_numeric_type():
            return None
        if expression.is_variable_type():
            return Linear([expression], [1.0], 0.0)
        # A fixed variable stays a term, so that the embedding can hold it to its value.
        fixed = [variable for variable in identify_variables(expression) if variable.fixed]
        for variable in fixed:
            variable.unfix()
        try:
            terms = generate_standard_repn(expression, quadratic=False)
        finally:
            for variable in fixed:
                variable.fixed = True
        if not terms.is_linear():
            terms = generate_standard_repn(expression, quadratic=False)
        if not terms.is_linear():
            return None
        return Linear(list(terms.linear_vars), list(terms.linear_coefs), terms.constant)

    def key(self, handle: Any) -> Hashable:
        return id(handle)

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        domains = []
        for variable in handles:
            if variable.model() is not self.model.model():
                raise self.foreign()
            lower, upper, _ = domain_of(variable)
            domains.append((lower, upper, variable.is_integer()))
        return domains

    def new_block(self, stem: str) -> Any:
        numbered = (f"{stem or 'eml'}_{number}" for number in self.embeddings.serial)
        names = chain([stem] if stem else [], numbered)
        block = pyo.Block(concrete=True)
        self.model.add_component(next(n for n in names if not hasattr(self.model, n)), block)
        return block

    def place(self, fragment: Fragment, given: Mapping[int, Any]) -> Placement:
        with PauseGC():
            block = self.new_block(fragment.name)
            columns = fill(block, fragment, given)
        block._eml_parts = _active_names(block)
        block._eml_placement = placement = Placement(fragment, columns, block)
        return placement

    def follow(self) -> None:
        if self.embeddings.is_stale:
            self.gather()

    def gather(self) -> None:
        """A block carries its embedding through a clone, a pickle, or a move to another model."""
        record, whole = self.embeddings, self.model.model()
        blocks = whole.block_data_objects(descend_into=(pyo.Block, Disjunct))
        carried = (getattr(block, "_eml_placement", None) for block in blocks)
        known, record.is_stale = set(map(id, record)), False
        new = [p.owner for p in carried if p and p.owner and id(p.owner) not in known]
        for embedding in new:
            embedding._host = PyomoHost(embedding.placement.rows.parent_block())
            embedding.note_bounds()
        record[:] = sorted([*record, *new], key=lambda embedding: embedding._rank)

    def contains(self, placement: Placement) -> bool:
        return any(block is self.model for block in _enclosing(placement.rows))

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "_parsed": {}}

    def guard_scales(self, placement: Placement, scales: Floats) -> None:
        guard(self.model.model(), placement, scales)

    def withdraw(self, placement: Placement) -> None:
        block = placement.rows
        block._eml_placement = None
        kept = {id(variable.parent_component()) for variable in placement.visible}
        for component in list(block.component_objects(descend_into=False)):
            if id(component) not in kept:
                block.del_component(component)
        if not block.component_map():
            block.parent_block().del_component(block)

    @cached_property
    def scope(self) -> Any:
        """The whole model, unless a block was given whose objective is one of several."""
        whole = self.model.model()
        if whole is self.model or len(_objectives(whole)) < 2:
            return whole
        return self.model if len(_objectives(self.model)) == 1 else whole

    def is_present(self, placement: Placement) -> bool:
        return placement.rows.model() is not None

    def is_active(self, placement: Placement) -> bool:
        for block in _enclosing(placement.rows):
            if block is self.scope:
                return True
            # Transforming a disjunct deactivates it, but its rows live on elsewhere.
            if not block.active and getattr(block, "transformation_block", None) is None:
                return False
        return False

    def binds(self, placement: Placement) -> bool:
        disjuncts = (block for block in _enclosing(placement.rows) if block.ctype is Disjunct)
        return all((block.binary_indicator_var.value or 0) > 0.5 for block in disjuncts)

    def read(self, budget: Budget | None = None) -> HostModel:
        placements = [embedding.placement for embedding in self.active()]
        self._parsed = {}
        reader, ours = (
            PyomoReader(budget, self._parsed),
            {id(placement.rows) for placement in placements},
        )
        for placement in placements:
            reader.columns(placement.visible)
        n_visible = len(reader.variables)
        reader.walk(self.scope, skipped=ours)
        if any(block.ctype is Disjunct for p in placements for block in _enclosing(p.rows)):
            reader.unread["Disjunct"] = None
        if any(p.rows._eml_parts != _active_names(p.rows) for p in placements):
            reader.unread["changes to an embedding's block"] = None
        model = reader.finish()
        inner = [id(variable.parent_block()) in ours for variable in model.handles[n_visible:]]
        return model.without(np.array([False] * n_visible + inner, bool))

    def _adopt(self, handles: Sequence[Any], values: Floats) -> bool:
        self.start(handles, values)
        return True

    def values(self, handles: Sequence[Any], solver: Any) -> Floats:
        values = np.array([variable.value for variable in handles], float)
        if len(values) and np.isnan(values).all():
            raise self.unsolved()
        return np.nan_to_num(values)  # a variable in no row gets no value, and any will do

    def start(self, handles: Sequence[Any], values: Floats) -> None:
        for variable, value in zip(handles, values.tolist(), strict=True):
            if variable.is_variable_type() and not variable.fixed:
                variable.set_value(value, skip_validation=True)
        if omlt := sys.modules.get("eml.hosts.omlt"):
            omlt.complete_start(self.model.model())

    @property
    def maximising(self) -> bool:
        return any(objective.sense == pyo.maximize for objective in _objectives(self.scope))

    def all_variables(self) -> Sequence[Any]:
        variables = self.model.model().component_data_objects(pyo.Var)
        return [variable for variable in variables if variable.value is not None]

    def redefine(self, handles: Sequence[Any], span: Interval, integer: bool) -> None:
        for variable, lower, upper in zip(handles, *(end.tolist() for end in span), strict=True):
            whole = pyo.Binary if lower >= 0 and upper <= 1 else pyo.Integers
            variable.domain = whole if integer else pyo.Reals
            variable.bounds = (None, None) if variable.fixed else (lower, upper)

    @property
    def _is_nonlinear(self) -> bool:
        return any(each.placement.fragment.is_nonlinear for each in self.active())

    def solve(self, limits: Limits) -> Outcome:
        """With HiGHS, which comes with eml."""
        from eml.hosts.pyomo_solving import solve_on_highs

        if self._is_nonlinear and not self.read().unread:
            return Outcome("unknown")  # so the answer of eml's own search stands
        with PauseGC():
            return solve_on_highs(
                self.scope, [each.placement for each in self.active()], limits, dict(self._parsed)
            )

    def refuse_solver(self, solver: Any) -> None:
        if any("ipopt" in kind.__name__.lower() for kind in type(solver).__mro__) and any(
            each.columns[j].is_integer() and not each.columns[j].fixed
            for each in self.placements
            for j in each.inner_columns[each.fragment.integer[each.inner_columns]].tolist()
        ):
            raise EmlError(
                "Ipopt would ignore this embedding's binaries. Embed a smooth network with "
                'encoding="full-space" and ReLUs with "omlt-complementarity", or use a MILP solver.'
            )

    def last_claim(self) -> Outcome | None:
        """Some solvers load a point that they know to be infeasible."""
        for placement in self.placements:
            if any(placement.columns[j].stale for j in placement.outputs.tolist()):
                return None
            if placement.fragment.violation(self.values(placement.columns, None)) > _HELD:
                return None
        return Outcome("feasible")

    def write(self, path: str) -> None:
        if guess_format(path) is None:
            raise EmlError("Pyomo does not know this format. Name the file .mps, .lp or .nl.")
        if self._is_nonlinear and path.endswith((".lp", ".mps")):
            raise EmlError("This model has nonlinear constraints. Name the file .nl.")
        self.model.model().write(path, io_options={"symbolic_solver_labels": True})

    @property
    def embeddings(self) -> Embedded:
        return vars(self.model.model()).setdefault("_eml_embeddings", _NotCopied())


def _enclosing(block: Any) -> Iterator[Any]:
    """A block, its parent, and so on."""
    while block is not None:
        yield block
        block = block.parent_block()


def _active_names(block: Any) -> list[str]:
    return list(block.component_map(active=True))


def _objectives(block: Any) -> list[Any]:
    return list(block.component_data_objects(pyo.Objective, active=True))
