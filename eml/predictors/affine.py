"""The affine stage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import (
    Floats,
    Matrix,
    compact,
    dense,
    freeze,
    is_sparse,
    matrix_product,
    weighted_sums,
)


@dataclass(frozen=True, eq=False)
class Affine:
    """y = matrix @ x + bias.

    Give the matrix dense or sparse. It is kept as a CSR array if it is large and mostly zero, as
    that of a convolution or a skip is, and else as a NumPy array.
    """

    matrix: Matrix  # (n_outputs, n_inputs)
    bias: Floats

    def __post_init__(self) -> None:
        freeze(self, bias=float)
        matrix = self.matrix
        if is_sparse(matrix):
            matrix = matrix.tocsr(copy=True)
            matrix.check_format(full_check=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        else:
            matrix = np.asarray(matrix, float)
        if matrix.ndim != 2 or self.bias.shape != matrix.shape[:1]:
            raise EmlError(
                f"Weights of shape {matrix.shape} do not fit a bias of shape "
                f"{self.bias.shape}. Give one row of weights and one bias an output."
            )
        object.__setattr__(self, "matrix", compact(matrix))
        if not self.is_sparse:
            freeze(self, matrix=float)
        stored = self.matrix.data if self.is_sparse else self.matrix
        if not (np.isfinite(stored).all() and np.isfinite(self.bias).all()):
            raise EmlError("The model has NaN or infinite weights. Train it again.")

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    @cached_property
    def weights(self) -> Floats:
        """The matrix written out in full. Code that large networks reach uses `matrix`."""
        weights = dense(self.matrix)
        weights.flags.writeable = False
        return weights

    @property
    def n_weights(self) -> int:
        """The numbers stored, which is the work of applying the stage once."""
        return self.matrix.size

    @property
    def n_inputs(self) -> int:
        return self.matrix.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.matrix.shape[0]

    def __call__(self, x: Floats) -> Floats:
        return weighted_sums(x, self.matrix) + self.bias

    def then(self, after: "Affine") -> "Affine":
        matrix = matrix_product(after.matrix, self.matrix)
        return Affine(matrix, after.matrix @ self.bias + after.bias)
