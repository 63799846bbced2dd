"""Place traffic lights along a road, and join some into green waves, to cut waiting on a budget.

The road is invented. Run: python examples/traffic_lights.py [FOLDER]
"""

import sys

import numpy as np
from scipy.optimize import LinearConstraint

from eml.files.outputs import write_files
from eml.learn import Experiment, active_learning
from eml.report.learning import decision_page

MAIN = 0.25  # cars a second along the road
SIDE = np.array([0.09, 0.13, 0.07, 0.12, 0.11, 0.05, 0.14, 0.08])  # and across each junction
TRAVEL = [25, 35, 20, 30, 25, 40, 30]  # seconds to the next junction
CYCLE, GREEN, LOST, FLOW = 60, 34, 4, 0.5  # seconds, and cars a second through a green light
LIGHTS, WAVES = [f"light_{j}" for j in range(8)], [f"wave_{j}" for j in range(7)]
LIGHT_COST, WAVE_COST, BUDGET = 3, 1, 18


def traffic(**built):
    """Mean seconds of waiting a car, over a quarter of an hour. Wave j times light j + 1 by j."""
    clock = np.arange(900)
    cars, waiting, offset = np.full(len(clock), MAIN), 0.0, 0
    for j, side in enumerate(SIDE):
        offset = offset + TRAVEL[j - 1] if j and built[WAVES[j - 1]] else 0
        if built[LIGHTS[j]]:
            phase = (clock - offset) % CYCLE
            along, across = FLOW * (phase < GREEN), FLOW * (phase >= GREEN + LOST)
        else:  # the side street waits for gaps
            along, across = np.full(len(clock), FLOW), 0.16 * np.exp(-3 * cars)
        held = queue(cars, along)
        waiting += held.sum() + queue(side, across).sum()
        cars = np.roll(cars - np.diff(held, prepend=0), [*TRAVEL, 0][j])
    return {"waiting": waiting / (len(clock) * (MAIN + SIDE.sum()))}


def queue(arriving, capacity):
    surplus = np.cumsum(arriving - capacity)
    return surplus - np.minimum(np.minimum.accumulate(surplus), 0)


def main(folder="out"):
    names = LIGHTS + WAVES
    rules = [LinearConstraint([LIGHT_COST] * 8 + [WAVE_COST] * 7, ub=BUDGET)]
    for end in 0, 1:  # a wave needs a light at each end
        rules.append(LinearConstraint(np.hstack([-np.eye(7, 8, end), np.eye(7)]), ub=0))
    experiment = Experiment(traffic, dict.fromkeys(names, (0, 1)), "waiting", "min", names, rules)
    decision = active_learning(experiment, budget=60)
    busiest = [LIGHTS[j] for j in np.argsort(-SIDE)[: BUDGET // LIGHT_COST]]
    naive = traffic(**{name: name in busiest for name in names})["waiting"]

    print("Build:", ", ".join(name for name in names if decision.inputs[name]))
    print(f"Seconds of waiting: {decision.value:.1f}; with lights at the busiest: {naive:.1f}")
    page = decision_page(decision, "Traffic lights", "Seconds of waiting a car", naive)
    write_files(folder, {"traffic_lights.html": page.html()})
    return decision, naive


if __name__ == "__main__":
    main(*sys.argv[1:])
