"""Find the embeddings of a SCIP model in a copy, of which PySCIPOpt tells nobody.

A copy has the original's names and parameters. So one parameter, at a value that changes nothing,
marks the original, and the names lead to the copy's own variables and constraints.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary

from eml.hosts.host import Embedded

_MARK = "reoptimization/maxsavednodes"  # by default 2**31 - 1, which stands for no limit
_MARKS = range(2**30, 2**31 - 1)
_MARKED: WeakValueDictionary[int, Embedded] = WeakValueDictionary()


def mark(model: Any, record: Embedded) -> None:
    present = model.getParam(_MARK)
    if present >= _MARKS.start and _MARKED.get(present) is not record:
        _MARKED[number := secrets.choice(_MARKS)] = record
        model.setParam(_MARK, number)


def is_marked(model: Any) -> bool:
    return model.getParam(_MARK) in _MARKS


def original_of(model: Any) -> Embedded | None:
    return _MARKED.get(model.getParam(_MARK))


def counterparts(theirs: Iterable[Any], ours: Iterable[Any]) -> Callable[[Any], Any]:
    """From a variable or constraint of the original to that of the copy, or to None."""
    found = dict(zip(_places(ours := list(ours)), ours, strict=True))
    pairs = zip(theirs := list(theirs), _places(theirs), strict=True)
    by_address = {item.ptr(): found.get(place) for item, place in pairs}
    return lambda item: by_address.get(item.ptr())


def _places(items: list[Any]) -> list[Hashable]:
    """Each name, with how often it came before, since SCIP lets names repeat."""
    seen, places = Counter[str](), list[Hashable]()
    for name in (item.name for item in items):
        places.append((name, seen[name]))
        seen[name] += 1
    return places
