"""A layer or an operation, with a record of which of its options have been honoured."""

from inspect import signature
from typing import Any

import numpy as np

from eml.predictors.arrays import Floats
from eml.readers.refusals import require_known

TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")  # how such options' names end
_HARMLESS = {
    *("name", "trainable", "dtype", "autocast"),
    # These show in the weights' shapes and values.
    *("units", "filters", "use_bias", "depth_multiplier", "shared_axes", "unit_forget_bias"),
    # These matter only in training, or only for speed or masks.
    *("seed", "rate", "stddev", "noise_shape", "dropout", "recurrent_dropout", "momentum"),
    *("synchronized", "renorm", "renorm_clipping", "renorm_momentum"),
    *("unroll", "use_cudnn", "zero_output_for_mask"),
}


class KerasPart:
    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.honoured: set[str] = set()

    def __getitem__(self, option: str) -> Any:
        self.honoured.add(option)
        return getattr(self.layer, option)

    def weights(self, name: str, default: Any = None) -> Any:
        value = getattr(self.layer, name, None)
        return default if value is None else numbers(value)

    def check_options(self) -> None:
        """Refuse an option that nothing has honoured, unless it is at its default."""
        parameters = signature(type(self.layer).__init__).parameters
        changed = [
            name
            for name, value in self.layer.get_config().items()
            if name not in self.honoured | _HARMLESS
            and not name.endswith(TRAINING_ONLY)
            and value is not None
            and (name not in parameters or value != parameters[name].default)
        ]
        require_known("option", changed, ())


def numbers(tensor: Any) -> Floats:
    import keras

    is_plain = isinstance(tensor, int | float | list | tuple | np.ndarray)
    return np.asarray(tensor if is_plain else keras.ops.convert_to_numpy(tensor), float)


def title_of(layer: Any) -> str:
    return f"layer {layer.name!r} ({type(layer).__name__})"
