"""The model file: a zip of one JSON header and raw arrays. Nothing in it is ever run."""

import json
import lzma
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from eml.errors import EmlError, UnsupportedError
from eml.files.outputs import write_file
from eml.predictors import (
    Activation,
    Affine,
    Classifier,
    Curve,
    Feature,
    KernelSum,
    Predictor,
    Product,
    Stage,
    Trees,
)

FORMAT = 2  # adds products, sparse layers, cut leaves, and the curves past SIGNED_SQUARE
MAX_BYTES = 1 << 30  # after decompression
MAX_HEADER_BYTES = 1 << 26

_HEADER = "eml-model.json"
_FIRST_NAME_AT = 30  # where a zip holds the name of its first member
_STAGES = {stage.__name__: stage for stage in get_args(Stage)}
_DTYPES = ("<f8", "<f4", "<i8", "<i4", "<i2", "<u8", "<u4", "<u2", "|i1", "|u1", "|b1")
# What a header that is not ours, or a broken archive, can raise while it is taken apart.
DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


@dataclass(frozen=True)
class SavedModel:
    """What a model file holds. `eml.read` opens the first of `predictors`."""

    kind: str
    predictors: dict[str, Predictor]
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)  # numbers or booleans


def save_model(path: str | PathLike[str], model: SavedModel) -> None:
    members: list[bytes] = []
    header = {
        "format": max(map(_oldest_format, model.predictors.values()), default=1),
        "kind": model.kind,
        "predictors": {name: _pack_predictor(p, members) for name, p in model.predictors.items()},
        "metadata": model.metadata,
        "arrays": {name: _pack_array(array, members) for name, array in model.arrays.items()},
    }
    text = json.dumps(header, default=lambda value: value.tolist()).encode()
    _check_size("The model", len(text), sum(map(len, members)))
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in [(_HEADER, text), *enumerate(members)]:
            archive.writestr(zipfile.ZipInfo(str(name)), data, zipfile.ZIP_DEFLATED, 1)
    write_file(path, buffer.getvalue())


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether a file starts like a model file, even if the rest is damaged."""
    try:
        with Path(path).open("rb") as file:
            return file.read(_FIRST_NAME_AT + len(_HEADER)).endswith(_HEADER.encode())
    except OSError:
        return False


def load_model(path: str | PathLike[str], kind: str | None = None) -> SavedModel:
    """Open a model file, and insist on its `kind` if one is given."""
    if not Path(path).is_file():
        raise EmlError(f"There is no model file at {path}. Check the path.")
    if not is_model_file(path):
        raise EmlError(f"{path} is not an eml model file, or is damaged. Make one with `eml fit`.")
    try:
        with zipfile.ZipFile(path) as archive:
            model = _unpack(archive)
    except UnsupportedError:
        raise
    except DAMAGE as error:
        raise damaged(path, error) from None
    if kind not in (None, model.kind):
        raise EmlError(f"{path} holds a {model.kind} model, but this needs a {kind} model.")
    return model


def load_predictor(path: str | PathLike[str]) -> Predictor:
    model = load_model(path)
    if not model.predictors:
        raise UnsupportedError(f"The {model.kind} model in {path} has nothing to embed.")
    return next(iter(model.predictors.values()))


def damaged(path: object, cause: Exception) -> EmlError:
    return EmlError(
        f"The model file {path} is damaged ({str(cause)[:100]}). "
        "Copy it again, or fit the model again."
    )


def _check_size(subject: str, header: int, total: int) -> None:
    if header > MAX_HEADER_BYTES or header + total > MAX_BYTES:
        raise UnsupportedError(
            f"{subject} is past the limit of {MAX_BYTES >> 20} MB ({MAX_HEADER_BYTES >> 20} MB of "
            "names and labels). Fit a smaller model."
        )


def _oldest_format(predictor: Predictor) -> int:
    """Older releases go on reading the files that hold nothing new."""
    stages = predictor.stages
    if (classifier := predictor.classifier) is not None:
        stages += (*classifier.scores, *(classifier.probability or ()))
    return 1 + any(
        isinstance(stage, Product | KernelSum)
        or (isinstance(stage, Affine) and stage.is_sparse)
        or (isinstance(stage, Trees) and stage.part_of is not None)
        or (isinstance(stage, Activation) and (stage.curves > Curve.SIGNED_SQUARE).any())
        for stage in stages
    )


def _pack_array(array: NDArray[Any], members: list[bytes]) -> dict[str, Any]:
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    if array.dtype.str not in _DTYPES:
        raise UnsupportedError(f"A model file holds numbers, not arrays of {array.dtype}.")
    members.append(array.tobytes())
    return {"member": len(members) - 1, "dtype": array.dtype.str, "shape": array.shape}


def _parts(stage: Stage) -> dict[str, Any]:
    if not isinstance(stage, Affine):
        parts = {part.name: getattr(stage, part.name) for part in fields(stage)}
        return {k: v for k, v in parts.items() if k != "part_of" or v is not None}
    if not stage.is_sparse:
        return {"weights": stage.matrix, "bias": stage.bias}
    rows = {"columns": stage.matrix.indices, "starts": stage.matrix.indptr}
    return {"weights": stage.matrix.data, "bias": stage.bias, "n_inputs": stage.n_inputs, **rows}


def _affine(weights: Any, bias: Any, **rows: Any) -> Affine:
    """Sparse weights come with the columns and the row starts of the CSR format."""
    if not rows:
        return Affine(weights, bias)
    from scipy.sparse import csr_array

    shape = len(bias), rows["n_inputs"]
    return Affine(csr_array((weights, rows["columns"], rows["starts"]), shape), bias)


def _pack_stages(stages: tuple[Stage, ...] | None, members: list[bytes]) -> list[Any] | None:
    def pack(stage: Stage) -> dict[str, Any]:
        parts = _parts(stage)
        arrays = {k: _pack_array(v, members) for k, v in parts.items() if isinstance(v, np.ndarray)}
        if isinstance(stage, KernelSum):
            parts["layers"] = _pack_stages(stage.layers, members)
        return {"stage": type(stage).__name__, "parts": parts | arrays}

    return None if stages is None else [pack(stage) for stage in stages]


def _pack_predictor(predictor: Predictor, members: list[bytes]) -> dict[str, Any]:
    if predictor.prelude is not None:
        raise UnsupportedError(
            f"The step {predictor.prelude.name} is code, which a model file cannot hold. "
            "Apply it to the data beforehand."
        )
    packed: dict[str, Any] = {
        "features": [[f.name, f.labels, f.strict] for f in predictor.features],
        "stages": _pack_stages(predictor.stages, members),
        "precision": predictor.precision,
    }
    if (classifier := predictor.classifier) is not None:
        packed["classifier"] = {
            "classes": classifier.classes,
            "scores": _pack_stages(classifier.scores, members),
            "probability": _pack_stages(classifier.probability, members),
        }
    return packed


def _unpack(archive: zipfile.ZipFile) -> SavedModel:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    _check_size(str(archive.filename), sizes.pop(_HEADER), sum(sizes.values()))
    header = json.loads(_member(archive, _HEADER))
    if header["format"] > FORMAT:
        raise UnsupportedError(
            f"{archive.filename} has format {header['format']}, and this version of eml reads up "
            f"to {FORMAT}. Upgrade eml."
        )

    def array(entry: dict[str, Any]) -> NDArray[Any]:
        name = str(entry["member"])
        del sizes[name]  # a member is read once, so the size limit bounds memory
        dtype = _DTYPES[_DTYPES.index(entry["dtype"])]
        return np.frombuffer(_member(archive, name), dtype).reshape(entry["shape"])

    def part(value: Any) -> Any:
        if isinstance(value, list):
            return stages(value)
        return array(value) if isinstance(value, dict) else value

    def stages(entries: list[Any]) -> tuple[Stage, ...]:
        return tuple(
            (_affine if entry["stage"] == "Affine" else _STAGES[entry["stage"]])(
                **{name: part(value) for name, value in entry["parts"].items()}
            )
            for entry in entries
        )

    def predictor(entry: dict[str, Any]) -> Predictor:
        classifier = None
        if (found := entry.get("classifier")) is not None:
            probability = None if found["probability"] is None else stages(found["probability"])
            classifier = Classifier(_labels(found["classes"]), stages(found["scores"]), probability)
        features = tuple(
            Feature(str(name), None if labels is None else _labels(labels), bool(strict))
            for name, labels, strict in entry["features"]
        )
        precision = float(entry["precision"])
        return Predictor(features, stages(entry["stages"]), classifier, precision=precision)

    return SavedModel(
        str(header["kind"]),
        {name: predictor(entry) for name, entry in header["predictors"].items()},
        dict(header["metadata"]),
        {name: array(entry) for name, entry in header["arrays"].items()},
    )


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpack no more than the size that the archive declares."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _labels(values: list[Any]) -> tuple[Any, ...]:
    if any(isinstance(value, list | dict) for value in values):
        raise ValueError("a label is not a plain value")
    return tuple(values)
