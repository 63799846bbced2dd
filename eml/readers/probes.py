"""Points at which to compare a predictor with its source."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eml.predictors import Affine, Impute, Predictor, Trees
from eml.predictors.arrays import Bools, Floats, largest_size
from eml.readers.leaf_probes import LeafProber, Probes

_ROWS = 32
_FAR = (1e2, 1e4, 1e6)  # times an input's usual size
_HALF_PRECISION = 1e-4  # a source this coarse overflows at such sizes


class Scales(NamedTuple):
    """What a reader has learnt of each input's usual values."""

    centre: Floats
    spread: Floats  # NaN where unknown
    whole: Bools
    takes_gaps: bool = False  # the source is known to take missing values, and need not be asked


def probe_sets(
    predictor: Predictor, scales: Scales | None, accepts: Callable[[Floats], bool]
) -> Iterator[Probes]:
    """Sets of points, from the most searching to the most likely to be accepted by the source."""
    rng = np.random.default_rng(0)
    whole = np.zeros(predictor.n_inputs, bool) if scales is None else scales.whole
    x, prober = _random_numbers(predictor, scales, rng), LeafProber.of(predictor, rng)
    for j, feature in enumerate(predictor.features):
        if feature.labels:
            x[:, j] = rng.choice(feature.codes, _ROWS)
    if prober is not None:
        prober.spread_among_thresholds(x)
    x = np.where(whole, np.ceil(x), x)
    numeric = np.array([feature.labels is None for feature in predictor.features])
    with_gaps = np.where(rng.random(x.shape) < 0.3, np.nan, x)[: _ROWS // 4]
    routes_gaps = any(isinstance(stage, Trees | Impute) for stage in predictor.stages)
    promised, known = scales is not None and scales.takes_gaps, None
    takes_gaps = routes_gaps and not whole.any() and (promised or accepts(with_gaps))
    if prober is not None:
        aimed, known = prober.points(x, whole, takes_gaps)
        x = np.vstack([aimed, x])
    if takes_gaps:
        yield Probes(np.vstack([x, with_gaps]), known)
        known = None
    elif _is_affine(predictor) and not whole.any():
        yield Probes(np.vstack([x, *(np.where(numeric, x * factor, x) for factor in _FAR)]))
    x = x[~np.isnan(x).any(axis=1)]
    yield Probes(x, known)
    yield Probes(np.where(numeric, np.abs(x), x))


def _is_affine(predictor: Predictor) -> bool:
    """Such a source may be any class with `coef_`, and may clip its outputs far from the mean."""
    plain = predictor.classifier is None and predictor.precision < _HALF_PRECISION
    return plain and all(isinstance(stage, Affine) for stage in predictor.stages)


def _random_numbers(
    predictor: Predictor, scales: Scales | None, rng: np.random.Generator
) -> Floats:
    width = predictor.n_inputs
    spread = np.ones(width)
    if predictor.stages and isinstance(first := predictor.stages[0], Affine):
        pull = largest_size(first.matrix, 0)[:width]
        spread = np.divide(1.0, pull, out=spread, where=pull > 1e-12)
    x = rng.standard_normal((_ROWS, width)) * np.tile([0.1, 0.5, 1.0, 3.0], _ROWS // 4)[:, None]
    if scales is None:
        x *= spread
    else:
        x = scales.centre + x * np.where(scales.spread > 0, scales.spread, spread)
    x[: _ROWS // 2] = np.abs(x[: _ROWS // 2])  # inside the domain of logarithms and roots
    return x
