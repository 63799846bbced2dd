"""Gaussian processes, support vector machines and kernel ridge: weighted sums of kernels."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Curve, KernelSum
from eml.predictors.arrays import Floats, dense
from eml.predictors.kernel_sum import Profile
from eml.readers.columns import Frame
from eml.readers.layering import layer_from
from eml.readers.layers import relu
from eml.readers.limits import check_limit
from eml.readers.scikit.kernels import (
    KernelTerm,
    Radial,
    gaussian,
    polynomial,
    terms_of,
)
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.linear import classifier_of, read_linear
from eml.readers.scikit.per_column import note_scales
from eml.readers.scikit.polynomials import dot_powers, monomials
from eml.readers.signals import Node, Signal, join
from eml.readers.tabular import DOUBLE, SINGLE, Head

MOST_VARIANCE_POINTS = 5000  # the variance takes a weight for each pair of them


def read_process(model: Any, frame: Frame, with_std: bool = False) -> Head:
    if not hasattr(model, "X_train_"):
        raise EmlError(f"This {type(model).__name__} is not fitted. Call its fit first.")
    terms, points, whitening = terms_of(model.kernel_), _points(model.X_train_, frame), None
    weights = np.reshape(model.alpha_, (len(points), -1)).T
    if with_std:
        check_limit(len(points), MOST_VARIANCE_POINTS, "training points")
        whitening = solve_triangular(model.L_, np.eye(len(points)), lower=True)
    sums, count = _kernel_sums(frame, terms, points, weights, whitening), len(weights)
    scale = np.broadcast_to(np.ravel(model._y_train_std), count)
    signal = sums.take(np.arange(count)) * scale + np.ravel(model._y_train_mean)
    precision = _precision(terms, model.X_train_)
    if not with_std:
        return Head(signal, model.predict, precision=precision)
    std = sums.take([count]).curved(Curve.SQRT) * scale
    return Head(
        join([signal, std]), lambda X: list(model.predict(X, return_std=True)), precision=precision
    )


def _machine(model: Any, frame: Frame) -> Head:
    if isinstance(model.kernel, str) and model.kernel == "linear":
        return read_linear(model, frame)
    classifier = classifier_of(model, 1) if hasattr(model, "classes_") else None
    points, weights = _points(model.support_vectors_, frame), dense(model.dual_coef_)
    signal = _by_name(model, frame, model._gamma, points, weights) + model.intercept_
    return Head(signal, model.decision_function if classifier else model.predict, classifier)


def _ridge(model: Any, frame: Frame) -> Head:
    if isinstance(model.kernel, str) and model.kernel == "linear":
        return read_linear(model, frame)
    points = _points(model.X_fit_, frame)
    weights, terms = np.reshape(model.dual_coef_, (len(points), -1)).T, []
    if is_a(model.kernel, "Kernel"):
        signal = _kernel_sums(frame, terms := terms_of(model.kernel), points, weights)
    else:
        gamma = 1 / points.shape[1] if model.gamma is None else model.gamma
        signal = _by_name(model, frame, gamma, points, weights)
    return Head(signal, model.predict, precision=_precision(terms, model.X_fit_))


def _points(rows: Any, frame: Frame) -> Floats:
    """Far from them every radial kernel is zero, so the probes must look near them."""
    points = np.asarray(dense(rows), float)
    if len(points):
        note_scales(frame, points.mean(axis=0), points.std(axis=0))
    return points


def _precision(terms: list[KernelTerm], rows: Any) -> float:
    """A high power of 1 + q magnifies the rounding of that sum."""
    exponents = [radial.exponent for term in terms for radial in term.radials]
    return SINGLE if getattr(rows, "dtype", None) == np.float32 else DOUBLE * max([1.0, *exponents])


def _by_name(model: Any, frame: Frame, gamma: float, points: Floats, weights: Floats) -> Signal:
    x, name = frame.signal, model.kernel
    if not len(points):
        return Signal.of(np.zeros(len(weights)))
    if name == "rbf":
        return _kernel_sums(frame, gaussian(gamma), points, weights)
    if name in ("poly", "polynomial"):
        return _kernel_sums(frame, polynomial(gamma, model.coef0, model.degree), points, weights)
    if name == "sigmoid":
        return (x.linear(gamma * points) + model.coef0).curved(Curve.TANH).linear(weights)
    if name == "laplacian":
        return (_city_blocks(x, points) * -gamma).curved(Curve.EXP).linear(weights)
    name = getattr(name, "__name__", name)
    raise UnsupportedError(
        f"eml cannot read {type(model).__name__} with the kernel {name!r}. "
        "Use 'rbf', 'poly', 'linear', 'sigmoid' or, in KernelRidge, 'laplacian'."
    )


def _city_blocks(x: Signal, points: Floats) -> Signal:
    """The distance to each point, with one ReLU for each value that an input has among them."""
    total = Signal.of(np.zeros(len(points)))
    for j, column in enumerate(points.T):
        values, back = np.unique(column, return_inverse=True)
        offsets = x.take([j]) - values
        total += (relu(offsets) * 2.0 - offsets).take(back)
    return total


def _kernel_sums(
    frame: Frame,
    terms: list[KernelTerm],
    points: Floats,
    weights: Floats,
    whitening: Floats | None = None,
) -> Signal:
    """The sums and then the variance, as a `KernelSum` where that can describe the kernel."""
    radial = [term for term in terms if term.radials and not term.is_noise]
    is_described = all(term.degree + len(term.radials) + term.is_noise <= 1 for term in terms)
    if not (frame.is_alone and radial and is_described):
        return _written_out(frame.signal, terms, points, weights, whitening)
    inputs = Node(points.shape[1])
    stage = KernelSum(
        layers=layer_from(inputs, _written_out(inputs.output(), terms, points, weights, whitening)),
        points=points,
        weights=weights,
        constant=sum(t.amplitude for t in terms if not (t.radials or t.degree or t.is_noise)),
        slope=sum(term.amplitude for term in terms if term.degree),
        profiles=np.array([term.radials[0].profile for term in radial]),
        amplitudes=np.array([term.amplitude for term in radial]),
        exponents=np.array([term.radials[0].exponent for term in radial]),
        rates=np.array([np.broadcast_to(term.radials[0].rates, inputs.width) for term in radial]),
        noise=sum(term.amplitude for term in terms if term.is_noise),
        whitening=whitening,
    )
    return frame.signal.through(stage)


def _written_out(
    x: Signal, terms: list[KernelTerm], points: Floats, weights: Floats, whitening: Floats | None
) -> Signal:
    # Around the points' centre, a squared distance loses the fewest digits by being multiplied out.
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    spread = np.where((half := points.max(axis=0) - centre) > 0, half, 1.0)
    scaled, near = (x - centre) / spread, (points - centre) / spread
    squares = scaled.curved(Curve.SQUARE)

    def radial(factor: Radial) -> Signal:
        rates = factor.rates * spread**2
        # Multiplied out, q loses digits that a root would magnify, and its bounds can fall below
        # -1, where a logarithm ends. Those cases take a square for each point and input.
        is_narrow = factor.profile == Profile.RATIONAL and rates.sum() > 0.25
        if factor.profile == Profile.EXPONENTIAL or is_narrow:
            each = (scaled - near).curved(Curve.SQUARE)
            q = each.linear(sparse.kron(sparse.eye_array(len(near)), rates[None], "csr"))
        else:
            q = squares.linear(rates[None]) - scaled.linear(2 * near * rates) + near**2 @ rates
        return _PROFILES[factor.profile](q, factor.exponent)

    kernels = Signal.of(np.zeros(len(points)))
    for term in terms:
        if not term.is_noise:
            factors = list(map(radial, term.radials))
            factors += [dot_powers(x, points, term.degree)] if term.degree else []
            kernels += reduce(operator.mul, factors, Signal.of(term.amplitude))
    if whitening is None:
        return kernels.linear(weights)
    length = _total(squares * spread**2 + scaled * (2 * spread * centre) + centre**2)
    prior = monomials(length, [(0,) * term.degree for term in terms])
    prior = _total(prior * [term.amplitude for term in terms])
    explained = _total(kernels.linear(whitening).curved(Curve.SQUARE))
    return join([kernels.linear(weights), prior - explained])


def _total(x: Signal) -> Signal:
    return x.linear(np.ones((1, x.size)))


_PROFILES: dict[int, Callable[[Signal, float], Signal]] = {
    Profile.GAUSSIAN: lambda q, _: (-q).curved(Curve.EXP),
    Profile.EXPONENTIAL: lambda q, _: (-q.curved(Curve.SQRT)).curved(Curve.EXP),
    Profile.MATERN_3: lambda q, _: q.curved(Curve.MATERN_3),
    Profile.MATERN_5: lambda q, _: q.curved(Curve.MATERN_5),
    Profile.RATIONAL: lambda q, power: ((q + 1.0).curved(Curve.LOG) * -power).curved(Curve.EXP),
}
READERS: dict[str, Callable[[Any, Frame], Head]] = {
    "GaussianProcessRegressor": read_process,
    "SVR": _machine,
    "NuSVR": _machine,
    "BaseSVC": _machine,
    "KernelRidge": _ridge,
}
