"""A feature must be knowable before the run. The records here are generated."""

import numpy as np
import pandas as pd
import pytest

from eml import learn
from eml.learn.forecasting.dataset import prepare

RNG = np.random.default_rng(0)
COUNT = 150
THREADS, MEGABYTES = RNG.choice([1, 2, 4, 8], COUNT), RNG.uniform(10, 500, COUNT).round()
SECONDS = 10 * MEGABYTES / THREADS * RNG.lognormal(0, 0.4, COUNT)


def measured(*names):
    """Columns that have nothing to do with the duration, so only their names can tell."""
    return {name: RNG.uniform(1, 1000, COUNT).round(1) for name in names}


def stamps(offset=0):
    return (1.77e12 + 6e4 * np.arange(COUNT) + offset).round()


HOSTS = RNG.choice(["n1", "n2", "n3"], COUNT)
RECORDS = {
    "realtime": {
        "hostname": HOSTS,
        "attempt": RNG.integers(1, 3, COUNT),
        "submit": stamps(),
        "complete": stamps(SECONDS),
        "duration": SECONDS + RNG.uniform(0, 900, COUNT),
        **measured("vol_ctxt", "inv_ctxt", "%cpu", "syscr"),
    },
    "s": measured("max_rss", "max_vms", "max_uss", "max_pss", "io_in", "mean_load", "cpu_time"),
    "duration": {
        "run_id": [f"manual__{k // 30}" for k in range(COUNT)],
        "hostname": HOSTS,
        "try_number": RNG.integers(1, 3, COUNT),
        "queued_by_job_id": np.arange(COUNT) // 50,
        "pool_slots": 1,
        **measured("pid"),
    },
    "ElapsedRaw": {
        "NodeList": HOSTS,
        **measured("ConsumedEnergyRaw", "PlannedCPURAW", "AveCPUFreq", "MaxDiskWrite", "Suspended"),
    },
    "runtime": {
        "nightly": [f"nightly-2026-01-{1 + k // 10:02}" for k in range(COUNT)],
        "build_number": np.arange(COUNT) // 10,
        "closed": stamps(SECONDS),
        **measured("gpu_utilization", "pageFaults", "avg_cpu", "Bytes Written", "peak_heap_mb"),
    },
}


@pytest.mark.parametrize("target", RECORDS)
def test_only_what_is_known_beforehand_is_a_feature(target):
    log = pd.DataFrame({"threads": THREADS, "input_mb": MEGABYTES, target: SECONDS})
    data = prepare(log.assign(**RECORDS[target]))
    assert (data.target, data.choice.features) == (target, ["threads", "input_mb"])


def test_an_outcome_under_an_unknown_name_is_told_from_a_cause_by_its_values():
    log = pd.DataFrame({"threads": THREADS, "foo": MEGABYTES, "runtime": SECONDS})
    log["bar"] = 3 * SECONDS * RNG.uniform(0.7, 1, COUNT)
    assert prepare(log).choice.features == ["threads", "foo"]
    log["foo"] = MEGABYTES / THREADS  # a cause that itself depends on a setting
    assert prepare(log).choice.features == ["threads", "foo"]


def test_settings_and_what_was_measured_on_an_earlier_run_are_features():
    log = pd.DataFrame({"nodes_used": THREADS, "runtime": SECONDS})
    log["previous_cpu_usage"] = SECONDS * RNG.uniform(0.7, 1, COUNT)
    log["parameters.output.length"] = MEGABYTES
    assert prepare(log).choice.left_out == {}


def trace(sample_spread):
    samples = np.random.default_rng(1).lognormal(0, sample_spread, 20)
    steps = {"FASTQC": 30, "SORT": 200, "STAR:ALIGN": 2000}
    rows = [(f"{p} (s{k})", t * size) for k, size in enumerate(samples) for p, t in steps.items()]
    log = pd.DataFrame(rows, columns=["name", "realtime"])
    return log.assign(realtime=log["realtime"] * np.random.default_rng(2).lognormal(0, 0.05, 60))


def test_the_process_is_taken_from_a_tasks_name():
    model = learn.fit(trace(0), kind="forest")
    assert list(model.seen) == ["process"]
    jobs = pd.DataFrame({"name": ["SORT (new one)", "STAR:ALIGN"]})
    np.testing.assert_allclose(model.predict(jobs)["duration"], [200, 2000], rtol=0.05)


def test_the_tag_is_kept_where_samples_differ():
    log = trace(0.7)
    model = learn.fit(log, kind="boosting")
    assert list(model.seen) == ["process", "tag"]
    np.testing.assert_allclose(model.predict(log)["duration"], log["realtime"], rtol=0.1)
    pooled = model.predict(pd.DataFrame({"name": ["SORT (other)", "STAR:ALIGN (other)"]}))
    np.testing.assert_allclose(pooled["duration"], [200, 2000], rtol=0.35)
