import numpy as np
import pytest

import eml
from eml.predictors import Box
from tests.readers.helpers import assert_close
from tests.zoo import CASES


@pytest.mark.parametrize("name", CASES)
def test_every_case_reads_as_its_framework_predicts(name):
    case = CASES[name]()
    predictor = eml.read(case.model)
    box = Box.over(predictor.features, case.lower, case.upper, case.integer)
    X = box.sample(200, np.random.default_rng(0))
    wanted = case.predict(X)
    assert np.ptp(wanted) > 0.05
    assert_close(predictor.predict(X, case.output).reshape(len(X), -1)[:, -1], wanted, 1e-5)
    assert_close(predictor.original(predictor.decode(X), case.output)[:, -1], wanted, 1e-6)
