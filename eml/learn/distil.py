"""Moved to `eml.learn.forecasting.distil`."""

from eml.learn.forecasting.distil import distil as distil
