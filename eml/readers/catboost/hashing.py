"""A CatBoost model holds only hashes of its labels. The library itself is asked for them."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from eml.predictors.arrays import Ints
from eml.readers.columns import as_label

NO_HASH = 1 << 40  # stands for a label that the model has not seen; real hashes have 32 bits


def exported(model: Any, pool: Any = None) -> dict[str, Any]:
    """A model's JSON, which CatBoost only writes to files."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def hashes_of(labels: Iterable[Any]) -> Ints:
    """Signed, as the model's splits and tables take them."""
    from catboost import Pool

    texts, found = [str(as_label(label)) for label in labels], dict[str, int]()
    while left := sorted(set(texts) - found.keys()):  # of two labels with one hash, one is listed
        pool = Pool(np.array(left, object)[:, None], cat_features=[0], thread_count=1)
        listed = exported(_model_of_one_category(), pool)["features_info"]["cat_features_hash"]
        found |= (new := {entry["value"]: entry["hash"] for entry in listed})
        if new.keys().isdisjoint(left):
            raise ValueError(f"CatBoost gives no hash for {left[0]!r}")
    return np.array([found[text] for text in texts], np.uint32).view(np.int32).astype(np.int64)


@cache
def small_numbers() -> tuple[list[int], Ints]:
    """The labels that are tried without being listed, and their hashes."""
    numbers = list(range(-1, 10_000))
    return numbers, hashes_of(numbers)


@cache
def _model_of_one_category() -> Any:
    from catboost import CatBoost

    quiet = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
    return CatBoost({"iterations": 1, **quiet}).fit([["a"], ["b"]], [0, 1], cat_features=[0])
