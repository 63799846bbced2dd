"""Generated data, and the comparison of a predictor with its source away from its own probes."""

import numpy as np
import pandas as pd

from eml.predictors import LEAF, Trees


def numbers(scale=1.0, n=200, seed=0):
    """Four positive columns and a positive target."""
    rng = np.random.default_rng(seed)
    unit = rng.uniform(0.05, 1, (n, 4))
    a, b, c, d = unit.T
    return unit * scale, 5 + 2 * np.sin(5 * a) - 4 * (b - 0.4) ** 2 + 2 * c * d


def classes(y, count):
    return np.searchsorted(np.quantile(y, np.linspace(0, 1, count + 1)[1:-1]), y)


def mixed(n=300, seed=0, gaps=False):
    """A table with numbers, a whole-number category and a text category."""
    rng = np.random.default_rng(seed)
    X, y = numbers(n=n, seed=seed)
    nodes, kind = rng.integers(4, size=n), rng.integers(5, size=n)
    table = pd.DataFrame(
        {
            "size": X[:, 0] * 1e6,
            "load": X[:, 1],
            "nodes": np.array([2, 4, 8, 16])[nodes],
            "kind": np.array(list("edcba"), object)[kind],
        }
    )
    y = y + np.array([3, 0, 2, 1])[nodes] + np.array([1, 4, 0, 5, 0.5])[kind]
    if gaps:
        for column in ("load", "kind"):
            lost = rng.random(n) < 0.15
            table.loc[lost, column] = np.nan
            y = y + 3 * lost
    return table, y


def around_thresholds(predictor, X, count=400):
    """Rows of X with one value moved onto a threshold, or to the next float above it."""
    trees = predictor.stages[0]
    assert isinstance(trees, Trees)
    rng = np.random.default_rng(1)
    splits = np.flatnonzero((trees.feature != LEAF) & (np.abs(trees.threshold) < 1e30))
    nodes = rng.choice(splits, count)
    at = X[rng.integers(len(X), size=count)]
    past = at.copy()
    at[np.arange(count), trees.feature[nodes]] = trees.threshold[nodes]
    past[np.arange(count), trees.feature[nodes]] = np.nextafter(trees.threshold[nodes], np.inf)
    return np.vstack([at, past])


def assert_close(ours, theirs, tolerance=1e-9):
    theirs = np.asarray(theirs, float).reshape(np.shape(ours))
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max())


def assert_same(predictor, model, X, tolerance=1e-9):
    """Every output that the estimator has is matched, by the stages and by `original`."""
    table = predictor.table(X)
    if not hasattr(model, "classes_"):
        wanted = {"value": model.predict(X)}
    else:
        labels = np.ravel(model.predict(X))
        text = labels.dtype.kind in "OU"
        wanted = {"label": np.searchsorted(model.classes_, labels) if text else labels}
        if hasattr(model, "predict_proba"):
            wanted["probability"] = model.predict_proba(X)
        if hasattr(model, "decision_function"):
            wanted["value"] = model.decision_function(X)
    for output, theirs in wanted.items():
        assert_close(predictor.predict(X, output), theirs, tolerance)
        assert_close(predictor.original(table, output), theirs, tolerance)


def kinds(predictor):
    return [type(stage).__name__ for stage in predictor.stages]
