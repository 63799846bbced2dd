"""How large a model may be. Each size is checked before memory is taken for it."""

from eml.errors import UnsupportedError
from eml.predictors.arrays import MOST_DENSE_CELLS

MOST_FILE_BYTES = 1 << 30  # an ONNX model with its external data
MOST_BOOSTER_BYTES = 1 << 28  # less, as parsing one takes about ten times its size
MOST_INPUTS = 200_000
MOST_NUMBERS = (
    MOST_DENSE_CELLS  # in one array: a layer's weights, or the leaf values of an ensemble
)
MOST_PRODUCTS = 1 << 22  # in one matrix product of two values that depend on the inputs
MOST_CATEGORY_CODES = 100_000
MOST_OPERATORS = 20_000


def check_limit(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise UnsupportedError(
            f"The model has {count:,} {what}, past the limit of {limit:,}. Use a smaller model."
        )


def check_layer(outputs: int, inputs: int) -> None:
    if outputs * inputs > MOST_NUMBERS:
        raise UnsupportedError(
            f"A layer from {inputs} to {outputs} values is past the limit of {MOST_NUMBERS:,} "
            "weights, written out in full. Use a narrower model or a smaller input."
        )
