"""Which reader takes which class of model: eml's own, and those that a user adds.

A class is known by its package and its name, so no framework is imported unless its model is at
hand. The nearest class among a model's ancestors decides, and a user's reader goes first.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple, TypeVar

from eml.errors import EmlError

Shape = int | Sequence[int] | None
Entry = TypeVar("Entry")

# "package.Class": "module.function" under eml.readers. It takes the model, and `shape` if it likes.
_BUILT_IN = {
    "sklearn.BaseEstimator": "scikit.read_scikit",
    "xgboost.Booster": "xgboost.read_booster",
    "lightgbm.Booster": "lightgbm.read_booster",
    "catboost.CatBoost": "catboost.read_catboost",
    "keras.Layer": "keras.read_keras",
    "torch.Module": "torch.read_torch",
    "torch.ONNXProgram": "registry.read_onnx_program",
    "onnx.ModelProto": "onnx.read_onnx",
    "onnx_ml_pb2.ModelProto": "onnx.read_onnx",
    "omlt.NetworkDefinition": "omlt.read_omlt",
    "omlt.LinearTreeDefinition": "omlt_trees.read_linear_tree",
    "omlt.GradientBoostedTreeModel": "omlt_trees.read_boosted_trees",
}
# Other libraries' estimators inside scikit-learn's wrappers: (model, Frame) -> Head.
_AS_STEPS = {
    "catboost.CatBoost": "catboost.read_estimator",
    "lineartree._LinearTree": "linear_trees.read_tree",
    "lineartree._LinearForest": "linear_trees.read_forest",
    "lineartree._LinearBoosting": "linear_trees.refuse_boosting",
}


class AddedReader(NamedTuple):
    convert: Callable[..., Any]
    predict: Callable[[Any, Any], Any] | None


_ADDED: dict[type | str, AddedReader] = {}


def register_reader(
    kind: type | str,
    reader: Callable[..., Any] | None,
    predict: Callable[[Any, Any], Any] | None = None,
) -> None:
    """Teach `eml.read`, and so every call that takes a model, a class and its subclasses.

    `kind` is the class, or "package.Class" to avoid importing it. `reader(model)` returns a
    predictor, or any other model that eml reads; `None` removes the reader. The result is compared
    with `predict(model, X)` on probe rows, by default `model.predict(X)` or `model(X)`.
    """
    if isinstance(kind, str) and "." in kind:
        kind = f"{kind.partition('.')[0]}.{kind.rpartition('.')[2]}"
    elif not isinstance(kind, type):
        raise EmlError(
            f'A reader is registered for a class, or a name such as "package.Class", not {kind!r}.'
        )
    if reader is None:
        _ADDED.pop(kind, None)
    elif callable(reader) and (predict is None or callable(predict)):
        _ADDED[kind] = AddedReader(convert=reader, predict=predict)
    else:
        raise EmlError("Give functions: reader(model), and predict(model, X) if it is needed.")


def reader_of(model: Any) -> Callable[..., Any] | None:
    """A function of `read`'s options, such as `shape`, which returns the checked predictor."""
    if (added := _nearest(model, _ADDED)) is not None:
        from eml.readers.added import read_added

        return lambda **options: read_added(model, _call(added.convert, model, options), added)
    if (name := _nearest(model, _BUILT_IN)) is not None:
        return lambda **options: _call(_function(name), model, options)
    return None


def step_reader(model: Any) -> Callable[[Any, Any], Any] | None:
    """The reader of an estimator in a pipeline, if it is a user's or another library's."""
    if _nearest(model, _ADDED) is not None:
        return _function("added.read_step")
    name = _nearest(model, _AS_STEPS)
    return None if name is None else _function(name)


def read_onnx_program(program: Any, shape: Shape) -> Any:
    return _function("onnx.read_onnx")(program.model_proto, shape)


def _nearest(model: Any, table: Mapping[Any, Entry]) -> Entry | None:
    for kind in type(model).__mro__:
        for key in kind, f"{kind.__module__.partition('.')[0]}.{kind.__name__}":
            if key in table:
                return table[key]
    return None


def _function(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"eml.readers.{module}"), function)


def _call(reader: Callable[..., Any], model: Any, options: dict[str, Any]) -> Any:
    """A reader is given the options that it names."""
    named = signature(reader).parameters
    return reader(model, **{name: value for name, value in options.items() if name in named})
