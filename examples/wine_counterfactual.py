"""The smallest change that makes a classifier 70% sure that a wine is good, in PySCIPOpt.

Changes are counted in standard deviations and added up. The limit on the probability is exact: it
becomes a limit on the boosted trees' score.

Data: 1,599 measured red wines (Cortez et al., 2009).
Run: python examples/wine_counterfactual.py --data FOLDER
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
import pyscipopt
from sklearn.ensemble import GradientBoostingClassifier

import eml
from eml.embedding.uncertainty import probability_margin

ADJUSTABLE = ["alcohol", "sulphates", "volatile.acidity", "total.sulfur.dioxide"]


def train(folder):
    wines = pd.read_csv(folder / "red_wine_quality.csv", index_col=0)
    verdict = wines.pop("quality").ge(6).map({True: "good", False: "poor"})
    return GradientBoostingClassifier(n_estimators=40, random_state=0).fit(wines, verdict), wines


def counterfactual(model, wines, wine, adjustable=ADJUSTABLE):
    m = pyscipopt.Model()
    m.hideOutput()
    new = {name: m.addVar(lb=wines[name].min(), ub=wines[name].max()) for name in adjustable}
    for name, value in new.items():
        change = m.addVar(obj=1 / wines[name].std())
        m.addConss([change >= value - wine[name], change >= wine[name] - value])

    good = eml.embed(m, probability_margin(model, "good", 0.7), {**wine, **new})
    m.addCons(good.outputs[0] >= 0)
    eml.solve(m)
    return pd.Series({**wine, **{name: m.getVal(x) for name, x in new.items()}}), good.check()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the wine table")
    model, wines = train(parser.parse_args().data)
    changed, report = counterfactual(model, wines, wines.iloc[0])
    both = pd.DataFrame([wines.iloc[0], changed], ["before", "after"])
    print(
        both[ADJUSTABLE].assign(good=model.predict_proba(both)[:, 0]).round(3).T, report, sep="\n"
    )
