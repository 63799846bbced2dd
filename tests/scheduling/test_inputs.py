"""What users may pass, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from eml import EmlError
from eml.scheduling import Range, build_problem, schedule
from tests.scheduling.helpers import linear, sharing

JOBS = pd.DataFrame({"job": ["a", "b", "c"], "duration": [3, 1, 2], "size": [4, 1, 2]})


def by_host(labels=("old", "new")):
    """Duration is the size, plus 5 on the first kind of host."""
    log = pd.DataFrame({"host": list(labels) * 3, "size": [1, 1, 2, 2, 5, 5]})
    columns = make_column_transformer((OneHotEncoder(), ["host"]), remainder="passthrough")
    duration = log["size"] + 5 * (log["host"] == labels[0])
    return make_pipeline(columns, LinearRegression()).fit(log, duration)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"job": ["a", "a", "c"]}, {}, "Job a appears twice"),
        ({"after": ["c", "a", "b"]}, {}, "cycle: . → . → . → ."),
        ({"after": ["a", None, None]}, {}, "cycle: a → a"),
        ({"after": [None, "z", None]}, {}, "after 'z', which is not among"),
        ({"duration": [3, -1, 2]}, {}, "Job b has -1 as 'duration'"),
        ({"duration": [3, None, 2]}, {}, "Job b has a blank"),
        ({"weight": [1, -2, 1]}, {}, "Job b has -2 as 'weight'"),
        ({"release": [0, "soon", 1]}, {}, "Job b has soon as 'release'"),
        ({}, {"objective": "tardiness"}, "needs due dates"),
        ({}, {"objective": "speed"}, "not an objective"),
        ({}, {"capacity": {"size": 3}}, "Job a needs 4 of 'size', but the capacity is 3"),
        ({}, {"capacity": {"gpus": 3}}, "'gpus' is missing"),
        ({}, {"capacity": {"size": 0}}, "positive"),
        ({}, {"budget": {"size": 16}}, "at least 17 of size × time"),
        ({}, {"machines": 0}, "from 1 to"),
        ({}, {"time_limit": -1}, "time limit"),
        ({}, {"choose": ["nodes"]}, "needs a model"),
        ({}, {"model": sharing()}, "'nodes' is missing"),
        ({}, {"model": sharing(), "choose": ["nodes"]}, "Nothing bounds 'nodes'"),
        ({}, {"model": sharing(), "choose": {"nodes": Range(1, np.inf)}}, "finite ends"),
        (
            {},
            {"model": sharing(), "choose": {"nodes": [1], "colour": [1]}},
            "does not use 'colour'",
        ),
        ({}, {"model": sharing(), "choose": {"nodes": Range(1, 4, 0)}}, "step of 0"),
        ({}, {"model": sharing(), "derive": {"nodes": "end"}}, "start, position or total"),
        ({"nodes": [1, None, 2]}, {"model": sharing()}, "job b. Fill in its 'nodes'"),
        ({"host": ["old", "odd", "new"]}, {"model": by_host()}, "never seen 'odd'"),
        ({}, {"model": by_host(), "choose": {"host": ["odd"]}}, "never seen 'odd'"),
        ({}, {"model": by_host(), "machines": pd.DataFrame({"host": ["odd"]})}, "never seen 'odd'"),
        ({}, {"model": LinearRegression()}, "(?i)fit|train"),
        ({}, {"model": LogisticRegression().fit(JOBS[["size"]], [0, 1, 1])}, "regressor"),
        ({}, {"model": LinearRegression().fit([[1], [2]], [1, 2])}, "no names"),
        ({}, {"model": object()}, "cannot read"),
    ],
)
def test_bad_input_is_named(changes, arguments, message):
    with pytest.raises(EmlError, match=message):
        schedule(JOBS.assign(**changes), **arguments)


def test_one_machine_by_default_and_no_limit_under_a_capacity():
    assert schedule(JOBS).table["end"].tolist() == [6, 1, 3]
    pooled = schedule(JOBS, capacity={"size": 7}).table
    assert pooled["start"].tolist() == [0, 0, 0]
    assert sorted(pooled["machine"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("names", "after"),
    [
        ([1, 2, 3], [np.nan, 1.0, np.nan]),
        (["x", "y", "z"], [None, "x; z", None]),
        (["x", "y", "z"], [None, "x z", None]),
        (["x", "y", "z"], [[], ["x"], []]),
        (["big one", "y", "z"], [None, "big one,z", None]),
    ],
)
def test_ways_to_write_after(names, after):
    table = schedule(JOBS.assign(job=names, after=after)).table
    assert table["job"].tolist() == names
    assert table["start"][1] >= table["end"][0]


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e7])
def test_durations_keep_their_unit_and_round_up_by_little(scale):
    duration = np.array([np.pi, np.e, 1 / 3]) * scale
    result = schedule(JOBS.assign(duration=duration, release=[0, 0, 2 * scale]), machines=2)
    extra = (result.table["end"] - result.table["start"]) - duration
    assert (extra >= -1e-12 * scale).all()
    assert (extra <= result.resolution).all()
    assert result.resolution <= 1e-4 * scale


def test_decimals_timestamps_and_milestones_are_exact():
    result = schedule(JOBS.assign(duration=[0.3, 0, 0.25], release=1.7e9 + 0.1))
    assert (result.status, result.resolution) == ("optimal", 0.01)
    assert result.objective == pytest.approx(0.8, abs=1e-5)


def test_a_prediction_below_zero_still_takes_time_and_is_noted():
    result = schedule(JOBS, linear({"size": 1, "nodes": -1}), choose={"nodes": [3]})
    assert (result.table["end"] > result.table["start"]).all()
    assert "no positive duration for 2" in result.notes[0]


@pytest.mark.parametrize("labels", [("old", "new"), ("1", "0"), (7, 3)])
def test_a_machines_columns_feed_the_model(labels):
    machines = pd.DataFrame({"machine": ["m1", "m2"], "host": labels})
    result = schedule(JOBS, by_host(labels), machines=machines, objective="makespan")
    assert result.table["machine"].tolist() == ["m2", "m1", "m2"]
    assert result.objective == pytest.approx(6, abs=1e-3)


def test_a_category_is_chosen_among_the_models_labels():
    assert set(schedule(JOBS, by_host(), choose="host").table["host"]) == {"new"}


def test_inputs_without_names_are_named_in_order():
    model = LinearRegression().fit([[1, 0], [2, 0], [1, 1]], [2, 4, 5])
    result = schedule(JOBS, model, features=["size", "duration"], machines=3)
    assert result.table["end"].tolist() == pytest.approx([17, 5, 10], abs=1e-3)


def test_a_log_bounds_the_choices_and_moves_what_follows_from_them():
    grid = [(size, nodes) for size in range(1, 9) for nodes in (1, 2, 4)]
    log = pd.DataFrame(grid, columns=["size", "nodes"]).eval("slots = 8 * nodes")
    log["runtime"] = 50 + log["size"] - log["slots"]
    arguments = {"model": linear({"size": 1, "slots": -1, "nodes": 0}, 50), "history": log}
    jobs = JOBS
    assert build_problem(jobs, choose="nodes", **arguments).choices[0].values.tolist() == [1, 2, 4]
    result = schedule(jobs, choose={"nodes": [1, 3, 4]}, capacity={"slots": 24}, **arguments)
    assert result.inputs["slots"].tolist() == (8 * result.table["nodes"]).tolist()
    assert result.table["nodes"].max() <= 3
    lasts = result.table["end"] - result.table["start"]
    assert lasts.tolist() == (50 + jobs["size"] - 8 * result.table["nodes"]).tolist()
