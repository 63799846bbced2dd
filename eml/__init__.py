"""Empirical Model Learning: put a trained model inside an optimisation model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eml.errors import EmlError

if TYPE_CHECKING:
    from eml.embedding.embed import embed
    from eml.embedding.optimize import optimize
    from eml.embedding.solve import solve
    from eml.embedding.tighten import tighten
    from eml.embedding.trust import TrustRegion
    from eml.readers import read

__all__ = ["EmlError", "TrustRegion", "embed", "optimize", "read", "solve", "tighten"]

# Loaded on first use, so that `import eml` and `eml --help` wait for nothing.
_HOMES = {
    "TrustRegion": "eml.embedding.trust",
    "embed": "eml.embedding.embed",
    "optimize": "eml.embedding.optimize",
    "read": "eml.readers",
    "solve": "eml.embedding.solve",
    "tighten": "eml.embedding.tighten",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eml' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
