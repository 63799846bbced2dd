"""The operators RNN, GRU and LSTM."""

from functools import partial
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Curve
from eml.readers import recurrent
from eml.readers.layers import clip
from eml.readers.onnx.nodes import Attributes
from eml.readers.refusals import require_known
from eml.readers.signals import Signal, constant, join

_CURVES = {"relu": Curve.RELU, "tanh": Curve.TANH, "sigmoid": Curve.SIGMOID}
_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}


def _layer(kind: str, a: Attributes, x: Any, *operands: Any) -> list[Signal]:
    of_input, of_state, biases, lengths, h, cell, peepholes = (*operands, *[None] * 5)[:7]
    of_input, of_state, biases = map(constant, (of_input, of_state, biases))
    swapped = (1, 0, 2) if a.get("layout") else (0, 1, 2)
    x = Signal.of(x).transposed(swapped)
    if lengths is not None and (constant(lengths) != x.shape[0]).any():
        raise UnsupportedError("its sequences differ in length")
    if peepholes is not None and constant(peepholes).any():
        raise UnsupportedError("it has peephole weights")
    (count, rows, units), batch = of_state.shape, x.shape[1]
    starts = [
        # An export for a fixed batch repeats one start for each of its rows.
        Signal.of(np.zeros((count, batch, units)))
        if start is None
        else Signal.of(start).transposed(swapped)[:, :batch]
        for start in ((h, cell) if kind == "LSTM" else (h,))
    ]
    names = np.reshape(a.get("activations", _USUAL[kind] * count), (-1, len(_USUAL[kind])))
    outputs, ends = [], []
    for i in range(count):
        bias = np.zeros(2 * rows) if biases is None else biases[i]
        step = _step(kind, a, names[i], of_input[i].T, of_state[i].T, bias[:rows], bias[rows:])
        order = slice(None, None, -1 if i or a.get("direction") == "reverse" else 1)
        output, end = recurrent.unrolled(step, x[order], [start[i] for start in starts])
        outputs.append(output[order])
        ends.append(end)
    sequence = join(outputs).reshape((count, -1, batch, units))
    lasts = [join(parts).reshape((count, batch, units)) for parts in zip(*ends, strict=True)]
    return [
        sequence.transposed((2, 1, 0, 3) if a.get("layout") else (1, 0, 2, 3)),
        *(last.transposed(swapped) for last in lasts),
    ]


def _step(kind: str, a: Attributes, names: Any, *arrays: Any) -> recurrent.Step:
    chosen = [str(name).lower() for name in names]
    require_known("activation", chosen, _CURVES)
    limit = a.get("clip", np.inf)

    def limited(name: str) -> recurrent.Function:
        return lambda x: clip(x, -limit, limit).curved(_CURVES[name])

    if kind == "RNN":
        return recurrent.plain_step(*recurrent.gates([limited(chosen[0])], *arrays))
    gate, inner = map(limited, chosen[:2])
    if kind == "GRU":
        keep, reset, candidate = recurrent.gates([gate, gate, inner], *arrays)
        return recurrent.gru_step(keep, reset, candidate, bool(a.get("linear_before_reset")))
    admit, emit, forget, candidate = recurrent.gates([gate, gate, gate, inner], *arrays)
    squash = partial(Signal.curved, curve=_CURVES[chosen[2]])
    return recurrent.lstm_step(admit, forget, candidate, emit, squash)


RECURRENT = {kind: partial(_layer, kind) for kind in _USUAL}
