"""`eml.learn.fit`: a forecast of durations, on all features or on a selection of them."""

from eml.files.tables import Source
from eml.learn.forecasting.choosing import Names
from eml.learn.forecasting.dataset import prepare
from eml.learn.forecasting.durations import DurationModel
from eml.learn.forecasting.fitting import fit_dataset
from eml.learn.forecasting.learners import learners


def fit(
    log: Source,
    target: str | None = None,
    features: Names | None = None,
    kind: str = "auto",
    *,
    select: int | str | None = None,
    pinned: Names = (),
) -> DurationModel:
    """Learn how long jobs take from a log: a path or a DataFrame.

    By default the target is the column named like a duration, and the features are the columns
    that are known before a run. `kind` is forest, boosting, network, or auto for the best.
    `select` keeps only so many features, or with "auto" the fewest that do as well, and among
    them those that are `pinned`.
    """
    learners(kind)  # refuses an unknown kind before the log is read
    data = prepare(log, target, features)
    if select is None and not pinned:
        return fit_dataset(data, kind)
    from eml.learn.selection.logs import narrowed

    model = fit_dataset(narrowed(data, select, pinned), kind)
    if len(data.splits()[1]) > 1:
        model.scores["split"] += " (a little optimistic: these runs also chose the features)"
    return model
