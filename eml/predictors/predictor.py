"""A trained model, free of the framework that trained it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.predictors.features import Feature, label_codes
from eml.predictors.kernel_sum import KernelSum, unfolded
from eml.predictors.pickling import HoldsFunctions
from eml.predictors.stages import Argmax, Stage, evaluate, fuse, inputs_read

Output = Literal["value", "probability", "label"]
Table = NDArray[Any]  # (n, n_inputs): floats, or objects where there are labels


@dataclass(frozen=True)
class Classifier:
    """How a classifier's value becomes a label and probabilities."""

    classes: tuple[Any, ...]
    scores: tuple[Stage, ...]  # from the value to one score a class; the largest wins
    probability: tuple[Stage, ...] | None  # from the value to one probability a class


@dataclass(frozen=True)
class Prelude:
    """Preprocessing that eml cannot encode but can run, on inputs that are constant.

    The stages see 0 in place of each of `columns`, and `width` more inputs after the model's own.
    """

    name: str
    columns: tuple[int, ...]
    width: int
    transform: Callable[[Table], Floats]  # whole rows in, (n, width) out


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(HoldsFunctions):
    """A chain of stages from a model's inputs to its value.

    `original` is the source model's own prediction, as (n, k) floats with labels as their codes.
    `precision` is the relative rounding step of the arithmetic that it uses.
    """

    features: tuple[Feature, ...]
    stages: tuple[Stage, ...]
    classifier: Classifier | None = None
    prelude: Prelude | None = None
    original: Callable[[Table, Output], Floats] | None = None
    precision: float = float(np.finfo(np.float64).eps)

    _functions = "original", "prelude"

    def __post_init__(self) -> None:
        width = self.n_inputs + (self.prelude.width if self.prelude else 0)
        for stage in self.stages:
            if stage.n_inputs != width:
                raise EmlError(
                    f"A {type(stage).__name__} stage takes {stage.n_inputs} values but is given "
                    f"{width}. Check the shapes of the model's layers."
                )
            width = stage.n_outputs

    @classmethod
    def of(cls, *stages: Stage) -> "Predictor":
        """A predictor over numeric inputs named x0, x1, …"""
        return cls(tuple(Feature(f"x{j}") for j in range(stages[0].n_inputs)), stages)

    @property
    def n_inputs(self) -> int:
        return len(self.features)

    @property
    def n_outputs(self) -> int:
        return self.stages[-1].n_outputs if self.stages else self.n_inputs

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def predict(self, X: Any, output: Output = "value") -> Floats:
        """Predict for an array or DataFrame: (n,) for one output, else (n, k)."""
        y = evaluate(self.stages_for(output), self.encode(self.table(X)))
        return y[:, 0] if y.shape[1] == 1 else y

    def stages_for(self, output: Output) -> tuple[Stage, ...]:
        """The stages from the encoded inputs to the given kind of output."""
        stages = self.whole_stages_for(output)
        return fuse(unfolded(stages)) if any(isinstance(s, KernelSum) for s in stages) else stages

    def whole_stages_for(self, output: Output) -> tuple[Stage, ...]:
        """The same with a kernel model left as one stage, which only eml's own solver takes."""
        if output not in get_args(Output):
            raise EmlError(f"output must be one of {get_args(Output)}, not {output!r}.")
        if output == "value":
            return self.stages
        if self.classifier is None:
            raise EmlError(f'Only a classifier has a {output}. Use output="value" for this model.')
        if output == "label":
            winner = Argmax(label_codes(self.classifier.classes))
            return fuse((*self.stages, *self.classifier.scores, winner))
        if self.classifier.probability is None:
            raise EmlError('This classifier gives no probabilities. Use output="value" or "label".')
        return fuse((*self.stages, *self.classifier.probability))

    def then(self, *stages: Stage) -> "Predictor":
        """This model's value, fed through further stages."""
        return replace(self, stages=fuse((*self.stages, *stages)), classifier=None, original=None)

    def table(self, X: Any) -> Table:
        """Rows as a 2-D array in the model's column order. Named columns are matched by name."""
        if hasattr(X, "columns"):
            X = X.iloc[:, self.positions(list(X.columns))].to_numpy()
        table = np.atleast_2d(X if isinstance(X, np.ndarray) else np.array(X, object))
        if table.ndim > 2:
            table = table.reshape(len(table), -1)
        if table.shape[1] != self.n_inputs:
            raise EmlError(
                f"The model takes {self.n_inputs} inputs a row, but got {table.shape[1]}. "
                f"It expects: {self._listed()}."
            )
        return table

    def positions(self, columns: list[Any]) -> list[int]:
        """Where each input stands among named columns; in order if the model has no names."""
        # LightGBM stores a name with "_" for each space.
        found = {str(column).replace(" ", "_"): position for position, column in enumerate(columns)}
        found |= {str(column): position for position, column in enumerate(columns)}
        missing = [name for name in self.feature_names if name not in found]
        if not missing:
            for name, count in Counter(map(str, columns)).items():
                if count > 1 and name in self.feature_names:
                    raise EmlError(f"Input {name!r} stands twice among the columns. Drop one.")
            return [found[name] for name in self.feature_names]
        if self.feature_names == [f"x{j}" for j in range(len(columns))]:
            return list(range(len(columns)))
        raise EmlError(f"Input {missing[0]!r} is missing. The model needs: {self._listed()}.")

    def encode(self, table: Table) -> Floats:
        """The numbers that the first stage takes."""
        x = np.zeros(table.shape)
        for j, feature in enumerate(self.features):
            if self.prelude is None or j not in self.prelude.columns:
                try:
                    x[:, j] = feature.encode(table[:, j])
                except EmlError:
                    if feature.labels is not None or inputs_read(self.stages)[j]:
                        raise  # else it is text that the model drops, such as an identifier
        return x if self.prelude is None else np.hstack([x, self.prelude.transform(table)])

    def decode(self, x: Floats) -> Table:
        """Rows with labels in place of their codes."""
        if not any(feature.by_position for feature in self.features):
            return x
        return np.column_stack([f.decode(x[:, j]) for j, f in enumerate(self.features)])

    def _listed(self) -> str:
        return ", ".join(self.feature_names[:20]) + (", …" if self.n_inputs > 20 else "")

    def __repr__(self) -> str:
        chain = "".join(f" → {type(stage).__name__}({stage.n_outputs})" for stage in self.stages)
        return f"<Predictor: {self.n_inputs} inputs{chain}>"
