import numpy as np
import pytest

from eml import EmlError
from eml.learn import factorial, latin_hypercube

SPACE = {"dose": (0, 1), "days": (1, 4)}


def test_a_factorial_design_has_every_combination_once():
    design = factorial(SPACE, {"dose": 3, "days": 9}, integer=["days"])
    expected = [(dose, days) for dose in (0, 0.5, 1) for days in (1, 2, 3, 4)]
    assert list(design.itertuples(index=False)) == expected
    assert design["days"].dtype == np.int64


def test_a_latin_hypercube_visits_every_slice_once():
    design = latin_hypercube(SPACE, 20, integer=["days"], seed=3)
    assert sorted((20 * design["dose"]).astype(int)) == list(range(20))
    assert design["days"].value_counts().to_dict() == {1: 5, 2: 5, 3: 5, 4: 5}
    assert design.equals(latin_hypercube(SPACE, 20, integer=["days"], seed=3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: factorial({"a": (1, 0)}), "'a' has no value"),
        (lambda: factorial({"a": (0, np.inf)}), "'a' needs a name and a finite"),
        (lambda: factorial(SPACE, {"dose": 2}), "levels of 'days'"),
        (lambda: factorial({f"x{j}": (0, 1) for j in range(40)}), "past the limit"),
        (lambda: latin_hypercube(SPACE, 0), "`runs`"),
        (lambda: latin_hypercube({}, 5), "names each input"),
    ],
)
def test_bad_designs_are_refused(make, message):
    with pytest.raises(EmlError, match=message):
        make()
