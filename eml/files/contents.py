"""A file's bytes, unpacked, and its text. Errors and notices about it carry its name."""

import bz2
import gzip
import logging
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import chardetng_py
import numpy as np
import webencodings

from eml.errors import EmlError

MAX_BYTES = 1 << 30  # after decompression

_PACKINGS: dict[bytes, Callable[[BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_SAMPLED_BYTES = 1 << 16

_path: ContextVar[str] = ContextVar("path", default="")


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[bytes]:
    """The content of a file, which may be packed by gzip, bzip2 or xz."""
    token = _path.set(str(path))
    try:
        yield _unpacked(_read(Path(path)))
    except EmlError as error:
        raise EmlError(f"Cannot read {path}: {error}") from None
    finally:
        _path.reset(token)


def notify(message: str) -> None:
    """Tell the user of a choice that was made in reading a table, under the open file's name."""
    logging.getLogger("eml").warning("%s", ": ".join(filter(None, (_path.get(), message))))


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise EmlError(
            f"It holds more than {MAX_BYTES >> 20} MB, which is the limit. "
            "Keep only the rows and columns that you need."
        )


def _read(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise EmlError(f"{error.strerror}. Check the path.") from None


def _unpacked(data: bytes) -> bytes:
    unpack = next((f for magic, f in _PACKINGS.items() if data.startswith(magic)), None)
    if unpack is None:
        return data
    try:
        # Seeking measures the content without holding it.
        check_size(unpack(BytesIO(data)).seek(MAX_BYTES + 1))
        return unpack(BytesIO(data)).read()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise EmlError(f"It is damaged or cut short ({error}). Copy or pack it again.") from None


def decode(data: bytes, encoding: str | None = None) -> str:
    """Text with Unix line ends, in the stated encoding or else as a web browser would read it."""
    try:
        text = data.decode(encoding) if encoding else _as_in_a_browser(data)
    except (UnicodeError, LookupError) as error:
        raise EmlError(f"It is not a table, or needs another --encoding ({error}).") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff")


def _as_in_a_browser(data: bytes) -> str:
    # The detector spends a second on 12 MB, so it is shown the lines where the accents begin.
    first = int(np.argmax(np.frombuffer(data or b" ", np.uint8) > 127))
    lines = data[
        data.rfind(b"\n", 0, first) + 1 : data.find(b"\n", first + _SAMPLED_BYTES) + 1 or None
    ]
    label = chardetng_py.detect(lines, allow_utf8=True).replace("cp874", "windows-874")
    text, encoding = webencodings.decode(data, label, "strict")
    if not encoding.name.startswith("utf"):
        notify(f"Read as {encoding.name}. If names look wrong, give its --encoding.")
    return text
