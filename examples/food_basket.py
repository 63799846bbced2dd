"""The cheapest daily food basket that is nourishing and that people will eat, in highspy.

Nutrition is linear. Palatability, from 0 to 1, is learned by a random forest, and four in five of
its trees must agree that the basket is palatable. Each food is bought where it is cheapest.

Data: the World Food Programme case of OptiCL (MIT licence), whose baskets and scores are
generated. Run: python examples/food_basket.py --data FOLDER
"""

from argparse import ArgumentParser
from pathlib import Path

import highspy
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import eml
from eml.embedding.uncertainty import member_share


def train(folder):
    baskets = pd.read_csv(folder / "WFP_dataset.csv")  # in 100 g a person and day
    palatability = baskets.pop("label")
    forest = RandomForestRegressor(10, max_depth=5, max_features=0.5, random_state=0)
    return forest.fit(baskets, palatability), baskets


def cheapest_basket(folder, forest, baskets, palatability):
    foods = baskets.columns
    nutrients = pd.read_csv(folder / "WFP_Syria_nutr_val.csv", index_col=0).loc[foods]
    needs = pd.read_csv(folder / "WFP_Syria_nutr_req.csv", index_col=0).iloc[0]
    prices = pd.read_csv(folder / "WFP_Syria_FoodCost.csv", index_col=0)[foods].min()  # a tonne

    h = highspy.Highs()
    h.silent()
    amounts = h.addVariables(len(foods), lb=baskets.min().tolist(), ub=baskets.max().tolist())
    for nutrient, need in needs.items():
        h.addConstr(h.qsum(amounts * nutrients[nutrient].to_numpy()) >= need)

    taste = eml.embed(h, member_share(forest, at_least=palatability), amounts)
    mean, share = taste.outputs
    h.addConstrs(mean >= palatability, share >= 0.8)
    h.setObjective(h.qsum(amounts * prices.to_numpy()))
    solution = eml.solve(h)
    return pd.Series(h.vals(amounts), foods), solution.value / 10_000, taste.check()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with WFP_*.csv")
    folder = parser.parse_args().data
    basket, cost, report = cheapest_basket(folder, *train(folder), palatability=0.6)
    print(f"Grams a person and day:\n{(100 * basket[basket > 0.005]).round().to_string()}")
    print(f"Cost {cost:.3f}; palatability {report.predicted[0]:.2f}\n{report}")
