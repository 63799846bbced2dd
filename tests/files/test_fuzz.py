"""Spoilt files are read, or refused with an EmlError. The model file's turn is in test_model.py."""

import os
import re
import struct
from contextlib import suppress

import numpy as np
import pytest

import eml
from eml.errors import EmlError
from eml.files.logs import read_log
from eml.readers import ubjson
from eml.summary.links import read_links
from eml.summary.plan import read_plan
from tests.files.test_logs import SACCT, SWF
from tests.summary.test_files import XER, XML

TRIALS = int(os.environ.get("EML_FUZZ_TRIALS", "60"))
ODD = ("", "-1", "0", "1", "nan", "inf", "1e999", "9" * 30, "0001", "9999", "x", "é", "\0", "\n")


def spoilt(text, rng):
    """The text with a few of its words replaced, and now and then a line lost or doubled."""
    pieces = re.split(r"(\w+)", text)
    # Tags stay, or hardly any XML would get past the XML parser.
    words = [at for at in range(1, len(pieces), 2) if not pieces[at - 1].endswith(("<", "</"))]
    for at in rng.choice(words, rng.integers(1, 4)):
        pieces[at] = (
            ODD[rng.integers(len(ODD))] if rng.random() < 0.8 else pieces[rng.choice(words)]
        )
    lines = re.split(r"(?<=\n)|(?=<\w)", "".join(pieces))
    if rng.random() < 0.3:
        lines[rng.integers(len(lines))] *= int(rng.choice([0, 2]))
    return "".join(lines)


def read_linked_plan(path):
    plan = read_plan(path, "The plan", {})
    read_links(plan.rows.assign(unit=""), plan.dated)


@pytest.mark.parametrize(
    ("text", "read"),
    [(XER, read_linked_plan), (XML, read_linked_plan), (SWF, read_log), (SACCT, read_log)],
    ids=["xer", "msproject", "swf", "sacct"],
)
def test_spoilt_text(tmp_path, text, read):
    rng, path, accepted = np.random.default_rng(0), tmp_path / "spoilt", 0
    for _ in range(TRIALS):
        path.write_text(spoilt(text, rng), "utf-8")
        with suppress(EmlError):
            read(path)
            accepted += 1
    assert 0 < accepted < TRIALS


def length(count):
    return b"L" + struct.pack(">q", count)


def test_spoilt_ubjson():
    items = b"[$l#" + length(1) + b"\0\0\0\7S" + length(2) + b"hiTi\5"
    whole = b"{" + length(1) + b"a[#" + length(4) + items + b"}"
    array, *rest = ubjson.loads(whole)["a"]
    assert (array.tolist(), rest) == ([7], ["hi", True, 5])
    rng = np.random.default_rng(0)
    for _ in range(25 * TRIALS):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.choice(list(whole + b"\xff\x7f"), 2)
        with suppress(EmlError):
            ubjson.loads(data.tobytes())
    backwards = b"{" + length(0) + b"S" + length(-19) + b"}"
    for data in whole[:-1], backwards, (b"[#" + length(1)) * 5000:
        with pytest.raises(EmlError, match="cannot follow"):
            ubjson.loads(data)


@pytest.mark.parametrize("level", [b'{"}":', b"{" + length(1) + b"a"], ids=["json", "ubjson"])
def test_a_deeply_nested_booster_never_reaches_xgboost(tmp_path, level):
    pytest.importorskip("xgboost")
    (tmp_path / "model").write_bytes(level * 200_000)
    with pytest.raises(EmlError, match="damaged"):
        eml.read(tmp_path / "model")
