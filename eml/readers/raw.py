"""Predictors from plain arrays: a network's weights, or the nodes of trees."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from eml.errors import EmlError
from eml.predictors import Activation, Affine, Curve, Feature, Predictor, Softmax, Stage
from eml.predictors.arrays import Floats
from eml.predictors.stages import fuse
from eml.readers import links
from eml.readers.forests import SourceForest
from eml.readers.limits import MOST_INPUTS, MOST_NUMBERS, check_limit
from eml.readers.thresholds import below, float32_boundary

Precision = Literal["double", "single"]
_ALIASES = {"linear": "identity", "logistic": "sigmoid"}
_NODE_ARRAYS = ("feature", "threshold", "left", "right", "value")
_OPTIONAL_ARRAYS = ("missing_left", "slopes")


def from_weights(
    weights: Sequence[Any],
    biases: Sequence[Any],
    activations: str | Sequence[str] = "relu",
    *,
    names: Sequence[str] | None = None,
    precision: Precision = "double",
) -> Predictor:
    """A dense network, whose layer i computes `activation(x @ weights[i] + biases[i])`.

    Each matrix is (inputs, outputs). One name in `activations` serves every hidden layer and
    leaves the last layer linear; a list has one name for each layer, the last included.
    `precision` is that of the arithmetic in the model that the weights come from.
    """
    if not isinstance(weights, list | tuple) or not isinstance(biases, list | tuple):
        raise EmlError("Give weights and biases as lists, with one array for each layer.")
    if isinstance(activations, str):
        _activation(activations, 1)
        activations = [*[activations] * (len(weights) - 1), "linear"]
    if not len(weights) == len(biases) == len(activations):
        raise EmlError(
            f"There are {len(weights)} weight matrices, {len(biases)} biases and "
            f"{len(activations)} activations. Give one of each for every layer, the last included."
        )
    stages: list[Stage] = []
    for i, activation in enumerate(activations):
        matrix, bias = _numbers(weights[i], f"weights[{i}]"), _numbers(biases[i], f"biases[{i}]")
        matrix, bias = matrix[:, None] if matrix.ndim == 1 else matrix, np.atleast_1d(bias)
        fits = matrix.ndim == 2 and matrix.size and matrix.shape[1:] == bias.shape
        if not fits or (stages and len(matrix) != stages[-1].n_outputs):
            before = f", after a layer with {stages[-1].n_outputs} outputs" if stages else ""
            raise EmlError(
                f"weights[{i}] has shape {matrix.shape} and biases[{i}] {bias.shape}{before}. "
                "Give each matrix as (inputs, outputs), so transpose torch's, with one bias an "
                "output."
            )
        stages += [Affine(matrix.T, bias), _activation(activation, len(bias))]
    return _predictor(stages, names, precision)


def from_trees(
    trees: Sequence[Mapping[str, Any]],
    n_inputs: int,
    *,
    base: Any = 0.0,
    split: Literal["<=", "<"] = "<=",
    link: str = "identity",
    names: Sequence[str] | None = None,
    precision: Precision = "double",
) -> Predictor:
    """`link(base + the sum of the trees)`. A tree is a dict of arrays, with an entry for each node.

    Node 0 is the root. A node goes on to `left` if `x[feature] <= threshold` (or `<`, by `split`),
    and else to `right`. A leaf has a negative `left`, and a `value`: a number, or one an output.
    Optional are `missing_left`, and `slopes`, with which a leaf adds `slopes @ x`. With
    `precision="single"`, x is rounded to float32 before it is compared.
    """
    if isinstance(trees, Mapping) or not hasattr(trees, "__len__") or not len(trees):
        raise EmlError("Give a list of at least one tree, each a dict of arrays.")
    if not isinstance(n_inputs, int | np.integer) or n_inputs < 1:
        raise EmlError(f"n_inputs must be a positive whole number, not {n_inputs!r}.")
    if split not in ("<=", "<"):
        raise EmlError(f'split must be "<=" or "<", the test that goes left, not {split!r}.')
    check_limit(n_inputs, MOST_INPUTS, "inputs")
    parts = [_tree(tree, f"trees[{i}]", n_inputs) for i, tree in enumerate(trees)]
    outputs, start = parts[0]["value"].shape[1], _numbers(base, "base").ravel()
    if any(part["value"].shape[1] != outputs for part in parts) or len(start) not in (1, outputs):
        raise EmlError(f"trees[0] has {outputs} outputs. Give every tree, and base, as many.")
    sizes = [len(part["left"]) for part in parts]
    if any("slopes" in part for part in parts):
        check_limit(sum(sizes) * outputs * n_inputs, MOST_NUMBERS, "slopes in its linear leaves")
        for part, size in zip(parts, sizes, strict=True):
            part.setdefault("slopes", np.zeros((size, outputs, n_inputs)))
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if precision == "single":
        arrays["threshold"] = float32_boundary(arrays["threshold"], strict=split == "<")
    elif split == "<":
        arrays["threshold"] = below(arrays["threshold"])
    forest = SourceForest.of(
        sizes,
        base=np.broadcast_to(start, outputs),
        tie_left=np.full(sum(sizes), split == "<="),
        **arrays,
    ).ordered()
    return _predictor([forest.stage(int(n_inputs)), _activation(link, outputs)], names, precision)


def _tree(tree: Any, name: str, n_inputs: int) -> dict[str, Any]:
    """One tree's arrays, with zeros in the entries that are never read."""
    if not isinstance(tree, Mapping) or set(tree) - set(_OPTIONAL_ARRAYS) != set(_NODE_ARRAYS):
        found = f"has {list(tree)}" if isinstance(tree, Mapping) else f"is a {type(tree).__name__}"
        raise EmlError(
            f"{name} {found}. Give a dict with {', '.join(_NODE_ARRAYS)}, and optionally "
            f"{' and '.join(_OPTIONAL_ARRAYS)}."
        )
    arrays: dict[str, Any] = {key: _array(tree[key], f"{name}[{key!r}]") for key in tree}
    count = arrays["left"].size
    arrays.setdefault("missing_left", np.zeros(count))
    for key, array in arrays.items():
        flat = array.ndim == 1 or key in ("value", "slopes")
        if array.shape[:1] != (count,) or not array.size or not flat:
            raise EmlError(f"{name}[{key!r}] has shape {array.shape}. Give one entry a node.")
    is_leaf = arrays["left"] < 0
    for key, end in ("feature", n_inputs), ("left", count), ("right", count):
        index = np.where(is_leaf, 0, arrays[key])
        if len(wrong := np.flatnonzero(~((index >= 0) & (index < end) & (index % 1 == 0)))):
            raise EmlError(
                f"Node {wrong[0]} of {name} has {key} {index[wrong[0]]:g}. Give a whole number "
                f"from 0 to {end - 1}, or a negative left for a leaf."
            )
        arrays[key] = np.where(is_leaf, -1, index).astype(np.int64)
    children = np.concatenate([[0], arrays["left"][~is_leaf], arrays["right"][~is_leaf]])
    if len(wrong := np.flatnonzero(np.bincount(children, minlength=count) != 1)):
        raise EmlError(
            f"The nodes of {name} do not form a tree, at node {wrong[0]}. Node 0 is the root, and "
            "every other node is the child of exactly one."
        )
    arrays["missing_left"] = arrays["missing_left"] != 0
    arrays["threshold"] = np.where(is_leaf, 0.0, arrays["threshold"])
    if np.isnan(arrays["threshold"]).any():
        raise EmlError(f"{name} has a split whose threshold is NaN. Give a number.")
    value = np.where(is_leaf[:, None], arrays["value"].reshape(count, -1), 0.0)
    arrays["value"] = _numbers(value, f"{name}['value']")
    if "slopes" in arrays:
        shape = (*value.shape, n_inputs)
        if arrays["slopes"].size != np.prod(shape) or arrays["slopes"].shape[-1] != n_inputs:
            raise EmlError(f"Give {name}['slopes'] the shape (nodes, outputs, inputs): {shape}.")
        slopes = np.where(is_leaf[:, None, None], arrays["slopes"].reshape(shape), 0.0)
        arrays["slopes"] = _numbers(slopes, f"{name}['slopes']")
    return arrays


