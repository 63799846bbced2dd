"""eml.solve reads an L1 ball back from a user's rows, and nothing that only looks like one."""

import highspy
import numpy as np
import pytest

import eml
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.solver import engine, wide_network

N = 12


def stated(variant):
    rng = np.random.default_rng(0)
    first = Affine(rng.normal(size=(5, N)), rng.normal(size=5))
    model = Predictor.of(first, Activation.of(Curve.RELU, 5), Affine(rng.normal(size=(1, 5)), [1]))
    host = highspy.Highs()
    host.silent()
    x = host.addVariables(N, lb=-2, ub=3)
    change = host.addVariables(N, lb=0.1 if variant == "flat" else 0, ub=0.8)
    for j, centre in enumerate([-2.0, 3.1, *rng.uniform(-1, 1, N - 2).tolist()]):
        host.addConstr(change[j] >= x[j] - centre)
        host.addConstr((2 if variant == "lopsided" else 1) * change[j] >= centre - x[j])
    host.addConstr(sum((1 + j % 2) * change[j] for j in range(N)) <= 3)
    host.addConstr(x[2] + x[3] <= 0.5)
    if variant == "two limits":
        host.addConstr(change[4] + change[5] <= 0.1)
    (output,) = eml.embed(host, model, x).outputs
    host.setObjective(2 * output + 1, highspy.ObjSense.kMinimize)
    return host


@pytest.mark.usefixtures("own_search_only")
def test_a_ball_is_searched_as_one(monkeypatch):
    balls, search = [], wide_network.search_wide
    monkeypatch.setattr(wide_network, "search_wide", lambda q: balls.append(q.ball) or search(q))
    plain = stated("ball")
    plain.run()
    solution = eml.solve(stated("ball"))
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(plain.getObjectiveValue(), rel=2e-4)
    assert balls[0] is not None


@pytest.mark.parametrize("variant", ["flat", "lopsided", "two limits"])
def test_other_rows_are_not_taken_for_a_ball(monkeypatch, variant):
    found, read = [], wide_network._as_ball
    monkeypatch.setattr(wide_network, "_as_ball", lambda *given: found.append(read(*given)))
    monkeypatch.setattr(engine, "side_by_side", lambda *_: None)  # leaves the solve to HiGHS
    eml.solve(stated(variant), time_limit=5)
    assert found == [None]
