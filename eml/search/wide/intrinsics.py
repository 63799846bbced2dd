"""Teaches numba the `words`. Lanes become LLVM's portable vector type."""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, overload, register_model, type_callable

from eml.search.wide import words
from eml.search.wide.words import LANES, constant, get, put, spread

_SINGLES, _DOUBLES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.DoubleType(), LANES)


class _SinglesType(types.Type):
    pass


SINGLES, _ARRAY, _INDEX = _SinglesType("Singles"), types.Any, types.intp


@register_model(_SinglesType)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _SINGLES)


def _define(word: Any, arguments: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """Compile `word` as `emit(builder, *values)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, arguments, strict=True)
        emitted = emit(builder, *(_convert(context, builder, *one) for one in given))
        return context.get_dummy_value() if result == types.none else emitted

    if word.__module__ == words.__name__:
        type_callable(word)(lambda _: wraps(word)(lambda *_: result))
        lower_builtin(word, types.VarArg(types.Any))(lower)
    elif len(arguments) == 1:
        type_callable(word)(lambda _: lambda a: result if a == SINGLES else None)
        lower_builtin(word, SINGLES)(lower)
    else:  # an operator, which numba already knows for other types
        type_callable(word)(lambda _: lambda a, b: result if SINGLES in (a, b) else None)
        for pair in (SINGLES, SINGLES), (SINGLES, types.Number), (types.Number, SINGLES):
            lower_builtin(word, *pair)(lower)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if wanted == _ARRAY:
        assert given.layout == "C"
        return context.make_array(given)(context, builder, value)
    if given == wanted or wanted == _INDEX:
        return context.cast(builder, value, given, wanted)
    return _spread(builder, context.cast(builder, value, given, types.float32))


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_SINGLES(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _entry(builder: Any, table: Any, neuron: Any, field: Any, kind: Any) -> Any:
    place = builder.add(builder.mul(neuron, builder.extract_value(table.shape, 1)), field)
    return builder.gep(builder.bitcast(table.data, kind.as_pointer()), [place])


def _get(builder: Any, table: Any, neuron: Any, field: Any) -> Any:
    return builder.load(_entry(builder, table, neuron, field, _SINGLES), align=4)


def _put(builder: Any, table: Any, neuron: Any, field: Any, value: Any) -> None:
    builder.store(value, _entry(builder, table, neuron, field, _SINGLES), align=4)


def _constant(builder: Any, table: Any, neuron: Any, field: Any) -> Any:
    return _spread(builder, builder.load(_entry(builder, table, neuron, field, ir.FloatType())))


def _add_up(builder: Any, totals: Any, value: Any) -> None:
    place = builder.bitcast(totals.data, _DOUBLES.as_pointer())
    total = builder.fadd(builder.load(place, align=8), builder.fpext(value, _DOUBLES))
    builder.store(total, place, align=8)


def _if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _arithmetic(instruction: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, instruction)(a, b, flags=["contract"])


def _function(name: str, builder: Any, a: Any) -> Any:
    kind, name = ir.FunctionType(_SINGLES, [_SINGLES]), f"llvm.{name}.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, (SINGLES, SINGLES), SINGLES, partial(_arithmetic, _instruction))
for _word in words.spread, words.summed, words.largest:
    _define(_word, (SINGLES,), SINGLES, lambda builder, value: value)
_define(abs, (SINGLES,), SINGLES, partial(_function, "fabs"))
_define(words.root, (SINGLES,), SINGLES, partial(_function, "sqrt"))
_define(words.get, (_ARRAY, _INDEX, _INDEX), SINGLES, _get)
_define(words.put, (_ARRAY, _INDEX, _INDEX, SINGLES), types.none, _put)
_define(words.constant, (_ARRAY, _INDEX, _INDEX), SINGLES, _constant)
_define(words.add_up, (_ARRAY, SINGLES), types.none, _add_up)
_define(words.if_above, (SINGLES,) * 4, SINGLES, _if_above)
_define(words.maximum, (SINGLES,) * 2, SINGLES, lambda at, a, b: _if_above(at, a, b, a, b))
_define(words.minimum, (SINGLES,) * 2, SINGLES, lambda at, a, b: _if_above(at, b, a, a, b))


@overload(words.each, inline="always")
def _each(count):  # type: ignore[no-untyped-def]
    return lambda count: range(count)


@overload(words.multiply, jit_options={"_nrt": False})
def _multiply(products, index, source, target):  # type: ignore[no-untyped-def]
    """Eight rows at a time, which fills the registers of AVX-512. See `packing.RowGroups`."""

    def multiply(products, index, source, target):  # type: ignore[no-untyped-def]
        weights, columns = products.weights, products.columns
        for group in range(products.first_group[index], products.first_group[index + 1]):
            a = b = c = d = e = f = g = h = spread(0.0)
            for entry in range(products.first_entry[group], products.first_entry[group + 1]):
                value = get(source, columns[entry], 0)
                a += constant(weights, entry, 0) * value
                b += constant(weights, entry, 1) * value
                c += constant(weights, entry, 2) * value
                d += constant(weights, entry, 3) * value
                e += constant(weights, entry, 4) * value
                f += constant(weights, entry, 5) * value
                g += constant(weights, entry, 6) * value
                h += constant(weights, entry, 7) * value
            rows = products.rows[group]
            put(target, rows[0], 0, a)
            put(target, rows[1], 0, b)
            put(target, rows[2], 0, c)
            put(target, rows[3], 0, d)
            put(target, rows[4], 0, e)
            put(target, rows[5], 0, f)
            put(target, rows[6], 0, g)
            put(target, rows[7], 0, h)

    return multiply
