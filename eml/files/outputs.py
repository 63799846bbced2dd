"""Write results so that a failure leaves earlier ones whole, and text stays text."""

import errno
import io
import json
import math
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eml.errors import EmlError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*[-=+@\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_DRAFT = ".eml-{}.part"
_ABANDONED_SECONDS = 120
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def sparing(inputs: Iterable[Path]) -> Iterator[None]:
    """Refuse to write over any of these files inside the block."""
    token = _inputs.set(tuple(inputs))
    try:
        yield
    finally:
        _inputs.reset(token)


def require_no_input(target: Path) -> None:
    if target.is_file() and any(path.is_file() and path.samefile(target) for path in _inputs.get()):
        raise EmlError(f"{target} is an input, which would be overwritten. Write to another place.")


def require_folder(out: Path, *names: str) -> None:
    """Refuse an --out that cannot take files of these names, before the long work."""
    if out.exists() and not out.is_dir():
        raise EmlError(f"{out} exists and is not a folder. Choose another place for --out.")
    for name in names:
        require_no_input(out / name)


def write_file(path: str | PathLike[str], content: str | bytes) -> None:
    target = Path(path)
    write_files(target.parent, {target.name: content})


def write_files(folder: str | PathLike[str], contents: Mapping[str, str | bytes]) -> None:
    """Write files into a folder. None replaces an older one until all are safely on disk."""
    drafts: dict[Path, Path] = {}
    target = Path(folder)
    _remove_abandoned_drafts(target)
    try:
        for name, content in contents.items():
            target = Path(folder, name).resolve()
            draft = drafts[target] = target.with_name(_DRAFT.format(os.urandom(6).hex()))
            _write_draft(draft, target, content)
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        remedy = "Make room, or choose" if error.errno in _NO_ROOM else "Choose"
        raise EmlError(
            f"Cannot write {target}: {error.strerror}. {remedy} another place."
        ) from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, target: Path, content: str | bytes) -> None:
    if target.exists() and not target.is_file():
        raise EmlError(f"{target} exists and is not a file. Choose another name.")
    require_no_input(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("xb") as file:
        if target.exists():
            draft.chmod(target.stat().st_mode)
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def _remove_abandoned_drafts(folder: Path) -> None:
    """A killed run leaves its drafts behind. Recent ones may belong to a run under way."""
    with suppress(OSError):
        for draft in folder.glob(_DRAFT.format("*")):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Make printing to a full disk an error, rather than a result that is cut short."""
    stream = getattr(sys.stdout, "buffer", None)
    if isinstance(stream, io.RawIOBase):
        # Under PYTHONUNBUFFERED, Python drops the rest of a write that only partly succeeds.
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(stream), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        sys.stdout = io.StringIO()  # or Python tries to print the rest at exit
        raise EmlError(
            f"Cannot write the results: {error.strerror}. Make room, or choose another place."
        ) from None


def csv_text(table: "pd.DataFrame") -> str:
    """CSV without the index. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = table.rename(columns=_inert)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, safe.iloc[:, position].astype(object).map(_inert))
    return safe.to_csv(index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell


def json_text(value: Any) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    return json.dumps(_jsonable(value), indent=2, ensure_ascii=False, default=str) + "\n"


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
