"""Put uncertainty into a problem: quantiles or padding as its durations, or a penalty on IQ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from eml.errors import EmlError, UnsupportedError
from eml.learn.forecasting.durations import DurationModel, checked_levels
from eml.predictors import evaluate
from eml.predictors.arrays import Floats
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import Problem
from eml.scheduling.uncertain.policies import Policy

_HIGHEST_LEVEL = 0.998  # a forecast pools some hundreds of runs, and says nothing beyond


def fitted_model(problem: Problem, purpose: str) -> DurationModel:
    if problem.runtime is None or problem.runtime.source is None:
        raise EmlError(f"{purpose} needs a model from `eml fit` (--model) or a log (--history).")
    return problem.runtime.source


def encoded(problem: Problem, rows: pd.DataFrame) -> Floats:
    assert problem.runtime is not None
    return problem.runtime.encoded(rows, [])[0]


def iq_of(problem: Problem, rows: pd.DataFrame) -> Floats:
    """Each row's interquartile range, from the model or else from the jobs' own columns."""
    if problem.runtime is not None and problem.runtime.source is not None:
        return problem.runtime.source.iq_at(encoded(problem, rows))
    if "iq" in rows:
        return numbers(rows, "iq", least=0)
    if "q25" in rows and "q75" in rows:
        return numbers(rows.assign(iq=numbers(rows, "q75") - numbers(rows, "q25")), "iq", least=0)
    raise EmlError(
        "This policy needs each job's interquartile range. Give a model from `eml fit`, a log "
        "(--history), or a column `iq` (or `q25` and `q75`) in the jobs."
    )


def level_for(probability: float, n_jobs: int) -> float:
    """The quantile at which all jobs keep to their slots together, however they are correlated."""
    level = 1 - (1 - checked_levels([probability])[0]) / n_jobs
    if level > _HIGHEST_LEVEL:
        raise EmlError(
            f"For {n_jobs} jobs to keep to their slots with probability {probability:g}, each "
            f"needs its {level:.2%} quantile, which no forecast resolves. Lower the probability, "
            "or state one for each job (--quantile)."
        )
    return float(level)


def at_quantile(problem: Problem, level: float) -> Problem:
    model, levels = fitted_model(problem, "A quantile"), checked_levels([level])
    return _planned(problem, lambda x: model.quantiles_at(x, levels)[:, 0])


def padded(problem: Problem, policy: Policy) -> Problem:
    def from_rows(rows: pd.DataFrame) -> Floats:
        duration = problem.predict(rows)
        return duration + policy.allowance(duration, iq_of(problem, rows))

    if not problem.is_continuous:
        return replace(problem, planned=from_rows)
    model = fitted_model(problem, "Padding beside a range or a derived input")

    def from_inputs(x: Floats) -> Floats:
        duration = evaluate(model.predictor.stages, x)[:, 0]
        return duration + policy.allowance(duration, model.iq_at(x))

    return _planned(problem, from_inputs)


def penalised(problem: Problem, policy: Policy) -> Problem:
    if problem.is_continuous or problem.objective not in ("flow", "tardiness"):
        raise UnsupportedError(
            "A penalty adds to flow time or tardiness, and needs listed choices and no derived "
            f"inputs. Use the policy pad-{policy.form}."
        )
    return replace(
        problem, penalty=lambda rows: policy.allowance(problem.predict(rows), iq_of(problem, rows))
    )


def typical_durations(problem: Problem) -> Floats:
    """Durations that show the scale of time: the jobs' own, unless decisions set them."""
    if not (problem.decided or problem.derived):
        return problem.predict(own_rows(problem))
    held_out = fitted_model(problem, "A default strength").held_out
    return held_out["duration"].to_numpy(float)


def own_rows(problem: Problem) -> pd.DataFrame:
    """The jobs' rows, where nothing is chosen and the machines are alike."""
    jobs = np.arange(len(problem.jobs))
    return problem.rows(jobs, 0 * jobs, {})


def _planned(problem: Problem, duration: Callable[[Floats], Floats]) -> Problem:
    """Plan with `duration` of the encoded inputs: itself if a table will do, else a student."""
    runtime = problem.runtime
    assert runtime is not None
    if not problem.is_continuous:
        return replace(problem, planned=lambda rows: duration(encoded(problem, rows)))
    from eml.learn.forecasting.distil import distil

    student = distil(fitted_model(problem, "Distilling"), duration)
    note = (
        f"The planned durations come from a distilled model that is off by {student.error:.1%} "
        f"overall, and by under {student.error_95:.1%} at 95% of points."
    )
    embeddable = replace(runtime, predictor=student.predictor, notes=(*runtime.notes, note))
    return replace(problem, runtime=embeddable)
