"""Every ordinary trained model is optimised rightly under default settings."""

import numpy as np
import pytest

import eml
from tests.zoo import CASES


@pytest.mark.parametrize("name", CASES)
def test_the_claim_is_the_prediction_and_beats_sampling(name):
    case = CASES[name]()
    points = np.random.default_rng(0).uniform(case.lower, case.upper, (2000, len(case.lower)))
    points[:, case.integer] = points[:, case.integer].round()
    sampled = case.predict(points)
    for sense, sign in ("max", 1), ("min", -1):
        result = eml.optimize(case.model, case.lower, case.upper, sense, case.integer, case.output)
        assert result.status == "optimal"
        assert result.value == pytest.approx(case.predict(result.x[None])[0], rel=1e-12)
        assert 0 <= sign * (result.bound - result.value) <= 1e-4 * abs(result.value) + 1e-9
        assert sign * result.bound >= (sign * sampled).max() - 1e-6 * abs(result.value)
