import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

from eml import EmlError
from eml.learn import simulate
from eml.thermal import Chip

DESIGN = pd.DataFrame({"x": range(8)})


class Squares:
    """Counts its calls, and raises what it is told to at x = 5."""

    def __init__(self, trouble=None):
        self.calls, self.trouble = [], trouble

    def __call__(self, x):
        self.calls.append(x)
        if x == 5 and self.trouble:
            raise self.trouble
        return x * x


def test_an_interrupted_design_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        simulate(Squares(KeyboardInterrupt), DESIGN, tmp_path / "runs.db")
    runs = simulate(again := Squares(), DESIGN, tmp_path / "runs.db")
    assert again.calls == [5, 6, 7]
    assert list(runs["value"]) == [x * x for x in range(8)]


def test_a_failed_run_loses_nothing_else_and_is_tried_again(tmp_path):
    runs = simulate(Squares(RuntimeError("diverged")), DESIGN, tmp_path / "runs.db")
    assert runs["error"].dropna().to_dict() == {5: "RuntimeError: diverged"}
    assert runs["value"].sum() == 140 - 25
    assert simulate(again := Squares(), DESIGN, tmp_path / "runs.db")["error"].isna().all()
    assert again.calls == [5]


def test_a_run_that_kills_its_process_loses_nothing_else():
    runs = simulate(lambda x: os._exit(1) if x == 1 else x, DESIGN.head(3), n_jobs=2)
    assert list(runs["error"].dropna().index) == [1]
    assert list(runs["value"].dropna()) == [0, 2]


@pytest.mark.parametrize("result", [np.nan, {"x": 1.0}, "text", None])
def test_an_output_that_is_of_no_use_fails_its_run(result):
    assert simulate(lambda x: result, DESIGN.head(1))["error"].notna().all()


def test_repeats_of_a_noisy_simulator_stay_apart(tmp_path):
    rng, design = np.random.default_rng(0), pd.DataFrame({"x": [1, 1]})
    first, second = (simulate(lambda x: rng.random(), design, tmp_path / "r") for _ in range(2))
    assert first["value"].nunique() == 2
    assert first.equals(second)


def scaled(by, x):
    return by * x


def on_chip(efficiency, x):
    return efficiency([[x + 1]])[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Squares(), partial(scaled, 2)),
        (partial(scaled, 2), partial(scaled, 3)),
        (
            partial(on_chip, Chip(1, 1).efficiency),
            partial(on_chip, Chip(1, 1, ambient=9).efficiency),
        ),
    ],
)
def test_a_store_never_answers_for_another_simulator(tmp_path, one, other):
    assert simulate(one, DESIGN, tmp_path / "r").equals(simulate(one, DESIGN, tmp_path / "r"))
    with pytest.raises(EmlError, match="holds runs of"):
        simulate(other, DESIGN, tmp_path / "r")


def test_another_file_is_left_as_it_was(tmp_path):
    (notes := tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(EmlError, match="Name another file"):
        simulate(Squares(), DESIGN, notes)
    assert notes.read_text() == "a,b\n1,2\n"
