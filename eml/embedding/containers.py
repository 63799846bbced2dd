"""Lay lists, dicts, DataFrames and the hosts' own containers out as rows of a model's inputs."""

from collections.abc import Iterator, Mapping, ValuesView
from functools import lru_cache
from numbers import Integral, Number
from typing import Any

import numpy as np

from eml.errors import EmlError
from eml.hosts.host import Host
from eml.predictors import Predictor, Trees
from eml.predictors.features import is_missing
from eml.predictors.predictor import Table
from eml.readers import read
from eml.readers.refusals import ShapeError


def is_constant(entry: Any) -> bool:
    return _is_constant_kind(entry.__class__)


@lru_cache  # a batch has many entries of a few kinds, and abstract classes are slow to test
def _is_constant_kind(kind: Any) -> bool:
    plain = str, bytes, Number, np.generic, type(None)
    return issubclass(kind, plain) or kind.__module__.startswith(("pandas", "datetime"))


@lru_cache
def _may_be_container(kind: Any) -> bool:
    """False if `_opened` leaves it to the host."""
    plain = list, tuple, range, np.ndarray, Mapping, ValuesView, Iterator
    is_named = kind.__name__ in ("DataFrame", "Series", "IndexedComponent_slice")
    return is_named or issubclass(kind, plain) or kind.__module__.startswith(("pandas", "torch"))


def read_for(host: Host, model: Any, given: Any) -> Predictor:
    """Read a model. A network that does not fix the size of its input takes it from the nesting."""
    shape, given = [], _plain(host, given)
    by_column = type(given) is dict and any(isinstance(key, str) for key in given)
    while isinstance(given := _plain(host, given), list | dict) and given:
        shape.append(len(given))
        given = next(iter(given.values())) if isinstance(given, dict) else given[0]
    failures = []
    for row in shape[:2] if by_column else _shapes_of_a_row(shape):
        try:
            return read(model, row)
        except ShapeError as error:
            failures.append(error)
    raise failures[0]


def _shapes_of_a_row(shape: list[int]) -> list[list[int] | int | None]:
    """Likeliest first: the first axis may count rows, and a single channel may be left out."""
    match shape:
        case []:
            return [None]
        case [width]:
            return [width]
        case [_, width]:
            return [width, [1, *shape], shape]
        case [_, height, width]:
            return [shape, [1, height, width], [height, width]]
    return [shape[1:], shape]


def arrange(host: Host, predictor: Predictor, given: Any) -> tuple[Table, bool]:
    """The entries as a 2-D array in the model's order, and whether they were one row."""
    width = predictor.n_inputs
    is_column = width == 1 and type(given).__name__ == "Series" and len(given) > 1
    if is_column and predictor.feature_names[0] not in given.index:
        given = [[entry] for entry in given.tolist()]
    shape, flat = [], [_nested(host, predictor, given)]
    while flat and all(isinstance(item, list) for item in flat):
        if len({len(item) for item in flat}) > 1:
            raise EmlError("The rows of `inputs` differ in length. Give each row every input.")
        shape.append(len(flat[0]))
        flat = [entry for item in flat for entry in item]
    one_image = len(shape) == 3 and shape[0] == 1
    batch = len(shape) > 1 and np.prod(shape[1:]) == width and not one_image
    fits = (batch or len(flat) == width) and (width in (1, *shape) or _takes_images(predictor))
    if not flat or not fits or any(isinstance(entry, list) for entry in flat):
        raise EmlError(
            f"The model takes {width} inputs a row ({', '.join(predictor.feature_names[:20])}), "
            f"but `inputs` has shape {tuple(shape)}. Give one row, or a list of rows."
        )
    return np.fromiter(flat, object, len(flat)).reshape(-1, width), not batch


def _takes_images(predictor: Predictor) -> bool:
    """Whether a row may have several axes; for a model of a table, they are a mistake."""
    unnamed = predictor.feature_names == [f"x{j}" for j in range(predictor.n_inputs)]
    return unnamed and not any(isinstance(stage, Trees) for stage in predictor.stages)