def _array(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise EmlError(f"{name} must be an array of real numbers: {error}.") from None


def _numbers(values: Any, name: str) -> Floats:
    array = _array(values, name)
    if not np.isfinite(array).all():
        raise EmlError(f"{name} holds NaN or infinite values. Give finite numbers.")
    return array


def _activation(name: Any, width: int) -> Stage:
    known = {curve.name.lower(): curve for curve in Curve}
    key = _ALIASES.get(str(name).lower(), str(name).lower())
    if key == "softmax":
        return Softmax(width)
    if key not in known:
        raise EmlError(
            f"eml has no function {name!r}. Use one of {', '.join([*_ALIASES, *known])} or softmax."
        )
    return Activation.of(known[key], width)


def _predictor(chain: list[Stage], names: Sequence[str] | None, precision: Precision) -> Predictor:
    stages, width = fuse(chain), chain[0].n_inputs
    check_limit(width, MOST_INPUTS, "inputs")
    listed = [f"x{j}" for j in range(width)] if names is None else list(map(str, names))
    if isinstance(names, str) or not len(listed) == len(set(listed)) == width:
        raise EmlError(f"The model has {width} inputs. Give a list of as many different names.")
    if precision not in ("double", "single"):
        raise EmlError(f'precision must be "double" or "single", not {precision!r}.')
    return Predictor(
        tuple(map(Feature, listed)),
        stages,
        classifier=links.of_network(stages),
        precision=float(np.finfo(np.float32 if precision == "single" else np.float64).eps),
    )
