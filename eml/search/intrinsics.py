"""Teaches numba the words of `lanes`.

Lanes become LLVM's portable vector type, which is one register with AVX-512 and several elsewhere.
Arrays become bare pointers, which cost nothing to pass between kernels and compile much faster.
"""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from eml.search import lanes
from eml.search.lanes import WIDTH

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_SHUFFLE = ir.VectorType(ir.IntType(32), WIDTH)
_FIRST = ir.IntType(32)(0)


class _LanesType(types.Type):
    pass


class _MatrixType(types.Type):
    pass


LANES, MATRIX, ROW = _LanesType("Lanes"), _MatrixType("Matrix"), types.CPointer(types.float64)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@register_model(_MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("start", ROW), ("stride", types.intp)])


def _define(word: Any, arguments: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """Compile `word` as `emit(builder, *values)`. A number given for LANES fills every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, arguments, strict=True)
        emitted = emit(builder, *(_convert(context, builder, *each) for each in given))
        return context.get_dummy_value() if result == types.none else emitted

    if word.__module__ == lanes.__name__:
        type_callable(word)(lambda _: _returning(result, word))
        lower_builtin(word, types.VarArg(types.Any))(lower)
    elif len(arguments) == 1:
        type_callable(word)(lambda _: lambda a: result if a == LANES else None)
        lower_builtin(word, LANES)(lower)
    else:  # an operator, which numba already knows for other types
        own = arguments[0]
        type_callable(word)(lambda _: lambda a, b: result if own in (a, b) else None)
        for pair in dict.fromkeys([(own, own), (own, types.Number), (types.Number, own)]):
            lower_builtin(word, *pair)(lower)


def _returning(result: Any, word: Any) -> Callable[..., Any]:
    return wraps(word)(lambda *_: result)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, types.Array):
        return context.make_array(given)(context, builder, value).data
    if given == wanted or wanted == ROW:
        return value
    if wanted != LANES:
        return context.cast(builder, value, given, wanted)
    number = context.cast(builder, value, given, types.float64)
    first = builder.insert_element(_VECTOR(None), number, _FIRST)
    return builder.shuffle_vector(first, first, _SHUFFLE(None))


def _arithmetic(instruction: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, instruction)(a, b, flags=["contract"])


def _if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_above(builder, b, a, b, a)


def _magnitude(builder: Any, a: Any) -> Any:
    bits = ir.VectorType(ir.IntType(64), WIDTH)
    return builder.bitcast(builder.and_(builder.bitcast(a, bits), bits(2**63 - 1)), _VECTOR)


def _reduce(combine: Callable[..., Any], builder: Any, value: Any) -> Any:
    for half in (4, 2, 1):
        swapped = builder.shuffle_vector(value, value, _SHUFFLE([k ^ half for k in range(WIDTH)]))
        value = combine(builder, value, swapped)
    return builder.extract_element(value, _FIRST)


def _address(builder: Any, vector: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(vector, [index]), _VECTOR.as_pointer())


def _load(builder: Any, vector: Any, index: Any) -> Any:
    return builder.load(_address(builder, vector, index), align=8)


def _store(builder: Any, vector: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, vector, index), align=8)


def _copy(builder: Any, target: Any, source: Any, count: Any) -> None:
    with cgutils.for_range_slice(builder, count.type(0), count, count.type(WIDTH)) as (index, _):
        _store(builder, target, index, _load(builder, source, index))


def _row(builder: Any, matrix: Any, index: Any) -> Any:
    start, stride = (builder.extract_value(matrix, field) for field in range(2))
    return builder.gep(start, [builder.mul(index, stride)])


@type_callable(lanes.view)
def _type_view(context: Any) -> Callable[..., Any]:
    def typer(arrays: Any, index: Any) -> Any:
        kinds = [(a.dtype, types.CPointer(a.dtype), MATRIX)[a.ndim - 1] for a in arrays]
        return types.NamedTuple(kinds, arrays.instance_class)

    return typer


@lower_builtin(lanes.view, types.BaseNamedTuple, types.Integer)
def _view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    views = []
    for field, kind in enumerate(signature.args[0]):
        array = context.make_array(kind)(context, builder, builder.extract_value(values[0], field))
        offset = builder.mul(values[1], builder.extract_value(array.strides, 0))
        entry = cgutils.pointer_add(builder, array.data, offset)
        if kind.ndim == 3:
            stride = builder.extract_value(array.shape, 2)
            entry = cgutils.make_anonymous_struct(builder, [entry, stride])
        views.append(entry)
    return context.make_tuple(builder, signature.return_type, views)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, (LANES, LANES), LANES, partial(_arithmetic, _instruction))
_define(operator.neg, (LANES,), LANES, lambda builder, a: builder.fneg(a))
_define(abs, (LANES,), LANES, _magnitude)
_define(operator.getitem, (MATRIX, types.intp), ROW, _row)
_define(lanes.load, (ROW, types.intp), LANES, _load)
_define(lanes.store, (ROW, types.intp, LANES), types.none, _store)
_define(lanes.copy, (ROW, ROW, types.intp), types.none, _copy)
_define(lanes.spread, (LANES,), LANES, lambda builder, value: value)
_define(lanes.counting, (LANES,), LANES, lambda b, start: b.fadd(start, _VECTOR([*range(WIDTH)])))
_define(lanes.if_above, (LANES,) * 4, LANES, _if_above)
_define(lanes.maximum, (LANES, LANES), LANES, _maximum)
_define(lanes.minimum, (LANES, LANES), LANES, lambda builder, a, b: _if_above(builder, a, b, b, a))
_define(lanes.total, (LANES,), types.float64, partial(_reduce, partial(_arithmetic, "fadd")))
_define(lanes.largest, (LANES,), types.float64, partial(_reduce, _maximum))
