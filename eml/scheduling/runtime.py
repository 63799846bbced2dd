"""A duration model as the scheduler needs it, whoever trained it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from eml.errors import EmlError, UnsupportedError
from eml.learn.forecasting.durations import DurationModel
from eml.learn.forecasting.inputs import Seen, as_labels
from eml.predictors import Predictor, evaluate
from eml.predictors.arrays import Floats

_SMALL_ERROR, _LARGE_ERROR = 0.1, 0.5  # shares of the runs' time


@dataclass(frozen=True, eq=False)
class Runtime:
    """A predictor of durations, and what its log says of the inputs, if that is known.

    `follows` holds, for a column that others settled in the log, a table of those and itself.
    Of a model that eml cannot read, `predictor` holds only the inputs, and `opaque` predicts.
    """

    predictor: Predictor
    seen: Mapping[str, Seen] = field(default_factory=dict)
    follows: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    held_out: pd.DataFrame | None = None  # `actual` and predicted `duration`, on unseen runs
    notes: tuple[str, ...] = ()
    source: DurationModel | None = None  # if it came from `eml fit`, and so knows its spread
    opaque: Callable[[pd.DataFrame], Floats] | None = None
    unit: str | None = None  # of what it predicts, if its log tells

    def __post_init__(self) -> None:
        outputs = 1 if self.opaque else self.predictor.n_outputs
        if self.predictor.classifier is not None or outputs != 1:
            raise EmlError("The model does not predict one number. Give a regressor of durations.")

    @property
    def features(self) -> list[str]:
        return self.predictor.feature_names

    @property
    def columns(self) -> list[str]:
        """The model's inputs, and the other columns that the log ties to them."""
        tied = (name for table in self.follows.values() for name in table.columns)
        return list(dict.fromkeys([*self.features, *tied]))

    def followers(self, decided: Sequence[str], given: Sequence[str]) -> list[str]:
        """The columns that move when the decided ones do, each after those it follows."""
        moving: list[str] = []
        for _ in self.follows:
            for name in self.follows:
                keys = set(self._keys(name))
                settled = keys & {*decided, *moving} and keys <= {*decided, *moving, *given}
                if settled and name not in (*decided, *moving):
                    moving.append(name)
        return moving

    def following(self, name: str, rows: pd.DataFrame) -> pd.Series:
        """What the log says that a column is in each row; blank where it cannot tell."""
        return _following(self.typed(self.follows[name]), name, self.typed(rows[self._keys(name)]))

    def typed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with text where the model has text labels: to it, a number is a position."""
        text = [
            feature.name
            for feature in self.predictor.features
            if feature.name in table and feature.labels and isinstance(feature.labels[0], str)
        ]
        return table.assign(**{name: as_labels(table[name]) for name in text})

    def _keys(self, name: str) -> list[str]:
        return [key for key in self.follows[name].columns if key != name]

    def check(self, columns: pd.DataFrame) -> None:
        """Refuse text where a number belongs, and categories that the model has never seen."""
        if self.opaque:
            return
        prelude, columns = self.predictor.prelude, self.typed(columns)
        for position, feature in enumerate(self.predictor.features):
            if feature.name in columns and not (prelude and position in prelude.columns):
                feature.encode(columns[feature.name].to_numpy())

    def known(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in which the model has seen every label."""
        rows = self.typed(rows)
        for feature in self.predictor.features:
            if feature.labels is not None and feature.strict:
                rows = rows[rows[feature.name].isin(feature.labels)]
        return rows

    def predict(self, rows: pd.DataFrame) -> Floats:
        """The source model's own prediction, made once for each distinct row."""
        inputs = rows[self.features]
        code = inputs.groupby(self.features, dropna=False, sort=False).ngroup().to_numpy()
        _, first, same = np.unique(code, return_index=True, return_inverse=True)
        predicted = self._predict(self.typed(inputs.iloc[first]).reset_index(drop=True))
        for bad in first[~np.isfinite(predicted)]:
            blank = inputs.columns[inputs.iloc[bad].isna()]
            remedy = f"Fill in its {blank[0]!r}." if len(blank) else "Check its inputs."
            raise EmlError(f"The model gives no number for job {rows['job'].iloc[bad]}. {remedy}")
        return predicted[same]

    def _predict(self, inputs: pd.DataFrame) -> Floats:
        if self.opaque:
            return self.opaque(inputs)
        table, original = self.predictor.table(inputs), self.predictor.original
        encoded = self.predictor.encode(table)
        if original is None or np.isnan(encoded).any():
            return evaluate(self.predictor.stages, encoded).ravel()
        return np.ravel(original(table, "value")).astype(float)

    @property
    def error(self) -> float | None:
        """The errors on `held_out`, as a share of its time."""
        if (runs := self.held_out) is None or not runs["actual"].sum() > 0:
            return None
        return float((runs["duration"] - runs["actual"]).abs().sum() / runs["actual"].sum())

    @property
    def is_poor(self) -> bool:
        """Whether its errors are large, or hardly less than those of one guess for all runs."""
        if (error := self.error) is None or self.held_out is None:
            return False
        actual = self.held_out["actual"]
        plain = (actual - actual.median()).abs().sum() / actual.sum()
        return bool(error > _LARGE_ERROR or error > max(_SMALL_ERROR, 0.9 * plain))

    def encoded(self, rows: pd.DataFrame, open_inputs: Sequence[str]) -> tuple[Floats, list[int]]:
        """The rows as the stages take them, and where the inputs that are still open stand."""
        if self.opaque:
            raise UnsupportedError("This needs a model that `eml.read` takes, not only `predict`.")
        rows = self.typed(rows).assign(**dict.fromkeys(open_inputs, 0.0))
        table = self.predictor.table(rows[self.features])
        places = [self.features.index(name) for name in open_inputs]
        prelude = self.predictor.prelude
        for place in places:
            if self.predictor.features[place].labels or (prelude and place in prelude.columns):
                raise EmlError(
                    f"The model does not take {self.features[place]!r} as a plain number, so it "
                    "cannot vary freely. List its values, or train the model on it as a number."
                )
        return self.predictor.encode(table), places

    def completing(
        self, rows: pd.DataFrame, open_inputs: Sequence[str]
    ) -> Callable[[int, Floats], float]:
        """A quick prediction for one of `rows` at a time, given its open inputs."""
        encoded, places = self.encoded(rows, open_inputs)

        def predict(row: int, values: Floats) -> float:
            encoded[row, places] = values
            return float(evaluate(self.predictor.stages, encoded[row : row + 1])[0, 0])

        return predict


