"""Moved to `eml.learn.active.designs`."""

from eml.learn.active.designs import latin_hypercube as latin_hypercube
from eml.learn.active.designs import whole_number as whole_number
