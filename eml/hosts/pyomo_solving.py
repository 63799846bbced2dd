"""Solve a Pyomo model on HiGHS. What is not yet linear is transformed in a clone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import PyomoException
from pyomo.core.base.piecewise import PiecewiseData
from pyomo.gdp import Disjunct

from eml.anytime import Budget, in_time
from eml.errors import UnsupportedError
from eml.hosts.host import Limits, Outcome, Placement
from eml.hosts.mirror import joined, solve_mirror
from eml.hosts.model import HostModel
from eml.hosts.pyomo_guard import GUARD
from eml.hosts.pyomo_reading import Parsed, PyomoReader, domains_of

# In this order, since some leave components that later ones take.
_TRANSFORMATIONS = (
    ("Arc", "network.expand_arcs"),
    ("Complementarity", "mpec.simple_disjunction"),
    ("Disjunction", "gdp.bigm"),
    ("LogicalConstraint", "core.logical_to_linear"),
)
_TRANSFORMABLE = {kind for kind, _ in _TRANSFORMATIONS} | {"Disjunct", "SOSConstraint"}


def solve_on_highs(
    scope: Any, placements: Sequence[Placement], limits: Limits, parsed: Parsed
) -> Outcome:
    """Leave the solution in the model's variables, and all else in it as it was."""
    pairs: list[tuple[Any, Any]] = []
    try:
        model = _with_fragments(scope, placements, limits.budget, parsed)
        if model.unread and _TRANSFORMABLE.issuperset(model.unread):
            twins: dict[int, Any] = {}
            made = in_time(lambda: _linear_clone(scope, twins), limits.budget)
            if made is None:
                return Outcome("unknown")
            clone, pairs = made
            model = _with_fragments(clone, (), limits.budget, {})
    except TimeoutError:
        return Outcome("unknown")
    if model.unread:
        raise UnsupportedError(
            "eml.solve runs Pyomo models on HiGHS, which takes only linear ones, and this one has "
            f"{' and '.join(model.unread)}. Transform or deactivate that, or call a solver that "
            "takes it, such as a nonlinear solver, and then embedding.check()."
        )
    start = np.array([variable.value for variable in model.handles], float)
    outcome, point = solve_mirror(model, placements, limits, start)
    if point is not None:
        for variable, value in zip(model.handles, point.tolist(), strict=True):
            if not variable.fixed:
                variable.set_value(value, skip_validation=True)
        _copy_back(pairs)
    return outcome


def _with_fragments(
    scope: Any, placements: Sequence[Placement], budget: Budget, parsed: Parsed
) -> HostModel:
    """The whole model. Where a block still is its fragment, the fragment's arrays stand for it."""
    intact = [placement for placement in placements if _is_intact(placement)]
    reader = PyomoReader(budget, parsed)
    reader.walk(scope, skipped={id(placement.rows) for placement in intact})
    for placement in placements:
        reader.columns(placement.visible)
    model = joined(reader.finish(), intact, id)
    lower, upper, step = domains_of(model.handles, budget)
    return replace(model, lower=lower, upper=upper, integer=step == 1)


def _is_intact(placement: Placement) -> bool:
    block, fragment = placement.rows, placement.fragment
    parts = [part for part in block.component_objects() if part.ctype is not pyo.Var]
    parent = block.parent_block()
    while parent is not None and parent.ctype is pyo.Block:
        parent = parent.parent_block()
    return (
        parent is None
        and not fragment.structured
        and all(part.ctype is pyo.Constraint for part in parts)
        and sum(row.active for part in parts for row in part.values()) == len(fragment.row_lower)
    )


def _linear_clone(scope: Any, twins: dict[int, Any]) -> tuple[Any, list[tuple[Any, Any]]]:
    """The clone, and each of the model's variables with its twin. `twins` gains all copies."""
    whole = scope.model()
    clone = whole.clone(twins)
    clone.del_component(GUARD)
    kinds, within = (pyo.Var, pyo.BooleanVar), (pyo.Block, Disjunct)
    variables = whole.component_data_objects(kinds, descend_into=within)
    pairs = [(variable, twins[id(variable)]) for variable in variables]
    block = clone if scope is whole else twins[id(scope)]
    for kind, name in _TRANSFORMATIONS:
        parts = block.component_objects(active=True, descend_into=within)
        if any(part.ctype.__name__ == kind for part in parts):
            try:
                pyo.TransformationFactory(name).apply_to(block)
            except (PyomoException, ValueError, RuntimeError) as error:
                raise UnsupportedError(
                    f"Pyomo's {name} cannot make this model's {kind} linear: {error}"
                ) from error
    _replace_ordered_sets(block)
    return block, pairs


def _replace_ordered_sets(block: Any) -> None:
    """A binary picks each SOS constraint's run of variables that may be nonzero."""
    for number, rule in enumerate(list(block.component_data_objects(pyo.SOSConstraint, True))):
        members = [variable for variable, _ in sorted(rule.get_items(), key=lambda item: item[1])]
        lower, upper, _ = domains_of(members)
        if isinstance(rule.parent_block(), PiecewiseData):  # its weights sum to 1
            upper = np.minimum(upper, 1)
        if not np.isfinite([lower, upper]).all():
            raise UnsupportedError(
                f"HiGHS takes the SOS constraint {rule.name} only if its variables have finite "
                "bounds. Set them."
            )
        runs = range(max(len(members) - rule.level, 0) + 1)
        block.add_component(f"eml_ordered_set_{number}", own := pyo.Block(concrete=True))
        own.run, own.rows = pyo.Var(runs, domain=pyo.Binary), pyo.ConstraintList()
        own.rows.add(sum(own.run.values()) == 1)
        for j, variable in enumerate(members):
            chosen = sum(own.run[k] for k in runs[max(j - rule.level + 1, 0) : j + 1])
            own.rows.add(variable <= float(upper[j]) * chosen)
            own.rows.add(variable >= float(lower[j]) * chosen)
        rule.deactivate()


def _copy_back(pairs: list[tuple[Any, Any]]) -> None:
    for variable, twin in pairs:
        if variable.fixed:
            continue
        if not twin.is_logical_type():
            variable.set_value(twin.value, skip_validation=True)
        elif (binary := twin.get_associated_binary()) is not None and binary.value is not None:
            variable.set_value(binary.value > 0.5)
