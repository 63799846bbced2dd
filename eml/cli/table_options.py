"""The flags that settle how tables are read, shared by every command that reads one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from eml.files.conventions import reading

_FLAGS = {
    "dates": ("dmy|mdy", "Whether 03/04/2026 has the day or the month first."),
    "decimal": (".|,", "The decimal mark, where 1,234 could be read both ways."),
    "clock": ("h:m|m:s", "Whether 1:30 is in hours or in minutes."),
    "encoding": ("NAME", "The encoding of text files, such as cp1250."),
    "sheet": ("NAME", "The sheet to read from a workbook."),
}


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, and apply them to every table that it reads."""

    @wraps(command)
    def with_conventions(**arguments: Any) -> None:
        with reading(**{name: arguments.pop(name) for name in _FLAGS}):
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
