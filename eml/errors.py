"""The errors that eml raises on purpose. Each message names the cause and the remedy."""

from importlib import import_module
from types import ModuleType


class EmlError(ValueError):
    """Input that eml cannot work with."""


class UnsupportedError(EmlError):
    """A model, layer or combination of options that eml has no exact treatment for."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise EmlError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your copy of eml, run: pip install ".[{extra}]"'
        ) from error
