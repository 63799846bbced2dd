"""The benchmark harness: what it records, and how it counts runs that prove nothing."""

import time

import pandas as pd

from benchmarks import harness, summary
from benchmarks.harness import Instance, Outcome


def test_overruns_are_censored_and_refusals_recorded(monkeypatch):
    def slow(problem, limits):
        time.sleep(0.05)
        return Outcome(False)

    def refusing(problem, limits):
        raise RuntimeError("too large")

    solvers = {"slow": slow, "refusing": refusing}
    monkeypatch.setattr(harness, "_warmed", set(solvers))
    late, _ = harness.run([Instance("a", "g", dict)], solvers, time_limit=0.01)
    assert (late["proven"], late["seconds"], late["refused"]) == (False, 0.01, False)
    *_, refused = harness.run([Instance("a", "g", dict)], solvers, time_limit=60)
    assert (refused["refused"], refused["note"]) == (True, "RuntimeError: too large")


def test_ratios_are_geometric_and_marked_when_censored():
    runs = pd.DataFrame(
        [
            ("a", "eml", 1.0, True, 5.0),
            ("a", "peer", 2.0, True, 6.0),
            ("b", "eml", 1.0, True, 5.0),
            ("b", "peer", 8.0, False, 4.0),
            ("c", "eml", 8.0, False, 5.0),
            ("c", "peer", 8.0, False, 5.0),
        ],
        columns=["instance", "solver", "seconds", "proven", "value"],
    ).assign(group="g", refused=False)
    overall = summary.ratios(runs).iloc[0]
    assert overall[["instances", "ratio", "worst", "both open"]].tolist() == [
        2,
        "> 4.0×",
        "2.0×",
        1,
    ]
    assert summary.times(runs)["peer"].tolist() == ["2", "> 8", "> 8"]
    assert summary.disagreements(runs)["instance"].tolist() == ["a"]
