"""Trained models as plain, frozen data with a NumPy `predict`."""

from eml.predictors.affine import Affine
from eml.predictors.box import Box
from eml.predictors.curves import Curve
from eml.predictors.features import Feature
from eml.predictors.kernel_sum import KernelSum, unfolded
from eml.predictors.predictor import Classifier, Output, Predictor, Prelude
from eml.predictors.stages import (
    Activation,
    Argmax,
    Impute,
    OneHot,
    Product,
    Softmax,
    Stage,
    WeightedMedian,
    evaluate,
    fuse,
)
from eml.predictors.trees import LEAF, Trees

__all__ = [
    "LEAF",
    "Activation",
    "Affine",
    "Argmax",
    "Box",
    "Classifier",
    "Curve",
    "Feature",
    "Impute",
    "KernelSum",
    "OneHot",
    "Output",
    "Predictor",
    "Prelude",
    "Product",
    "Softmax",
    "Stage",
    "Trees",
    "WeightedMedian",
    "evaluate",
    "fuse",
    "unfolded",
]
