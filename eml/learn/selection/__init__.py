"""Choose the few features that predict as well as many."""

import lazy_loader

# Loaded on first use: the default search, and a cluster's workers, never wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
