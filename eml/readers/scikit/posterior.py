"""A Gaussian process's standard deviation as a further output."""

from typing import Any

from eml.errors import UnsupportedError
from eml.predictors import Predictor
from eml.readers.proof import silence
from eml.readers.scikit import check_fitted, inputs_of
from eml.readers.scikit.kernel_models import read_process
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.known import check_known
from eml.readers.scikit.steps import read_steps, through_steps
from eml.readers.tabular import finish


def mean_and_std(model: Any) -> Predictor:
    """The outputs (mean, standard deviation) of a Gaussian process, or a pipeline that ends in one.

    They are those of `predict(X, return_std=True)`; with several targets, all means come first.
    `eml.optimize(eml.mean_and_std(model), lower, upper, weights=[1, 2])` maximises mean + 2 std.
    """
    *steps, process = _steps_of(model)
    if not is_a(process, "GaussianProcessRegressor"):
        raise UnsupportedError(
            f"eml cannot read a standard deviation from a {type(process).__name__}. Pass a "
            "GaussianProcessRegressor or a pipeline that ends in one, or use "
            "eml.embedding.uncertainty.member_spread on a list of models."
        )
    check_fitted(model)
    check_known(process)
    with silence():
        inputs = inputs_of(model)
        frame = read_steps(steps, inputs.frame(is_alone=True), process.n_features_in_)
        head = read_process(process, frame, with_std=True)
    head = head._replace(value=through_steps(steps, head.value))
    return finish(model, inputs, head, type(process).__name__)


def _steps_of(model: Any) -> list[Any]:
    if is_a(model, "FrozenEstimator"):
        return _steps_of(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _steps_of(model.best_estimator_)
    if not is_a(model, "Pipeline"):
        return [model]
    check_known(model)
    *steps, last = (step for _, step in model.steps)
    return steps + _steps_of(last)
