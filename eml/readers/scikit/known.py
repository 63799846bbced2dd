"""The parameters of scikit-learn's classes that eml has been written for: versions 1.6 to 1.10.

A parameter that a later version adds is accepted at its default, which keeps the old behaviour.
Linear models, projections and feature selectors need no list, since comparing predictions
settles whether an affine map was read rightly.
"""

from functools import cache
from inspect import signature
from typing import Any

from eml.errors import UnsupportedError
from eml.readers.refusals import reading, require_known

_ANYWHERE = "copy cv estimator n_jobs random_state verbose warm_start"
_TREE = (
    "ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes min_impurity_decrease "
    "min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst"
)
_BAGGED = "bootstrap max_samples n_estimators oob_score"
_BOOSTED = "learning_rate loss n_iter_no_change tol validation_fraction"
_ENCODER = "categories dtype handle_unknown max_categories min_frequency"
_PARAMETERS = {
    "BaseDecisionTree": f"{_TREE} categorical_features splitter",
    "BaseForest": f"{_TREE} {_BAGGED} categorical_features",
    "BaseBagging": f"{_BAGGED} bootstrap_features max_features",
    "BaseGradientBoosting": f"{_TREE} {_BOOSTED} alpha init n_estimators subsample",
    "BaseHistGradientBoosting": f"{_TREE} {_BOOSTED} categorical_features early_stopping "
    "interaction_cst l2_regularization max_bins max_iter quantile scoring",
    "BaseWeightBoosting": "algorithm learning_rate loss n_estimators",
    "BaseMultilayerPerceptron": f"{_BOOSTED} activation alpha batch_size beta_1 beta_2 "
    "early_stopping epsilon hidden_layer_sizes learning_rate_init max_fun max_iter momentum "
    "nesterovs_momentum power_t shuffle solver",
    "GaussianProcessRegressor": "alpha copy_X_train kernel n_restarts_optimizer n_targets "
    "normalize_y optimizer",
    "BaseLibSVM": "C break_ties cache_size class_weight coef0 decision_function_shape degree "
    "epsilon gamma kernel max_iter nu probability shrinking tol",
    "KernelRidge": "alpha coef0 degree gamma kernel kernel_params",
    "PolynomialFeatures": "degree include_bias interaction_only order",
    "Pipeline": "memory steps transform_input",
    "TransformedTargetRegressor": "check_inverse func inverse_func regressor transformer",
    "_BaseVoting": "estimators flatten_transform voting weights",
    "_BaseStacking": "estimators final_estimator passthrough stack_method",
    "CalibratedClassifierCV": "ensemble method",
    "_MultiOutputEstimator": "",
    "OneVsRestClassifier": "",
    "RegressorChain": "base_estimator order",
    "ColumnTransformer": "force_int_remainder_cols remainder sparse_threshold "
    "transformer_weights transformers verbose_feature_names_out",
    "FeatureUnion": "transformer_list transformer_weights verbose_feature_names_out",
    "OneHotEncoder": f"{_ENCODER} drop feature_name_combiner sparse_output",
    "OrdinalEncoder": f"{_ENCODER} encoded_missing_value unknown_value",
    "TargetEncoder": "categories shuffle smooth target_type",
    "StandardScaler": "with_mean with_std",
    "RobustScaler": "quantile_range unit_variance with_centering with_scaling",
    "MinMaxScaler": "clip feature_range",
    "MaxAbsScaler": "clip",
    "SimpleImputer": "add_indicator fill_value keep_empty_features missing_values strategy",
    "PowerTransformer": "method standardize",
    "QuantileTransformer": "ignore_implicit_zeros n_quantiles output_distribution subsample",
    "Binarizer": "threshold",
    "KBinsDiscretizer": "dtype encode n_bins quantile_method strategy subsample",
}
# The parameters on whose value a reader branches.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "PowerTransformer": {"method": ("box-cox", "yeo-johnson")},
    "KBinsDiscretizer": {"encode": ("onehot", "onehot-dense", "ordinal")},
}
_PREDICTING = ("predict", "predict_proba", "decision_function")
_LIBRARIES = ("sklearn", "imblearn", "xgboost", "lightgbm", "catboost", "lineartree")


def check_known(model: Any) -> None:
    """Refuse an estimator that may predict otherwise than the class that it is read as."""
    check_parameters(model)
    for kind in type(model).__mro__:
        if _library(kind) in _LIBRARIES:
            return
        if own := [method for method in _PREDICTING if method in vars(kind)]:
            raise UnsupportedError(
                f"eml cannot read {kind.__name__}: it has its own {own[0]}. Train the class that "
                "it derives from, and state the rest as constraints on that model's outputs."
            )


def check_parameters(model: Any) -> None:
    kind: type = type(model)
    changed = [
        name
        for name, default in _new_parameters(kind).items()
        if repr(getattr(model, name, default)) != repr(default)
    ]
    with reading(kind.__name__, ""):
        require_known("parameter", changed, ())
        for name, choices in _CHOICES.get(kind.__name__, {}).items():
            require_known(name, [getattr(model, name)], choices)


@cache
def _new_parameters(kind: type) -> dict[str, Any]:
    """The defaults of the unlisted parameters of the nearest class that is scikit-learn's."""
    own = [base for base in kind.__mro__ if _library(base) == "sklearn"]
    listed = [_PARAMETERS[base.__name__] for base in own if base.__name__ in _PARAMETERS]
    if not listed:
        return {}
    known = " ".join([_ANYWHERE, *listed]).split()
    parameters = signature(own[0]).parameters
    return {name: given.default for name, given in parameters.items() if name not in known}


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]
