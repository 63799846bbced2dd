"""The examples on public tables, with their answers checked by other means than eml's."""

from itertools import product
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog


def example(name):
    return SimpleNamespace(**run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py")))


college_offers, concrete_mix, food_basket, wine_counterfactual = map(
    example, ["college_offers", "concrete_mix", "food_basket", "wine_counterfactual"]
)


@pytest.fixture
def folder(data_dir):
    return data_dir / "tables"


def is_a_mix_of(rows, point):
    equal = np.vstack([rows.T, np.ones(len(rows))])
    return linprog(np.zeros(len(rows)), A_eq=equal, b_eq=[*point, 1]).success


def test_the_trusted_concrete_is_strong_lean_and_a_blend_of_tested_mixes(folder):
    model, mixes = concrete_mix.train(folder)
    free, far = concrete_mix.design(model, mixes)
    trusted, near = concrete_mix.design(model, mixes, mixes)
    designs = pd.DataFrame([free, trusted]).assign(age=28)[mixes.columns]
    assert (model.predict(designs) >= 50 - 1e-5).all()
    assert [is_a_mix_of(mixes.to_numpy(), row) for row in designs.to_numpy()] == [False, True]
    assert near.distance < 1e-6 < far.distance
    tested = mixes[(mixes["age"] == 28) & (model.predict(mixes) >= 50)]
    assert free["cement"] < trusted["cement"] <= tested["cement"].min()


def test_the_food_basket_nourishes_pleases_and_beats_every_listed_one(folder):
    forest, baskets = food_basket.train(folder)
    basket, cost, report = food_basket.cheapest_basket(folder, forest, baskets, 0.6)
    nutrients = pd.read_csv(folder / "WFP_Syria_nutr_val.csv", index_col=0)
    needs = pd.read_csv(folder / "WFP_Syria_nutr_req.csv", index_col=0).iloc[0]
    prices = pd.read_csv(folder / "WFP_Syria_FoodCost.csv", index_col=0).min() / 10_000

    def acceptable(rows):
        scores = np.column_stack([tree.predict(rows.to_numpy()) for tree in forest])
        tasty = (scores.mean(axis=1) >= 0.6 - 1e-6) & ((scores >= 0.6).sum(axis=1) >= 8)
        return tasty & (rows @ nutrients >= needs * (1 - 1e-5)).all(axis=1)

    assert report.ok
    assert acceptable(basket.to_frame().T).all()
    assert cost == pytest.approx(basket @ prices)
    assert cost < (baskets[acceptable(baskets)] @ prices).min()


def test_the_college_offers_match_dynamic_programming(folder):
    model = college_offers.train(folder)
    applicants = pd.read_csv(folder / "college_applications6000.csv", nrows=200)[["SAT", "GPA"]]
    offers, report = college_offers.make_offers(model, applicants, budget=40)
    chances = [model.predict_proba(applicants.assign(merit=k / 2))[:, 1] for k in range(6)]
    best = np.zeros(81)  # by the steps of aid that may be spent
    for row in np.transpose(chances):
        best = np.array(
            [max(best[b - k] + row[k] for k in range(min(b, 5) + 1)) for b in range(81)]
        )
    assert report.ok
    assert offers.sum() <= 40
    enrolled = model.predict_proba(applicants.assign(merit=offers))[:, 1].sum()
    assert enrolled == pytest.approx(best[-1], rel=1.1e-3)


def test_the_counterfactual_is_good_and_no_point_of_a_grid_is_nearer(folder):
    model, wines = wine_counterfactual.train(folder)
    wine, adjustable = wines.iloc[0], wine_counterfactual.ADJUSTABLE
    changed, report = wine_counterfactual.counterfactual(model, wines, wine)
    assert report.ok
    before, after = model.predict_proba(pd.DataFrame([wine, changed]))[:, 0]
    assert before < 0.5 < 0.7 <= after
    assert changed.drop(adjustable).equals(wine.drop(adjustable))

    axes = [[wine[name], *wines[name].quantile(np.linspace(0, 1, 12))] for name in adjustable]
    grid = pd.DataFrame(product(*axes), columns=adjustable).assign(**wine.drop(adjustable))
    good = grid[model.predict_proba(grid[wines.columns])[:, 0] >= 0.7]
    nearest = ((good - wine).abs() / wines.std()).sum(axis=1).min()
    assert ((changed - wine).abs() / wines.std()).sum() <= nearest
