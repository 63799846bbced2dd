"""One contract for every kind of model, encoding and host."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eml
from eml.embedding.choice import RELU, TREES, available
from eml.hosts import host_for
from tests.embedding.random_models import ENSEMBLES, NETWORKS, OTHERS, model
from tests.embedding.solvers import SOLVERS

NONLINEAR = {"omlt-complementarity"}  # these need a nonlinear solver: see test_omlt.py
TOLERANCES = {"z3": 0.05}  # z3 optimises over many segments slowly
LOWER, UPPER = [-2, -2, -2], [2, 2, 2]


def combinations():
    for host, make in SOLVERS.items():
        offered = available(host_for(make().model))
        yield from (
            (host, e, kind)
            for e in offered
            if e in RELU and e not in NONLINEAR
            for kind in NETWORKS
        )
        yield from ((host, e, kind) for e in offered if e in TREES for kind in ENSEMBLES)
        yield from ((host, "piecewise", kind) for kind in OTHERS)


COMBINATIONS = list(combinations())


def embedded(host, encoding, predictor, integer):
    solver = SOLVERS[host]()
    x = solver.variables(LOWER, UPPER, integer)
    tolerance = TOLERANCES.get(host, 1e-3)
    return solver, x, eml.embed(solver.model, predictor, x, encoding=encoding, tolerance=tolerance)


def assert_pinned_output_is_the_prediction(host, encoding, predictor, point):
    solver, x, embedding = embedded(host, encoding, predictor, integer=[2])
    for variable, value in zip(x, point, strict=True):
        solver.pin(variable, value)
    assert embedding.error_bound <= TOLERANCES.get(host, 1e-3)
    for sense in ("min", "max"):
        claim = solver.optimise(embedding.outputs[-1], sense)
        truth = predictor.predict([solver.read(x)]).ravel()[-1]
        assert claim == pytest.approx(truth, abs=embedding.error_bound + 2e-5)
        assert embedding.check(solver.solver).ok


@pytest.mark.parametrize(("host", "encoding", "kind"), COMBINATIONS)
def test_pinned_inputs_leave_the_output_no_freedom(host, encoding, kind):
    seed = COMBINATIONS.index((host, encoding, kind))
    rng = np.random.default_rng(seed)
    # The first input sits exactly on a threshold of the trees.
    point = rng.integers(-6, 7) / 4, rng.uniform(-2, 2), rng.integers(-2, 3)
    assert_pinned_output_is_the_prediction(host, encoding, model(kind, seed), point)


@pytest.mark.parametrize(("host", "encoding", "kind"), COMBINATIONS)
def test_optimum_matches_enumeration(host, encoding, kind):
    seed = COMBINATIONS.index((host, encoding, kind))
    predictor, sense = model(kind, seed + 1000), ("min", "max")[seed % 2]
    solver, _, embedding = embedded(host, encoding, predictor, integer=[0, 1, 2])
    outputs = predictor.predict(list(product(range(-2, 3), repeat=3))).reshape(125, -1)[:, 0]
    best = outputs.max() if sense == "max" else outputs.min()
    assert solver.optimise(embedding.outputs[0], sense) == pytest.approx(
        best, abs=embedding.error_bound + 2e-5
    )
    assert embedding.check(solver.solver).ok


@given(
    st.sampled_from(sorted(NETWORKS | ENSEMBLES | OTHERS)),
    st.sampled_from(["highs", "cpsat"]),
    st.integers(0, 10**6),
    st.tuples(*[st.integers(-40, 40).map(lambda k: k / 20)] * 2, st.integers(-2, 2)),
)
def test_random_models_at_random_points(kind, host, seed, point):
    assert_pinned_output_is_the_prediction(host, "auto", model(kind, seed), point)


@pytest.mark.parametrize("host", SOLVERS)
@pytest.mark.parametrize("kind", ["two_outputs", "trees", "log_link"])
def test_a_batch_mixes_constant_tabulated_and_encoded_rows(host, kind):
    predictor, solver = model(kind, 3), SOLVERS[host]()
    a, b, n, m = solver.variables([-2, -1, -2, 0], [2, 1, 2, 1], integer=[2, 3])
    rows = [[a, b, 1], [0.3, -1.2, 2], [0.5, n, m], [a, 0.25, n - m], [n, n * 0.5, 2 * m - 1]]
    embedding = eml.embed(solver.model, predictor, rows, tolerance=1e-3)
    assert embedding.outputs.shape == (5, predictor.n_outputs)
    assert embedding.summary().tabulated == 3
    total = solver.optimise(sum(embedding.outputs[1:, 0], embedding.outputs[0, 0]), "max")
    a, b, n, m = solver.read([a, b, n, m])
    rows = [[a, b, 1], [0.3, -1.2, 2], [0.5, n, m], [a, 0.25, n - m], [n, n * 0.5, 2 * m - 1]]
    assert total == pytest.approx(
        predictor.predict(rows).reshape(5, -1)[:, 0].sum(), abs=5 * embedding.error_bound + 1e-5
    )
    assert embedding.check(solver.solver).ok


@pytest.mark.parametrize(
    ("host", "encoding", "kind"), [case for case in COMBINATIONS if case[0] in ("highs", "cpsat")]
)
def test_a_warm_start_sets_every_variable_feasibly(host, encoding, kind):
    predictor, point = model(kind, 7), [0.62, -1.13, 1]
    solver, _, embedding = embedded(host, encoding, predictor, integer=[2])
    embedding.warm_start(point)
    if host == "cpsat":
        assert len(solver.model.proto.solution_hint.vars) == len(solver.model.proto.variables)
        solver.solver.parameters.fix_variables_to_their_hinted_value = True
    else:
        start = solver.model.getSolution().col_value
        solver.model.changeColsBounds(len(start), np.arange(len(start)), start, start)
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(
        predictor.predict([point]).ravel()[0], abs=embedding.error_bound + 1e-6
    )