def _plain(host: Host, given: Any) -> Any:
    """A container as a list or a dict, with a dict of dicts where its keys are tuples."""
    kind = type(given).__name__
    if kind == "DataFrame":
        return given.astype(object).to_numpy().tolist()
    if kind == "Series" and given.index.is_unique:
        given = dict(given.items())
    elif type(given).__module__.startswith(("pandas", "torch")) and hasattr(given, "tolist"):
        given = given.tolist()
    given = host.unpack(given)
    if isinstance(given, np.ndarray):
        return np.asarray(given).tolist()
    if isinstance(given, tuple | range | ValuesView):
        return list(given)
    if not isinstance(given, Mapping):
        return given
    if not all(isinstance(key, tuple) and len(key) > 1 for key in given):
        return given if isinstance(given, _ByRow) else dict(given)
    grouped = _ByRow()
    for (first, *rest), value in given.items():
        grouped.setdefault(first, {})[tuple(rest) if len(rest) > 1 else rest[0]] = value
    return grouped


class _ByRow(dict[Any, Any]):
    """Entries that were indexed by tuples, whose first part is the row unless it names an input."""


def _nested(host: Host, predictor: Predictor, given: Any) -> Any:
    """Any container as lists within lists; named entries are put in the model's order."""
    if type(given).__name__ == "DataFrame":
        given = given.iloc[:, predictor.positions(list(given.columns))]
    if _may_be_container(given.__class__) or host.unpack(given) is not given:
        given = _opened(host, given)
    if isinstance(given, dict):
        return _from_mapping(host, predictor, given)
    if isinstance(given, list):
        return [_nested(host, predictor, item) for item in given]
    return np.nan if is_constant(given) and is_missing(given) else given


def _opened(host: Host, given: Any) -> Any:
    """As `_plain`, and it also uses up an iterator."""
    once = isinstance(given, Iterator) or type(given).__name__ == "IndexedComponent_slice"
    return list(given) if once else _plain(host, given)


def _from_mapping(host: Host, predictor: Predictor, given: dict[Any, Any]) -> list[Any]:
    keys, values = list(given), [_opened(host, value) for value in given.values()]
    if not any(isinstance(key, str) for key in keys):
        if all(isinstance(key, Integral) for key in keys) and not any(map(_is_container, values)):
            values = [values[j] for j in np.argsort(keys)]  # the places in one row
        return _nested(host, predictor, values)
    if not _names_an_input(predictor, given) and (
        isinstance(given, _ByRow) or _names_an_input(predictor, values[0])
    ):
        return _nested(host, predictor, values)
    return _from_columns(host, predictor, [values[j] for j in predictor.positions(keys)])


def _from_columns(host: Host, predictor: Predictor, columns: list[Any]) -> list[Any]:
    """Columns with the same keys are matched by key, and a single entry serves every row."""
    keyed = [column for column in columns if isinstance(column, dict)]
    for j, column in enumerate(columns):
        if isinstance(column, dict):
            order = next(other for other in keyed if other.keys() == column.keys())
            column = [column[key] for key in order]
        columns[j] = _nested(host, predictor, column)
    lengths = {len(column) for column in columns if isinstance(column, list)}
    if len(lengths) > 1:
        raise EmlError("The columns of `inputs` differ in length. Give each one entry a row.")
    if not lengths:
        return columns
    return [[c[i] if isinstance(c, list) else c for c in columns] for i in range(lengths.pop())]


def _is_container(value: Any) -> bool:
    return isinstance(value, list | dict)


def _names_an_input(predictor: Predictor, given: Any) -> bool:
    keys = map(str, given) if isinstance(given, dict) else ()
    spellings = {spelling for key in keys for spelling in (key, key.replace(" ", "_"))}
    return not spellings.isdisjoint(predictor.feature_names)
