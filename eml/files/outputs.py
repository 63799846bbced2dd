"""Write results so that a failure leaves earlier ones whole, and text stays text."""

import json
import math
import os
import re
import secrets
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eml.errors import EmlError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*[-=+@\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def require_folder(out: Path) -> None:
    """Refuse an unusable --out before the long work, not after it."""
    if out.exists() and not out.is_dir():
        raise EmlError(f"{out} exists and is not a folder. Choose another place for --out.")


def write_file(path: str | PathLike[str], content: str | bytes) -> None:
    target = Path(path)
    write_files(target.parent, {target.name: content})


def write_files(folder: str | PathLike[str], contents: Mapping[str, str | bytes]) -> None:
    """Write files into a folder. None replaces an older one until all are safely on disk."""
    drafts: dict[Path, Path] = {}
    target = Path(folder)
    try:
        for name, content in contents.items():
            target = Path(folder, name).resolve()
            if target.exists() and not target.is_file():
                raise EmlError(f"{target} exists and is not a file. Choose another name.")
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target] = target.with_name(f".{secrets.token_hex(6)}.part")
            with drafts[target].open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                drafts[target].chmod(target.stat().st_mode)
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise EmlError(
            f"Cannot write {target}: {error.strerror}. Make room, or choose another place."
        ) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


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
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
