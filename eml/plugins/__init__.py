"""The building blocks of an encoding or a host of your own. docs/plug-ins.md shows each."""

from eml.bounds.interval import Interval
from eml.hosts.host import Linear
from eml.hosts.linear import LinearHost
from eml.plugins.encodings import LeafConditions, register_encoding
from eml.plugins.vectors import Milp, Vector

__all__ = [
    "Interval",
    "LeafConditions",
    "Linear",
    "LinearHost",
    "Milp",
    "Vector",
    "register_encoding",
]
