"""Layers of neurons that the host's own library formulates, within eml's bounds."""

from functools import partial

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Layer, UnboundedError
from eml.encoders.signal import ColumnSignal, Site
from eml.errors import UnsupportedError
from eml.predictors import Curve
from eml.predictors.curves import SHAPES

_SMOOTH = Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS


def layer(
    method: str, builder: Builder, curve: Curve, signal: ColumnSignal, site: Site
) -> ColumnSignal:
    from scipy.sparse.csgraph import connected_components

    if method in ("bigm", "partition") and not np.isfinite(site.before).all():
        raise UnboundedError("big-M needs finite bounds")
    forms, span = signal.forms, site.before.widened(signal.error)
    value = SHAPES[curve].value
    after = Interval(value(span.lower), value(span.upper))
    outputs = builder.columns("neuron", after, lambda at: value(forms.at(at)))
    matrix = forms.matrix(builder.n_columns)
    # Rows of a batch share no columns, so each gets a dense layer of its own.
    pattern = sparse.csr_array(abs(matrix))
    _, part = connected_components(pattern @ pattern.T)
    for neurons in np.split(np.argsort(part, kind="stable"), np.cumsum(np.bincount(part))[:-1]):
        inputs = np.unique(matrix[neurons].indices).astype(np.int64)
        weights, bias = matrix[neurons][:, inputs].toarray(), forms.offset[neurons]
        builder.structured.append(
            Layer(
                method=method,
                curve=curve.name.lower(),
                inputs=inputs,
                weights=weights,
                bias=bias,
                span=span.at(neurons),
                outputs=outputs[neurons],
            )
        )
    return ColumnSignal(Forms.of(outputs), signal.error)  # none of these curves is steeper than 1


def relu(method: str) -> partial[ColumnSignal]:
    return partial(_relu, method)


def _relu(method: str, builder: Builder, signal: ColumnSignal, site: Site) -> ColumnSignal:
    return layer(method, builder, Curve.RELU, signal, site)


def smooth(builder: Builder, curve: Curve, signal: ColumnSignal, site: Site) -> ColumnSignal:
    """The curve itself, for a nonlinear solver."""
    if curve not in _SMOOTH:
        raise UnsupportedError(
            f'The "omlt-smooth" encoding has tanh, sigmoid and softplus, but this model needs '
            f"{curve.name.lower().replace('_', ' ')}, as an ELU or a log link does. "
            'Use encoding="auto" with a MILP solver.'
        )
    return layer("smooth", builder, curve, signal, site)
