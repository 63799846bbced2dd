"""Model files that version 0.1.0 wrote from generated data still predict what it predicted.

The files and `expected.json` are never written again. A new format gets a folder of its own.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eml
from eml import learn
from eml.learn import service
from eml.thermal import Platform, evaluate

FOLDER = Path(__file__).with_name("format_1")
JOBS = pd.DataFrame({"size": [10, 40, None], "machine": ["slow", "fast", "slow"]})
SUBMITTED = pd.DataFrame(
    {
        "submit": [80_000, 81_000, 82_000],
        "user": ["u1", "u3", "new"],
        "requested_time": [600, 3600, 3600],
        "requested_processors": [1, 8, 1],
    }
)
CALLS = pd.DataFrame(
    {
        "called": pd.to_datetime(["2026-01-06 08:00", "2026-01-06 08:05"]),
        "items": [3.0, 24.0],
        "topic": ["bill", "fault"],
    }
)


def durations(name, jobs=JOBS):
    model = learn.load(FOLDER / name)
    embedded = eml.read(FOLDER / name).predict(model.inputs(jobs))
    return np.column_stack([model.predict(jobs), embedded])


def service_times(kind):
    # Samples are stratified, so their mean hardly depends on the random numbers.
    return service.load(FOLDER / "service.eml").sample(CALLS, 20_000, kind=kind).mean(axis=1)


def generator():
    inputs = service.load(FOLDER / "service.eml").inputs(CALLS).assign(noise=[-0.5, 1.0])
    return eml.read(FOLDER / "service.eml").predict(inputs)


def arrival_gaps():
    arrivals = service.load(FOLDER / "service.eml").generate_arrivals(4, seed=0)
    return arrivals["called"].diff().dt.total_seconds()[1:]


def efficiencies():
    jobs = pd.DataFrame({"job": list("abcd"), "cpi": [0.7, 2.0, 5.0, 9.0]})
    mapping = jobs[["job"]].assign(core=[0, 0, 1, 1])
    return evaluate(jobs, Platform.read(FOLDER / "platform"), mapping)["efficiency"]


CASES = {
    "forest": lambda: durations("forest.eml"),
    "boosting": lambda: durations("boosting.eml"),
    "network": lambda: durations("network.eml"),
    "quantile": lambda: durations("quantile.eml"),
    "cluster log": lambda: durations("cluster.eml", SUBMITTED),
    "service gan": lambda: service_times("gan"),
    "service forest": lambda: service_times("forest"),
    "service lognormal": lambda: service_times("lognormal"),
    "service resampling": lambda: service_times("resampling"),
    "generator": generator,
    "arrivals": arrival_gaps,
    "platform": efficiencies,
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_of_format_1_predicts_as_it_did(case):
    expected = json.loads((FOLDER / "expected.json").read_text())[case]
    sampled = case.startswith("service")
    np.testing.assert_allclose(CASES[case](), expected, rtol=5e-3 if sampled else 1e-5)
