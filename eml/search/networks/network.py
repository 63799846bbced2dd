"""From stages and columns to the search's root: one table of units with no pass-through neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import Activation, Affine
from eml.predictors.arrays import Floats, Ints
from eml.search.networks.envelopes import EPSILON
from eml.search.networks.inputs import Columns
from eml.search.networks.nodes import LINEAR, NO_CONE, Node, new_nodes
from eml.search.networks.points import Domains

ROW_TOLERANCE = 1e-11  # of a side constraint's range over its continuous inputs


class _Forms(NamedTuple):
    """Values that are affine in the outputs of some units, up to a rounding error of `drift`."""

    sources: Ints
    weights: Floats  # (values, sources)
    bias: Floats
    drift: Floats

    def through(self, weights: Floats, bias: Floats | float) -> "_Forms":
        size = np.abs(weights) @ np.abs(self.bias) + np.abs(bias)
        drift = np.abs(weights) @ self.drift + size * (len(self.bias) + 2) * EPSILON
        return _Forms(self.sources, weights @ self.weights, weights @ self.bias + bias, drift)

    def only(self, chosen: np.ndarray) -> "_Forms":
        return _Forms(self.sources, self.weights[chosen], self.bias[chosen], self.drift[chosen])

    def replacing(self, chosen: np.ndarray, units: Ints) -> "_Forms":
        """These values, with the outputs of new units in the place of the chosen ones."""
        used = self.weights[~chosen].any(axis=0)
        weights = np.hstack([self.weights[:, used] * ~chosen[:, None], np.diag(chosen)[:, chosen]])
        sources = np.concatenate([self.sources[used], units])
        return _Forms(sources, weights, self.bias * ~chosen, self.drift * ~chosen)


def count_units(stages: Sequence[Affine | Activation], columns: Columns) -> int:
    neurons = sum(np.count_nonzero(s.curves) for s in stages if isinstance(s, Activation))
    return int(len(columns.lower) + neurons + len(columns.rows) + 1)


def _write(root: Node, start: int, forms: _Forms) -> slice:
    units = slice(start, start + len(forms.bias))
    root.weights[0, forms.sources, units] = forms.weights.T
    root.bias[0, units], root.drift[0, units] = forms.bias, forms.drift
    return units


def build_root(stages: Sequence[Affine | Activation], columns: Columns) -> Node:
    inputs, units = len(columns.lower), count_units(stages, columns)
    root = new_nodes(1, units)
    root.origin[0, :units] = np.arange(units)
    root.lower[0, inputs:units], root.upper[0, inputs:units] = -np.inf, np.inf
    root.upper[0, :inputs], root.feeds[0, :inputs] = columns.to_unit(columns.upper), inputs
    scale = np.diag(columns.scale * (columns.upper > columns.lower))
    forms = given = _Forms(np.arange(inputs), scale, columns.lower, np.zeros(inputs))
    end = inputs
    for stage in stages:
        if isinstance(stage, Affine):
            forms = forms.through(stage.weights, stage.bias)
            continue
        bent = stage.curves != LINEAR
        layer = _write(root, end, forms.only(bent))
        root.curve[0, layer], root.feeds[0, layer] = stage.curves[bent], layer.stop
        forms, end = forms.replacing(bent, np.arange(end, layer.stop)), layer.stop
    size = np.abs(columns.rows) @ scale.diagonal()
    shrink = np.ldexp(1.0, -np.frexp(size)[1])
    sides = _write(root, end, given.through(columns.rows * shrink[:, None], 0.0))
    root.lower[0, sides] = columns.row_lower * shrink
    root.upper[0, sides] = columns.row_upper * shrink
    _write(root, sides.stop, forms)
    root.count[0] = inputs, end, units, NO_CONE, end, units
    return root


def build_domains(root: Node, columns: Columns) -> Domains:
    inputs, count = len(columns.lower), root.count[0]
    lower, scale = columns.lower, columns.scale
    listed = [(columns.allowed.get(j, np.empty(0)) - lower[j]) / scale[j] for j in range(inputs)]
    start = np.cumsum([0, *map(len, listed)])
    continuous = ~columns.integer & (start[1:] == start[:-1])
    reach = np.abs(root.weights[0, :inputs, : count["units"]])
    tolerance = root.drift[0, : count["units"]] + ROW_TOLERANCE * (continuous @ reach)
    tolerance += (inputs + 8) * EPSILON * reach.sum(axis=0)
    fields = columns.integer / scale, start, np.concatenate(listed), tolerance
    return Domains(*(field[None] for field in fields))
