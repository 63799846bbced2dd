"""Lay the duration model out for the decoder, and answer the questions that the decoder leaves."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.predictors import Stage
from eml.predictors.arrays import Floats
from eml.predictors.compiled import program_of
from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.core.kernels import predictions
from eml.scheduling.core.kernels.predictions import ASKED, BLANK, LONGEST, MISSES, InnerModel, Memo
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import OWN, Derived

_QUANTITIES = {
    "start": predictions.START,
    "position": predictions.POSITION,
    "total": predictions.TOTAL,
    "previous": predictions.PREVIOUS,
    "beside": predictions.BESIDE,
}
_SLOTS_A_JOB, _FEWEST_SLOTS, _MOST_SLOTS = 64, 1 << 16, 1 << 21


class Contexts:
    """The inputs that the schedule sets. A label among them goes by a number, its code."""

    def __init__(self, instance: Instance) -> None:
        self.instance, problem, modes = instance, instance.problem, instance.modes
        self.labels: dict[str, pd.Series] = {}  # by code
        self.stages: tuple[Stage, ...] = ()  # of the model's program
        numerator, denominator = instance.tick.fraction
        none, nothing = np.zeros(0, np.int64), np.zeros((0, 0))
        self.model = InnerModel(
            quantity=np.array([_QUANTITIES[rule.quantity] for rule in problem.derived], np.int64),
            column=none,
            own=nothing,
            alone=nothing,
            row=none,
            inputs=nothing,
            program=program_of([]),
            evaluates=False,
            origin=instance.origin,
            tick=numerator,
            parts=denominator,
        )
        if not problem.derived:
            return
        assert problem.runtime is not None
        first, way = distinct(modes.entry, instance.kinds[modes.group], *modes.setting.T)
        rows = problem.typical(instance.rows(modes.take(first)))
        compiles = self._can_compile()
        values = np.array([self._values(rule, rows, compiles) for rule in problem.derived])
        # Running jobs keep their own durations, so they stand apart.
        running = np.where(problem.jobs.running, np.arange(instance.n_jobs), -1)[modes.job[first]]
        fixed = [
            name
            for name in problem.runtime.features
            if all(name != d.name for d in problem.derived)
        ]
        alike, row = distinct(running, *(pd.factorize(rows[name])[0] for name in fixed))
        self.rows = rows.iloc[alike]
        self.model = self.model._replace(
            own=values[:, 0].T[way].copy(), alone=values[:, 1].T[way].copy(), row=row[way]
        )
        if compiles:
            inputs, places = problem.runtime.encoded(self.rows, [])[0], problem.runtime.features
            self.stages = problem.runtime.predictor.stages_for("value")
            self.model = self.model._replace(
                column=np.array([places.index(rule.name) for rule in problem.derived], np.int64),
                inputs=np.ascontiguousarray(inputs),
                program=program_of([self.stages]),
                evaluates=True,
            )

    def _can_compile(self) -> bool:
        problem, runtime = self.instance.problem, self.instance.problem.runtime
        assert runtime is not None
        if runtime.opaque or problem.planned is not None:
            return False
        predictor = runtime.predictor
        for rule in problem.derived:
            place = runtime.features.index(rule.name)
            prepared = predictor.prelude is not None and place in predictor.prelude.columns
            if prepared or (predictor.features[place].labels and not takes_labels(rule)):
                if "start" in problem.rules:  # it would have to be asked one job at a time
                    runtime.encoded(self.instance.rows(self.instance.modes)[:1], [rule.name])
                return False
        return True

    def _values(self, rule: Derived, rows: pd.DataFrame, compiles: bool) -> Floats:
        """(2, rows): what each row gives other jobs, and what it gets if it has none."""
        if rule.attribute is None:
            return np.zeros((2, len(rows)))
        if not takes_labels(rule):
            table = self.instance.problem.jobs.table.set_index("job", drop=False)
            source = table.loc[rows["job"]] if rule.quantity == "total" else rows
            return np.array([numbers(source, rule.attribute), np.zeros(len(rows))])
        own = rows[rule.attribute].to_numpy(object)
        alone = own if rule.empty is OWN else np.full(len(own), rule.empty, object)
        place, labels = pd.factorize(np.concatenate([own, alone]), use_na_sentinel=False)
        codes = self._codes(rule, labels) if compiles else np.arange(len(labels), dtype=float)
        self.labels[rule.name] = pd.Series(labels, codes).groupby(level=0).head(1).infer_objects()
        return codes[place].reshape(2, -1)

    def _codes(self, rule: Derived, labels: NDArray[Any]) -> Floats:
        runtime = self.instance.problem.runtime
        assert runtime is not None
        column = runtime.typed(pd.DataFrame({rule.name: labels}).infer_objects())[rule.name]
        feature = runtime.predictor.features[runtime.features.index(rule.name)]
        return np.nan_to_num(feature.encode(column.to_numpy()), nan=BLANK)

    def new_memo(self) -> Memo:
        axes, wanted = len(self.model.quantity), _SLOTS_A_JOB * self.instance.n_jobs
        slots = 1 << int(np.log2(np.clip(wanted, _FEWEST_SLOTS, _MOST_SLOTS))) if axes else 0
        return Memo(
            x=np.zeros(axes),
            row=np.full(slots, -1),
            key=np.zeros((slots, axes)),
            duration=np.zeros(slots),
            values=self.model.program.workspace(max(self.model.inputs.shape[1], 1)),
            counts=np.zeros(2, np.int64),
        )

    def answer(self, memo: Memo) -> bool:
        """Ask the model itself what the decoder could not. Returns whether there was anything."""
        if not memo.counts[MISSES]:
            return False
        instance, asked, context = self.instance, np.flatnonzero(memo.duration == ASKED), {}
        for rule, values in zip(instance.problem.derived, memo.key[asked].T, strict=True):
            labels = self.labels.get(rule.name)
            context[rule.name] = values if labels is None else labels.loc[values].to_numpy()
        predicted = instance.problem.predict(self.rows.iloc[memo.row[asked]].assign(**context))
        ticks = predicted * self.model.parts / self.model.tick
        memo.duration[asked], memo.counts[MISSES] = np.clip(ticks, 1.0, LONGEST), 0
        return True


def takes_labels(rule: Derived) -> bool:
    """Whether the input is another job's value as it stands, and not a sum."""
    return rule.quantity == "previous" or rule.is_label
