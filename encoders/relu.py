"""y = max(a, 0), for neurons whose bounds l < 0 < u leave the sign of a open.

The indicator form splits the argument into two non-negative parts, a = y - s with y <= u and
s <= -l, and lets a binary switch one of them off. Lowering turns it into the usual big-M rows,
y <= u·t and s <= -l·(1 - t).
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders import lowering
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Implies, Relu
from eml.encoders.signal import Signal, Site, hold, measure


def big_m(builder: Builder, signal: Signal, site: Site) -> Signal:
    output = indicator(builder, signal, site)
    for _ in ("on", "off"):
        implies = builder.structured.pop()
        assert isinstance(implies, Implies)
        lowering.big_m(builder, implies)
    return output


def indicator(builder: Builder, signal: Signal, site: Site) -> Signal:
    argument = measure(builder, signal, site.before, site.allowed)
    zeros = np.zeros(len(signal.error))
    output = builder.columns("relu", Interval(zeros, argument.span.upper), argument.at)
    shortfall = builder.columns(
        "relu_shortfall", Interval(zeros, -argument.span.lower), lambda at: -argument.at(at)
    )
    active = builder.shares("relu_active", len(zeros), lambda at: 1.0 * (at[output] > 0))
    argument.equate(builder, "relu_argument", Forms.of(output) - Forms.of(shortfall))
    builder.rows("relu_on", Forms.of(shortfall), upper=0, only_if=active)
    builder.rows("relu_off", Forms.of(output), upper=0, unless=active)
    return argument.signal(output)


def native(builder: Builder, signal: Signal, site: Site) -> Signal:
    """The host's own maximum or if-then-else."""
    measured = measure(builder, signal, site.before, site.allowed)
    argument = hold(builder, "relu_argument", measured)
    span = Interval(np.zeros(len(argument)), measured.span.upper)
    output = builder.columns("relu", span, lambda at: at[argument])
    builder.structured.append(Relu(argument, output))
    return measured.signal(output)
