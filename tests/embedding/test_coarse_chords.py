"""`eml.solve` answers for the model itself, also where its MILP follows it only coarsely."""

import highspy
import numpy as np
import pytest

import eml
from eml.embedding import formulation
from eml.embedding.portfolio import Portfolio
from eml.predictors import Curve, Predictor
from eml.testing.models import layers

GRID = np.stack(np.meshgrid(*[np.linspace(-2, 2, 201)] * 2), -1).reshape(-1, 2)


@pytest.fixture(autouse=True)
def host_goes_first(monkeypatch):
    """As with a large model, whose default is coarse, while the searches compile."""
    monkeypatch.setattr(formulation, "affordable_share", lambda *_: 1e-2)
    monkeypatch.setattr(Portfolio, "_search", lambda *_: None)


def embedded(seed):
    model = Predictor.of(*layers(np.random.default_rng(seed), [2, 3, 1], Curve.TANH))
    host = highspy.Highs()
    host.silent()
    x = host.addVariables(2, lb=-2, ub=2)
    embedding = eml.embed(host, model, x, encoding="piecewise")
    assert embedding.error_bound > 1e-3 * np.ptp(model.predict(GRID))
    return model, host, x, embedding.outputs[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_value_and_the_bound_are_the_models_own(seed):
    model, host, x, y = embedded(seed)
    host.setObjective(y - 0.1 * x[0], highspy.ObjSense.kMaximize)
    solution, at = eml.solve(host, threads=1), host.vals(x)
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(model.predict([at])[0] - 0.1 * at[0], abs=1e-9)
    assert solution.bound >= (model.predict(GRID) - 0.1 * GRID[:, 0]).max() - 1e-9


@pytest.mark.parametrize("share", [0.7, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_limit_holds_for_the_model_itself(seed, share):
    model, host, x, y = embedded(seed)
    least = np.quantile(model.predict(GRID), share) - 1e-5
    host.addConstr(y >= least)
    host.setObjective(x[0] + x[1], highspy.ObjSense.kMinimize)
    solution = eml.solve(host, threads=1)
    assert solution.status == "optimal"
    assert model.predict([host.vals(x)])[0] >= least - 1e-7
    assert solution.bound <= GRID[model.predict(GRID) >= least].sum(axis=1).min() + 1e-9
