"""Constraints that a user adds to the CP-SAT model."""

import pandas as pd
import pytest

from eml.errors import EmlError, UnsupportedError
from eml.scheduling import NoSchedule, schedule
from tests.scheduling.helpers import linear, sharing

JOBS = pd.DataFrame({"job": list("abc"), "duration": [1.5, 2.0, 4.0], "release": 10})


def solved(constrain, jobs=JOBS, **keywords):
    return schedule(jobs, constrain=constrain, time_limit=60, threads=1, **keywords)


def test_times_are_in_the_users_units():
    def constrain(v):
        v.model.add(v.start["b"] == v.end["c"] + v.ticks(0.5))
        v.model.add(v.start["a"] >= v.at(500))

    result = solved(constrain)
    assert result.status == "optimal"
    assert result.table["start"].tolist() == [500, 14.5, 10]
    assert result.violations() == []


def test_literals_name_machines_even_where_they_are_alike():
    def constrain(v):
        v.model.add(v.on("a", 3) + v.on("c", 3) == 2)

    result = solved(constrain, machines=3, objective="makespan")
    assert result.objective == 15.5
    assert result.table["machine"][[0, 2]].tolist() == [3, 3]


def test_a_choice_that_would_never_pay_can_be_forced():
    jobs = pd.DataFrame({"job": ["a"], "size": [2]})
    pool = {"model": sharing(), "choose": {"nodes": [2, 6]}, "capacity": {"nodes": 6}}
    result = solved(lambda v: v.model.add(v.takes("a", "nodes", 6) == 1), jobs, **pool)
    assert (result.objective, result.table["nodes"][0]) == (8, 6)


def test_constraints_that_cannot_hold_are_proven_so():
    with pytest.raises(NoSchedule) as failure:
        solved(lambda v: v.model.add(v.start["a"] == v.start["b"]))
    assert failure.value.proven


def test_mistakes_and_what_cannot_be_combined_are_named():
    with pytest.raises(EmlError, match="job 'z'"):
        solved(lambda v: v.start["z"])
    with pytest.raises(UnsupportedError, match="constraints of your own"):
        solved(lambda v: None, solver="search")
    derived = {"model": linear({"size": 1, "at": 1}), "derive": {"at": "start"}}
    with pytest.raises(UnsupportedError, match="constraints of your own"):
        solved(lambda v: None, pd.DataFrame({"job": ["a"], "size": [2]}), **derived)
