"""Learn service times from a log, and find out which kind of model predicts its last part best."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError, import_extra
from eml.files.columns import require_column
from eml.files.tables import Source, read_table
from eml.learn.forecasting.choosing import Names, listed
from eml.learn.service import forest
from eml.learn.service.context import Context
from eml.learn.service.covariates import Covariates
from eml.learn.service.history import MEMORY, ArrivalHistory
from eml.learn.service.model import KINDS, ServiceModel
from eml.learn.service.samplers import NOISE, LogNormal, Resampling, Sampler
from eml.learn.service.scales import ScoreScale, normal_scores
from eml.learn.service.scoring import Scores, compare
from eml.learn.service.visits import TimeColumns, warn_of_unusable
from eml.learn.splits import last_fifth
from eml.predictors.arrays import Floats, Ints

Progress = Callable[[str], None]

FEWEST_ROWS = 50
_HISTORY_KNOTS = 65


class _Log(NamedTuple):
    """Every arrival counts as history, but only `usable` ones have a time to learn from."""

    times: Floats  # in order
    usable: Ints
    stays: Floats  # of the usable rows
    table: pd.DataFrame  # their features
    training: int  # how many of them come before the validation rows

    @property
    def cut(self) -> int:
        """How many arrivals come before the validation rows."""
        return int(self.usable[self.training])


def fit(
    log: Source,
    arrival: str,
    departure: str,
    features: Names = (),
    kind: str = "auto",
    *,
    categories: Names = (),
    date: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> ServiceModel:
    """Learn the distribution of the seconds from `arrival` to `departure`.

    `features` are columns that are known on arrival. Text among them is a category, and so are
    `categories` and whole numbers that behave like codes. `date` is the column of days, where the
    other two hold times of day. `kind` is gan, forest, lognormal, resampling, or auto for the one
    of the last three with the least CRPS on the last 20% of the log.
    """
    with_arrivals = _learns_arrivals(kind, seed)
    table = read_table(log)
    columns = TimeColumns.find(table, arrival, departure, date)
    labels = _named(table, categories, columns)
    names = list(dict.fromkeys(_named(table, features, columns) + labels))
    times, stays = columns.arrivals(table, missing=True), columns.stays(table)
    skipped = warn_of_unusable(times, stays)
    data = _ordered(table[names], times, stays, skipped)
    left_out = _idle(data.table.iloc[: data.training])
    scores = normal_scores(data.stays[: data.training])
    covariates = Covariates.choose(
        data.table.drop(columns=list(left_out)).iloc[: data.training], scores, labels
    )
    with _randomness(with_arrivals, seed):
        tell = progress or (lambda text: None)
        context = _context(data, covariates, with_arrivals, tell)
        context, samplers, validation = _contest(data, context, kind, seed, tell)
    return ServiceModel(
        kind=str(validation.table.index[0]) if kind == "auto" else kind,
        columns=columns,
        dated=columns.date is not None or table[columns.arrival].dtype.kind == "M",
        context=context,
        samplers=samplers,
        recent=data.times[-MEMORY:],
        validation=validation,
        rows=len(data.stays),
        skipped=skipped,
        left_out=left_out,
    )


def _learns_arrivals(kind: str, seed: int) -> bool:
    """Whether a process of arrivals is trained, which needs torch."""
    if kind not in ("auto", *KINDS):
        raise EmlError(f"--kind must be auto, {', '.join(KINDS)}; got {kind!r}.")
    if not 0 <= seed < 2**32:
        raise EmlError(f"The seed must be a whole number from 0 to {2**32 - 1}; got {seed}.")
    return kind == "gan" or (kind == "auto" and find_spec("torch") is not None)


def _randomness(with_torch: bool, seed: int) -> AbstractContextManager[None]:
    if not with_torch:
        return nullcontext()
    import_extra("torch", "torch")
    from eml.learn.service.descent import seeded

    return seeded(seed)


def _named(table: pd.DataFrame, names: Names, columns: TimeColumns) -> list[str]:
    found = [require_column(table, name, "The log") for name in listed(names)]
    for name in found:
        if name == columns.departure:
            raise EmlError(f"{name!r} is not known on arrival. Take it out of the features.")
        if name == NOISE or name.startswith(("history.", "clock.", "state.")) or name == "effect":
            raise EmlError(f"The model has an input of its own named {name!r}. Rename the column.")
    return found


def _ordered(table: pd.DataFrame, times: Floats, stays: Floats, skipped: dict[str, int]) -> _Log:
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    usable = np.flatnonzero(stays[order] >= 0)
    if len(usable) < FEWEST_ROWS:
        causes = "".join(f"; {count:,} skipped: {cause}" for cause, count in skipped.items())
        remedy = f"Give at least {FEWEST_ROWS}."
        if 2 * skipped.get("departure before arrival", 0) > len(times):
            remedy = "Swap --arrival and --departure, or give the departure as a moment."
        raise EmlError(f"The log has {len(usable)} usable row(s){causes}. {remedy}")
    rows, training = order[usable], len(last_fifth(len(usable))[0])
    if not stays[rows[:training]].any():
        raise EmlError("Every departure is at its arrival. Check the two columns.")
    return _Log(
        times=times[order],
        usable=usable,
        stays=stays[rows],
        table=table.iloc[rows],
        training=training,
    )


def _idle(table: pd.DataFrame) -> dict[str, str]:
    """Features that there is nothing to learn from, each with the reason."""
    reasons = {}
    for name, column in table.items():
        if column.dtype.kind == "M":
            reasons[name] = "a date; the arrival's clock is used"
        elif column.nunique(dropna=False) < 2:
            reasons[name] = "the same throughout" if column.count() else "empty"
    return reasons


def _context(
    data: _Log, covariates: Covariates, with_arrivals: bool, progress: Progress
) -> Context:
    early, stays = data.times[: data.cut], np.full(data.cut, np.nan)
    stays[data.usable[: data.training]] = data.stays[: data.training]
    history = ArrivalHistory.learn(early, stays)
    scales = {
        n: ScoreScale.onto_scores(c, _HISTORY_KNOTS) for n, c in history.columns(early).items()
    }
    process = None
    if with_arrivals:
        from eml.learn.service.recurrent import train_process

        process = train_process(data.times, data.cut, history, progress)
    return Context(history, scales, covariates, process)


def _contest(
    data: _Log, context: Context, kind: str, seed: int, progress: Progress
) -> tuple[Context, dict[str, Sampler], Scores]:
    """Score each kind on the last rows. All but the GAN then learn again from the whole log."""
    timing = context.timing(data.times, np.empty(0), recurrent=kind == "gan")
    timing = {name: column[data.usable] for name, column in timing.items()}
    stays, training = data.stays, data.training
    _, inputs = _inputs(data, context.covariates, training, timing)
    trials = _unconditional(stays[:training])
    covariates, all_inputs = _inputs(data, context.covariates, len(stays), timing)
    finals = _unconditional(stays)
    if kind in ("auto", "forest", "gan"):
        leaf = forest.best_leaf_size(inputs, stays, training, seed, progress)
        trials["forest"] = forest.grow(inputs.iloc[:training], stays[:training], leaf, seed)
        progress("quantile forest, on the whole log")
        finals["forest"] = forest.grow(all_inputs, stays, leaf, seed)
    if kind == "gan":
        from eml.learn.service.gan import train_generator

        numbers = list(covariates.medians)
        trials["gan"] = finals["gan"] = train_generator(inputs, stays, training, numbers, progress)
    progress("scoring")
    validation = compare(trials, inputs.iloc[training:], stays[training:])
    return replace(context, covariates=covariates), finals, validation


def _unconditional(stays: Floats) -> dict[str, Sampler]:
    return {"resampling": Resampling.of(stays), "lognormal": LogNormal.of(stays)}


def _inputs(
    data: _Log, covariates: Covariates, known: int, timing: dict[str, Floats]
) -> tuple[Covariates, pd.DataFrame]:
    """Every row's inputs, with the effects of categories learned from the first `known` rows."""
    table = data.table
    covariates, effects = covariates.learned(table.iloc[:known], normal_scores(data.stays[:known]))
    if known < len(table):
        later = covariates.effect_columns(table.iloc[known:])
        effects = {name: np.append(column, later[name]) for name, column in effects.items()}
    return covariates, pd.DataFrame(covariates.numbers(table) | effects | timing)
