"""The part of Universal Binary JSON that XGBoost writes.

Its typed arrays become NumPy views, which is several times quicker than having XGBoost print
every number as JSON text and parsing that back.
"""

import struct
from typing import Any

import numpy as np

from eml.errors import EmlError

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): struct.Struct(f">{code}") for marker, code in _CODES.items()}
_ARRAYS = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _TEXT = b"{}[$S"
# XGBoost writes every length as a marked 64-bit integer. Read as unsigned, none leads backwards.
_length_at = struct.Struct(">xQ").unpack_from


def loads(data: bytes) -> Any:
    try:
        return _value(data, 0)[0]
    except (LookupError, ValueError, OverflowError, RecursionError, struct.error) as error:
        raise EmlError(
            f"eml cannot follow this XGBoost model ({error!r:.100}). If its file is damaged, save "
            "it again; else upgrade eml, or use an earlier XGBoost."
        ) from None


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at a position, and the position after it."""
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPED:
        array = np.frombuffer(data, _ARRAYS[data[at + 2]], _length_at(data, at + 4)[0], at + 13)
        return array, at + 13 + array.nbytes
    if marker == _TEXT:
        end = at + 10 + _length_at(data, at + 1)[0]
        return data[at + 10 : end].decode(), end
    if marker == _OBJECT:
        return _object(data, at + 1)
    if marker == _ARRAY:
        return _items(data, at + 11, _length_at(data, at + 2)[0])
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    return _NUMBERS[marker].unpack_from(data, at + 1)[0], at + 1 + _NUMBERS[marker].size


def _object(data: bytes, at: int) -> tuple[dict[str, Any], int]:
    members = {}
    while data[at] != _OBJECT_END:
        end = at + 9 + _length_at(data, at)[0]
        key = data[at + 9 : end].decode()
        members[key], at = _value(data, end)
    return members, at + 1


def _items(data: bytes, at: int, count: int) -> tuple[list[Any], int]:
    items = []
    for _ in range(count):
        item, at = _value(data, at)
        items.append(item)
    return items, at
