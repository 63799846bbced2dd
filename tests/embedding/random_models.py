"""The seeded predictors of the public contract."""

from eml.testing.models import ENSEMBLES, NETWORKS, OTHERS, dense, layers, model, one_hot, trees

__all__ = ["ENSEMBLES", "NETWORKS", "OTHERS", "dense", "layers", "model", "one_hot", "trees"]
