"""How tables and flags become a problem: nothing is dropped, overwritten or guessed in silence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from eml import EmlError, learn
from eml.files.logs import read_jobs
from eml.scheduling import Range, build_problem
from eml.scheduling.ways import ways_of
from tests.scheduling.helpers import linear, sharing, table

JOBS = table("job,duration,size", "a,3,4", "b,1,1", "c,2,2")
TWO = table("machine", "M1", "M2")
NOW = "2027-01-04 06:00"
QUEUE = """JobID|User|Submit|Start|End|Elapsed|State|Timelimit|ReqCPUS|ReqTRES|Eligible|NodeList
1|u|2026-03-01T07:00:00|2026-03-01T07:00:00|2026-03-01T07:30:00|00:30:00|COMPLETED|01:00:00|4|cpu=4|2026-03-01T07:00:00|n1
2|u|2026-03-01T08:00:00|2026-03-01T09:00:00|Unknown|02:00:00|RUNNING|05:00:00|8|cpu=8,gres/gpu=2|2026-03-01T08:00:00|n2
3|u|2026-03-01T10:00:00|Unknown|Unknown|00:00:00|PENDING|01:00:00|8|cpu=8,gres/gpu=1|Unknown|None assigned
"""  # noqa: E501


def machines_of(problem):
    """The names of the machines that each job can go to."""
    ways, machines = ways_of(problem), problem.machines
    return [
        [
            n
            for n, k in zip(machines.names, machines.kind, strict=True)
            if k in ways.kind[ways.job == job]
        ]
        for job in range(len(problem.jobs))
    ]


def test_unused_columns_of_every_table_are_listed():
    problem = build_problem(JOBS.assign(customer="x", empty=None), machines=TWO.assign(hall=1))
    assert problem.unused == ("size", "customer")
    assert "machines play no part in the plan: hall." in problem.notes[-1]
    assert "weight" in build_problem(JOBS.assign(weight=2), objective="makespan").unused


@pytest.mark.parametrize("name", ["Predecessors", "depends_on", "Dependencies"])
def test_another_name_for_after_is_honoured(name):
    problem = build_problem(JOBS.assign(**{name: [None, "a", None]}))
    assert problem.jobs.after == ((), (0,), ())
    assert f"{name!r} is taken as `after`" in problem.notes[0]


def test_other_names_for_dates_are_honoured():
    jobs = JOBS.assign(**{"Release date": [5, 6, 7], "Due Date": 20, "latest_finish": 30})
    read = build_problem(jobs).jobs
    assert (read.release.tolist(), read.due[0], read.deadline[0]) == ([5, 6, 7], 20, 30)


@pytest.mark.parametrize(
    "name", ["Successors", "Release (min)", "must finish by", "machine_id", "Setup time", "due2"]
)
def test_a_column_that_looks_like_a_rule_is_refused_unless_ignored(name):
    jobs = JOBS.assign(**{name: 1})
    with pytest.raises(EmlError, match="looks like a rule"):
        build_problem(jobs)
    assert build_problem(jobs, ignore=name).unused == ("size",)


def test_a_second_column_of_one_rule_is_refused():
    with pytest.raises(EmlError, match="'Release date' of the jobs looks like a rule"):
        build_problem(JOBS.assign(release=0, **{"Release date": 4}))


def test_jobs_go_only_where_they_are_pinned_eligible_or_fit():
    machines = table("machine,gpus,site", "M1,0,x", "M2,2,x", "M3,4,y")
    jobs = table(
        "job,duration,machine,eligible,GPUs,site",
        *("a,1,m2,,,", "b,1,,M1; M3,,", "c,1,,,1,", "d,1,,,,y", "e,1,,,1,x"),
    )
    assert machines_of(build_problem(jobs, machines=machines)) == [
        ["M2"],
        ["M1", "M3"],
        ["M2", "M3"],
        ["M3"],
        ["M2"],
    ]


def test_the_machines_are_those_named():
    problem = build_problem(JOBS.assign(machine=["M10", None, "M2"]))
    assert machines_of(problem) == [["M10"], ["M2", "M10"], ["M2"]]
    problem = build_problem(JOBS.assign(eligible=["M1 M2", "Saw 1; M2", "Saw 1"]))
    assert machines_of(problem) == [["M1", "M2"], ["M2", "Saw 1"], ["Saw 1"]]


def test_a_value_in_a_chosen_column_pins_the_job():
    jobs = JOBS.assign(nodes=[None, 7, 2])
    for values in ([1, 2], Range(1.0, 2.0, 0.5)):
        ways = ways_of(build_problem(jobs, sharing(), choose={"nodes": values}))
        nodes = ways.rows.groupby("job")["nodes"].agg(["min", "max"])
        assert nodes.to_numpy().tolist() == [[1, 2], [7, 7], [2, 2]]


def test_a_jobs_own_value_stands_against_what_follows_in_the_log():
    machine = np.tile(["SAW1", "SAW2", "MILL"], 20)
    log = pd.DataFrame({"machine": machine, "parts": np.arange(60) % 7 + 1})
    log = log.assign(
        operation=np.where(machine == "MILL", "mill", "saw"), duration=log["parts"] * 2
    )
    jobs = table("job,operation,parts", "a,mill,3", "b,saw,3", "c,,3")
    machines = table("machine", "SAW1", "SAW2", "MILL")
    problem = build_problem(jobs, learn.fit(log, "duration", kind="forest"), machines=machines)
    assert machines_of(problem) == [["MILL"], ["SAW1", "SAW2"], ["SAW1", "SAW2", "MILL"]]


def test_written_times_are_counted_in_the_unit():
    jobs = table(
        "job,duration,after,lag,deadline", "a,2h,,,1:30:00", "b,30 min,a,15min,", "c,1h,a+1d,,"
    )
    closed, setup = table("start,end,every", "8h,9h,1d"), table("from,to,duration", "a,b,6 min")
    problem = build_problem(jobs, unit="h", closed=closed, setup=setup, family="job")
    assert problem.table["duration"].tolist() == [2, 0.5, 1]
    assert (problem.jobs.lag.tolist(), problem.jobs.deadline[0]) == ([0.25, 24], 1.5)
    assert np.array(problem.closed.windows(0, 33)).tolist() == [[8, 32], [9, 33]]
    assert problem.setup.times[0, 0, 1] == pytest.approx(0.1)


def test_the_unit_comes_from_the_name_of_the_durations():
    log = pd.DataFrame({"size": np.arange(1, 21), "minutes": 3.0 * np.arange(1, 21)})
    jobs = JOBS.drop(columns="duration").assign(release=NOW)
    given = {"model": linear({"size": 3}), "history": log, "target": "minutes"}
    assert build_problem(jobs, **given).jobs.calendar.unit == "minutes"
    with pytest.raises(EmlError, match="in minutes, but --unit says hours"):
        build_problem(jobs, unit="h", **given)
    assert build_problem(JOBS.rename(columns={"duration": "Duration (h)"})).jobs.unit == "h"


def test_a_model_of_the_logarithm_is_caught_by_the_log():
    log = pd.DataFrame({"size": np.arange(1, 21), "runtime": 100.0 + np.arange(20)})
    model = LinearRegression().fit(log[["size"]], np.log(log["runtime"]))
    with pytest.raises(EmlError, match=r"predicts 4\.69.* where 'runtime' is 109\.5.*logarithm"):
        build_problem(JOBS, model, history=log)


def test_any_object_with_predict_serves():
    class Rule:
        def predict(self, rows):
            return rows["size"] * rows["machine"].map({"M1": 1, "M2": 10})

    problem = build_problem(JOBS, Rule(), machines=TWO)
    assert problem.predict(ways_of(problem).rows).tolist() == [4, 40, 1, 10, 2, 20]
    nearest = KNeighborsRegressor(1).fit(JOBS[["size"]], [7, 8, 9])
    problem = build_problem(JOBS, nearest)
    assert problem.predict(ways_of(problem).rows).tolist() == [7, 8, 9]


def test_an_order_counts_once_and_runs_in_file_order_unless_linked():
    jobs = table(
        "job,order,duration,release,due,weight,after",
        *("a1,A,1,4,9,2,", "b1,B,1,,7,,", "a2,A,1,,,,", "b2,B,1,,7,,b3", "b3,B,1,,7,,b1"),
    )
    read = build_problem(jobs, orders="order").jobs
    assert read.after == ((), (), (0,), (4,), (1,))
    assert (read.weight.tolist(), read.release.tolist()) == ([0, 0, 2, 1, 0], [4, 0, 4, 0, 0])
    assert read.due.tolist() == [np.inf, np.inf, 9, 7, np.inf]


def test_times_of_day_close_every_night():
    closed = table("machine,start,end", ",22:00,06:00", "M2,2027-01-04 12:00,2027-01-04 13:00")
    problem = build_problem(JOBS, machines=TWO, closed=closed, now=NOW, unit="h")
    assert np.array(problem.closed.windows(0, 20)).tolist() == [[-8, 16], [0, 24]]
    assert np.array(problem.closed.windows(1, 20)).tolist() == [[-8, 6, 16], [0, 7, 24]]


def test_changeovers_come_from_pairs_a_matrix_or_a_model():
    jobs = JOBS.assign(colour=["red", "Blue", "red"], heat=[1, 5, 1])

    def times(setup):
        rule = build_problem(jobs, machines=TWO, setup=setup, family="colour").setup
        return rule.tables[rule.table_of].tolist()

    pairs = table("from,to,duration,machine", "red,blue,2,", "blue,red,3,", "red,blue,7,M2")
    assert times(pairs) == [[[0, 2], [3, 0]], [[0, 7], [3, 0]]]
    assert times(table("colour,red,blue", "red,0,2", "blue,3,"))[1] == [[0, 2], [3, 0]]
    saved = table("BLUE,RED,From,Remarks", "2,0,red,checked", ",3,blue,")
    assert times(saved)[1] == [[0, 2], [3, 0]]
    spoilt = table("colour,red,blue", "red,0,", "blue,3,")
    assert "from red to blue" in build_problem(jobs, setup=spoilt, family="colour").notes[0]
    notes = build_problem(jobs, setup=pairs[:2].assign(to="blue."), family="colour").notes
    assert "No job's colour is blue., so" in notes[0]
    assert times(linear({"from_heat": -1, "to_heat": 1}))[0] == [[0, 4], [0, 0]]


@pytest.mark.parametrize("name", ["minutes", "Duration (min)", "runtime"])
@pytest.mark.parametrize("in_modes", [False, True])
def test_durations_go_by_their_usual_names_in_jobs_and_modes(name, in_modes):
    given = table(f"job,{name}", "a,3", "b,90")
    problem = build_problem(given[["job"]], modes=given) if in_modes else build_problem(given)
    assert problem.predict(ways_of(problem).rows).tolist() == [3, 90]
    assert problem.jobs.unit == (None if name == "runtime" else "min")


def test_an_earlier_plans_machines_match_in_any_letter_case():
    earlier = table("job,machine,start", "a,m2,0", "b,gone,0", "c,,1")
    assert build_problem(JOBS, machines=TWO, start=earlier).hint.machine.tolist() == [1, -1, -1]


def test_a_machines_table_with_no_rows_is_refused():
    with pytest.raises(EmlError, match="has 0 rows"):
        build_problem(JOBS, machines=TWO.assign(size=4)[:0], capacity=["size"])


def test_a_further_model_fills_a_column_but_not_a_jobs_own():
    jobs = JOBS.assign(power=[None, 9, None])
    problem = build_problem(jobs, predict={"power": linear({"size": 2})}, capacity={"power": 9})
    assert ways_of(problem).rows["power"].tolist() == [8, 9, 4]


def test_started_means_running_unless_the_table_is_a_log():
    jobs = table("job,runtime,started", "a,5,1", "b,5,")
    assert build_problem(jobs, now=3).remaining[0] == 3
    assert not build_problem(jobs.fillna(2)).jobs.running.any()


def test_a_live_queue_starts_from_its_latest_time(tmp_path):
    (path := tmp_path / "queue.txt").write_text(QUEUE)
    nodes = table("machine,ReqCPUS,gpus", "n1,8,0", "n2,8,2")
    problem = build_problem(path, machines=nodes, capacity=["ReqCPUS", "gpus"], unit="h")
    jobs = problem.jobs
    assert (jobs.names, str(jobs.calendar.dates([jobs.now])[0])) == (
        ["2", "3"],
        "2026-03-01 11:00:00",
    )
    assert (jobs.started[0], problem.remaining[0], jobs.release.tolist()) == (1, 3, [3, 3])
    assert machines_of(problem) == [["n2"], ["n2"]]
    linked = read_jobs(path).assign(Predecessors=[None, None, "2"], due="2026-03-02")
    assert build_problem(linked).jobs.after == ((), (0,))
    assert not {"Predecessors", "due"} & set(build_problem(linked).unused)
    path.write_text("".join(QUEUE.splitlines(True)[::3]))
    assert not build_problem(path).jobs.running.any()


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"capacity": {"cpus": 2}}, "The jobs have: job, duration, size"),
        ({"eligible": "Big lathe"}, {}, "one machine or several"),
        ({"duration": ["2h", "soon", "1h"]}, {}, "Job b has soon"),
        ({"machine": "M3"}, {"machines": TWO}, "machine 'M3', which is not among"),
        ({"machine": "M1", "eligible": "M2"}, {"machines": TWO}, "pinned to machine M1"),
        ({"gpus": 4}, {"machines": TWO.assign(gpus=2)}, "no machine .* has more than 2"),
        ({}, {"model": linear({"speed": 1}), "machines": TWO.assign(speed=np.inf)}, "infinite"),
        (
            {"speed": 3},
            {"model": linear({"speed": 1}), "machines": TWO.assign(speed=2)},
            "has 3 as",
        ),
        ({}, {"machines": TWO.assign(available_from=5)}, "looks like a rule.*--closed"),
        ({}, {"modes": table("job,duration", "z,1")}, "job z, which is not among"),
        ({}, {"modes": table("job,duration", "a,1")}, "has 3 as 'duration', but its mode 1 has 1"),
        ({}, {"modes": table("job,deadline", "a,1")}, "Move it to the jobs"),
        ({"o": "A", "due": [1, 2, 2]}, {"orders": "o"}, "order A differ in 'due'"),
        ({"after": [None, "a+-1", None]}, {}, "lag of -1"),
        ({"started": [5, None, None]}, {"now": 2}, "later than --now"),
        ({"started": [None, 0, None], "after": [None, "a", None]}, {}, "has started, but waits"),
        ({"started": 0, "eligible": [None, "M1", "M2"]}, {}, "its 'machine' is settled"),
        ({"release": 1}, {"now": NOW}, "dates in both"),
        ({}, {"closed": table("start,end", "5,4")}, "does not end after"),
        ({}, {"closed": table("start,end,every", "0,6,10", "5,11,10")}, "leave no time open"),
        ({}, {"closed": table("start,end,repeat", "0,6,10")}, "'repeat' .* looks like a rule"),
        ({}, {"closed": table("start,end", "2027-01-04,2027-01-05")}, "Give --now"),
        ({}, {"resumable": True}, "--closed"),
        ({}, {"family": "size"}, "go together"),
        ({}, {"setup": table("from,to,duration", "x,y,1"), "family": "job"}, "No job's 'job'"),
        ({}, {"setup": table("from,to,duration", "a,b,1", "a,b,2"), "family": "job"}, "twice"),
        ({}, {"model": sharing(), "derive": {"nodes": "beside:size"}}, "Nothing runs beside"),
        ({}, {"objective": "makespan-cost"}, "positive weights"),
        ({}, {"objective": "cost"}, "needs a price"),
        ({}, {"cost": "size**2"}, "not a product"),
        ({}, {"start": table("job,start", "x,0")}, "none of these jobs"),
    ],
)
def test_what_cannot_be_honoured_is_named(changes, arguments, message):
    with pytest.raises(EmlError, match=message):
        ways_of(build_problem(JOBS.assign(**changes), **arguments))
