"""Moved to `eml.learn.forecasting.fitting`."""

from eml.learn.api import fit as fit
from eml.learn.forecasting.fitting import fit_dataset as fit_dataset
