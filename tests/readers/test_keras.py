"""Keras models, live and from their files."""

import json
import os
import pickle
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import numpy as np
import pytest

import eml
from eml.readers.keras.archive import imported_keras
from tests.readers.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The object being")


@pytest.fixture(scope="module")
def keras(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        return imported_keras()  # it finds a backend where none is configured


def chained(keras, shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def dense(keras, layers):
    scaler = layers.Normalization()
    scaler.adapt(np.random.default_rng(0).normal(1, 2, (20, 3)))
    return chained(
        keras,
        (3,),
        scaler,
        layers.Dense(4, "gelu", kernel_regularizer="l2"),
        layers.BatchNormalization(center=False),
        layers.Dropout(0.5),
        layers.Dense(4, "swish", use_bias=False),
        layers.LayerNormalization(),
        layers.ReLU(max_value=0.8, negative_slope=0.1),
        layers.Dense(4, layers.LeakyReLU(0.3)),
        layers.RMSNormalization(),
        layers.PReLU(),
        layers.Dense(3, "softmax"),
    )


def images(keras, layers):
    return chained(
        keras,
        (6, 5, 2),
        layers.Rescaling(0.5, 1.0),
        layers.Conv2D(4, (3, 2), strides=2, padding="same", groups=2, activation="relu"),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same"),
        layers.GroupNormalization(2),
        layers.DepthwiseConv2D(2, depth_multiplier=2, dilation_rate=2),
        layers.ZeroPadding2D(((1, 0), (0, 2))),
        layers.MaxPooling2D(2, padding="same"),
        layers.UpSampling2D((2, 1)),
        layers.SeparableConv2D(3, 2, padding="same", depth_multiplier=2),
        layers.Cropping2D(((1, 0), (0, 0))),
        layers.AveragePooling2D(2, 1),
        layers.Conv2DTranspose(2, (1, 3), strides=2),
        layers.Flatten(),
    )


def sequences(keras, layers):
    return chained(
        keras,
        (3, 2),
        layers.Conv1D(2, 2, padding="causal"),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
        layers.GRU(2, return_sequences=True, go_backwards=True),
        layers.TimeDistributed(layers.Dense(2, "elu")),
        layers.GRU(
            3, return_sequences=True, reset_after=False, recurrent_activation="hard_sigmoid"
        ),
        layers.RNN(layers.SimpleRNNCell(2, "relu"), return_sequences=True),
        layers.GlobalAveragePooling1D(),
    )


def branches(keras, layers):
    history, offer = keras.Input((3, 2)), keras.Input((2,))
    _, *state = layers.LSTM(2, return_state=True)(history)
    future = layers.LSTM(2)(layers.RepeatVector(2)(offer), initial_state=state)
    shared = chained(keras, (2,), layers.Dense(2, "tanh"))
    a, b = shared(future), shared(offer)
    merged = [kind()([a, b]) for kind in (layers.Multiply, layers.Maximum, layers.Average)]
    merged += [layers.Dot(1)([a, b]), 2 * a[:, :1] - keras.ops.relu(b) / 3]
    return keras.Model([history, offer], [layers.Concatenate()(merged), future])


def trained(model):
    """Generated weights, so that no scale, shift or statistic is the one that it starts with."""
    rng = np.random.default_rng(0)
    for weights in model.weights:
        if "float" in weights.dtype and "seed" not in weights.name:
            drawn = rng.normal(0, 0.7, weights.shape)
            weights.assign(np.abs(drawn) if "variance" in weights.name else drawn)
    for layer in model.layers:
        getattr(layer, "finalize_state", lambda: None)()
    return model


@pytest.mark.parametrize("make", [dense, images, sequences, branches])
def test_models_live_and_from_a_file(keras, make, tmp_path):
    model, rng = trained(make(keras, keras.layers)), np.random.default_rng(1)
    feeds = [rng.normal(0, 2, (7, *x.shape[1:])) for x in model.inputs]
    outputs = keras.tree.flatten(model.predict(feeds if len(feeds) > 1 else feeds[0], verbose=0))
    rows = np.hstack([x.reshape(7, -1) for x in feeds])
    model.save(tmp_path / "net.keras")
    for source in model, tmp_path / "net.keras":
        predictor = eml.read(source)
        assert_close(predictor.predict(rows), np.hstack(outputs), 1e-4)
    copied = pickle.loads(pickle.dumps(predictor))
    assert_close(copied.original(rows, "value"), np.hstack(outputs), 1e-4)


def test_a_free_length_is_asked_for(keras):
    model = chained(keras, (None, 2), keras.layers.GRU(1))
    with pytest.raises(eml.EmlError, match=r"shape \(None, 2\)"):
        eml.read(model)
    assert eml.read(model, (4, 2)).n_inputs == eml.read(model, 8).n_inputs == 8


def test_refusals_name_the_layer(keras, tmp_path):
    layers = keras.layers

    class Dense(layers.Dense):
        def call(self, x):
            return super().call(x) + (x[..., :1] > 1e6)

    for layer, message in [
        (layers.Lambda(lambda x: x + 1, name="own"), r"'own' \(Lambda\).*built-in layers"),
        (Dense(1, name="own"), r"'own' \(Dense\): eml does not read that kind"),
        (layers.Dense(1, "softsign"), "activation is softsign"),
        (layers.Dense(1, lambda x: x), "lambda"),
        (layers.ReLU(threshold=1.0), "jumps"),
        (layers.Dense(1, lora_rank=1), "option 'lora_"),
        (layers.Masking(), r"\(Masking\)"),
    ]:
        model = chained(keras, (2, 2), layer)
        model.save(tmp_path / "net.keras")
        for source in model, tmp_path / "net.keras":
            with pytest.raises(eml.EmlError, match=message):
                eml.read(source)
    with pytest.raises(eml.EmlError, match="never been run"):
        eml.read(keras.Sequential([layers.Dense(1)]))
    with pytest.raises(eml.EmlError, match="whole model"):
        eml.read(layers.Dense(1))
    x = keras.Input((2,))
    with pytest.raises(eml.EmlError, match="argument 'training'"):
        eml.read(keras.Model(x, layers.Dropout(0.5)(x, training=True)))


def test_files_that_are_old_damaged_or_name_other_classes(keras, tmp_path):
    model, path = chained(keras, (2,), keras.layers.Dense(1)), tmp_path / "net.keras"
    model.save(tmp_path / "net.h5")
    with pytest.raises(eml.EmlError, match=r"HDF5.*load_model.*\.keras"):
        eml.read(tmp_path / "net.h5")
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        settings, weights = archive.read("config.json").decode(), archive.read("model.weights.h5")
    foreign = json.loads(settings)
    foreign["config"]["layers"][1]["module"] = "elsewhere"
    for text, data, message in [
        (json.dumps(foreign), weights, "does not read that kind"),
        (settings.replace('"units": 1', '"units": 1000000000000'), weights, "wider than any"),
        (settings[:50], weights, "damaged"),
        (settings, weights[:500], "damaged"),
    ]:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("config.json", text)
            archive.writestr("model.weights.h5", data)
        with pytest.raises(eml.EmlError, match=message):
            eml.read(path)


@pytest.mark.skipif(find_spec("jax") is not None, reason="it needs a backend that is absent")
def test_a_missing_backend_is_named_with_the_remedy(keras, tmp_path):
    chained(keras, (2,), keras.layers.Dense(1)).save(tmp_path / "net.keras")
    failed = subprocess.run(
        [sys.executable, "-c", "import eml, sys; eml.read(sys.argv[1])", tmp_path / "net.keras"],
        env=os.environ | {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "jax"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "needs jax. Install Keras and a backend" in failed.stderr
