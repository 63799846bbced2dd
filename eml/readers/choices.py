"""Comparisons, in the few forms that are a ReLU written another way.

`where(h > 0, h, 0.1 * h)` and `h * (h > 0)` choose between two values that meet where the
comparison turns, so they are continuous. Any other use of a comparison is refused.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors.arrays import Floats, stack_columns
from eml.readers.layers import add, relu
from eml.readers.signals import Node, Signal, join

BRANCHES = "it compares or branches on values that depend on the inputs"


@dataclass(frozen=True, eq=False)
class _Comparison(Node):
    """1 where the argument is positive, and 0 where it is negative."""


def exceeds(a: Any, b: Any) -> Signal:
    lead = Signal.of(a) - b
    return _Comparison(lead.size, None, lead.reshape(-1)).output().reshape(lead.shape)


def is_comparison(value: Any) -> bool:
    return isinstance(value, Signal) and any(isinstance(n, _Comparison) for n in value.terms)


def where(condition: Any, if_true: Any, if_false: Any) -> Signal:
    condition, if_true, if_false = map(Signal.of, (condition, if_true, if_false))
    if is_comparison(if_true) or is_comparison(if_false):
        raise UnsupportedError(BRANCHES)
    if not condition.terms:
        return if_true * condition + if_false * (1 - condition.bias)
    (node, picks), *others = condition.terms.items()
    if others or not isinstance(node, _Comparison) or node.argument is None:
        raise UnsupportedError(BRANCHES)
    lead = node.argument.linear(picks).reshape(condition.shape)
    gain = if_true - if_false + np.zeros(lead.shape)
    lead = lead.broadcast(gain.shape)
    factor = ratio(gain, lead)
    if factor is None:
        raise UnsupportedError("it jumps where a comparison of its values turns")
    return add(if_false, relu(lead) * factor)


def ratio(a: Signal, b: Signal) -> Floats | None:
    """The constants k with a = k × b, element by element, if there are any."""
    if a.terms and not a.terms.keys() & b.terms.keys():
        return None
    both = join([a, b])
    rows = stack_columns([*both.terms.values(), both.bias[:, None]])
    top, bottom = rows[: a.size], rows[a.size :]
    norms = (bottom * bottom).sum(axis=1)
    factor = (top * bottom).sum(axis=1) / np.where(norms > 0, norms, 1)
    fitted = bottom * factor[:, None]
    misses = abs(top - fitted) > 1e-6 * abs(fitted)  # as float32 constants allow
    return None if misses.sum() else factor.reshape(a.shape)
