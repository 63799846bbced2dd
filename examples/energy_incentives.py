"""Choose incentives for rooftop solar panels that reach a quota at the least public cost.

The households are generated. Run: python examples/energy_incentives.py [FOLDER]
"""

import sys

import numpy as np
from scipy.optimize import brentq

from eml.files.outputs import write_files
from eml.learn import Experiment, active_learning
from eml.report.learning import decision_page

# A share of the price, euros a kWh, a share of the interest, and millions a year on advice.
SPACE = {"grant": (0.0, 0.6), "tariff": (0.0, 0.15), "loan": (0.0, 1.0), "advice": (0.0, 3.0)}
QUOTA = 120  # MW after ten years
PRICE, SAVING, INTEREST = 1500, 0.12, 0.3  # euros a kW, euros a kWh, and a share of the price

rng = np.random.default_rng(0)  # 500 kinds of household, with 100 of each
KW, SUN = 100 * rng.uniform(3, 8, 500), rng.uniform(900, 1400, 500)
PATIENCE, BORROWS = rng.lognormal(np.log(8), 0.3, 500), rng.random(500) < 0.5


def market(grant, tariff, loan, advice):
    """Households that hear of panels, from advisers or owners, buy if they pay back in time."""
    price = PRICE * (1 - grant) * (1 + INTEREST * BORROWS * (1 - loan))
    willing = 1 / (1 + np.exp(price / (SUN * (SAVING + tariff)) - PATIENCE))
    owners = np.zeros(len(KW))
    for _ in range(10):
        hearing = 0.05 + 0.15 * (1 - np.exp(-advice)) + 0.4 * owners.mean()
        owners += hearing * (willing - owners)
    paid = PRICE * (grant + (1 - grant) * INTEREST * BORROWS * loan) + 12 * SUN * tariff
    return {"megawatts": owners @ KW / 1e3, "cost": (owners * KW) @ paid / 1e6 + 10 * advice}


def all_alike(share):
    return market(**{name: share * most for name, (_, most) in SPACE.items()})


def main(folder="out"):
    experiment = Experiment(market, SPACE, "cost", "min", limits={"megawatts": (QUOTA, None)})
    decision = active_learning(experiment, budget=50)
    naive = all_alike(brentq(lambda share: all_alike(share)["megawatts"] - QUOTA, 0, 1))["cost"]

    print("Incentives:", {name: round(value, 3) for name, value in decision.inputs.items()})
    print(f"{decision.outputs['megawatts']:.1f} MW for {decision.value:.1f} million")
    print(f"Raising every incentive alike until the quota is met: {naive:.1f} million")
    page = decision_page(decision, "Renewable-energy incentives", "Cost in millions", naive)
    write_files(folder, {"energy_incentives.html": page.html()})
    return decision, naive


if __name__ == "__main__":
    main(*sys.argv[1:])
