"""One file a framework: a trained model in, a `Predictor` out."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Predictor
from eml.readers.foreign import BY_PACKAGE
from eml.readers.listed import ListedLabels
from eml.readers.registry import reader_of, register_reader

__all__ = ["read", "register_reader", "to_omlt"]


def read(
    model: Any,
    shape: int | Sequence[int] | None = None,
    *,
    edge_index: Any = None,
    categories: Any = None,
) -> Predictor:
    """Read a trained model, or a model file, and check the result against its own predictions.

    `shape` is that of one input, or the number of values in it. Only a network that does not fix
    its own input size, such as a convolutional torch module, has use for it. `edge_index` fixes
    the graph of a torch graph network, whose inputs are then its nodes' features.

    `categories` gives the labels of a CatBoost model, which stores only their hashes: a DataFrame
    such as the training data, or a dict from an input's name or position to its labels.
    """
    if edge_index is not None and not any(k.__name__ == "Module" for k in type(model).__mro__):
        raise EmlError("edge_index is only for a torch module that takes a graph. Leave it out.")
    listed = ListedLabels(categories)
    if isinstance(model, Predictor):
        predictor = model
    elif isinstance(model, str | PathLike):
        from eml.readers.paths import read_path

        predictor = read_path(Path(model), shape, listed)
    elif (reader := reader_of(model)) is not None:
        predictor = reader(shape=shape, edge_index=edge_index, listed=listed)
    else:
        raise _unknown(model, {kind.__module__.partition(".")[0] for kind in type(model).__mro__})
    listed.check_taken()
    return predictor


def to_omlt(model: Any, lower: Any = None, upper: Any = None) -> Any:
    """A network as OMLT's `NetworkDefinition`, with bounds on its inputs if they are given."""
    from eml.readers.omlt import write_omlt

    return write_omlt(read(model), lower, upper)


def _unknown(model: Any, packages: set[str]) -> UnsupportedError:
    if isinstance(model, type):
        return UnsupportedError(f"{model.__name__} is a class. Pass a trained model of it.")
    if isinstance(model, Mapping):
        return UnsupportedError(
            "A dict is no model. If it is a state_dict, load it into its module and pass that."
        )
    if foreign := sorted(packages & BY_PACKAGE.keys()):
        return UnsupportedError(BY_PACKAGE[foreign[0]])
    return UnsupportedError(
        f"eml cannot read a {type(model).__name__}. Pass a trained scikit-learn, XGBoost, "
        "LightGBM, CatBoost, torch, Keras, ONNX or OMLT model, or the path of a model file; or "
        "add a reader with eml.register_reader."
    )
