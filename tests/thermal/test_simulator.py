import numpy as np
import pytest

from eml.learn import accuracy_study, active_learning
from eml.thermal import Chip, DispatchSystem, random_jobs


def test_a_cool_core_settles_where_the_resistors_say():
    cores = Chip(1, 1, sinks=[], ambient=20).simulate([[33.0]])
    watts, kelvin_a_watt = 0.3 + 3.6 / (1 + 33 / 3), 1 / 0.04 + 1 / 0.08
    assert cores["temperature"][0] == pytest.approx(20 + watts * kelvin_a_watt, abs=0.05)
    assert cores["efficiency"][0] == 1


def test_the_controller_holds_a_hot_core_at_its_limit():
    cores = Chip(1, 1, sinks=[]).simulate([[1.0]])
    watts = (75 - 30) / (1 / 0.04 + 1 / 0.08)
    assert cores["temperature"][0] == pytest.approx(75, abs=0.05)
    assert cores["efficiency"][0] == pytest.approx(np.sqrt((watts - 0.3) / 2.7), abs=2e-3)


def test_sinks_cool_air_and_cool_neighbours_all_help():
    chip, hot = Chip(1, 5, sinks=[(0, 0)]), [[0.8]] * 5
    efficiency = chip.efficiency(hot)
    assert (np.diff(efficiency) < 0).all()
    assert (Chip(1, 5, sinks=[(0, 0)], ambient=20).efficiency(hot) > efficiency).all()
    assert chip.efficiency([*hot[:3], [20.0], hot[4]])[4] > efficiency[4]


def test_active_learning_closes_the_gap_and_beats_a_design_of_twice_the_runs():
    chip, jobs = Chip(4, 4, sinks=[(0, 0)]), random_jobs(96, 0)
    system = DispatchSystem(jobs, chip.layout, chip.efficiency, sweeps=200)
    decision = active_learning(system, 24, size=2)
    cores = system.mapping(decision.inputs)["core"]
    assert decision.value == chip.efficiency([jobs["cpi"][cores == c] for c in range(16)]).min()
    assert decision.predicted == pytest.approx(decision.value, rel=0.01)
    assert decision.value > accuracy_study(system, 48, (0, 2), held_out=2)["true"].max()
