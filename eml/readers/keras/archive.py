"""`.keras` files: a zip of the layers' settings and their weights.

Keras's safe mode alone still builds any of its own classes that a file names. So the settings are
first checked against the parts that eml reads, and Keras sees only what passed.
"""

import json
import os
import sys
import zipfile
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eml.errors import EmlError, UnsupportedError
from eml.files.model import DAMAGE
from eml.predictors import Predictor
from eml.readers.keras import read_keras
from eml.readers.keras.functions import ACTIVATIONS, OPERATIONS
from eml.readers.keras.layers import CELLS, LAYERS, NOT_READ, refusal
from eml.readers.keras.parts import TRAINING_ONLY
from eml.readers.limits import MOST_FILE_BYTES, MOST_OPERATORS, check_limit
from eml.readers.proof import silence

_SETTINGS, _WEIGHTS = "config.json", "model.weights.h5"
_MOST_SETTINGS_BYTES = 2_000 * MOST_OPERATORS
_BACKENDS = ("torch", "jax", "tensorflow")
_VALUES = ("__keras_tensor__", "__tensor__", "__numpy__", "__tuple__", "__slice__", "__ellipsis__")
_CLASSES = {  # by module
    "keras": ("Sequential", "DTypePolicy", "FloatDTypePolicy"),
    "keras.src.models.functional": ("Functional",),
    "keras.layers": ("InputLayer", *LAYERS, *CELLS),
    **{
        f"keras.src.{name}": OPERATIONS
        for name in ("ops.numpy", "ops.nn", "activations.activations")
    },
}


def read_keras_file(path: Path, shape: int | Sequence[int] | None) -> Predictor:
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder, silence():
            sizes = [archive.getinfo(name).file_size for name in (_SETTINGS, _WEIGHTS)]
            check_limit(sizes[0], _MOST_SETTINGS_BYTES, "bytes of settings")
            check_limit(sizes[1], MOST_FILE_BYTES, "bytes of weights")
            settings = json.loads(archive.read(_SETTINGS))
            weights = archive.extract(_WEIGHTS, folder)
            settings = _checked(settings, "the model", _widest_array(weights))
            model = imported_keras().saving.deserialize_keras_object(settings, safe_mode=True)
            model.load_weights(weights)
    except EmlError:
        raise
    except DAMAGE as error:
        raise EmlError(
            f"{path} is damaged, or is not from this version of Keras ({error!r:.200}). "
            "Load it in the Keras that saved it and pass the model, or save it again."
        ) from error
    return read_keras(model, shape)


def _checked(value: Any, title: str, widest: int) -> Any:
    """Settings without what only training needs, if they name nothing that eml does not read."""
    if isinstance(value, list):
        return [_checked(part, title, widest) for part in value]
    if not isinstance(value, dict):
        return value
    if (kind := value.get("class_name")) is not None and kind not in _VALUES:
        inner = value.get("config", {})
        if kind in ("function", "__lambda__"):
            raise refusal(title, f"it calls {inner if kind == 'function' else 'a lambda'}")
        if "DTypePolicy" not in kind:
            title = f"layer {inner.get('name', kind)!r} ({kind})"
        is_own = value.get("registered_name") in (None, kind)
        if not is_own or kind not in _CLASSES.get(value.get("module", ""), ()):
            raise refusal(title, "it is quantised" if "DTypePolicy" in kind else NOT_READ)
    for name in "activation", "recurrent_activation":
        if isinstance(value.get(name), str) and value[name] not in ACTIVATIONS:
            raise refusal(title, f"its activation is {value[name]}")
    if any(value.get(name, 0) > widest for name in ("units", "filters")):
        raise ValueError(f"{title} is wider than any of the weights")
    return {
        name: _checked(part, title, widest)
        for name, part in value.items()
        if name != "compile_config" and not name.endswith(TRAINING_ONLY)
    }


def _widest_array(path: str) -> int:
    """The longest axis among the weights, which must all lie in the file and within the limit."""
    h5py = _needed("h5py")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit_links(names.append)
        if not all(isinstance(file.get(name, getlink=True), h5py.HardLink) for name in names):
            raise ValueError("its weights link to other places")
        arrays = [part for name in names if isinstance(part := file[name], h5py.Dataset)]
        if any(array.external or array.is_virtual for array in arrays):
            raise ValueError("its weights lie in other files")
        check_limit(sum(array.nbytes for array in arrays), MOST_FILE_BYTES, "bytes of weights")
        return max((side for array in arrays for side in array.shape), default=0)


def imported_keras() -> Any:
    """Keras asks for TensorFlow unless told otherwise. If that is absent, any backend will do."""
    if "keras" in sys.modules or "KERAS_BACKEND" in os.environ or _is_installed(_preferred()):
        return _needed("keras")
    os.environ["KERAS_BACKEND"] = next(filter(_is_installed, _BACKENDS), _BACKENDS[0])
    try:
        return _needed("keras")
    finally:
        del os.environ["KERAS_BACKEND"]


def _preferred() -> str:
    settings = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "keras.json"
    try:
        return str(json.loads(settings.read_bytes())["backend"])
    except DAMAGE:
        return "tensorflow"


def _is_installed(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None


def _needed(package: str) -> Any:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"Reading a .keras file needs {error.name}. Install Keras and a backend, as with "
            "`pip install keras torch`; KERAS_BACKEND, if it is set, must name an installed one."
        ) from error
