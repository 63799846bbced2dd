"""OMLT's `LinearTreeDefinition` and `GradientBoostedTreeModel`, with their scaling."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Predictor
from eml.predictors.arrays import Floats, dense
from eml.readers.columns import Frame, ModelInputs, Warp, by_column
from eml.readers.forests import through_stages
from eml.readers.omlt import by_index, elements
from eml.readers.refusals import reading
from eml.readers.signals import Signal, join
from eml.readers.tabular import DOUBLE, Head, finish, rows_of


def read_linear_tree(definition: Any) -> Predictor:
    """The definition's own tree, whose thresholds linear-tree has rounded to five decimals."""
    from eml.readers.linear_trees import Fork, LinearLeaf, linear_tree

    splits, leaves, width = definition.splits[0], definition.leaves[0], definition.n_inputs

    def node(key: Any) -> Fork | LinearLeaf:
        if key in splits:
            left, right = splits[key]["children"]
            if splits[key]["col"] not in range(width):
                raise UnsupportedError("its splits do not give their columns by position")
            return Fork(
                column=splits[key]["col"], threshold=splits[key]["th"], left=left, right=right
            )
        slopes, intercept = (np.array(leaves[key][part], float) for part in ("slope", "intercept"))
        if slopes.shape != (width,):
            raise UnsupportedError("its leaves have several outputs")
        return LinearLeaf(slopes=slopes[None], intercepts=intercept.reshape(1))

    def value_of(row: Floats) -> float:
        key = root
        while key in splits:
            key = splits[key]["children"][int(row[splits[key]["col"]] > splits[key]["th"])]
        return float(np.array(leaves[key]["slope"], float) @ row + leaves[key]["intercept"])

    def value(rows: Floats) -> Floats:
        return np.array([value_of(row) for row in np.asarray_chkfinite(rows)])

    root = next(key for key, part in (splits | leaves).items() if "parent" not in part)
    with reading("this LinearTreeDefinition", "Pass the linear-tree model itself."):
        return _scaled(definition, linear_tree(root, node).on, value, DOUBLE)


def read_boosted_trees(definition: Any) -> Predictor:
    from eml.readers.onnx import read_onnx

    inner = read_onnx(definition.onnx_model, None)
    original = inner.original
    if definition.scaling_object is None:
        return inner
    assert original is not None
    return _scaled(
        definition,
        lambda frame: through_stages(inner.stages, frame),
        lambda rows: original(rows, "value"),
        inner.precision,
    )


def _scaled(
    definition: Any,
    follow: Callable[[Frame], Signal],
    value: Callable[[Floats], Floats],
    precision: float,
) -> Predictor:
    """The predictor takes and gives unscaled values, as OMLT's blocks do."""
    scaling, width, name = definition.scaling_object, definition.n_inputs, type(definition).__name__
    inputs = ModelInputs(width, None)
    frame = inputs.frame()
    if scaling is None:
        return finish(None, inputs, Head(follow(frame), value, precision=precision), name)
    scale_in = by_index(scaling.get_scaled_input_expressions, list(np.ndindex(width)))

    def scaled(rows: Floats) -> Floats:
        return np.column_stack(scale_in(list(rows.T)))

    columns = join(scale_in(elements(frame.signal)))
    slopes = dense(columns.terms[inputs.node])
    if np.array_equal(
        np.sign(slopes), np.eye(width)
    ):  # so the trees can test the inputs themselves
        frame = frame.warped(Warp(by_column(scaled, np.arange(width), width)), columns)
    else:
        frame = frame.mixed(columns)
    signal = follow(frame)
    scale_out = by_index(scaling.get_unscaled_output_expressions, list(np.ndindex(signal.size)))

    def unscaled(rows: Floats) -> Floats:
        return np.column_stack(scale_out(list(rows_of(value(scaled(rows)), len(rows)).T)))

    head = Head(join(scale_out(elements(signal))), unscaled, precision=precision)
    return finish(None, inputs, head, name)
