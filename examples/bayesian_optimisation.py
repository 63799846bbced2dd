"""Bayesian optimisation, in which each next trial is the proven maximum of mean + 2 std.

The experiment is generated: the yield of a reaction, by its temperature and its two feeds, which
share one pump. Run: python examples/bayesian_optimisation.py
"""

import numpy as np
from scipy.optimize import LinearConstraint
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import eml

PUMP = LinearConstraint([[0, 1, 1]], ub=1)


def experiment(x):
    """The best yield is 1, at (0.7, 0.3, 0.6). A lower peak lies nearer to the first trials."""
    peak = np.exp(-6 * np.sum((x - [0.7, 0.3, 0.6]) ** 2, axis=-1))
    decoy = 0.6 * np.exp(-8 * np.sum((x - [0.1, 0.2, 0.1]) ** 2, axis=-1))
    return np.maximum(peak, decoy)


def run(rounds=20):
    trials = np.random.default_rng(0).uniform(0, [1, 0.5, 0.5], (8, 3))
    yields = experiment(trials)
    model = GaussianProcessRegressor(Matern(0.4, "fixed", nu=2.5), alpha=1e-6, normalize_y=True)
    for _ in range(rounds):
        posterior = eml.mean_and_std(model.fit(trials, yields))
        best = eml.optimize(posterior, 0, 1, weights=[1, 2], constraints=PUMP, gap=1e-3)
        trials, yields = np.vstack([trials, best.x]), np.append(yields, experiment(best.x))
    return trials, yields, best


if __name__ == "__main__":
    trials, yields, last = run()
    print(f"Best yield {yields.max():.3f}, at {trials[yields.argmax()].round(2)}.")
    print(f"Nowhere is mean + 2 std above {last.bound:.3f} ({last.status}).")
