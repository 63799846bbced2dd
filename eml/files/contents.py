"""A file's bytes, unpacked, and its text."""

import bz2
import gzip
import logging
import lzma
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import chardet

from eml.errors import EmlError

MAX_BYTES = 1 << 30  # after decompression

_PACKINGS: dict[bytes, Callable[[BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few accented names cannot tell more code pages apart, so the others take --encoding.
_CODE_PAGES = ("cp1252", "cp1251")

log = logging.getLogger("eml")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise EmlError(
            f"It holds more than {MAX_BYTES >> 20} MB, which is the limit. "
            "Keep only the rows and columns that you need."
        )


def read_bytes(path: Path) -> bytes:
    """The content of a file, which may be packed by gzip, bzip2 or xz."""
    try:
        check_size(path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise EmlError(f"{error.strerror}. Check the path.") from None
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
    """Text with Unix line ends."""
    chosen = encoding or chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_UNICODE + _CODE_PAGES
    ).get("encoding")
    if chosen is None:
        raise EmlError("It is not a table. Give CSV, Excel or Parquet, or name its --encoding.")
    try:
        text = data.decode(chosen)
    except (UnicodeError, LookupError) as error:
        raise EmlError(f"It cannot be read as {chosen} ({error}). Name its --encoding.") from None
    if encoding is None and chosen.lower() not in _UNICODE:
        log.warning("Reading the file as %s. If names look wrong, give its --encoding.", chosen)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
