"""From stages and a query to the search's root: a table of units with no pass-through neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import Activation, Affine, Curve, Impute, OneHot, Stage, evaluate
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.networks.envelopes import EPSILON
from eml.search.networks.inputs import InputColumns, columns_of, with_binaries
from eml.search.networks.nodes import LINEAR, NO_CONE, NetNode, new_nodes, node_bytes
from eml.search.networks.points import Domains
from eml.search.query import Query

Layer = Affine | Activation | OneHot
CURVES = {Curve.IDENTITY, Curve.RELU, Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP}
MEMORY = 1 << 30  # bytes for the nodes of all threads together
NODES_A_THREAD = 3  # at least: a parent, a child, and as much again for scratch
ROW_TOLERANCE = 1e-11  # of a side constraint's range over its continuous inputs


def bound_of(region: Floats) -> float:
    """A region is the lower and the upper bounds of every unit, with the objective last."""
    return float(region[1, -1])


class UnitNetwork(NamedTuple):
    """One problem twice: as the caller sees it, and as the kernels do."""

    layers: list[Layer]
    inputs: InputColumns
    columns: InputColumns
    root: NetNode
    domains: Domains

    @property
    def units(self) -> int:
        return int(self.root.count[0].units)

    def typical_output(self) -> float:
        """The median size of the outputs that are not zero, in a small sample of the box."""
        inputs = self.inputs
        shares = np.random.default_rng(0).random((16, len(inputs.lower)))
        points = inputs.rounded(inputs.lower + shares * (inputs.upper - inputs.lower))
        sizes = np.sort(np.abs(evaluate(self.layers, points)[:, 0]))
        return float(sizes[-1 - np.count_nonzero(sizes) // 2])

    def whole_region(self) -> Floats:
        return np.array([self.root.lower[0, : self.units], self.root.upper[0, : self.units]])


def prepare(
    stages: Sequence[Stage], query: Query, allowed: dict[int, Floats]
) -> UnitNetwork | None:
    """None if the stages or the domain are of another kind, or the network is too large."""
    layers, inputs = _layers(stages), columns_of(query, allowed)
    if not layers or inputs is None:
        return None
    columns = with_binaries(inputs, layers[0]) if isinstance(layers[0], OneHot) else inputs
    if columns is None:
        return None
    chain = [
        layer for layer in (columns.encoding, *layers) if isinstance(layer, Affine | Activation)
    ]
    if NODES_A_THREAD * node_bytes(count_units(chain, columns)) > MEMORY:
        return None
    root = build_root(chain, columns)
    return UnitNetwork(layers, inputs, columns, root, build_domains(root, columns))


def _layers(stages: Sequence[Stage]) -> list[Layer] | None:
    layers: list[Layer] = []
    for stage in stages:
        if isinstance(stage, Impute):  # variables are never missing
            continue
        if not isinstance(stage, Layer) or (isinstance(stage, OneHot) and layers):
            return None
        if isinstance(stage, Activation) and not CURVES.issuperset(stage.curves.tolist()):
            return None
        layers.append(stage)
    return layers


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

    def only(self, chosen: Bools) -> "_Forms":
        return _Forms(self.sources, self.weights[chosen], self.bias[chosen], self.drift[chosen])

    def replacing(self, chosen: Bools, units: Ints) -> "_Forms":
        """These values, with the outputs of new units in the place of the chosen ones."""
        used = self.weights[~chosen].any(axis=0)
        weights = np.hstack([self.weights[:, used] * ~chosen[:, None], np.diag(chosen)[:, chosen]])
        sources = np.concatenate([self.sources[used], units])
        return _Forms(sources, weights, self.bias * ~chosen, self.drift * ~chosen)


def count_units(stages: Sequence[Affine | Activation], columns: InputColumns) -> int:
    neurons = sum(np.count_nonzero(s.curves) for s in stages if isinstance(s, Activation))
    return int(len(columns.lower) + neurons + len(columns.rows) + 1)


def _write(root: NetNode, start: int, forms: _Forms) -> slice:
    units = slice(start, start + len(forms.bias))
    root.weights[0, forms.sources, units] = forms.weights.T
    root.bias[0, units], root.drift[0, units] = forms.bias, forms.drift
    return units


def build_root(stages: Sequence[Affine | Activation], columns: InputColumns) -> NetNode:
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


def build_domains(root: NetNode, columns: InputColumns) -> Domains:
    inputs, count = len(columns.lower), root.count[0]
    lower, scale = columns.lower, columns.scale
    listed = [(columns.allowed.get(j, np.empty(0)) - lower[j]) / scale[j] for j in range(inputs)]
    start = np.cumsum([0, *map(len, listed)])
    reach = np.abs(root.weights[0, :inputs, : count.units])
    tolerance = root.drift[0, : count.units] + ROW_TOLERANCE * (~columns.discrete @ reach)
    tolerance += (inputs + 8) * EPSILON * reach.sum(axis=0)
    category_end = np.zeros(inputs, np.int64)
    for binaries in columns.categories:
        category_end[binaries.start] = binaries.stop
    fields = columns.integer / scale, start, np.concatenate(listed), category_end, tolerance
    return Domains(*(field[None] for field in fields))
