"""Follow a table through scikit-learn's transformers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors.predictor import Table
from eml.readers.columns import Frame
from eml.readers.scikit import per_column
from eml.readers.scikit.calls import opaque, transform_array
from eml.readers.scikit.custom import read_custom
from eml.readers.scikit.functions import read_function
from eml.readers.scikit.kinds import is_a, is_own_code, reader_for
from eml.readers.scikit.known import check_parameters
from eml.readers.scikit.polynomials import polynomial_features


def read_steps(steps: list[Any], frame: Frame, width: int | None = None) -> Frame:
    """The frame after a pipeline's steps. `width` is that of the result, if it is known."""
    steps = [step for step in steps if transforms(step)]
    widths = [getattr(step, "n_features_in_", None) for step in steps[1:]]
    for step, after in zip(steps, [*widths, width], strict=False):
        frame = read_step(step, frame, after)
    return frame


def through_steps(steps: list[Any], then: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The source's own steps, and after them `then`."""

    def value(X: Any) -> Any:
        for step in filter(transforms, steps):
            X = step.transform(X)
        return then(X)

    return value


def transforms(step: Any) -> bool:
    """Whether a pipeline's step acts when predicting; samplers act only when fitting."""
    return not (step is None or isinstance(step, str) or hasattr(step, "fit_resample"))


def read_step(step: Any, frame: Frame, width: int | None) -> Frame:
    if is_a(step, "Pipeline"):
        return read_steps([part for _, part in step.steps], frame, width)
    if is_a(step, "FrozenEstimator"):
        return read_step(step.estimator, frame, width)
    name = type(step).__name__
    if getattr(step, "n_features_in_", len(frame.columns)) != len(frame.columns):
        raise EmlError(
            f"{name} takes {step.n_features_in_} columns but the steps before it give "
            f"{len(frame.columns)}. Fit the pipeline as a whole."
        )
    reader = reader_for(step, _READERS, "transform")
    if reader:
        check_parameters(step)
    result = reader(step, frame) if reader else None
    if result is None and is_own_code(step):
        result = read_custom(step, frame)
    if result is None:
        result = frame.mixed(opaque(step, frame, [frame.needs()] * _width_of(step, frame, width)))
    sparse = getattr(step, "sparse_output_", getattr(step, "sparse_output", result.sparse))
    result = replace(result, compute=lambda t: step.transform(frame.compute(t)), sparse=sparse)
    frame.inputs.steps.append((name, result))
    return result


def _width_of(step: Any, frame: Frame, width: int | None) -> int:
    if width is not None:
        return width
    try:
        return len(step.get_feature_names_out())
    except (AttributeError, ValueError):
        pass
    try:
        return transform_array(step, np.ones((2, len(frame.columns)))).shape[1]
    except Exception as error:  # a user's step may raise anything
        raise UnsupportedError(
            f"eml cannot tell how many columns {type(step).__name__} gives. Give it a "
            "get_feature_names_out method."
        ) from error


def _column_transformer(step: Any, frame: Frame) -> Frame:
    parts = []
    for name, part, selector in step.transformers_:
        span = step.output_indices_[name]
        if span.stop > span.start:
            positions = step._transformer_to_input_indices[name]
            picked = replace(frame.pick(positions), compute=_picker(frame, positions, selector))
            parts.append(_weighted(step, name, read_steps([part], picked, span.stop - span.start)))
    return frame.beside(parts)


def _picker(frame: Frame, positions: list[int], selector: Any) -> Callable[[Table], Any]:
    key = positions[0] if np.isscalar(selector) else positions

    def compute(table: Table) -> Any:
        whole = frame.compute(table)
        return whole.iloc[:, key] if hasattr(whole, "iloc") else whole[:, key]

    return compute


def _feature_union(step: Any, frame: Frame) -> Frame:
    kept = [(name, part) for name, part in step.transformer_list if part != "drop"]
    return frame.beside([_weighted(step, name, read_steps([part], frame)) for name, part in kept])


def _weighted(step: Any, name: str, frame: Frame) -> Frame:
    weight = (step.transformer_weights or {}).get(name)
    return frame if weight is None else per_column.rescaled(frame, times=weight)


def _selector(step: Any, frame: Frame) -> Frame:
    return frame.pick(step.get_support(indices=True))


def _projection(step: Any, frame: Frame) -> Frame:
    """Any affine step, from its images of zero and of a long stride along each axis."""
    width, stride = len(frame.columns), 2.0**40  # large, so the offset hides no digits
    images = transform_array(step, np.vstack([np.zeros(width), stride * np.eye(width)]))
    signal = frame.signal.linear((images[1:] - images[0]).T / stride) + images[0]
    return replace(frame.mixed(signal), sparse=False)


def _agglomeration(step: Any, frame: Frame) -> Frame | None:
    return _projection(step, frame) if step.pooling_func is np.mean else None


def _encoder(step: Any, frame: Frame) -> Frame | None:
    """One-hot, ordinal and target encoders, from their outputs for each category."""
    width = len(frame.columns)
    if not all(frame.is_category(i) for i in range(width)):
        return None
    strict = getattr(step, "handle_unknown", "ignore") == "error"
    outputs = transform_array(step, _every_category(step.categories_, strict))
    counts = getattr(step, "_n_features_outs", [outputs.shape[1] // width] * width)
    if strict:
        outputs[-1] = 0.0
    sources = np.repeat(np.arange(width), counts)
    codes = [frame.category_codes(i, known, strict) for i, known in enumerate(step.categories_)]
    lookups = {k: outputs[codes[i], k] for k, i in enumerate(sources)}
    return frame.pick(sources).with_lookups(lookups)


def _every_category(categories: list[Any], strict: bool) -> Any:
    """Row r holds each column's category r. The last row holds unseen ones, if those are taken."""
    numeric = all(known.dtype.kind in "biuf" for known in categories)
    rows = max(map(len, categories)) + 1
    table = np.empty((rows, len(categories)), float if numeric else object)
    for i, known in enumerate(categories):
        table[:, i] = np.resize(known, rows)
        if not strict:
            numbers = [x for x in known.tolist() if isinstance(x, int | float) and x == x]
            table[-1, i] = 2 * max(map(abs, numbers)) + 1 if numbers else "\0unseen"
    return table


_PROJECTIONS = (
    "_BasePCA TruncatedSVD FactorAnalysis FastICA BaseRandomProjection _PLS PLSSVD "
    "LinearDiscriminantAnalysis NeighborhoodComponentsAnalysis"
)
_READERS: dict[str, Callable[[Any, Frame], Frame | None]] = {
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "FunctionTransformer": read_function,
    "FeatureAgglomeration": _agglomeration,
    "PolynomialFeatures": polynomial_features,
    "SelectorMixin": _selector,
    **dict.fromkeys(("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"), _encoder),
    **dict.fromkeys(_PROJECTIONS.split(), _projection),
    **per_column.READERS,
}
