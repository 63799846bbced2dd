"""Model files, told apart by their content. None of the formats can run code when loaded."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Predictor
from eml.readers.foreign import described_by_fields, described_by_start
from eml.readers.limits import MOST_BOOSTER_BYTES, MOST_FILE_BYTES, check_limit
from eml.readers.listed import ListedLabels
from eml.readers.refusals import DAMAGE

_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_GZIP = b"\x1f\x8b"
_COMPRESSED = (*_ZLIB, _GZIP, b"BZh", b"\xfd7zXZ", b"\x04\x22\x4d\x18")  # as joblib writes
_PICKLES = (b"\x80", b"ccopy_reg", *_COMPRESSED)
_NO_CODE = (
    "{path} is {kind}, and loading one can run any code. If you trust it, load it yourself and "
    "pass the model; or export the model to ONNX."
)


def read_path(path: Path, shape: int | Sequence[int] | None, listed: ListedLabels) -> Predictor:
    from eml.files.model import is_model_file, load_predictor

    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise EmlError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if is_model_file(path):
        return load_predictor(path)
    if description := described_by_start(start):
        raise UnsupportedError(f"{path} is {description}")
    if start.startswith(_GZIP) and ".onnx" in path.name.lower():  # as VNN-COMP hands them out
        return _read_onnx(path, shape, packed=True)
    if start.startswith(_PICKLES):
        raise UnsupportedError(_NO_CODE.format(path=path, kind="a pickle or joblib file"))
    if start.startswith(b"PK"):
        return _read_archive(path, shape)
    if start.startswith((b"tree", b"CBM1")) or start.lstrip().startswith(b"{"):
        return _read_booster(path, listed)
    return _read_onnx(path, shape)


def _read_archive(path: Path, shape: int | Sequence[int] | None) -> Predictor:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        names = []
    if any(name.endswith((".pkl", "archive_format")) for name in names):
        raise UnsupportedError(_NO_CODE.format(path=path, kind="a torch archive"))
    if "config.json" not in names:
        raise _damaged(path, "a model file that eml knows")
    from eml.readers.keras.archive import read_keras_file

    return read_keras_file(path, shape)


def _damaged(path: Path, kind: str) -> EmlError:
    return EmlError(
        f"{path} is damaged, or is not {kind}. eml reads its own model files, ONNX, Keras, "
        "XGBoost JSON or UBJ, LightGBM text, and CatBoost CBM or JSON. Save the model again."
    )


def _contents(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise EmlError(
            f"{path} is larger than {limit >> 20} MB, the limit for its kind. Use a smaller model."
        )
    with path.open("rb") as file:
        return file.read(path.stat().st_size)  # a device has no size, and no end


def _read_booster(path: Path, listed: ListedLabels) -> Predictor:
    from eml.readers.booster_files import parsed, read_lightgbm, read_xgboost

    data, kind = _contents(path, MOST_BOOSTER_BYTES), "an XGBoost or CatBoost model"
    try:
        if data.startswith(b"tree"):
            kind = "a LightGBM model"
            return read_lightgbm(data)
        if data.startswith(b"CBM1"):
            from eml.readers.catboost.files import binary_to_json

            kind = "a CatBoost model"
            data = binary_to_json(data)
        document = parsed(data)
        if "features_info" in document:
            from eml.readers.catboost.files import read_json

            kind = "a CatBoost model"
            return read_json(document, listed)
        if description := described_by_fields(document):
            raise UnsupportedError(f"{path} is {description}")
        return read_xgboost(data, document)
    except EmlError:
        raise
    except DAMAGE as error:
        raise _damaged(path, kind) from error


def _unpacked(path: Path, packed: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        data = stream.decompress(packed, MOST_FILE_BYTES + 1)
    except zlib.error:
        raise _damaged(path, "a gzip file") from None
    check_limit(len(data), MOST_FILE_BYTES, "bytes or more when unpacked")
    if not stream.eof:
        raise _damaged(path, "a gzip file")
    return data


def _read_onnx(path: Path, shape: int | Sequence[int] | None, packed: bool = False) -> Predictor:
    data = _contents(path, MOST_FILE_BYTES)
    if packed:
        data = _unpacked(path, data)
    import onnx
    from google.protobuf.message import DecodeError

    from eml.readers.onnx import read_onnx
    from eml.readers.onnx.loading import load_weights

    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise _damaged(path, "a model file that eml knows") from None
    del data  # large, and no longer needed
    if not model.graph.output:
        raise _damaged(path, "a model file that eml knows")
    load_weights(model, path)
    return read_onnx(model, shape)
