"""The suite as its users meet it: properties, checked verdicts, samples, own solvers, export."""

import gzip
import sys
import time
from dataclasses import replace

import highspy
import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from benchmarks import __main__ as command
from benchmarks import building, smooth_networks, vnncomp
from benchmarks.harness import Family, Instance, Limits, Outcome, Problem
from benchmarks.shop_statement import ShopStatement
from benchmarks.statement import add_with_eml, build
from eml.scheduling import schedule

DECLARED = "(declare-const X_0 Real) (declare-const Y_0 Real) (declare-const Y_1 Real) ; 1 input\n"
BOX = "(assert (>= X_0 -1)) (assert (<= X_0 2e0))"
# The outputs are relu(x) and relu(-x). Each property has its greatest margin, and a verdict.
PROPERTIES = {
    "or": (BOX + "(assert (or (and (>= Y_0 3)) (and (>= Y_1 0.5) (<= Y_1 0.9))))", 0.2, "sat"),
    "and": (BOX + "(assert (>= Y_0 0.25)) (assert (>= Y_1 0.25))", -0.25, "unsat"),
    "boxes": (
        "(assert (or (and (>= X_0 -1) (<= X_0 0)) (and (>= X_0 1.5) (<= X_0 2))))"
        "(assert (>= Y_0 0.5)) (assert (<= Y_0 1))",
        -0.5,
        "unsat",
    ),
}


@pytest.fixture
def data(tmp_path):
    pytest.importorskip("vnnlib")
    folder = tmp_path / "verification/tiny"
    folder.mkdir(parents=True)
    network = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1, 1] x) => (float[1, 2] y) '
        "<float[1, 2] w = {1, -1}> { h = MatMul(x, w) y = Relu(h) }"
    )
    (folder / "net.onnx.gz").write_bytes(gzip.compress(network.SerializeToString()))
    for name, (text, *_) in PROPERTIES.items():
        (folder / f"{name}.vnnlib").write_text(DECLARED + text)
    (folder / "instances.csv").write_text("".join(f"net.onnx,{p}.vnnlib,90\n" for p in PROPERTIES))
    return tmp_path


def run(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, words)])
    monkeypatch.setattr(sys, "path", list(sys.path))
    command.main()


def optimum(host):
    host.run()
    assert host.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return host.getInfo().objective_function_value


def test_properties_export_with_their_margins_and_verdicts(data, monkeypatch):
    run(monkeypatch, "vnncomp", "--data", data, "--out", data, "--export")
    verdicts = pd.read_csv(data / "optima.csv", index_col=0)["verdict"]
    for name, (_, margin, verdict) in PROPERTIES.items():
        host = highspy.Highs()
        host.readModel(str(data / f"tiny-net-{name}.mps"))
        assert optimum(host) == pytest.approx(margin, abs=1e-5)
        assert verdicts[f"tiny-net-{name}"] == verdict


LINE = LinearRegression().fit([[0, 0], [1, 0], [0, 1]], [0, 2, -1])
BOXES = Problem(LINE, np.array([[0.0, 1.0], [-1.0, 2.0]]), np.array([[3.0, 2.0], [1.0, 4.0]]))
COPIES = smooth_networks.Copies(LINE, np.array([[1.0], [0.0]]), np.array([1, 3]), np.array([0.5]))


@pytest.mark.parametrize(
    ("module", "problem", "best"), [(building, BOXES, 5.0), (smooth_networks, COPIES, 4.0)]
)
def test_an_export_has_its_value_and_goes_on_past_a_refusal(
    module, problem, best, tmp_path, monkeypatch, capsys
):
    listed = [Instance("odd", "", dict), Instance("line", "", lambda: problem)]
    family = replace(module.FAMILY, instances=lambda *_: listed, warm_up=None)
    monkeypatch.setattr(module, "FAMILY", family)
    with pytest.raises(SystemExit):
        run(monkeypatch, module.__name__.partition(".")[2], "--export", "--out", tmp_path)
    assert "odd is not exported" in capsys.readouterr().err
    host = highspy.Highs()
    host.readModel(str(tmp_path / "line.mps"))
    assert optimum(host) == pytest.approx(best)
    optima = pd.read_csv(tmp_path / "optima.csv", index_col=0)
    assert optima["best"].to_dict() == pytest.approx({"line": best})


