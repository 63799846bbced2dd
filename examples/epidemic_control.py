"""Spend a budget on vaccines and distancing so that an epidemic infects the fewest people.

The districts are invented. Run: python examples/epidemic_control.py [FOLDER]
"""

import sys

import numpy as np
from scipy.optimize import LinearConstraint

from eml.files.outputs import write_files
from eml.learn import Experiment, active_learning
from eml.report.learning import decision_page

DISTRICTS = ["centre", "port", "campus", "suburbs", "villages"]
PEOPLE = np.array([60, 40, 20, 120, 60])  # thousands
CONTACTS = np.array([0.55, 0.45, 0.7, 0.22, 0.16])  # infections a day, by one ill person
MIXING = 0.85 * np.eye(5) + 0.15 * PEOPLE / PEOPLE.sum()
SPACE = dict.fromkeys(DISTRICTS, (0.0, 0.9)) | {"distancing": (0.0, 0.9)}
COST, BUDGET = np.append(PEOPLE, 200), 70  # of vaccinating a whole district, and of a lockdown


def epidemic(distancing, **vaccinated):
    """Thousands infected within a year, in districts that commuters join."""
    open_to_it = 1 - 0.9 * np.array([vaccinated[district] for district in DISTRICTS])
    ill, infected = np.array([0, 1e-3, 0, 0, 0]), 0.0
    for _ in range(365):
        new = (1 - 0.5 * distancing) * CONTACTS * open_to_it * (MIXING @ ill)
        open_to_it, ill, infected = open_to_it - new, 0.8 * ill + new, infected + new @ PEOPLE
    return {"infected": infected}


def main(folder="out"):
    within_budget = LinearConstraint(COST, ub=BUDGET)
    experiment = Experiment(epidemic, SPACE, "infected", "min", constraints=within_budget)
    decision = active_learning(experiment, budget=50)
    naive = epidemic(0.0, **dict.fromkeys(DISTRICTS, BUDGET / PEOPLE.sum()))["infected"]

    print("Plan:", {name: round(share, 2) for name, share in decision.inputs.items()})
    print(f"Thousands infected: {decision.value:.1f}; with vaccines shared evenly: {naive:.1f}")
    page = decision_page(decision, "Epidemic control", "Thousands infected", naive)
    write_files(folder, {"epidemic_control.html": page.html()})
    return decision, naive


if __name__ == "__main__":
    main(*sys.argv[1:])
