"""What `solve` gives while its search by boxes is still being compiled."""

import highspy
import numpy as np
import pytest

import eml
from eml.anytime import Budget
from eml.embedding import portfolio
from eml.predictors import Predictor
from eml.solver import engine, partition
from eml.testing.models import layers


@pytest.mark.parametrize("sense", ["max", "min"])
def test_each_row_is_bounded_by_its_own_optimum(sense, monkeypatch):
    class Compiling:
        is_loaded, is_compiling = False, True
        ready = wait = staticmethod(lambda *_: None)

    monkeypatch.setattr(partition, "KERNELS", Compiling)
    monkeypatch.setattr(portfolio, "LARGE_MILP", -1)
    monkeypatch.setattr(portfolio.Portfolio, "_by_host", lambda *_: None)
    monkeypatch.setattr(engine.Engine, "_improve", lambda *_, **__: None)
    monkeypatch.setattr(engine, "LONGEST_PEAKS", 600)
    relax = engine.Engine.relax

    def relax_and_end(self, budget, bounds=None):
        Compiling.is_loaded = bounds is not None
        return relax(self, Budget(), bounds)

    monkeypatch.setattr(engine.Engine, "relax", relax_and_end)
    model = Predictor.of(*layers(np.random.default_rng(0), [3, 12, 12, 1]))
    host, known, worth = highspy.Highs(), np.array([[0.5], [0.5], [-1.0]]), np.array([1, 2, -1])
    host.silent()
    x = host.addVariables(3, 2, lb=-1, ub=1)
    outputs = eml.embed(host, model, np.hstack([known, x]), encoding="whole").outputs[:, 0]
    host.addConstr(x.sum() <= 5.9)
    sign = 1 if sense == "max" else -1
    host.setObjective(host.qsum(outputs * worth), highspy.ObjSense(-sign))
    found = eml.solve(host, time_limit=600)

    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 201)] * 2), -1).reshape(-1, 2)
    values = [model.predict(np.insert(grid, 0, k, axis=1)).ravel() for k in known[:, 0]]
    peaks = np.array([(sign * w * v).max() for w, v in zip(worth, values, strict=True)])
    assert 0 <= sign * found.bound - peaks.sum() <= 0.03 * np.abs(peaks).sum()


def test_optimize_goes_on_seeking_points(monkeypatch):
    from sklearn.gaussian_process import GaussianProcessRegressor

    class Compiling:
        is_loaded, is_compiling = False, True
        ready = wait = staticmethod(lambda *_: None)

    improve, turns = engine.Engine._improve, []

    def fail_at_first(self, budget, rounds):
        turns.append(rounds)
        if len(turns) > 1:
            improve(self, Budget(), rounds)
            Compiling.is_loaded = True

    monkeypatch.setattr(partition, "KERNELS", Compiling)
    monkeypatch.setattr(engine.Engine, "_improve", fail_at_first)
    model = GaussianProcessRegressor(optimizer=None).fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 0.0])
    found = eml.optimize(model, -1, 1, time_limit=600)
    assert found.value == pytest.approx(1.0, abs=1e-4)
    assert found.bound >= found.value
