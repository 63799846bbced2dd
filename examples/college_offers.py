"""Share a scholarship budget among 500 applicants so that most of them enrol, in CP-SAT.

One call embeds the classifier for the whole table, in which one column holds variables.

Data: the college case of JANOS (MIT licence), which is generated.
Run: python examples/college_offers.py --data FOLDER
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
from ortools.sat.python import cp_model
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eml

STEP, MOST_STEPS = 0.5, 5  # an offer is a whole number of steps of merit aid


def train(folder):
    past = pd.read_csv(folder / "college_student_enroll-s1-1.csv")
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return model.fit(past[["SAT", "GPA", "merit"]], past["enroll"])


def make_offers(model, applicants, budget):
    m = cp_model.CpModel()
    steps = m.new_int_var_series("steps", applicants.index, 0, MOST_STEPS)
    m.add(steps.sum() <= int(budget / STEP))

    enrolment = eml.embed(m, model, applicants.assign(merit=steps * STEP), output="probability")
    m.maximize(enrolment.outputs[:, 1].sum())
    solver = cp_model.CpSolver()
    solver.parameters.relative_gap_limit = 1e-3
    solver.solve(m)
    return solver.values(steps) * STEP, enrolment.check(solver)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with college_*.csv")
    folder = parser.parse_args().data
    applicants = pd.read_csv(folder / "college_applications6000.csv", nrows=500)
    offers, report = make_offers(train(folder), applicants, budget=100)
    print(f"Applicants by offer:\n{offers.value_counts().sort_index().to_string()}")
    print(f"Expected to enrol: {report.predicted[:, 1].sum():.1f}\n{report}")
