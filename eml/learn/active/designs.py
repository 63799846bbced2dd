"""Designs of experiments: which inputs to simulate before anything is known."""

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Integral

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors import Box, Feature
from eml.predictors.arrays import Floats

Space = Mapping[str, tuple[float, float]]  # each input's lowest and highest value
MAX_CELLS = 50_000_000  # runs × inputs


def factorial(
    space: Space, levels: int | Mapping[str, int] = 3, integer: Sequence[str] = ()
) -> pd.DataFrame:
    """Every combination of evenly spaced levels: one count for all inputs, or one for each."""
    box = box_of(space, integer)
    counts = [levels.get(name) if isinstance(levels, Mapping) else levels for name in space]
    axes = []
    for j, name in enumerate(space):
        count = whole_number(f"The number of levels of {name!r}", counts[j], 1)
        _check_size(count, 1)
        shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        values = box.lower[j] + shares * (box.upper[j] - box.lower[j])
        axes.append(np.unique(np.round(values) if box.integer[j] else values))
    _check_size(prod(map(len, axes)), len(axes))
    return table_of(pd.MultiIndex.from_product(axes).to_frame().to_numpy(), space, box)


def latin_hypercube(
    space: Space, runs: int, integer: Sequence[str] = (), seed: int = 0
) -> pd.DataFrame:
    """`runs` rows, in which each input visits each of `runs` equal slices of its range once."""
    box, rng = box_of(space, integer), np.random.default_rng(whole_number("`seed`", seed, 0))
    _check_size(whole_number("`runs`", runs, 1), len(space))
    slices = rng.permuted(np.tile(np.arange(runs), (len(space), 1)), axis=1).T
    shares = (slices + rng.random(slices.shape)) / runs
    points = box.lower + shares * (box.upper - box.lower + box.integer)
    return table_of(np.where(box.integer, np.floor(points), points), space, box)


def box_of(space: Space, integer: Sequence[str]) -> Box:
    if not isinstance(space, Mapping) or not space:
        raise EmlError('The space names each input with its range, as in {"dose": (0, 5)}.')
    for name, ends in space.items():
        numeric = np.shape(ends) == (2,) and np.asarray(ends).dtype.kind in "biuf"
        if not (isinstance(name, str) and numeric and np.isfinite(ends).all()):
            raise EmlError(f"Input {name!r} needs a name and a finite (low, high), not {ends!r}.")
    lower, upper = np.array(list(space.values()), float).T
    whole = [integer] if isinstance(integer, str) else integer
    return Box.over([Feature(name) for name in space], lower, upper, whole)


def table_of(points: Floats, space: Space, box: Box) -> pd.DataFrame:
    """Points as a design, with whole numbers as integers."""
    table = pd.DataFrame(np.clip(points, box.lower, box.upper), columns=list(space))
    whole = table.columns[box.integer]
    return table.round(dict.fromkeys(whole, 0)).astype(dict.fromkeys(whole, np.int64))


def whole_number(subject: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise EmlError(f"{subject} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def _check_size(runs: int, inputs: int) -> None:
    if runs * inputs > MAX_CELLS:
        raise EmlError(
            f"A design of {runs:,} runs is past the limit of {MAX_CELLS:,} values. "
            "Use fewer levels, or a Latin hypercube of fewer runs."
        )
