"""Sparse layers give the same bounds and encodings as the same layers written out in full."""

import highspy
import numpy as np
import pytest
from scipy.sparse import diags_array

import eml
from eml.bounds import lagrangian
from eml.predictors import Activation, Affine, Curve, Predictor, Product

WIDTH = 300
CENTRE = np.random.default_rng(1).normal(size=WIDTH)


def banded(with_products=False):
    rng, stages, places = np.random.default_rng(0), [], np.arange(WIDTH)
    for _ in range(3):
        bands = diags_array(
            list(rng.normal(size=(3, WIDTH))), offsets=[-1, 0, 1], shape=(WIDTH, WIDTH)
        )
        stages += [Affine(bands, rng.normal(size=WIDTH)), Activation.of(Curve.RELU, WIDTH)]
    if with_products:
        stages.insert(2, Product(WIDTH, places, np.where(places % 2, places - 1, -1)))
    return Predictor.of(*stages, Affine(rng.normal(size=(1, WIDTH)), np.zeros(1)))


def test_the_form_follows_the_size_and_the_zeros():
    assert Affine(np.eye(WIDTH), np.zeros(WIDTH)).is_sparse
    assert not Affine(diags_array(np.ones(9)), np.zeros(9)).is_sparse
    assert not Affine(np.ones((WIDTH, WIDTH)), np.zeros(WIDTH)).is_sparse
    layer, x = banded().stages[0], np.where(np.arange(WIDTH) == 7, np.inf, CENTRE)[None]
    assert np.flatnonzero(~np.isfinite(layer(x))).tolist() == [6, 7, 8]


@pytest.mark.parametrize("with_products", [False, True])
def test_receptive_fields_lose_nothing(with_products, monkeypatch):
    model, box = banded(with_products), (CENTRE - 0.7, CENTRE + 0.7)
    cropped = eml.tighten(model, *box, method="linear")
    monkeypatch.setattr("eml.bounds.chain.lagrangian_bounds", lagrangian._in_chunks)
    whole = eml.tighten(model, *box, method="linear")
    assert max(whole.unstable[1:]) > 128
    for ours, theirs in zip(cropped.spans, whole.spans, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_a_sparse_network_is_embedded_with_bounds_from_a_copy_of_it():
    model, highs = banded(), highspy.Highs()
    highs.silent()
    bounds = eml.tighten(banded(), CENTRE - 0.02, CENTRE + 0.02, method="linear")
    x = [highs.addVariable(centre - 0.02, centre + 0.02) for centre in CENTRE]
    embedding = eml.embed(highs, model, x, bounds=bounds)
    highs.maximize(embedding.outputs[0])
    assert highs.getObjectiveValue() == pytest.approx(model.predict([highs.vals(x)])[0], abs=1e-5)
    assert highs.getObjectiveValue() > model.predict([CENTRE])[0]
