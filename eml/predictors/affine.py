"""The affine stage."""

from dataclasses import dataclass

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Floats, freeze, matrix_product, weighted_sums


@dataclass(frozen=True, eq=False)
class Affine:
    """y = weights @ x + bias."""

    weights: Floats  # (n_outputs, n_inputs)
    bias: Floats

    def __post_init__(self) -> None:
        freeze(self, weights=float, bias=float)
        if self.weights.ndim != 2 or self.bias.shape != self.weights.shape[:1]:
            raise EmlError(
                f"Weights of shape {self.weights.shape} do not fit a bias of shape "
                f"{self.bias.shape}. Give one row of weights and one bias an output."
            )
        if not (np.isfinite(self.weights).all() and np.isfinite(self.bias).all()):
            raise EmlError("The model has NaN or infinite weights. Train it again.")

    @property
    def n_inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[0]

    def __call__(self, x: Floats) -> Floats:
        return weighted_sums(x, self.weights) + self.bias

    def then(self, after: "Affine") -> "Affine":
        weights = matrix_product(after.weights, self.weights)
        return Affine(weights, after.weights @ self.bias + after.bias)
