"""y = max(a, 0), for neurons whose bounds l < 0 < u leave the sign of a open.

A binary t is 1 where the neuron is on. The big-M rows are

    a  <=  y  <=  a - l·(1 - t),    0  <=  y  <=  u·t.

The indicator form splits the argument into two non-negative parts, a = y - s, and t switches one
of them off.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Relu, UnboundedError
from eml.encoders.signal import ColumnSignal, Measured, Site, hold, measure
from eml.predictors.arrays import Ints

SWITCH = "relu_active"  # the name of the binaries


def big_m(builder: Builder, signal: ColumnSignal, site: Site) -> ColumnSignal:
    measured = measure(builder, signal, site.before, site.allowed)
    if np.isinf(measured.span).any():
        raise UnboundedError("big-M needs finite bounds")
    argument = measured.forms
    if not builder.abilities.is_milp:  # in exact arithmetic, two rows must not round it apart
        argument = Forms.of(hold(builder, "relu_argument", measured))
    output, active = _output_and_switch(builder, measured)
    y, t, (lower, upper) = Forms.of(output), Forms.of(active), measured.span
    builder.rows("relu_above", y - argument, lower=0)
    builder.rows("relu_on", y - argument - t * lower, upper=-lower)
    builder.rows("relu_off", y - t * upper, upper=0)
    return measured.signal(output)


def indicator(builder: Builder, signal: ColumnSignal, site: Site) -> ColumnSignal:
    argument = measure(builder, signal, site.before, site.allowed)
    output, active = _output_and_switch(builder, argument)
    shortfall = builder.columns(
        "relu_shortfall", Interval.up_to(-argument.span.lower), lambda at: -argument.at(at)
    )
    argument.equate(builder, "relu_argument", Forms.of(output) - Forms.of(shortfall))
    builder.rows("relu_on", Forms.of(shortfall), upper=0, only_if=active)
    builder.rows("relu_off", Forms.of(output), upper=0, unless=active)
    return argument.signal(output)


def native(builder: Builder, signal: ColumnSignal, site: Site) -> ColumnSignal:
    """The host's own maximum or if-then-else."""
    measured = measure(builder, signal, site.before, site.allowed)
    argument = hold(builder, "relu_argument", measured)
    output = builder.columns("relu", Interval.up_to(measured.span.upper), lambda at: at[argument])
    builder.structured.append(Relu(argument, output))
    return measured.signal(output)


def _output_and_switch(builder: Builder, argument: Measured) -> tuple[Ints, Ints]:
    output = builder.columns("relu", Interval.up_to(argument.span.upper), argument.at)
    return output, builder.shares(SWITCH, len(output), lambda at: 1.0 * (at[output] > 0))
