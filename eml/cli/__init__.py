"""The `eml` command. Each module of `commands` registers itself, and imports its work lazily."""

import atexit
import gc
import io
import sys
from importlib import import_module

import typer

from eml.errors import EmlError
from eml.files.outputs import checked_stdout

# In the order of `eml --help`: the main path first, then what studies it, then other applications.
COMMANDS = (
    *("demo", "schedule", "fit", "predict"),
    *("leaderboard", "select", "replay"),
    *("dispatch", "summarize", "queue"),
)
_ABOUT = """Learn from job logs, and optimise with the learned model inside.

To see it work: eml demo --out demo"""


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help=_ABOUT)(lambda: None)
    for name in COMMANDS:
        import_module(f"eml.cli.commands.{name}").register(app)
    return app


def main() -> None:
    # Imports make many objects and little garbage, and a collection at exit is wasted.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows gives a file or pipe its code page, which lacks λ and many a job's name.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with checked_stdout():
            build_app()(prog_name="eml")
    except (EmlError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
