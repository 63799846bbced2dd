"""Bayesian optimisation and pricing."""

import numpy as np
import pandas as pd
import pytest

from tests.examples.test_tables import example


def test_bayesian_optimisation_finds_the_higher_peak():
    trials, yields, last = example("bayesian_optimisation").run(rounds=12)
    assert last.status == "optimal"
    assert yields[:8].max() < 0.9 < 0.97 < yields.max()
    assert (trials[:, 1:].sum(axis=1) <= 1 + 1e-7).all()


def test_prices_keep_to_the_stock_and_beat_every_choice_from_a_list():
    pricing = example("pricing")
    demand, listed = pricing.train(), np.linspace(2, 10, 33)
    shops, solution = pricing.plan(demand, stock=250)
    assert solution.status == "optimal"
    assert demand.predict(shops).sum() <= 250 + 1e-6
    assert solution.value == pytest.approx(shops["price"] @ demand.predict(shops))
    sold = [demand.predict(pd.DataFrame({"price": listed, "income": i})) for i in pricing.INCOMES]
    revenue = sum(np.ix_(*(listed * some for some in sold)))
    assert solution.value >= revenue[sum(np.ix_(*sold)) <= 250].max() * (1 - 1e-4)
