"""Layers of ReLUs that the host's own library formulates, within eml's bounds."""

from functools import partial

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Layer, UnboundedError
from eml.encoders.signal import ColumnSignal, Site


def _relu(method: str, builder: Builder, signal: ColumnSignal, site: Site) -> ColumnSignal:
    from scipy.sparse.csgraph import connected_components

    if method in ("bigm", "partition") and not np.isfinite(site.before).all():
        raise UnboundedError("big-M needs finite bounds")
    forms, span = signal.forms, site.before.widened(signal.error)
    after = Interval(*np.maximum(span, 0.0))
    outputs = builder.columns("neuron", after, lambda at: np.maximum(forms.at(at), 0.0))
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
                inputs=inputs,
                weights=weights,
                bias=bias,
                span=span.at(neurons),
                outputs=outputs[neurons],
            )
        )
    return ColumnSignal(Forms.of(outputs), signal.error)


def relu(method: str) -> partial[ColumnSignal]:
    return partial(_relu, method)
