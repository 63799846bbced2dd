"""Replay on the real pool: against plain simulations, and with the future changed."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.pool import generated_log
from eml import EmlError
from eml.cli import main
from eml.scheduling import replay
from eml.scheduling.pool import events
from eml.scheduling.pool.simulation import simulate
from eml.scheduling.pool.verdict import compare, verdict
from eml.scheduling.pool.workload import read_workload

POLICIES = ["fcfs", "easy", "easy_forecast", "eml"]
CORES = {"processors": 64}
POOLS = [CORES, {"processors": 64, "memory": 25.6, "gpus": 4}]


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    events.KERNELS.wait()


def jobs(count=500, seed=0):
    """With ties in time, jobs past their request, and jobs that need none of a resource."""
    log, rng = generated_log(count, 64, seed), np.random.default_rng(seed)
    return log.assign(
        submit=log["submit"] // 300 * 300,
        runtime=np.ceil(log["runtime"] * rng.choice([1, 1, 1, 3], count) / 20) * 20,
        memory=rng.choice([0.1, 0.2, 3.2, 12.8], count),
        gpus=rng.choice([0, 0, 0, 1, 4], count),
    )


def table(rows):
    columns = ["job", "submit", "runtime", "requested_time", "processors"]
    return pd.DataFrame(rows, columns=columns)


def plain_starts(log, capacity, backfills):
    submit, runtime, request = (log[c].to_numpy() for c in ("submit", "runtime", "requested_time"))
    demand = np.rint(10 * log[list(capacity)].to_numpy())
    size, start, now = np.rint(10 * np.array(list(capacity.values()))), np.full(len(log), np.inf), 0

    def free(when=None):
        held = (start <= now) & (now < start + runtime)
        if when is not None:
            held &= start + request > when
        return size - demand[held].sum(axis=0)

    while np.isinf(start).any():
        head = None
        for job in np.flatnonzero(np.isinf(start) & (submit <= now)):
            if (demand[job] <= free()).all():
                start[job] = now
                if head is not None and (demand[head] > free(reserved)).any():  # noqa: F821
                    start[job] = np.inf
            elif not backfills:
                break
            elif head is None:
                head, ends = job, np.sort((start + request)[np.isfinite(start)].clip(now))
                ends = ends[ends >= now]
                reserved = next(t for t in np.unique(ends) if (demand[job] <= free(t)).all())  # noqa: F841
        moments = np.append(submit, start + runtime)
        now = moments[moments > now].min()
    return start


@pytest.mark.parametrize("capacity", POOLS)
def test_the_usual_policies_match_a_plain_simulation(capacity):
    log = jobs(200)
    starts = replay(log, capacity=capacity).starts
    assert starts["fcfs"].tolist() == plain_starts(log, capacity, False).tolist()
    assert starts["easy"].tolist() == plain_starts(log, capacity, True).tolist()
    assert (starts["easy"] < starts["fcfs"]).any()


@pytest.mark.parametrize("capacity", POOLS)
@pytest.mark.parametrize("seed", range(3))
def test_every_capacity_holds_at_every_moment(capacity, seed):
    log = jobs(seed=seed)
    starts = replay(log, capacity=capacity).starts
    assert starts["job"].tolist() == log["job"].astype(str).tolist()
    for policy in POLICIES:
        start = starts[policy].to_numpy()
        assert (start >= log["submit"]).all()
        running = (start <= start[:, None]) & (start[:, None] < start + log["runtime"].to_numpy())
        for name, most in capacity.items():
            assert (running @ log[name].to_numpy()).max() == pytest.approx(most, abs=1e-9)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("capacity", "last", "asks"), [(CORES, 1, 1), (POOLS[1], 0.6, 0.7)])
def test_no_policy_knows_the_future(policy, capacity, last, asks):
    log, rng = jobs().assign(wait=0.0), np.random.default_rng(0)
    log["requested_time"] = log["requested_time"].where(rng.random(len(log)) < asks)
    workload = read_workload(log, capacity, last=last)
    before, first = simulate(workload, policy).start, workload.first
    start = np.append(log["submit"][:first], before)
    for now in np.quantile(before, [0.05, 0.3, 0.6, 0.9], method="lower"):
        known_by = np.where(log.index < first, log["submit"][first], now)
        unended, to_come = start + log["runtime"] > known_by, log["submit"] > now
        other = np.maximum(known_by - start, 0) + rng.choice([1, 500, 90_000], len(log))
        changed = log.assign(
            runtime=log["runtime"].mask(unended, other),
            processors=log["processors"].mask(to_come, 33),
            requested_time=log["requested_time"].mask(to_come, 1e6),
            state=np.where(unended, "failed", "completed"),
        )
        after = simulate(read_workload(changed, capacity, last=last), policy).start
        assert np.array_equal(np.minimum(after, now + 0.5), np.minimum(before, now + 0.5))
        assert (after != before).any()


def test_the_dispatcher_cuts_slowdown_and_starves_no_job():
    result = replay(generated_log(4000, 64, seed=1), capacity=CORES)
    scores = result.table.set_index("policy")
    assert scores["mean_slowdown"].idxmin() == "eml"
    assert scores["mean_slowdown"]["eml"] < 0.9 * scores["mean_slowdown"]["easy"]
    assert scores["longest_wait"]["eml"] < 1.5 * scores["longest_wait"]["easy"]


def test_room_is_kept_for_short_jobs_among_long_ones():
    rng, is_long = np.random.default_rng(0), np.arange(6000) % 3 == 0
    runtime = np.ceil(np.where(is_long, 20_000, 20) * rng.uniform(0.5, 1.5, 6000))
    submit = np.sort(rng.integers(2_400_000, size=6000))
    log = pd.DataFrame({"submit": submit, "runtime": runtime, "user": is_long * 1, "cpus": 1})
    result = replay(log.assign(requested_time=30_000), capacity={"cpus": 20})
    assert result.comparison.ratio < 0.3
    assert result.verdict.startswith("eml's dispatcher beats EASY on requests on this log.")


def test_a_stream_of_short_jobs_does_not_starve_a_wide_one():
    stream = [(k, 10 * k, 25, 30, 1) for k in range(3000)]
    log = table([*stream, ("wide", 105, 5000, 6000, 4)])
    longest = replay(log, capacity={"processors": 4}).waits.max()
    assert longest["eml"] <= 1.5 * longest["easy"]


def test_like_jobs_leave_no_room_idle():
    log = table([(k, 1000 * k, 40_000, 50_000, 1) for k in range(300)])
    starts = replay(log, capacity={"processors": 20}).starts
    assert sorted(starts["eml"]) == starts["fcfs"].tolist()


def test_waiting_jobs_are_forecast_again_as_others_end():
    log = table([(k, 0, 20 if k % 2 else 3000, 3600, 1) for k in range(40)])
    result = replay(log.assign(user=log["job"] % 2), capacity={"processors": 1})
    turn = result.starts["eml"].rank()
    assert turn[log["runtime"] == 20].max() <= 22


def test_jobs_beyond_the_depth_of_view_start_once_there_is_room():
    count = events.DEPTH + 50
    log = table([(k, 0, 100, 100, 1) for k in range(count)])
    for policy in ("fcfs", "easy"):
        assert not simulate(read_workload(log, {"processors": count}), policy).start.any()


def swf_text(log):
    return "\n".join(
        f"{j.job} {j.submit:.0f} -1 {j.runtime:.0f} {j.processors} -1 -1 {j.processors} "
        f"{j.requested_time:.0f} -1 1 {j.user} 1" + " -1" * 5
        for j in log.itertuples()
    )


def run(monkeypatch, command):
    monkeypatch.setattr(sys, "argv", ["eml", *command.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code


def test_swf_sacct_and_tables_give_the_same_starts_on_their_own_clocks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    log, origin = jobs(200), pd.Timestamp("2026-03-01")
    log["submit"] += 6000
    expected = replay(log, capacity=CORES).starts[POLICIES]
    dates = origin + pd.to_timedelta(log["submit"], "s")
    (tmp_path / "log.swf").write_text(swf_text(log))
    sacct = {
        "JobID": log["job"],
        "User": log["user"],
        "Submit": dates.dt.strftime("%Y-%m-%dT%H:%M:%S"),
        "ElapsedRaw": log["runtime"].astype(int),
        "TimelimitRaw": log["requested_time"].astype(int) // 60,
        "NCPUS": log["processors"],
        "State": "COMPLETED",
    }
    pd.DataFrame(sacct).to_csv("log.sacct", sep="|", index=False)
    timed = ["submit", "runtime", "requested_time"]
    log.assign(**(log[timed] * 1000)).to_csv("ms.csv", index=False)
    log.assign(submit=log["submit"] * 1000 + 1.7e12).to_csv("epoch.csv", index=False)
    clocks = {
        "log.swf": lambda start: start,
        "log.sacct": lambda start: (pd.to_datetime(start) - origin).dt.total_seconds(),
        "ms.csv --unit ms": lambda start: start / 1000,
        "epoch.csv --unit s": lambda start: (start - 1.7e12) / 1000,
    }
    for source, seconds in clocks.items():
        assert not run(monkeypatch, f"replay {source} --capacity processors=64 --out out")
        starts = pd.read_csv("out/starts.csv")
        assert list(starts) == ["job", *POLICIES]
        assert np.allclose(starts[POLICIES].apply(seconds), expected, rtol=0, atol=1e-3), source

    summary = json.loads((tmp_path / "out/summary.json").read_text())
    for policy in POLICIES:
        response = expected[policy] - log["submit"] + log["runtime"]
        slowdown = (response / log["runtime"].clip(10)).clip(1).mean()
        assert summary["policies"][policy]["mean_slowdown"] == pytest.approx(slowdown)
    page = (tmp_path / "out/report.html").read_text()
    assert "Verdict: " in page.partition("</main>")[0].rpartition("<section")[2]


def test_a_raw_nextflow_trace_is_in_milliseconds():
    ran = {"submit": 1_700_000_000_000, "realtime": 90_000, "duration": 95_000, "cpus": 2}
    result = replay(pd.DataFrame([ran, ran]), capacity={"cpus": 2})
    assert result.starts["eml"].tolist() == [ran["submit"], ran["submit"] + 90_000]
    assert result.waits["eml"].tolist() == [0, 90]


def test_every_row_is_replayed_or_listed():
    log = jobs(200).assign(state="COMPLETED")
    log.loc[3, "processors"], log.loc[4, "runtime"], log.loc[5, "submit"] = 65, 0, np.nan
    log.loc[6, "processors"], log.loc[7, "state"], log.loc[8, "state"] = (
        None,
        "RUNNING",
        "CANCELLED",
    )
    result = replay(log.iloc[::-1], capacity=CORES)
    assert dict(result.left_out.to_numpy().tolist()) == {
        "4": "is wider than the pool",
        "5": "ran for no time",
        "6": "has no submission time",
        "7": "has no processors",
        "8": "had not ended",
    }
    assert sorted(map(int, [*result.starts["job"], *result.left_out["job"]])) == [*range(1, 201)]
    assert "5 of 200 jobs are left out" in result.notes[0]


def test_without_requests_the_reference_is_easy_on_forecasts():
    result = replay(jobs().drop(columns=["requested_time", "user"]), capacity=CORES)
    assert list(result.starts) == ["job", "fcfs", "easy_forecast", "eml"]
    assert "no requested times" in result.notes[0]
    assert "EASY on forecasts" in result.verdict


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"capacity": {"processors": 8}}, r"wider than the pool: job \d+ needs 64"),
        ({}, {"capacity": {"procesors": 64}}, "Did you mean 'processors'"),
        ({}, {"capacity": {"processors": 0}}, "positive number"),
        ({}, {"capacity": {"processors": 64, "Processors": 9}}, "Keep one"),
        ({}, {"capacity": None}, "size of the pool"),
        ({}, {"machines": 4}, "--machines is for a replay in windows"),
        ({}, {"capacity": None, "machines": 4, "last": 0.5}, "--last is for a replay on a pool"),
        ({}, {"last": 40}, "such as 0.4"),
        ({"submit": np.nan}, {}, "no submission times"),
        ({"submit": 1.7e12}, {}, "--unit ms or --unit s"),
        ({"start": 0, "end": lambda log: 60 * log["runtime"]}, {}, "60 times as long"),
        ({"processors": -1}, {}, "0 or more"),
        ({"runtime": 0}, {}, "no job to replay: 200 ran for no time"),
    ],
)
def test_bad_input_is_refused(change, settings, message):
    with pytest.raises(EmlError, match=message):
        replay(jobs(200).assign(**change), **{"capacity": CORES, **settings})


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        ([100] * 200, [900] * 200, "beats EASY on requests on this log"),
        ([100] * 199 + [2000], [900] * 200, "some jobs wait much longer"),
        ([900] * 200, [100] * 200, "does worse"),
        ([100] * 100 + [800] * 100, [900] * 100 + [100] * 100, "no clear difference"),
        ([0] * 200, [0] * 200, "nothing to gain"),
        ([100] * 20, [900] * 20, "too few jobs"),
    ],
)
def test_the_verdict_follows_the_waits(ours, theirs, words):
    waits = pd.DataFrame({"easy": theirs, "eml": ours})
    assert words in verdict(compare(1 + waits / 100, waits, "easy", 0))[0]


def test_kth_on_its_own_pool(data_dir):
    result = replay(data_dir / "jobs/KTH-SP2-1996.swf", capacity={"processors": 100}, last=0.4)
    assert 50 < result.comparison.slowdown["easy"] < 60
    assert result.comparison.ratio < 0.4
    assert result.comparison.longest_ratio < 1.5
