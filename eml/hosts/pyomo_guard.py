"""Refuse the user's own call to a solver, where its absolute tolerances exceed what is at stake.

A Pyomo model carries no options, and `embed` cannot know what its outputs will be used for. So a
model that may need some gets one idle row, whose limit looks the model over when a solver asks for
its value. eml's own reader skips that row, since `eml.solve` sets the options that are needed.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.base.param import ScalarParam
from pyomo.repn import generate_standard_repn

from eml.bounds.interval import Interval
from eml.hosts.host import Placement
from eml.hosts.resolution import TINY, needs_absolute_gap, too_tiny, too_wide
from eml.predictors.arrays import Floats

GUARD = "eml_scale_guard"


class _CheckingLimit(ScalarParam):
    def __call__(self, exception: bool = True) -> Any:
        if exception and self.is_constructed():  # printing a model asks with exception=False
            block = self.parent_block()
            if any(own.active and own.model() is self.model() for own in block.too_wide):
                raise too_wide()
            for name in _unresolved(self.model(), block.scales):
                raise too_tiny(name)
        return 1.0

    @property
    def value(self) -> Any:
        return self()


with suppress(ImportError):  # this interface looks a part up by its exact class
    from pyomo.contrib.solver.solvers.scip.base import _operator_map

    _operator_map[_CheckingLimit] = _operator_map[ScalarParam]


def guard(model: Any, placement: Placement, scales: Floats) -> None:
    tiny = np.flatnonzero((scales > 0) & (scales < TINY)).tolist()
    if not tiny and placement.fragment.needs.bears_defaults:
        return
    if (block := model.component(GUARD)) is None:
        model.add_component(GUARD, block := pyo.Block(concrete=True))
        block.scales, block.too_wide = ComponentMap(), []
        block.idle = pyo.Var(bounds=(0, 0), initialize=0)
        block.limit = _CheckingLimit(mutable=True, initialize=1.0)
        block.row = pyo.Constraint(expr=block.idle <= block.limit)
    block.scales.update((placement.columns[placement.outputs[i]], scales[i]) for i in tiny)
    if not placement.fragment.needs.bears_defaults:
        block.too_wide.append(placement.rows.offset_input_rows)


def _unresolved(model: Any, scales: Any) -> Iterator[str]:
    for objective in model.component_data_objects(pyo.Objective, active=True):
        reach = _tiny_reach(objective.expr, scales)
        if reach and needs_absolute_gap(reach):
            yield f"The objective {objective.name}"
    for block in model.block_data_objects(active=True):
        if block.local_name == GUARD or hasattr(block, "_eml_parts"):
            continue
        for row in block.component_data_objects(pyo.Constraint, active=True, descend_into=False):
            reach = _tiny_reach(row.body, scales)
            limits = (limit for limit in (row.lb, row.ub) if limit is not None)
            if reach and any(reach.lower < limit < reach.upper for limit in limits):
                yield f"The constraint {row.name}"


def _tiny_reach(expression: Any, scales: Any) -> Interval | None:
    """The range of a linear expression, if it holds a tiny output and is tiny as a whole."""
    terms = generate_standard_repn(expression, quadratic=False)
    if not (terms.is_linear() and any(variable in scales for variable in terms.linear_vars)):
        return None
    bounds = np.array([variable.bounds for variable in terms.linear_vars], float)
    lower, upper = np.sort(bounds * np.array(terms.linear_coefs)[:, None]).T
    own = [scales.get(variable, np.inf) for variable in terms.linear_vars]
    scale = np.fmin(upper - lower, np.abs(terms.linear_coefs) * own).sum()
    if not scale < TINY:
        return None
    ends = np.nan_to_num(lower.sum(), nan=-np.inf), np.nan_to_num(upper.sum(), nan=np.inf)
    return Interval(terms.constant + ends[0], terms.constant + ends[1])
