"""Models and files that eml does not read: what each is, and how to export it."""

_XGBOOST = 'Save it with save_model("model.json").'
KERAS_2 = (
    'eml reads Keras 3. Save a Keras 2 model as "model.h5", load that in Keras 3 and pass the '
    "model; or export it to ONNX."
)
_ONNX = "Export the model to ONNX instead."

BY_PACKAGE = {
    **dict.fromkeys(("tensorflow", "tf_keras"), KERAS_2),
}
_BY_JSON_FIELD = {
    "tree_info": 'a dump of a LightGBM model. Save it with save_model("model.txt").',
    "class_name": 'the settings of a Keras model, with no weights. Use model.save("model.keras").',
}
_BY_START = (  # the bytes, and the offset at which they stand
    (b"booster[", 0, f"a dump of XGBoost's trees, which lacks the base score. {_XGBOOST}"),
    (b"binf", 0, f"an XGBoost model in the old binary format. {_XGBOOST}"),
    (
        b"\x89HDF",
        0,
        "an HDF5 file, as in Keras's old .h5 format, and loading one can run any code. If you "
        'trust it, convert it: keras.saving.load_model("model.h5", compile=False)'
        '.save("model.keras").',
    ),
    (b"TFL3", 4, f"a TensorFlow Lite model. {_ONNX}"),
    (b'\0\0\0{"', 5, "a safetensors file, which holds only weights. Pass the module itself."),
)


def described_by_start(start: bytes) -> str | None:
    """What a file with these first bytes is, and the way out."""
    if start.lstrip().startswith(b"[") and b'"nodeid"' in start:
        start = b"booster["
    if start.lstrip().startswith(b"<") and b"<PMML" in start:
        return f"a PMML model. {_ONNX}"
    return next((text for mark, at, text in _BY_START if start.startswith(mark, at)), None)


def described_by_fields(document: dict[str, object]) -> str | None:
    """What a JSON file with these top fields is, and the way out."""
    learner = document.get("learner")
    if isinstance(learner, dict) and "learner_train_param" in learner:
        return f"XGBoost's configuration, which holds no trees. {_XGBOOST}"
    return next((text for field, text in _BY_JSON_FIELD.items() if field in document), None)
