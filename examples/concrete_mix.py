"""The concrete mix with the least cement that reaches 50 MPa in 28 days, in Pyomo.

Left alone, the solver finds a mix unlike any that was tested, where the network only guesses.
A trust region keeps it within the convex hull of the tested mixes.

Data: 1,030 measured mixes (I-C. Yeh, 1998). Run: python examples/concrete_mix.py --data FOLDER
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
import pyomo.environ as pyo
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eml


def train(folder):
    mixes = pd.read_csv(folder / "concrete.csv")
    strength = mixes.pop("strength")
    network = MLPRegressor(hidden_layer_sizes=[12], learning_rate_init=0.05, random_state=0)
    return make_pipeline(StandardScaler(), network).fit(mixes, strength), mixes


def design(model, mixes, trust=None):
    m = pyo.ConcreteModel()
    ingredients = mixes.columns.drop("age").tolist()
    m.kg = pyo.Var(ingredients, bounds=lambda _, name: (mixes[name].min(), mixes[name].max()))

    strength = eml.embed(m, model, {**m.kg, "age": 28}, trust=trust)
    m.strong = pyo.Constraint(expr=strength.outputs[0] >= 50)
    m.cement = pyo.Objective(expr=m.kg["cement"])
    eml.solve(m)
    return pd.Series(m.kg.extract_values()), strength.check(trust=mixes)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with concrete.csv")
    model, mixes = train(parser.parse_args().data)
    for title, trust in ("Anywhere", None), ("Within the data", eml.TrustRegion(mixes, "hull")):
        mix, report = design(model, mixes, trust)
        print(f"{title}, in kg/m³:\n{mix.round(1).to_string()}\n{report}\n")
