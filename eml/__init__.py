"""Empirical Model Learning: put a trained model inside an optimisation model."""

import lazy_loader

# The names in __init__.pyi load on first use, so `import eml` and `eml --help` wait for nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
