"""How durations go on growing past the largest sizes in a log.

Trees stay flat there and networks bend at random. Instead, each kind of job keeps the slope that
its own largest runs show, in the logarithms of size and duration.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.learn.forecasting.learners import Examples
from eml.predictors.arrays import Bools, Floats, Ints

# The multiples of the largest size at which the growth is stated: steps of 8%, and then of 26%.
FACTORS = np.append(np.geomspace(1, 10, 31), np.geomspace(10, 1000, 21)[1:])
_IN_STEP = 0.7  # a correlation from which two columns measure one size
_LEAST_SLOPE, _MOST_SLOPE = 0.1, 3.5
_SLOPES_DIFFER_BY = 0.3  # between kinds of job, before their runs are seen
_TOP = np.log(8.5)  # the range of sizes that shows the slope at the top
_SURE_SLOPE = 0.1  # a standard error, for which that range is widened
_MOST_KINDS = 80
_PROBED_RUNS = 6


class GrowthCurve(NamedTuple):
    """For one kind of job."""

    column: int  # the size that it goes by
    sizes: Floats  # at FACTORS times its largest
    rises: Floats  # of the logarithm of the duration, at those sizes
    probes: Floats  # (FACTORS, _PROBED_RUNS, inputs): its largest runs, grown to each size
    starts: Floats  # the logarithm of each of those runs' durations, grown to the first


class Growth(NamedTuple):
    """Curves for one size: the first for any job, and the others for the labels with `codes`."""

    columns: list[int]  # the size, then the others that grow in step with it
    label: int | None
    codes: Floats
    curves: list[GrowthCurve]


class _Line(NamedTuple):
    slope: float
    error: float  # its standard error


def slopes(examples: Examples) -> Floats:
    """For each input alone, the slope of the duration in the logarithms; NaN if it is no size."""
    logarithms, y = _within_labels(examples)
    found = np.full(len(examples.features), np.nan)
    for column, values in logarithms.items():
        found[column] = _line(values.to_numpy(), y).slope
    return found


def growths(examples: Examples) -> Iterator[Growth]:
    """One for each size that the logarithm of the duration, `examples.y`, clearly grows with."""
    logarithms, y = _within_labels(examples)
    families: dict[int, list[int]] = {}
    for column in sorted(logarithms, key=lambda c: -abs(_correlation(logarithms[c], y))):
        like = (c for c in families if _correlation(logarithms[c], logarithms[column]) > _IN_STEP)
        families.setdefault(next(like, column), []).append(column)
    if not families:
        return
    leaders = logarithms[list(families)].to_numpy()
    effects = leaders * np.linalg.lstsq(leaders, y)[0]
    label = _main_label(examples)
    for place, columns in enumerate(families.values()):
        others = effects.sum(axis=1) - effects[:, place]
        whole = _line(leaders[:, place], y - others)
        if whole.slope > max(_LEAST_SLOPE, 3 * whole.error):
            rest = examples.y - others
            labels = [c for c in _labels(examples) if c != label]
            settled = _label_effects(examples.x[:, labels], rest, examples.x[:, columns[0]], whole)
            yield _growth(examples, rest - settled, columns, label, whole.slope)


def among_largest(examples: Examples) -> Bools:
    """The examples with about the largest fifth of the sizes of their kind; none, if none grow."""
    for growth in growths(examples):
        size = pd.Series(examples.x[:, growth.columns[0]])
        kind = np.zeros(len(size)) if growth.label is None else examples.x[:, growth.label]
        sizes = size.groupby(kind, dropna=False)
        large = (sizes.rank(method="dense", pct=True) > 0.8) & (sizes.transform("nunique") > 3)
        return large.to_numpy()
    return np.zeros(len(examples.y), bool)


def _growth(
    examples: Examples, own: Floats, columns: list[int], label: int | None, usual: float
) -> Growth:
    """`own` is what is left of the examples' `y` without the other inputs' effects."""
    x = examples.x
    sized = np.flatnonzero(x[:, columns[0]] > 0)
    if label is None:
        curve = _curve(examples, own, sized, columns, usual)
        return Growth(columns=columns, label=None, codes=np.empty(0), curves=[curve])
    work = pd.Series(np.exp(examples.y[sized])).groupby(x[sized, label]).sum()
    codes = np.sort(work.nlargest(_MOST_KINDS).index.to_numpy(float))
    curves = [_curve(examples, own, sized, columns[:1], usual, is_mixed=True)]
    curves += [_curve(examples, own, sized[x[sized, label] == c], columns, usual) for c in codes]
    return Growth(columns=columns, label=label, codes=codes, curves=curves)


def _curve(
    examples: Examples,
    own: Floats,
    rows: Ints,
    columns: list[int],
    usual: float,
    is_mixed: bool = False,
) -> GrowthCurve:
    """Runs of mixed kinds have no slope of their own, since kinds differ in size and in speed."""
    columns = [column for column in columns if (examples.x[rows, column] > 0).all()]
    logarithms = np.log(examples.x[rows][:, columns])
    # A column that spans far less than another is that size plus a fixed part, such as an index.
    spans = np.ptp(logarithms, axis=0)
    place = int(np.argmax(spans >= 0.6 * spans.max()))
    order = np.argsort(-logarithms[:, place], kind="stable")
    rows, logarithms, size = rows[order], logarithms[order], logarithms[order, place]
    slope, is_linear = (usual, False) if is_mixed else _top_slope(size, own[rows], usual)
    near = min(len(rows), max(4, int(np.count_nonzero(size >= size[0] - _TOP / 2))))
    elasticities = np.array([_line(size[:near], other[:near]).slope for other in logarithms.T])
    elasticities[place] = 1
    picked = np.resize(np.arange(near), _PROBED_RUNS)
    below = size[0] - size[picked]
    probes = np.repeat(examples.x[rows[picked]][None], len(FACTORS), axis=0)
    probes[..., columns] *= np.outer(FACTORS, np.exp(below))[..., None] ** elasticities.clip(0, 2)
    sizes = examples.x[rows[0], columns[place]] * FACTORS
    probes[..., columns[place]] = sizes[:, None]
    return GrowthCurve(
        column=columns[place],
        sizes=sizes,
        rises=np.log1p(slope * (FACTORS - 1)) if is_linear else slope * np.log(FACTORS),
        probes=probes,
        starts=examples.y[rows[picked]] + slope * below,
    )


def _top_slope(size: Floats, y: Floats, usual: float) -> tuple[float, bool]:
    """The slope among the first of descending sizes, and whether the growth is linear instead."""
    count = max(4, int(np.count_nonzero(size >= size[0] - _TOP)))
    while (line := _line(size[:count], y[:count])).error > _SURE_SLOPE and count < len(size):
        count += count // 2
    if line.slope > max(_MOST_SLOPE, 5 * line.error):  # most of such a size is a fixed part
        return line.slope, True
    trust = _SLOPES_DIFFER_BY**2 / (_SLOPES_DIFFER_BY**2 + line.error**2)
    slope = float(np.clip(usual + trust * (line.slope - usual), 0, _MOST_SLOPE))
    # A slope that is still rising towards 1 comes from a fixed cost beside a part in proportion.
    return slope, _line(size, y).slope + max(line.error, 0.05) < slope < 1


def _line(x: Floats, y: Floats) -> _Line:
    x, y = x - x.mean(), y - y.mean()
    if len(x) < 4 or x @ x < 1e-9:
        return _Line(0.0, np.inf)
    slope = x @ y / (x @ x)
    return _Line(slope, float(np.sqrt(((y - slope * x) ** 2).sum() / (len(x) - 2) / (x @ x))))


def _correlation(first: pd.Series, second: pd.Series | Floats) -> float:
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-300))


def _labels(examples: Examples) -> list[int]:
    return [column for column, feature in enumerate(examples.features) if feature.labels]


def _main_label(examples: Examples) -> int | None:
    """The category that explains most, among those with a few runs for each label."""
    x, y = examples.x, examples.y
    labels = [c for c in _labels(examples) if 4 * len(np.unique(x[:, c])) <= len(y)]
    return min(labels, key=lambda c: _centred(y[:, None], x[:, [c]]).var(), default=None)


def _within_labels(examples: Examples) -> tuple[pd.DataFrame, Floats]:
    """The logarithms of the sizes, by column, and of the duration, less the labels' effects."""
    table = pd.DataFrame(examples.x).drop(columns=_labels(examples))
    logarithms = np.log(table.where(table > 0))
    logarithms = logarithms.loc[:, (logarithms.nunique() > 2) & ~(table < 0).any()]
    known = np.column_stack([logarithms.fillna(logarithms.mean()), examples.y])
    centred = _centred(known, examples.x[:, _labels(examples)])
    return pd.DataFrame(centred[:, :-1], columns=logarithms.columns), centred[:, -1]


def _label_effects(labels: Floats, y: Floats, size: Floats, line: _Line) -> Floats:
    """What the labels add to `y` beside the size."""
    logarithm = pd.Series(np.log(np.where(size > 0, size, np.nan)))
    rest = y - line.slope * logarithm.fillna(logarithm.mean()).to_numpy()
    return rest - rest.mean() - _centred(rest[:, None], labels)[:, 0]


def _centred(values: Floats, labels: Floats) -> Floats:
    """The columns of `values` less an additive effect of each label, by backfitting."""
    table = pd.DataFrame(values - values.mean(axis=0))
    for column in [*labels.T] * (3 if labels.shape[1] > 1 else 1):
        table -= table.groupby(column, dropna=False).transform("mean")
    return table.to_numpy()
