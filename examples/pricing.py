"""Prices for several shops that share one stock, for the most revenue: price × learned demand.

The sales are generated. Run: python examples/pricing.py
"""

import highspy
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor

import eml

INCOMES = [0.8, 1.0, 1.3, 1.6]  # of each shop's customers


def train():
    rng = np.random.default_rng(0)
    weeks = pd.DataFrame({"price": rng.uniform(2, 10, 800), "income": rng.uniform(0.7, 1.7, 800)})
    sold = rng.poisson(300 * np.exp(-weeks["price"] / (3 * weeks["income"])))
    return GradientBoostingRegressor(n_estimators=60, random_state=0).fit(weeks, sold)


def plan(demand, stock):
    host = highspy.Highs()
    host.silent()
    shops = pd.DataFrame({"price": [host.addVariable(2, 10) for _ in INCOMES], "income": INCOMES})

    sales = eml.times(demand, "price", with_prediction=True)
    revenue, sold = eml.embed(host, sales, shops).outputs.T
    host.addConstr(sum(sold) <= stock)
    host.setObjective(sum(revenue), highspy.ObjSense.kMaximize)
    solution = eml.solve(host)
    return shops.assign(price=host.vals(shops["price"].tolist())), solution


if __name__ == "__main__":
    demand = train()
    for stock in 500, 250:
        shops, solution = plan(demand, stock)
        print(f"With {stock} in stock: {solution}\n{shops.assign(sold=demand.predict(shops))}\n")
