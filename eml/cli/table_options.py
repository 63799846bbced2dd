"""What all commands that read tables share: flags for how to read them, and care for inputs."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from eml.files.conventions import reading
from eml.files.outputs import require_no_input, sparing

_FLAGS = {
    "dates": (
        "dmy|mdy|seconds",
        "Whether 03/04/2026 has the day or the month first, or that times are plain seconds.",
    ),
    "decimal": (".|,", "The decimal mark, where 1,234 could be read both ways."),
    "clock": ("h:m|m:s", "Whether 1:30 is in hours or in minutes."),
    "encoding": ("NAME", "The encoding of text files, such as cp1250."),
    "sheet": ("NAME", "The sheet to read from a workbook."),
}
_OUTPUTS = ("out", "report")
# Inputs that a run brings up to date: review.csv keeps the corrections, and mapping.csv improves.
_CARRIED_OVER = ("corrections", "start")


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, apply them to each table it reads, and spare its inputs."""

    @wraps(command)
    def with_conventions(**arguments: Any) -> None:
        paths = {name: value for name, value in arguments.items() if isinstance(value, Path)}
        inputs = [path for name, path in paths.items() if name not in _OUTPUTS + _CARRIED_OVER]
        with reading(**{name: arguments.pop(name) for name in _FLAGS}), sparing(inputs):
            for name in paths.keys() & _OUTPUTS:
                require_no_input(paths[name])
            command(**arguments)

    signature = inspect.signature(command, eval_str=True)
    parameters = [*signature.parameters.values(), *map(_parameter, _FLAGS)]
    vars(with_conventions)["__signature__"] = signature.replace(parameters=parameters)
    with_conventions.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_conventions


def _parameter(name: str) -> inspect.Parameter:
    metavar, text = _FLAGS[name]
    option = typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Reading tables")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )
