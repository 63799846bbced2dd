"""Moved to `eml.learn.forecasting.inputs`."""

from eml.learn.forecasting.inputs import Seen as Seen
from eml.learn.forecasting.inputs import as_labels as as_labels
from eml.learn.forecasting.inputs import encoded as encoded
from eml.learn.forecasting.inputs import optional_feature as optional_feature
