import errno
import json
import os

import numpy as np
import pandas as pd
import pytest

from eml.errors import EmlError
from eml.files.outputs import csv_text, json_text, write_file, write_files
from eml.files.tables import read_table


def test_a_full_disk_leaves_every_earlier_file_whole(tmp_path, monkeypatch):
    write_files(tmp_path / "out", {"a": "old", "b": b"old"})
    flushed = []

    def fills_up(descriptor):
        flushed.append(descriptor)
        if len(flushed) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fills_up)
    with pytest.raises(EmlError, match="No space left"):
        write_files(tmp_path / "out", {"a": "new", "b": "new"})
    assert {p.name: p.read_text() for p in (tmp_path / "out").iterdir()} == {"a": "old", "b": "old"}


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(EmlError, match="not a file"):
        write_file(tmp_path, "text")


def test_text_stays_text_in_a_spreadsheet_and_reads_back_as_it_was(tmp_path):
    names = ["=1+1", "@sum", "-a", "'=b", "-1", "007", "a,b"]
    text = csv_text(pd.DataFrame({"job": names, "x": -1.5}))
    assert text.splitlines()[1:6] == [
        f"{cell},-1.5" for cell in ("'=1+1", "'@sum", "'-a", "''=b", "-1")
    ]
    write_file(tmp_path / "jobs.csv", text)
    assert read_table(tmp_path / "jobs.csv")["job"].tolist() == names


def test_json_is_strict():
    text = json_text({"bound": -np.inf, "x": np.array([1.0, np.nan]), "n": np.int64(2)})
    assert json.loads(text) == {"bound": None, "x": [1.0, None], "n": 2}
