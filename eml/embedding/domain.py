"""What the first stage sees: each input as a constant or a multiple of one column, with its box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eml.bounds.interval import Interval
from eml.embedding.inputs import Inputs
from eml.embedding.trust import Trusted
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import narrow, restrict, single_columns
from eml.encoders.signal import grid_steps
from eml.errors import EmlError
from eml.predictors import Feature, Predictor, Stage, evaluate
from eml.predictors.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Domain:
    forms: Forms
    box: Interval  # (n, width)
    integer: Bools
    needs_prelude: Bools  # rows in which a variable feeds preprocessing that can only be run

    @property
    def width(self) -> int:
        return self.integer.shape[1]

    @classmethod
    def of(
        cls, builder: Builder, predictor: Predictor, inputs: Inputs, trust: Trusted | None
    ) -> "Domain":
        shape = inputs.entries.shape
        forms = single_columns(builder, inputs.forms)
        if trust:
            narrow(builder, forms, Interval(*np.tile(trust.box(shape[1]), shape[0])))
        free = (forms.term_counts() > 0).reshape(shape)
        step = grid_steps(builder, forms)
        whole = ((step > 0) & (step % 1 == 0) & (forms.offset % 1 == 0)).reshape(shape)
        lower, upper = (end.reshape(shape) for end in builder.range_of(forms))
        for j, feature in enumerate(predictor.features):
            if feature.labels is None:
                continue
            if (free & ~whole)[:, j].any():
                raise EmlError(
                    f"Input {feature.name!r} is a category. Give a label or an integer variable."
                )
            if feature.strict or feature.by_position:
                for i in np.flatnonzero(inputs.symbolic[:, j]):
                    form = forms[np.array([i * shape[1] + j])]
                    lower[i, j], upper[i, j] = _known(
                        builder, feature, form, lower[i, j], upper[i, j]
                    )

        inside = np.clip(0.0, lower, upper)
        x = predictor.encode(inputs.table(predictor, np.where(np.isfinite(lower), lower, inside)))
        if np.isinf(x).any():
            name = predictor.feature_names[np.isinf(x).any(axis=0).argmax() % shape[1]]
            raise EmlError(f"Input {name!r} is an infinite constant. Give it a finite value.")
        extra = ((0, 0), (0, x.shape[1] - shape[1]))
        varies = np.pad(free, extra)
        position = np.flatnonzero(np.pad(np.ones(shape), extra))
        placed = (forms * free.ravel()).summed(position, x.size) + np.where(varies, 0, x).ravel()
        box = Interval(*(np.where(varies, np.pad(end, extra), x) for end in (lower, upper)))
        opaque = list(predictor.prelude.columns) if predictor.prelude else []
        integer = np.where(varies, np.pad(whole, extra), x % 1 == 0)
        if trust:
            trust.impose(builder, placed, box)
        return cls(
            forms=placed, box=box, integer=integer, needs_prelude=np.any(free[:, opaque], axis=1)
        )

    def predicting(
        self, predictor: Predictor, inputs: Inputs, stages: tuple[Stage, ...], rows: Ints
    ) -> Callable[[Ints, Floats], Floats]:
        """Predicts at points of the given rows, running the prelude again where it must."""

        def predict(row: Ints, points: Floats) -> Floats:
            again = np.flatnonzero(self.needs_prelude[rows[row]])
            if len(again):
                own = inputs.rows(rows[row[again]])
                box = self.box.at(rows[row[again]])
                codes = np.clip(points[again], *box)[:, : predictor.n_inputs]
                points[again] = predictor.encode(own.table(predictor, codes))
            return evaluate(stages, points)

        return predict


def _known(
    builder: Builder, feature: Feature, form: Forms, lower: float, upper: float
) -> tuple[float, float]:
    """Keep a variable to the categories that the model knows, and return its new bounds."""
    codes = feature.codes[(feature.codes >= lower) & (feature.codes <= upper)]
    if len(form.column):
        codes = codes[(codes - form.offset) % form.coefficient == 0]
    if not len(codes):
        raise EmlError(
            f"Input {feature.name!r} ranges over [{lower:g}, {upper:g}], where the model knows no "
            f"category. Its categories have the codes {feature.codes[:12].astype(int).tolist()}."
        )
    if len(codes) <= upper - lower:
        restrict(builder, form, codes)
    return codes.min(), codes.max()
