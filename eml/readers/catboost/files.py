"""Load CatBoost's files. Neither format can run code.

The library trusts the indices in a file, and a wrong one ends the process. So a binary file is
turned into JSON by a process of its own, and JSON is checked before the library sees it here.
A damaged file raises one of `refusals.DAMAGE`.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eml.errors import UnsupportedError, import_extra
from eml.predictors import Predictor
from eml.readers.catboost import TEXT_FEATURES, parse, read_parsed
from eml.readers.catboost.statistics import EMPTY_SLOT
from eml.readers.limits import MOST_BOOSTER_BYTES, check_limit
from eml.readers.listed import ListedLabels
from eml.readers.refusals import require

_MOST_SECONDS = 300
_HAS_TEXT = 3
_TO_JSON = f"""
import sys
from catboost import CatBoost
model = CatBoost().load_model(sys.argv[1])
if model.get_text_feature_indices() or model.get_embedding_feature_indices():
    sys.exit({_HAS_TEXT})
model.save_model(sys.argv[2], format="json")
"""


def binary_to_json(data: bytes) -> bytes:
    import_extra("catboost", "catboost")
    require(0 < int.from_bytes(data[4:8], "little") <= len(data) - 8)  # the size of the main part
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "model.cbm"), Path(folder, "model.json")
        source.write_bytes(data)
        command = [sys.executable, "-P", "-c", _TO_JSON, str(source), str(target)]
        try:
            ended = subprocess.run(command, capture_output=True, timeout=_MOST_SECONDS, check=False)
        except subprocess.TimeoutExpired as error:
            raise ValueError(error) from None
        if ended.returncode == _HAS_TEXT:
            raise UnsupportedError(TEXT_FEATURES)
        if ended.returncode:
            raise ValueError(ended.stderr.decode(errors="replace"))
        check_limit(target.stat().st_size, MOST_BOOSTER_BYTES, "bytes as JSON")
        return target.read_bytes()


def read_json(fields: dict[str, Any], listed: ListedLabels) -> Predictor:
    """The model predicts as the estimator that trains such models does."""
    document, forest = parse(fields)
    library = import_extra("catboost", "catboost")
    classifies = "class_params" in document.info
    model = library.CatBoostClassifier() if classifies else library.CatBoostRegressor()
    for table in (fields.get("ctr_data") or {}).values():
        _drop_empty_slots(table)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(fields, ensure_ascii=False), "utf-8")
        try:
            model.load_model(str(path), format="json")
            return read_parsed(model, document, forest, listed)
        except library.CatBoostError as error:
            raise ValueError(error) from None


def _drop_empty_slots(table: dict[str, Any]) -> None:
    """CatBoost would take one for a key."""
    cells, stride = table["hash_map"], table["hash_stride"]
    starts = (at for at in range(0, len(cells), stride) if cells[at] != EMPTY_SLOT)
    table["hash_map"] = [cell for at in starts for cell in cells[at : at + stride]]
