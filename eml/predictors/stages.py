"""The stages that a predictor chains. Each maps an (n, n_inputs) array to (n, n_outputs)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from eml.errors import EmlError
from eml.predictors.affine import Affine
from eml.predictors.arrays import Bools, Floats, Ints, freeze, nonzeros
from eml.predictors.curves import SHAPES, Curve
from eml.predictors.kernel_sum import KernelSum
from eml.predictors.trees import Trees


@dataclass(frozen=True, eq=False)
class Activation:
    """One curve a neuron: a network's activations, or a model's link.

    `Curve.IDENTITY` passes a value through, which is how skip connections are carried. Leaky and
    clipped ReLU, abs and max are sums of plain ReLUs and passed-through values.
    """

    curves: Ints

    def __post_init__(self) -> None:
        freeze(self, curves=np.int64)
        if self.curves.ndim != 1 or not np.isin(self.curves, list(Curve)).all():
            raise EmlError("An activation needs one known curve a neuron.")

    @classmethod
    def of(cls, curve: Curve, width: int) -> "Activation":
        return cls(np.full(width, curve))

    @property
    def n_inputs(self) -> int:
        return len(self.curves)

    n_outputs = n_inputs

    def groups(self) -> list[tuple[Curve, Ints]]:
        """Each curve in use other than the identity, with the neurons that apply it."""
        used = sorted(set(self.curves.tolist()) - {Curve.IDENTITY})
        return [(Curve(curve), np.flatnonzero(self.curves == curve)) for curve in used]

    @property
    def rises(self) -> Bools:
        """Which neurons' curves never fall."""
        return np.array([SHAPES[curve].rises for curve in Curve])[self.curves]

    def __call__(self, x: Floats) -> Floats:
        y = x.copy()
        with np.errstate(all="ignore"):
            for curve, neurons in self.groups():
                chosen = slice(None) if len(neurons) == self.n_inputs else neurons
                y[..., chosen] = SHAPES[curve].value(x[..., chosen])
        return y


