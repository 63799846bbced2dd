"""Ordinary trained models, minimised and maximised on every host, at the raw solver values."""

from itertools import product

import numpy as np
import pytest

import eml
from eml.predictors import Box
from tests.embedding.solvers import DRIVERS, SOLVERS, in_turns
from tests.zoo import CASES


@pytest.mark.parametrize(("name", "host"), [*product(CASES, SOLVERS), *in_turns(CASES)])
def test_the_claim_is_the_prediction_and_beats_sampling(name, host):
    case, solver = CASES[name](), DRIVERS[host]()
    if (host, name) == ("cpsat", "torch_tanh"):  # a lone worker creeps along the many chords
        solver.solver.parameters.num_workers = 8
    x = solver.variables(case.lower, case.upper, case.integer)
    embedding = eml.embed(solver.model, case.model, x, output=case.output)
    box = Box.over(embedding.predictor.features, case.lower, case.upper, case.integer)
    seen = case.predict(box.sample(300, np.random.default_rng(0)))
    slack = embedding.error_bound + 2e-5 * np.abs(seen).max()
    assert embedding.error_bound <= (2e-3 if host == "z3" else 2e-4) * np.abs(seen).max()
    for sense, sign in (("min", -1), ("max", 1)):
        claim = solver.optimise(embedding.outputs[-1], sense)
        assert claim == pytest.approx(case.predict(solver.read(x)[None])[0], abs=slack)
        grid = 2e-3 * np.ptp(seen) if host == "cpsat" else 0
        assert sign * claim >= (sign * seen).max() - slack - grid
        assert embedding.check(solver.solver).ok