def test_a_users_solver_joins_and_its_wrong_answers_are_caught(data, monkeypatch):
    (data / "guesser.py").write_text(
        "from benchmarks.harness import Outcome\n"
        "def guess(problem, limits): return Outcome(True, point=[-0.7])"
    )
    solver = f"{data}/guesser.py:guess"
    options = "--data", data, "--out", data, "--time-limit", "published"
    run(monkeypatch, "vnncomp", "--solvers", "eml", solver, *options)
    runs = pd.read_csv(data / "runs.csv")
    assert runs["wrong"].tolist() == [False, False, False, True, False, True]
    assert runs.loc[runs["wrong"], "seconds"].tolist() == [90, 90]
    assert (data / "table.md").read_text().startswith("## Wrong answers")


@pytest.mark.parametrize("is_disputed", [False, True])
def test_unsat_is_wrong_against_an_undisputed_sat(is_disputed):
    problem = vnncomp.Property(None, None, [], "sat", is_disputed)
    assert vnncomp.check(problem, Outcome(True)).wrong != is_disputed


def test_a_sample_is_spread_over_each_group():
    listed = [Instance(f"{g}{k}", g, dict) for g, size in [("a", 6), ("b", 1)] for k in range(size)]
    family = Family(lambda *_: listed, {}, usual="a5")
    assert [one.name for one in family.select((), None, "", 2)] == ["a0", "a3", "b0"]
    assert [one.name for one in family.select((), None, "")] == ["a5"]


JOBS = pd.DataFrame({"job": list("abcd"), "after": ["", "", "a", ""]})
MODES = pd.DataFrame(
    {"job": list("aabbccdd"), "machine": list("xyxyxyxy"), "duration": [3, 5, 2, 6, 4, 3, 1, 7]}
)
DEMANDS = MODES.drop(columns="machine").assign(R=[3, 1, 2, 1, 2, 3, 3, 1], N=[2, 0] * 4)
GRID = pd.DataFrame({"base": [1, 1, 2], "position": [1, 2, 1]})
QUICKER = LinearRegression().fit(GRID, 10 * GRID["base"] - 2 * GRID["position"])
WEIGHTED = JOBS.assign(weight=[1, 3, 2, 5], due=[2, 3, 4, 4])


@pytest.mark.parametrize(
    "keywords",
    [
        {"jobs": JOBS[["job"]].assign(order=[1, 2, 1, 2]), "modes": MODES, "orders": "order"},
        {"jobs": JOBS, "modes": DEMANDS, "capacity": {"R": 3}, "total": {"N": 4}},
        {"jobs": WEIGHTED, "modes": MODES, "objective": "flow"},
        {"jobs": WEIGHTED.assign(duration=[3, 2, 4, 1]), "machines": 1, "objective": "tardiness"},
        {
            "jobs": JOBS,
            "modes": MODES.rename(columns={"duration": "base"}),
            "model": QUICKER,
            "derive": {"position": "position"},
        },
    ],
)
def test_an_exported_shop_has_the_schedules_optimum(keywords):
    keywords = {"objective": "makespan"} | keywords
    plan = schedule(**keywords, time_limit=60)
    assert plan.status == "optimal"
    exported = optimum(build(ShopStatement(**keywords), add_with_eml))
    assert exported == pytest.approx(plan.objective, rel=1e-3)


@pytest.mark.parametrize("name", ["1_1.*prop_2", "1_7.*prop_3", "2_1.*prop_2", "3_3.*prop_4"])
def test_acas_xu_verdicts(name, data_dir):
    pytest.importorskip("vnnlib")
    problem = vnncomp.FAMILY.select((), data_dir, f"acasxu.*_{name}")[0].build()
    outcome = vnncomp.check(problem, vnncomp.decide(problem, Limits(time.monotonic() + 600, 2)))
    assert (outcome.verdict, outcome.wrong) == (problem.published, False)


def test_the_list_has_families_with_their_sources_and_scripts(monkeypatch, capsys):
    run(monkeypatch)
    listed = capsys.readouterr().out
    assert "\nneur2sp: " in listed
    assert "github.com/khalil-research/Neur2SP" in listed
    assert "\nscheduling: " in listed
    assert "\nharness" not in listed
