"""Models as ONNX, and onnxruntime's predictions. Each exporter is imported when it is used."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime


def to_onnx(model, example, **options):
    import skl2onnx

    return skl2onnx.to_onnx(model, example, **options)


def exported(model, *shape, opset=17, batch=None):
    """A scikit-learn or torch model as ONNX; with a fixed batch size if one is given."""
    example = np.zeros((batch or 1, *shape), np.float32)
    if hasattr(model, "fit"):
        options = {"zipmap": False} if hasattr(model, "predict_proba") else None
        return to_onnx(model, example, options=options)
    import torch

    file, axes = io.BytesIO(), None if batch else {"x": [0]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (torch.tensor(example),),
            file,
            input_names=["x"],
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def run_onnx(proto, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    feed = session.get_inputs()[0]
    return session.run(
        None, {feed.name: np.asarray(X, float if "double" in feed.type else np.float32)}
    )
