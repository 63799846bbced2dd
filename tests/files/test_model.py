"""The model file keeps any predictor, and no damage to it gets past as anything but a message."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier

import eml
from eml import learn
from eml.errors import EmlError
from eml.files import model as model_file
from eml.files.model import SavedModel, load_model, save_model

FORMAT_1 = Path(__file__).with_name("format_1.eml")
JOBS = pd.DataFrame({"size": [10, 40], "machine": ["slow", "fast"]})


def rewritten(path, change):
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(change(json.loads(data))) if "json" in name else data)
    return path


def test_a_classifier_comes_back_with_its_metadata(tmp_path):
    x, y = make_classification(60, 5, n_informative=3, n_classes=3, random_state=0)
    source = GradientBoostingClassifier(n_estimators=3).fit(x, y)
    arrays = {"counts": np.arange(6, dtype=">i4").reshape(2, 3)}
    save_model(
        tmp_path / "m", SavedModel("test", {"p": eml.read(source)}, {"n": np.int64(3)}, arrays)
    )
    saved = load_model(tmp_path / "m")
    assert (saved.metadata, saved.arrays["counts"].tolist()) == ({"n": 3}, [[0, 1, 2], [3, 4, 5]])
    np.testing.assert_allclose(
        eml.read(tmp_path / "m").predict(x, "probability"), source.predict_proba(x)
    )
    with pytest.raises(EmlError, match="holds a test model, but this needs a duration model"):
        learn.load(tmp_path / "m")


def test_a_file_of_format_1_still_opens():
    """It was fitted to generated runs of 3 s a unit of size on `slow`, and 1 s on `fast`."""
    np.testing.assert_allclose(learn.load(FORMAT_1).predict(JOBS), [[30] * 4, [40] * 4], rtol=0.1)
    np.testing.assert_allclose(eml.read(FORMAT_1).predict(JOBS), [30, 40], rtol=0.1)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(EmlError, match="Upgrade eml"):
        learn.load(rewritten(tmp_path / "m", lambda header: header | {"format": 3}))


def test_only_files_that_need_it_have_the_newer_format(tmp_path):
    plain = eml.read(FORMAT_1)
    for predictor, number in ((plain, 1), (eml.times(plain, "size"), 2)):
        save_model(tmp_path / "m", SavedModel("test", {"p": predictor}))
        with zipfile.ZipFile(tmp_path / "m") as archive:
            assert json.loads(archive.read("eml-model.json"))["format"] == number
        assert eml.read(tmp_path / "m").predict(JOBS).tolist() == predictor.predict(JOBS).tolist()


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    with pytest.raises(EmlError, match="limit"):
        load_model(FORMAT_1)


def test_damaged_bytes_are_refused_or_harmless(tmp_path):
    whole, rng, path = FORMAT_1.read_bytes(), np.random.default_rng(0), tmp_path / "m"
    expected = learn.load(FORMAT_1).predictor.predict(JOBS)
    for place in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:place])
        with pytest.raises(EmlError, match="damaged"):
            learn.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with suppress(EmlError):
            np.testing.assert_array_equal(learn.load(path).predictor.predict(JOBS), expected)


def test_a_header_with_wrong_values_is_refused_or_works(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    wrong = [None, -1, 10**30, "x", "|O", [], {}, [[1]], 0.5]

    def spoil(node):
        if not (isinstance(node, dict | list) and node) or rng.random() < 0.1:
            return wrong[rng.integers(len(wrong))]
        key = list(node if isinstance(node, dict) else range(len(node)))[rng.integers(len(node))]
        node[key] = spoil(node[key])
        return node

    for _ in range(250):
        try:
            assert len(learn.load(rewritten(tmp_path / "m", spoil)).predict(JOBS)) == 2
        except EmlError:
            refused += 1
    assert refused > 100
