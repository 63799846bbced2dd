"""The `eml` command. Each module of `commands` registers itself, and imports its work lazily."""

import atexit
import gc
import pkgutil
import sys
from importlib import import_module

import typer

from eml.cli import commands
from eml.errors import EmlError
from eml.files.outputs import checked_stdout


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Learn from job logs, and optimise with the learned model inside.")(
        lambda: None
    )
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # Imports make many objects and little garbage, and a collection at exit is wasted.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with checked_stdout():
            build_app()(prog_name="eml")
    except (EmlError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
