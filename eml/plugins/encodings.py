"""A user's formulation of ReLUs or of trees, under a name that `eml.embed` takes.

eml reads the model, bounds it, drops what the bounds decide, and makes the variables of the result.
The formulation ties those to the inputs.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from eml.bounds.interval import Interval
from eml.embedding import choice
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, UnboundedError
from eml.encoders.signal import ColumnSignal, Site, measure
from eml.encoders.trees import MixingEncoder
from eml.encoders.trees.leaves import Leaves
from eml.errors import EmlError
from eml.plugins.vectors import Milp, Vector
from eml.predictors.arrays import Bools, Floats, Ints

_RESERVED = frozenset({"auto", "tabulate", "whole", *choice.RELU, *choice.TREES, *choice.CURVES})


@dataclass(frozen=True, eq=False)
class LeafConditions:
    """Condition i says that leaf[i] lies right of cut[i], or left of it.

    A cut is one threshold on one value, however many trees test it. Each row of a batch has its
    own trees and cuts.
    """

    _leaves: Leaves

    @property
    def tree(self) -> Ints:
        """For each leaf. All else here is for each condition."""
        return self._leaves.tree

    @property
    def leaf(self) -> Ints:
        return self._leaves.leaf

    @property
    def cut(self) -> Ints:
        return self._leaves.cut

    @property
    def right(self) -> Bools:
        return self._leaves.right

    @property
    def holds(self) -> Vector:
        """1 where the condition holds, else 0. Using this adds a binary for each cut."""
        return Vector(self._leaves.builder, self._leaves.holds(self.cut, self.right))

    @property
    def excess(self) -> Vector:
        """By how much the tested value misses the condition; at most 0 where it holds.

        It includes the margin that keeps a solver's tolerances from crossing the threshold.
        """
        cuts = self._leaves.cuts
        if not np.isfinite(cuts.span).all():
            raise UnboundedError("split margins need finite bounds")
        entry, edges = cuts.entry[self.cut], cuts.edges
        limit: Floats = np.where(self.right, edges.right[self.cut], edges.left[self.cut])
        factor = np.where(self.right, -1, 1) * edges.scale[entry]
        ends = np.sort([(end[entry] - limit) * factor for end in cuts.span], axis=0)
        return Vector(self._leaves.builder, (cuts.forms[entry] - limit) * factor, Interval(*ends))


ReluFormulation = Callable[[Milp, Vector, Vector], object]
TreeFormulation = Callable[[Milp, LeafConditions, Vector], object]


def register_encoding(
    name: str, *, relu: ReluFormulation | None = None, trees: TreeFormulation | None = None
) -> None:
    """Let `encoding=name` pick these formulations, on any MILP host. With neither, undo that.

    `relu(milp, a, y)` adds rows that make y = max(a, 0), where a.lower < 0 < a.upper.
    `trees(milp, conditions, weight)` adds rows that leave weight only on the leaves that are
    reached. The weights of a tree already add up to 1.
    """
    if not (isinstance(name, str) and name) or name in _RESERVED:
        raise EmlError(f"An encoding needs a name that is not one of eml's own, unlike {name!r}.")
    if not all(function is None or callable(function) for function in (relu, trees)):
        raise EmlError("`relu` and `trees` must be functions of three arguments.")
    stem = "own_" + re.sub(r"\W+", "_", name, flags=re.ASCII)
    choice.RELU.pop(name, None)
    choice.TREES.pop(name, None)
    if relu is not None:
        choice.RELU[name] = choice.Encoding(partial(_relu, relu, stem), milp_only=True)
    if trees is not None:
        formulation = MixingEncoder(partial(_trees, trees, stem))
        choice.TREES[name] = choice.Encoding(formulation, milp_only=True)


def _relu(
    formulate: ReluFormulation, stem: str, builder: Builder, signal: ColumnSignal, site: Site
) -> ColumnSignal:
    argument = measure(builder, signal, site.before, site.allowed)
    if np.isinf(argument.span).any():
        raise UnboundedError("this formulation needs finite bounds")
    output = builder.columns("relu", Interval.up_to(argument.span.upper), argument.at)
    a, y = Vector(builder, argument.forms, argument.span), Vector(builder, Forms.of(output))
    formulate(Milp(builder, stem), a, y)
    return argument.signal(output)


def _trees(formulate: TreeFormulation, stem: str, builder: Builder, leaves: Leaves) -> Forms:
    # As in eml's own formulation, since SCIP may follow a host that carries no options.
    weight = Forms.of(leaves.weights(builder, binary=bool(builder.abilities.bound_tolerance)))
    if len(leaves.leaf):
        formulate(Milp(builder, stem), LeafConditions(leaves), Vector(builder, weight))
    return leaves.weighted(weight)
