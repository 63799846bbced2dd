"""Tell a forest, whose trees each predict the target, from boosting, whose trees do not."""

from typing import Any

from eml.readers.scikit.kinds import is_a

_INNER = "best_estimator_", "regressor_", "booster_"


def averages_its_trees(model: Any) -> bool:
    """Whether a trained model is the mean of its trees, each of which gives every output."""
    if is_a(model, "FrozenEstimator"):
        return averages_its_trees(model.estimator)
    if is_a(model, "Pipeline"):
        return averages_its_trees(model.steps[-1][1])
    if is_a(model, "XGBModel"):
        return averages_its_trees(model.get_booster())
    for name in _INNER:
        if hasattr(model, name):
            return averages_its_trees(getattr(model, name))
    if hasattr(model, "num_boosted_rounds"):  # XGBoost grows a whole forest in one round
        from eml.readers.xgboost import is_one_forest

        return is_one_forest(model)
    if hasattr(model, "num_model_per_iteration"):  # LightGBM
        header = model.model_to_string(num_iteration=1).partition("\nTree=")[0].splitlines()
        forest = "average_output" in header and not model.params.get("linear_tree")
        return forest and model.num_model_per_iteration() == 1
    if is_a(model, "BaseForest", "BaseBagging"):
        return all(is_a(member, "BaseDecisionTree") for member in model.estimators_)
    return is_a(model, "BaseDecisionTree")
