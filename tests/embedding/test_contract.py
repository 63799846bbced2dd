"""One contract for every kind of model, encoding and host."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eml
from eml.embedding.choice import RELU, TREES, available
from eml.hosts import host_for
from eml.testing.contract import CUBE, check_batch, check_optimum, check_pinned
from eml.testing.models import ENSEMBLES, NETWORKS, OTHERS, model
from tests.embedding.solvers import DRIVERS, LAYERS, SOLVERS, in_turns

NONLINEAR = {"omlt-complementarity"}  # these need a nonlinear solver: see test_omlt.py
TOLERANCES = {"z3": 0.05}  # z3 optimises over many segments slowly


def combinations(hosts):
    for host, make in hosts.items():
        offered = available(host_for(make().model))
        yield from (
            (host, e, kind)
            for e in offered
            if e in RELU and e not in NONLINEAR
            for kind in NETWORKS
        )
        yield from ((host, e, kind) for e in offered if e in TREES for kind in ENSEMBLES)
        yield from ((host, "piecewise", kind) for kind in OTHERS)


SHARED = [case[1:] for case in combinations({"pulp": LAYERS["pulp"]})]
COMBINATIONS = [*combinations(SOLVERS), *((host, *case) for case, host in in_turns(SHARED))]


def options(host, encoding):
    return {"encoding": encoding, "tolerance": TOLERANCES.get(host, 1e-3)}


def assert_pinned_output_is_the_prediction(host, encoding, predictor, point):
    embedding = check_pinned(DRIVERS[host](), predictor, [point], **options(host, encoding))
    assert embedding.error_bound <= TOLERANCES.get(host, 1e-3)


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
    check_optimum(DRIVERS[host](), predictor, sense, **options(host, encoding))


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
    predictor = model(kind, 3)
    embedding = check_batch(SOLVERS[host](), predictor, tolerance=1e-3)
    assert embedding.outputs.shape == (5, predictor.n_outputs)
    assert embedding.summary().tabulated == 3


@pytest.mark.parametrize(
    ("host", "encoding", "kind"), [case for case in COMBINATIONS if case[0] in ("highs", "cpsat")]
)
def test_a_warm_start_sets_every_variable_feasibly(host, encoding, kind):
    predictor, point = model(kind, 7), [0.62, -1.13, 1]
    solver = SOLVERS[host]()
    embedding = eml.embed(
        solver.model, predictor, solver.variables(*CUBE), **options(host, encoding)
    )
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
