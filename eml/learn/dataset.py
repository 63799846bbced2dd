"""Moved to `eml.learn.forecasting.dataset`."""

from eml.learn.forecasting.dataset import Dataset as Dataset
from eml.learn.forecasting.dataset import prepare as prepare
