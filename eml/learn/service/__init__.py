"""Whole distributions of the time from arrival to departure, learned from a log of both."""

from eml.learn.service.fitting import fit
from eml.learn.service.model import ServiceModel, load

__all__ = ["ServiceModel", "fit", "load"]