def _following(cases: pd.DataFrame, name: str, rows: pd.DataFrame) -> pd.Series:
    """Look a column up. One that was always in proportion to its numeric sources stays so."""
    keys = cases.columns.drop(name).tolist()
    found = _look_up(cases, keys, cases[name], rows)
    counts = [key for key in keys if cases[key].dtype.kind in "iuf"]
    if found.notna().all() or not counts or cases[name].dtype.kind not in "iuf":
        return found
    cases, rows = cases.assign(_all=0), rows.assign(_all=0)
    labels = ["_all", *(key for key in keys if key not in counts)]
    factor = cases[name] / cases[counts].prod(axis=1)
    if not np.allclose(factor, _look_up(cases, labels, factor, cases), rtol=1e-6, atol=0):
        return found
    return found.fillna(_look_up(cases, labels, factor, rows) * rows[counts].prod(axis=1))


def _look_up(
    cases: pd.DataFrame, keys: list[str], values: pd.Series, rows: pd.DataFrame
) -> pd.Series:
    first = ~cases.duplicated(keys)
    known = pd.MultiIndex.from_frame(cases.loc[first, keys].astype(object))
    at = known.get_indexer(pd.MultiIndex.from_frame(rows[keys].astype(object)))
    return pd.Series(values[first].to_numpy()[at], rows.index).where(at >= 0)
