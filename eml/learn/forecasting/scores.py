"""How good forecasts of durations are."""

import numpy as np

from eml.predictors.arrays import Floats


def point_scores(actual: Floats, predicted: Floats) -> dict[str, float]:
    """WMAPE is the total absolute error over the total duration."""
    error = np.abs(predicted - actual)
    variance = actual.var()
    return {
        "mae": float(error.mean()),
        "rmse": float(np.sqrt((error**2).mean())),
        "mape": float((error / actual).mean()),
        "wmape": float(error.sum() / actual.sum()),
        "r2": float(1 - (error**2).mean() / variance) if variance > 0 else float("nan"),
    }


def pinball(actual: Floats, quantile: Floats, level: float) -> float:
    excess = actual - quantile
    return float(np.maximum(level * excess, (level - 1) * excess).mean())


def quartile_scores(actual: Floats, quartiles: Floats) -> dict[str, float]:
    """For (n, 3) quartiles. The relative width is against the median."""
    low, middle, high = quartiles.T
    return {
        "median_wmape": point_scores(actual, middle)["wmape"],
        "pinball_25": pinball(actual, low, 0.25),
        "pinball_50": pinball(actual, middle, 0.5),
        "pinball_75": pinball(actual, high, 0.75),
        "coverage": float(((low <= actual) & (actual <= high)).mean()),
        "width": float((high - low).mean()),
        "relative_width": float(np.median((high - low) / middle)),
    }
