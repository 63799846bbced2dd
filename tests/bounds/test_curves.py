"""What `SHAPES` states about each curve, against a fine grid of its values."""

import numpy as np
import pytest
from scipy.special import expit

from eml.bounds.interval import Interval, image
from eml.bounds.lines import intercept
from eml.predictors import Activation, Curve, Product
from eml.predictors.curves import SHAPES, Functions


def spans_and_grids(curve):
    rng = np.random.default_rng(int(curve))
    ends = np.sort(rng.normal(size=(2, 60)) * rng.choice([0.1, 1, 3, 30], 60), axis=0)
    if curve in (Curve.LOG, Curve.RSQRT):
        ends = np.sort(np.abs(ends), axis=0) + 1e-3
    return Interval(*ends), np.linspace(*ends, 4001)


@pytest.mark.parametrize("curve", Curve)
def test_ranges_and_lines_hold_and_are_tight(curve):
    (span, x), shape = spans_and_grids(curve), SHAPES[curve]
    y, rises = shape.value(x), np.diff(shape.value(x), axis=0)
    step, slack = np.abs(rises).max(axis=0), 1e-11 * (1 + np.abs(y).max(axis=0))
    lower, upper = image(Activation.of(curve, 60), Interval(*np.array(span)[:, None])).flat()
    assert ((lower <= y.min(axis=0)) & (y.min(axis=0) <= lower + step + 2 * slack)).all()
    assert upper == pytest.approx(y.max(axis=0), rel=1e-10)
    assert shape.rises == (rises >= -slack).all()
    least, most = shape.slopes_on(*span)
    run = span.width / 4000
    assert ((least * run - slack <= rises) & (rises <= most * run + slack)).all()
    for slope in rises[::500] / run:
        for sign in (1, -1):
            seen = (sign * (y - slope * x)).max(axis=0)
            bound = sign * intercept(curve, slope, span, sign)[0]
            assert ((seen - slack <= bound) & (bound <= seen + 2 * step + slack)).all()


@pytest.mark.parametrize("curve", Curve)
def test_formulas_slopes_and_bends_agree_with_the_values(curve):
    shape, positive = SHAPES[curve], curve.name.startswith(("LOG", "SQRT", "RSQRT", "MATERN"))
    x = np.linspace(0.05 if positive else -25.003, 25, 5000)
    written = shape.formula(x, Functions(np.exp, np.log, np.sqrt, np.tanh, expit))
    assert written == pytest.approx(shape.value(x), rel=1e-12, abs=shape.formula_error + 1e-12)
    measured = (shape.value(x + 1e-6) - shape.value(x - 1e-6)) / 2e-6
    assert shape.slope(x) == pytest.approx(measured, rel=1e-6, abs=1e-6)
    bend = np.array(shape.bend)[np.searchsorted(shape.inflections, x)]
    assert (bend * (shape.slope(x + 1e-5) - shape.slope(x - 1e-5)) >= -1e-14).all()


def test_a_products_range_is_exact_even_beside_infinite_and_missing_values():
    stage = Product(5, [0, 0, 0, 2, 0, 4], [1, 0, -1, 3, 4, -1])
    box = Interval(np.array([[-2, -1, 0, 0, np.nan]]), np.array([[3, 4, 1, np.inf, np.nan]]))
    lower, upper = image(stage, box).flat()
    assert lower == pytest.approx([-8, 0, -2, 0, np.nan, np.nan], nan_ok=True)
    assert upper == pytest.approx([12, 9, 3, np.inf, np.nan, np.nan], nan_ok=True)
