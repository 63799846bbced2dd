"""The `eml` command. Each module of `commands` registers itself, and imports its work lazily."""

import atexit
import gc
import io
import sys
from collections import Counter
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

from eml.errors import EmlError
from eml.files.outputs import checked_stdout

# In the order of `eml --help`: the main path first, then what studies it, then other applications.
COMMANDS = (
    *("demo", "schedule", "score", "fit", "predict"),
    *("leaderboard", "select", "replay"),
    *("dispatch", "summarize", "queue"),
)
_ABOUT = """Learn from job logs, and optimise with the learned model inside.

To see it work: eml demo --out demo"""


class _EachFlagOnce(TyperCommand):
    """The parser would keep the last of a repeated flag, and drop the others in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for parameter, times in Counter(given).items():
            if times > 1 and not parameter.multiple and parameter.param_type_name == "option":
                raise EmlError(f"{parameter.opts[0]} is given {times} times. Give it once.")
        return super().parse_args(ctx, args)


def _give_flags_once(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = _EachFlagOnce
    for group in app.registered_groups:
        if group.typer_instance is not None:
            _give_flags_once(group.typer_instance)


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help=_ABOUT)(lambda: None)
    for name in COMMANDS:
        import_module(f"eml.cli.commands.{name}").register(app)
    _give_flags_once(app)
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
