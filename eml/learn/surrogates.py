"""Moved to `eml.learn.active.surrogates`."""

from eml.learn.active.surrogates import fit_surrogate as fit_surrogate
from eml.learn.active.surrogates import through as through
