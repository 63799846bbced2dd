"""Kernels as sums of products, from scikit-learn's kernel objects and its kernels' names."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors.arrays import Floats
from eml.predictors.kernel_sum import Profile
from eml.readers.scikit.kinds import reader_for

_MATERN = {0.5: Profile.EXPONENTIAL, 1.5: Profile.MATERN_3, 2.5: Profile.MATERN_5}
_HIGHEST_POWER = 16
_REMEDY = (
    "Use RBF, Matern with nu of 0.5, 1.5 or 2.5, RationalQuadratic, DotProduct, ConstantKernel "
    "and WhiteKernel, or sums and products of them."
)


class Radial(NamedTuple):
    """A profile of `rates @ (x - p)²`."""

    profile: int
    rates: Floats  # one, or one an input
    exponent: float = 0.0


class KernelTerm(NamedTuple):
    """The amplitude times the radial factors times (x·p) ** degree."""

    amplitude: float
    radials: tuple[Radial, ...] = ()
    degree: int = 0
    is_noise: bool = False  # then it counts only between a point and itself


def terms_of(kernel: Any) -> list[KernelTerm]:
    """Of a kernel from sklearn.gaussian_process.kernels."""
    if (reader := reader_for(kernel, _READERS, "__call__")) is None:
        raise UnsupportedError(f"eml cannot read the kernel {type(kernel).__name__}. {_REMEDY}")
    return list(reader(kernel))


def gaussian(rates: Any) -> list[KernelTerm]:
    return [KernelTerm(1.0, (Radial(Profile.GAUSSIAN, np.ravel(rates)),))]


def polynomial(gamma: float, constant: float, degree: float) -> list[KernelTerm]:
    return _power([KernelTerm(gamma, degree=1), KernelTerm(constant)], degree)


def _power(terms: list[KernelTerm], exponent: float) -> list[KernelTerm]:
    if exponent not in range(_HIGHEST_POWER + 1):
        raise UnsupportedError(
            f"eml cannot read a kernel to the power {exponent}. Use a whole number up to "
            f"{_HIGHEST_POWER}."
        )
    return reduce(_product, [terms] * int(exponent), [KernelTerm(1.0)])


def _product(left: list[KernelTerm], right: list[KernelTerm]) -> list[KernelTerm]:
    """Multiplied out, with like terms gathered."""
    gathered: dict[Any, KernelTerm] = {}
    for term in (_times(a, b) for a in left for b in right):
        factors = sorted((r.profile, r.exponent, r.rates.tobytes()) for r in term.radials)
        key = term.degree, term.is_noise, *factors
        before = gathered[key].amplitude if key in gathered else 0.0
        gathered[key] = term._replace(amplitude=before + term.amplitude)
    return [term for term in gathered.values() if term.amplitude]


def _times(a: KernelTerm, b: KernelTerm) -> KernelTerm:
    radials = [r for r in a.radials + b.radials if r.profile != Profile.GAUSSIAN]
    if rates := [r.rates for r in a.radials + b.radials if r.profile == Profile.GAUSSIAN]:
        radials.append(Radial(Profile.GAUSSIAN, reduce(np.add, rates)))
    amplitude, degree = a.amplitude * b.amplitude, a.degree + b.degree
    return KernelTerm(amplitude, tuple(radials), degree, a.is_noise or b.is_noise)


def _inverse_squares(kernel: Any) -> Floats:
    return np.ravel(kernel.length_scale).astype(float) ** -2


def _matern(kernel: Any) -> list[KernelTerm]:
    if kernel.nu == np.inf:
        return gaussian(_inverse_squares(kernel) / 2)
    if kernel.nu not in _MATERN:
        raise UnsupportedError(f"eml cannot read the kernel Matern with nu={kernel.nu}. {_REMEDY}")
    return [
        KernelTerm(1.0, (Radial(_MATERN[kernel.nu], 2 * kernel.nu * _inverse_squares(kernel)),))
    ]


def _rational(kernel: Any) -> list[KernelTerm]:
    rates = _inverse_squares(kernel) / (2 * kernel.alpha)
    return [KernelTerm(1.0, (Radial(Profile.RATIONAL, rates, float(kernel.alpha)),))]


_READERS: dict[str, Any] = {
    "Sum": lambda k: terms_of(k.k1) + terms_of(k.k2),
    "Product": lambda k: _product(terms_of(k.k1), terms_of(k.k2)),
    "Exponentiation": lambda k: _power(terms_of(k.kernel), k.exponent),
    "ConstantKernel": lambda k: [KernelTerm(float(k.constant_value))],
    "WhiteKernel": lambda k: [KernelTerm(float(k.noise_level), is_noise=True)],
    "DotProduct": lambda k: polynomial(1.0, float(k.sigma_0) ** 2, 1),
    "RBF": lambda k: gaussian(_inverse_squares(k) / 2),
    "Matern": _matern,
    "RationalQuadratic": _rational,
}
