"""Rewrite the structured constraints that a host lacks as plain rows."""

import numpy as np

from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Implies, Table, UnboundedError
from eml.predictors.arrays import Floats

_LEAST_GIVE = 1e-4  # of a row's range; presolve misreads a big-M near its tolerance


def lower(builder: Builder) -> None:
    native, parts = builder.abilities.native, builder.structured
    builder.structured = [part for part in parts if type(part) in native]
    foreign = [part for part in parts if type(part) not in native]
    for part in foreign:
        if isinstance(part, Implies):
            big_m(builder, part)
    if tables := [part for part in foreign if isinstance(part, Table)]:
        _choose_tuples(builder, tables)


def big_m(builder: Builder, implies: Implies) -> None:
    """Where its literal is off, a row gives way by as much as the columns' bounds allow."""
    rows, literal = implies.rows, Forms.of(implies.literal)
    off = literal * -1.0 + 1.0 if implies.when else literal
    reach = builder.range_of(rows.forms)
    for sign, limit, extreme in ((1, rows.upper, reach.upper), (-1, rows.lower, reach.lower)):
        binding = np.flatnonzero(sign * extreme > sign * limit)
        give = extreme[binding] - limit[binding]
        if np.isinf(give).any():
            raise UnboundedError("big-M needs finite bounds")
        if builder.abilities.is_milp:
            least = _LEAST_GIVE * np.nan_to_num(reach.width[binding], posinf=0)
            give = sign * np.maximum(sign * give, least)
        relaxed = rows.forms[binding] - off[binding] * give
        builder.rows(rows.name, relaxed * sign, upper=sign * limit[binding])


def _choose_tuples(builder: Builder, tables: list[Table]) -> None:
    """One binary a tuple; each column is the sum of its entries weighted by those binaries."""
    heights = np.array([len(table.tuples) for table in tables])
    widths = np.array([len(table.columns) for table in tables])
    first_tuple, first_slot = np.cumsum(heights) - heights, np.cumsum(widths) - widths

    def nearest(values: Floats) -> Floats:
        chosen = np.zeros(heights.sum())
        for first, table in zip(first_tuple, tables, strict=True):
            chosen[first + np.abs(table.tuples - values[table.columns]).sum(axis=1).argmin()] = 1
        return chosen

    chosen = builder.shares("tuple", heights.sum(), nearest)
    owner = np.repeat(np.arange(len(tables)), heights)
    builder.rows("one_tuple", Forms.of(chosen).summed(owner, len(tables)), 1, 1)

    # Measured from its least entry, a column stays exact however far it lies from zero.
    least = np.concatenate([table.tuples.min(axis=0) for table in tables])
    entries = np.concatenate([table.tuples.ravel() for table in tables])
    cells = widths[owner]
    position = np.arange(len(entries)) - np.repeat(np.cumsum(cells) - cells, cells)
    slot = np.repeat(first_slot[owner], cells) + position
    picked = Forms(slot, np.repeat(chosen, cells), entries - least[slot], least)
    columns = np.concatenate([table.columns for table in tables])
    builder.rows("tuple_value", Forms.of(columns) - picked, 0, 0)
