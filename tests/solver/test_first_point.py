"""A first point where no sample meets the user's rows."""

import highspy
import numpy as np

import eml
from eml.embedding.portfolio import Portfolio
from eml.embedding.solution import checked
from eml.hosts.host import Outcome
from eml.predictors import Predictor
from eml.solver.engine import Engine
from eml.testing.models import layers


def test_the_linear_part_gives_a_point_when_nothing_else_does(monkeypatch):
    for search in "improve", "search":
        monkeypatch.setattr(Engine, search, lambda *_: None)
    monkeypatch.setattr(
        Portfolio, "_by_host", lambda own, *_: checked(own.host, None, Outcome("unknown"))
    )
    model = Predictor.of(*layers(np.random.default_rng(0), [6, 16, 1]))
    host = highspy.Highs()
    host.silent()
    x, passes = host.addVariables(15, 6, lb=0, ub=1), host.addBinaries(15)
    y = eml.embed(host, model, x, encoding="whole").outputs[:, 0]
    host.addConstrs(x.sum(axis=0) <= 1)
    host.addConstrs(y - 101 * passes >= -100)
    host.setObjective(passes.sum(), highspy.ObjSense.kMaximize)
    assert eml.solve(host, threads=1).ok
