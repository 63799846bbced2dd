"""Model files, told apart by their content. None of the formats can run code when loaded."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError, import_extra
from eml.predictors import Predictor
from eml.readers import ubjson

_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_COMPRESSED = (*_ZLIB, b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x04\x22\x4d\x18")  # as joblib writes
_PICKLES = (b"\x80", b"ccopy_reg", *_COMPRESSED)
_JSON_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEEPEST_JSON = 100
_NO_CODE = (
    "{path} is {kind}, and loading one can run any code. If you trust it, load it yourself and "
    "pass the model; or export the model to ONNX."
)


def read_path(path: Path, shape: int | Sequence[int] | None) -> Predictor:
    from eml.files.model import is_model_file, load_predictor

    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise EmlError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if is_model_file(path):
        return load_predictor(path)
    if start.startswith(_PICKLES):
        raise UnsupportedError(_NO_CODE.format(path=path, kind="a pickle or joblib file"))
    if start.startswith((b"PK", b"\x89HDF")):
        raise _archive_error(path)
    if start.startswith(b"tree"):
        return _read_lightgbm(path)
    if start.lstrip().startswith(b"{"):
        return _read_xgboost(path)
    return _read_onnx(path, shape)


def _archive_error(path: Path) -> EmlError:
    try:
        with zipfile.ZipFile(path) as archive:
            from_torch = any(n.endswith((".pkl", "archive_format")) for n in archive.namelist())
    except zipfile.BadZipFile:
        from_torch = False
    if from_torch:
        return UnsupportedError(_NO_CODE.format(path=path, kind="a torch archive"))
    if path.suffix in (".keras", ".h5"):
        return UnsupportedError(
            f'{path} is a Keras model. Export it first: model.export("model.onnx", format="onnx").'
        )
    return _damaged(path, "a model file that eml knows")


def _damaged(path: Path, kind: str) -> EmlError:
    return EmlError(
        f"{path} is damaged, or is not {kind}. eml reads its own model files, ONNX, XGBoost JSON "
        "or UBJ, and LightGBM text. Save the model again."
    )


def _read_lightgbm(path: Path) -> Predictor:
    from eml.readers.lightgbm import is_whole, read_booster

    lightgbm = import_extra("lightgbm", "lightgbm")
    try:
        text = path.read_text(encoding="utf-8")
        booster = lightgbm.Booster(model_str=text) if is_whole(text) else None
    except (ValueError, lightgbm.basic.LightGBMError):
        booster = None
    if booster is None:
        raise _damaged(path, "a LightGBM model")
    return read_booster(booster)


def _read_xgboost(path: Path) -> Predictor:
    from eml.readers.xgboost import read_booster

    xgboost = import_extra("xgboost", "xgboost")
    try:
        _check_nesting(data := path.read_bytes())
        booster = xgboost.Booster(model_file=bytearray(data))
    except ValueError:
        raise _damaged(path, "an XGBoost model") from None
    return read_booster(booster, stop_early=booster.attr("scikit_learn") is not None)


def _check_nesting(data: bytes) -> None:
    """XGBoost's parsers recurse until the process crashes, so the file is walked here first."""
    if data[1:2].isalpha():  # the type of the first key's length, where JSON has a quote
        ubjson.loads(data)
        return
    brackets = np.frombuffer(_JSON_TEXT.sub(b"", data).translate(None, _NOT_BRACKETS), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max() > _DEEPEST_JSON:
        raise ValueError("nested too deeply")


def _read_onnx(path: Path, shape: int | Sequence[int] | None) -> Predictor:
    import onnx
    from google.protobuf.message import DecodeError

    from eml.readers.onnx import read_onnx

    try:
        model: Any = onnx.load(path, format="protobuf")
    except DecodeError:
        raise _damaged(path, "a model file that eml knows") from None
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise EmlError(f"{path} needs its weights file beside it: {error}") from None
    if not model.graph.output:
        raise _damaged(path, "a model file that eml knows")
    return read_onnx(model, shape)
