"""Every shape and kind of model, against enumeration, sampling and the MILP."""

import zlib

import pytest

import eml
from tests.solver.cases import SHAPES, Case

pytestmark = pytest.mark.usefixtures("own_search_only")

SECONDS = 60  # so that a test fails rather than hangs
KINDS = ["relu", "tanh", "trees", "linked_trees", "tree_label", "network_label", "softmax"]
ONE_FUNCTION = ["limit", "band", "two", "scenarios", "others", "worst"]
CASES = [(shape, kind, 2) for shape in SHAPES for kind in KINDS]
CASES += [(shape, kind, 3) for shape in SHAPES[:6] for kind in ("one_hot_trees", "one_hot_network")]
CASES += [(shape, kind, 7) for shape in ONE_FUNCTION for kind in KINDS]


def seed_of(*names):
    return zlib.crc32(repr(names).encode())


@pytest.mark.parametrize(("shape", "kind", "n"), CASES)
def test_whole_inputs_reach_the_enumerated_optimum(shape, kind, n, monkeypatch):
    if n > 3:  # so that so few values still go to the searches for wide models
        monkeypatch.setattr("eml.solver.engine.NARROW", 0.0)
    case = Case(shape, kind, n, integer=True, seed=seed_of(shape, kind), encoding="whole")
    found = eml.solve(case.host, time_limit=SECONDS, gap=1e-7, threads=1)
    if not case.feasible.any():
        assert found.status == "infeasible"
        return
    assert (found.status, found.ok) == ("optimal", True)
    assert found.value == pytest.approx(case.best, abs=1e-6)
    assert found.bound >= case.best - 1e-9


@pytest.mark.parametrize("kind", ["relu", "trees", "tree_label"])
@pytest.mark.parametrize(("shape", "n"), [(s, 2) for s in SHAPES] + [(s, 5) for s in ONE_FUNCTION])
def test_real_inputs_reach_the_optimum_of_the_milp(shape, kind, n):
    case = Case(shape, kind, n, integer=False, seed=seed_of(shape, kind, n))
    found = eml.solve(case.host, time_limit=SECONDS, gap=1e-5, threads=2)
    assert (found.status, found.ok) == ("optimal", True)
    assert found.bound >= case.best - 1e-9
    case.host.clearSolver()
    case.host.setOptionValue("mip_rel_gap", 1e-6)
    case.host.run()
    assert found.value == pytest.approx(case.host.getObjectiveValue(), abs=2e-4)


@pytest.mark.parametrize("kind", ["tanh", "linked_trees", "softmax"])
@pytest.mark.parametrize(("shape", "n"), [(s, 2) for s in SHAPES] + [("limit", 5), ("band", 4)])
def test_smooth_models_are_solved_without_chords(shape, kind, n):
    case = Case(shape, kind, n, integer=False, seed=seed_of(shape, kind, n), encoding="whole")
    found = eml.solve(case.host, time_limit=SECONDS, threads=1)
    assert (found.status, found.ok) == ("optimal", True)
    assert max(report.error for report in found.reports) < 1e-9
    assert found.bound >= case.best - 1e-9
