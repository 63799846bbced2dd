"""Which durations of zero are real, as a changeover's may be, and which stand for no run."""

import numpy as np
import pandas as pd

from eml.files import logs
from eml.predictors.arrays import Bools, Floats

_SUCCESS = r"(?i)complete|succe|done|ok|finished|passed"
_OFTEN, _COMMON = 0.4, 0.1  # shares of zeros: among like runs, and in a whole log


def true_zeros(runs: pd.DataFrame, y: Floats, features: list[str]) -> Bools:
    """A zero is real if its run is said to have succeeded, or else if like runs have zeros too.

    With no like run to ask, it is real in a table of categories, or where zeros are common.
    """
    zero, names = pd.Series(y == 0, runs.index), logs.roles(runs)
    if "start" in names:
        zero &= runs[names["start"]].notna()
    if "state" in names:
        return (zero & runs[names["state"]].astype("str").str.match(_SUCCESS)).to_numpy(bool)
    labels = [name for name in features if runs[name].dtype.kind not in "iuf"]
    real = pd.Series(False, runs.index)
    for keys in filter(None, (labels, features)):
        like = zero.groupby([runs[key] for key in keys], dropna=False)
        alone = like.transform("size") == 1
        real |= ~alone & (like.transform("mean") >= _OFTEN)
    real |= alone & (labels == features or zero.mean() >= _COMMON)
    return np.asarray(zero & real)
