"""Small seeded models with products, new curves and kernels."""

import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp

import eml
from eml.embedding.uncertainty import member_spread
from eml.predictors import Activation, Affine, Curve, Predictor, Product
from eml.readers.layering import layer_from
from eml.readers.signals import Node
from eml.testing.models import layers, trees

# Long scales without noise give the huge, cancelling weights of real fits.
KERNELS = {
    "rbf": lambda n: 50 * gp.RBF(np.linspace(2, 4, n)),
    "short_rbf": lambda n: gp.RBF(0.2) + gp.WhiteKernel(0.01),
    "matern_3": lambda n: 100 * gp.Matern(8.0, nu=1.5),
    "matern_5": lambda n: 300 * gp.Matern(np.linspace(5, 9, n), nu=2.5),
    "rational": lambda n: 10 * gp.RationalQuadratic(2.0, alpha=0.7),
    "sum": lambda n: gp.RBF(3.0) + 0.1 * gp.Matern(0.7, nu=2.5) + 0.5 * gp.DotProduct() + 2.0,
    "matern_1": lambda n: gp.Matern(1.5, nu=0.5) + gp.WhiteKernel(0.05),
    "rough_sum": lambda n: 20 * gp.RBF(3.0) + gp.Matern(5.0, nu=0.5) + gp.DotProduct(),
    "heavy_tail": lambda n: 300 * gp.RationalQuadratic(1.0, alpha=2e-4),
    "narrow": lambda n: gp.RationalQuadratic(0.2, alpha=1.5) + gp.RBF(2.0),
    "collapsed": lambda n: gp.RBF(1e-5),
    "product": lambda n: gp.Matern(1.0) * gp.DotProduct() + gp.WhiteKernel(0.1),
}


def process(kernel, n, rng, count=25):
    X = rng.uniform(-2, 2, (count, n))
    y = np.sin(X @ rng.normal(size=n)) - 0.2 * (X**2).sum(axis=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return GaussianProcessRegressor(KERNELS[kernel](n), optimizer=None, normalize_y=True).fit(
            X, y
        )


def _dense(rng, x, width):
    return x.linear(rng.normal(size=(width, x.size)) / x.size**0.5) + rng.normal(size=width) / 2


def _normalised(rng, x):
    centred = _dense(rng, x, 5).linear(np.eye(5) - 0.2)
    variance = centred.curved(Curve.SQUARE).linear(np.full((1, 5), 0.2))
    return (centred * (variance + 1e-5).curved(Curve.RSQRT)).curved(Curve.GELU)


def _recurrent(rng, x):
    state = _dense(rng, x, 3).curved(Curve.TANH)
    for _ in range(2):
        gate = (_dense(rng, x, 3) + _dense(rng, state, 3)).curved(Curve.SIGMOID)
        state = gate * state + (-gate + 1.0) * _dense(rng, state * gate, 3).curved(Curve.TANH)
    return state


def _of_signal(build):
    def model(rng, n):
        inputs = Node(n)
        return Predictor.of(*layer_from(inputs, _dense(rng, build(rng, inputs.output()), 1)))

    return model


def _network(curve):
    return lambda rng, n: Predictor.of(*layers(rng, [n, 5, 4, 1], curve))


def _polynomial(rng, n):
    first, second = (Product(6, *rng.integers(0, 6, (2, 6))) for _ in range(2))
    front = Affine(rng.normal(size=(6, n)) / 2, rng.normal(size=6) / 2)
    return Predictor.of(front, first, second, Affine(rng.normal(size=(1, 6)), [0.0]))


def _curves(rng, n):
    curves = [Curve.SQUARE, Curve.SQRT, Curve.MATERN_3, Curve.MATERN_5, Curve.SILU]
    first, _, last = layers(rng, [n, len(curves), 1])
    return Predictor.of(first, Activation(curves), last)


def _upper_bound(predictor):
    return predictor.then(Affine([[1.0, 2.0]], [0.0]))


MODELS = {
    "gelu": _network(Curve.GELU),
    "gelu_tanh": _network(Curve.GELU_TANH),
    "silu": _network(Curve.SILU),
    "curves": _curves,
    "polynomial": _polynomial,
    "layer_norm": _of_signal(_normalised),
    "recurrent": _of_signal(_recurrent),
    "spread": lambda rng, n: _upper_bound(
        member_spread([_network(Curve.TANH)(rng, n) for _ in range(3)])
    ),
    "times_network": lambda rng, n: eml.times(_network(Curve.RELU)(rng, n), 0),
    "times_trees": lambda rng, n: eml.times(Predictor.of(trees(rng, n, 6)), 0),
    **{f"mean_{k}": lambda rng, n, k=k: eml.read(process(k, n, rng)) for k in KERNELS},
    **{
        f"upper_{k}": lambda rng, n, k=k: _upper_bound(eml.mean_and_std(process(k, n, rng)))
        for k in KERNELS
    },
}