@dataclass(frozen=True, eq=False)
class Product:
    """Output j is input `left[j]` times input `right[j]`; a `right[j]` of -1 copies the left."""

    n_inputs: int
    left: Ints
    right: Ints

    def __post_init__(self) -> None:
        freeze(self, left=np.int64, right=np.int64)
        paired = self.left.ndim == 1 and self.left.shape == self.right.shape
        factors = np.append(self.left, self.right[self.right != -1])
        if not (paired and ((factors >= 0) & (factors < self.n_inputs)).all()):
            raise EmlError("A product needs two existing inputs an output, or one input and -1.")

    @property
    def n_outputs(self) -> int:
        return len(self.left)

    def __call__(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return x[..., self.left] * np.where(self.right < 0, 1.0, x[..., self.right])


@dataclass(frozen=True, eq=False)
class OneHot:
    """Output j is 1 if input `source[j]` equals `match[j]`, else 0; a NaN match copies the input.

    Followed by an affine map, it expresses ordinal codes and "is one of these categories".
    """

    n_inputs: int
    source: Ints
    match: Floats

    def __post_init__(self) -> None:
        freeze(self, source=np.int64, match=float)
        inside = (self.source >= 0) & (self.source < self.n_inputs)
        if self.source.ndim != 1 or self.source.shape != self.match.shape or not inside.all():
            raise EmlError("A one-hot stage needs one existing input and one match an output.")

    @property
    def n_outputs(self) -> int:
        return len(self.source)

    def __call__(self, x: Floats) -> Floats:
        picked = x[:, self.source]
        return np.where(np.isnan(self.match), picked, picked == self.match)


@dataclass(frozen=True, eq=False)
class Impute:
    """Replace missing values by `fill`. Only constants can be missing, never variables."""

    fill: Floats

    def __post_init__(self) -> None:
        freeze(self, fill=float)

    @property
    def n_inputs(self) -> int:
        return len(self.fill)

    n_outputs = n_inputs

    def __call__(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.fill, x)


@dataclass(frozen=True, eq=False)
class WeightedMedian:
    """The least input such that the inputs up to it hold half of the weight."""

    weights: Floats
    n_outputs = 1

    def __post_init__(self) -> None:
        freeze(self, weights=float)

    @property
    def n_inputs(self) -> int:
        return len(self.weights)

    def __call__(self, x: Floats) -> Floats:
        order = np.argsort(x, axis=1)
        held = np.cumsum(self.weights[order], axis=1)
        middle = (held >= 0.5 * held[:, -1:]).argmax(axis=1, keepdims=True)
        return np.take_along_axis(x, np.take_along_axis(order, middle, axis=1), axis=1)


@dataclass(frozen=True, eq=False)
class Softmax:
    """Scores to probabilities."""

    n_inputs: int

    @property
    def n_outputs(self) -> int:
        return self.n_inputs

    def __call__(self, x: Floats) -> Floats:
        raised = np.exp(x - x.max(axis=1, keepdims=True))
        return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Argmax:
    """The label of the largest input; the first wins a tie."""

    labels: Floats
    n_outputs = 1

    def __post_init__(self) -> None:
        freeze(self, labels=float)

    @property
    def n_inputs(self) -> int:
        return len(self.labels)

    def __call__(self, x: Floats) -> Floats:
        return self.labels[x.argmax(axis=1, keepdims=True)]


Stage = (
    Affine
    | Activation
    | Product
    | OneHot
    | Impute
    | Trees
    | WeightedMedian
    | Softmax
    | Argmax
    | KernelSum
)


def evaluate(stages: Iterable[Stage], x: Floats) -> Floats:
    for stage in stages:
        x = stage(x)
    return x


def fuse(stages: Iterable[Stage]) -> tuple[Stage, ...]:
    """The same function, with neighbouring affine maps merged and idle activations dropped."""
    fused: list[Stage] = []
    for stage in stages:
        if isinstance(stage, Affine) and fused and isinstance(fused[-1], Affine):
            fused[-1] = fused[-1].then(stage)
        elif not isinstance(stage, Activation) or stage.curves.any():
            fused.append(stage)
    return tuple(fused)


def without_idle_neurons(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """The same function, less the values of its last layers that no output depends on."""
    kept, used = list(stages), np.arange(stages[-1].n_outputs)
    first = 1 + max(
        (i for i, s in enumerate(kept) if not isinstance(s, Affine | Activation)), default=-1
    )
    first = next((i for i in range(first, len(kept)) if isinstance(kept[i], Affine)), len(kept))
    for position in reversed(range(first, len(kept))):
        if isinstance(stage := kept[position], Affine):
            read = np.flatnonzero((nonzeros(stage.matrix[used], 0) > 0) | (position == first))
            read = read if len(read) else np.arange(1)
            kept[position], used = Affine(stage.matrix[used][:, read], stage.bias[used]), read
        elif isinstance(stage, Activation):
            kept[position] = Activation(stage.curves[used])
    return fuse(kept)


def inputs_read(stages: Sequence[Stage]) -> Bools:
    """Which inputs can affect the outputs."""
    read = np.ones(stages[-1].n_outputs, bool)
    for stage in reversed(stages):
        if isinstance(stage, Affine):
            read = nonzeros(stage.matrix[read], 0) > 0
        elif isinstance(stage, OneHot):
            read = np.isin(np.arange(stage.n_inputs), stage.source[read])
        elif isinstance(stage, Product):
            read = np.isin(np.arange(stage.n_inputs), [stage.left[read], stage.right[read]])
        elif isinstance(stage, Trees) and stage.slopes is None:
            read = np.isin(np.arange(stage.n_inputs), stage.feature)
        elif not isinstance(stage, Activation | Impute):
            read = np.ones(stage.n_inputs, bool)
    return read
