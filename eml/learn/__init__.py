"""Learn models from logs."""

import lazy_loader

# The names in __init__.pyi load on first use, so predicting never waits for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
