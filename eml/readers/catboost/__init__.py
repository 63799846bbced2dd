"""CatBoost's regressors, classifiers and rankers, from the model that they save as JSON."""

from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Affine, Classifier, Curve, Predictor
from eml.readers.boosters import BoosterLink, LinkKind, classifier_of
from eml.readers.catboost.forest import CatBoostForest
from eml.readers.catboost.format import CatBoostDocument
from eml.readers.catboost.hashing import exported
from eml.readers.columns import Frame, ModelInputs
from eml.readers.listed import ListedLabels
from eml.readers.refusals import reading, require, require_known
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.known import check_known
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head, finish

_CLASSIFYING: dict[str, LinkKind] = {
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], "sigmoid"),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], "sigmoid"),
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "one_vs_rest",
}
_OWN_LOSSES = ("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget", None)
_WITHOUT_LINK = (
    "RMSE MAE MAPE Quantile MultiQuantile LogLinQuantile Expectile Lq Huber LogCosh RMSPE Cox "
    "SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise YetiRank "
    "YetiRankPairwise LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax "
    "QueryCrossEntropy GroupQuantile"
)
_EXPONENTIAL, _WITH_VARIANCE = ("Poisson", "Tweedie"), "RMSEWithUncertainty"
_LOSSES = {*_CLASSIFYING, *_OWN_LOSSES, *_WITHOUT_LINK.split(), *_EXPONENTIAL, _WITH_VARIANCE}
_PART, _REMEDY = "this CatBoost model", "Train it with CatBoost's default settings for that."
TEXT_FEATURES = (
    "eml cannot read CatBoost's text and embedding features. Turn them into numbers or "
    "categories before training."
)


def read_catboost(model: Any, listed: ListedLabels) -> Predictor:
    return read_parsed(model, *parse(_fields(model)), listed)


def read_estimator(model: Any, frame: Frame) -> Head:
    """Inside one of scikit-learn's models."""
    return _head(model, *parse(_fields(model)), frame)


def parse(fields: dict[str, Any]) -> tuple[CatBoostDocument, CatBoostForest]:
    with reading(_PART, _REMEDY), np.errstate(over="raise"):
        document = CatBoostDocument(fields)
        require_known("loss", [document.loss], _LOSSES)
        forest = CatBoostForest(document)
    if classes := document.info.get("class_params"):
        places, names = classes["class_to_label"], classes["class_names"]
        count = max(classes["classes_count"], len(names), len(places))
        require(len(places) == max(2, forest.outputs) or _has_several_labels(document))
        if places != list(range(count)):
            raise UnsupportedError(
                "This CatBoost model has classes that its training data lacks, whose scores are "
                "infinite. Train it without classes_count and class_names."
            )
        require(len(names) in (0, count))
    return document, forest


def read_parsed(
    model: Any, document: CatBoostDocument, forest: CatBoostForest, listed: ListedLabels
) -> Predictor:
    inputs = inputs_named(document.names)
    inputs.listed = listed
    head = _head(model, document, forest, inputs.frame())
    # The plain class predicts raw scores alone, from which labels and probabilities then follow.
    return finish(model if is_a(model, "CatBoostClassifier") else None, inputs, head, "CatBoost")


def inputs_named(names: list[str]) -> ModelInputs:
    """CatBoost numbers the columns that have no names."""
    return ModelInputs(len(names), None if names == list(map(str, range(len(names)))) else names)


def _fields(model: Any) -> dict[str, Any]:
    if not model.is_fitted():
        raise EmlError(f"This {type(model).__name__} is not fitted. Call its fit first.")
    check_known(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedError(TEXT_FEATURES)
    return exported(model)


def _head(model: Any, document: CatBoostDocument, forest: CatBoostForest, frame: Frame) -> Head:
    frame.inputs.listed.wanted = True
    if len(frame.columns) != len(document.names):
        raise EmlError(
            f"CatBoost takes {len(document.names)} columns but is given {len(frame.columns)}. "
            "Fit the pipeline as a whole."
        )
    with reading(_PART, _REMEDY):
        score = forest.on(frame)
    if is_a(model, "CatBoostRegressor"):
        return Head(_linked(score, document.loss), lambda X: model.predict(X, thread_count=1))
    raw = {} if is_a(model, "CatBoostRanker") else {"prediction_type": "RawFormulaVal"}
    classifier = _classifier(model, document, score.size)
    return Head(score, lambda X: model.predict(X, thread_count=1, **raw), classifier)


def _linked(score: Signal, loss: str | None) -> Signal:
    if loss == _WITH_VARIANCE:  # the second score is the log of the standard deviation
        return join([score.take([0]), (score.take([1]) * 2.0).curved(Curve.EXP)])
    return score.curved(Curve.EXP) if loss in _EXPONENTIAL else score


def _has_several_labels(document: CatBoostDocument) -> bool:
    return document.loss in ("MultiLogloss", "MultiCrossEntropy", "PythonUserDefinedMultiTarget")


def _classifier(model: Any, document: CatBoostDocument, width: int) -> Classifier | None:
    if not len(model.classes_) or _has_several_labels(document):
        return None
    kind = _CLASSIFYING.get(document.loss or "", "sigmoid" if width == 1 else "softmax")
    classifier = classifier_of(model.classes_, width, BoosterLink(kind))
    cut_off = float(document.info.get("binclass_probability_threshold", 0.5))
    if classifier is None or width > 1 or cut_off == 0.5:
        return classifier
    if not 0 < cut_off < 1:
        raise UnsupportedError(
            f"This classifier's probability threshold is {cut_off:g}. Set one between 0 and 1."
        )
    log_odds = np.log(cut_off / (1 - cut_off))
    return replace(classifier, scores=(Affine(np.array([[0.0], [1.0]]), np.array([log_odds, 0])),))
