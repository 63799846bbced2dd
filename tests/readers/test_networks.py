"""torch modules, and the same modules by way of ONNX."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import eml
from eml.bounds.interval import Interval, image
from eml.files.model import SavedModel, save_model
from eml.predictors import Activation, Affine, Curve
from eml.readers.refusals import ShapeError
from tests.readers.exports import exported
from tests.readers.helpers import assert_close, kinds
from tests.readers.networks import NETWORKS, Skip, chain, seeded


class Custom(nn.Module):
    """A module with a given `forward`, which receives the input and then the layers."""

    def __init__(self, forward, *layers):
        super().__init__()
        self.wiring, self.layers = forward, nn.ModuleList(layers)

    def forward(self, x):
        return self.wiring(x, *self.layers)


def in_place(x, first, last):
    hidden = first(x)
    view = hidden[:, 1:3]
    view.relu_()
    hidden[hidden < 0] = 0
    hidden += 1
    hidden[:, 0] = x[:, 2]
    return last(hidden) + view.sum(1, keepdim=True)


def two_towers(x, left, right, last):
    both = torch.cat([left(x[:, :1]).tanh(), right(x[:, 1:]).abs(), x], dim=1)
    return last(both).squeeze(-1)


def pooled(*layers):
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(2))


def shaken(norm):
    """A norm whose scale and shift are not those that it starts with."""
    for weights in norm.parameters():
        nn.init.normal_(weights)
    return norm


def around(function):
    return lambda: Custom(lambda x, a, b: b(function(a(x))), nn.Linear(3, 4), nn.Linear(4, 2))


DENSE = {
    **{name: make for name, make in NETWORKS.items() if name != "convolution"},
    "deep_skips": lambda: Skip(4),
    "sigmoid": lambda: chain(nn.Sigmoid(), nn.Softplus(2), nn.Dropout()),
    "elu": lambda: chain(nn.ELU(0.5), nn.PReLU(6), nn.Hardsigmoid()),
    "softmax": lambda: nn.Sequential(nn.Linear(3, 4), nn.Softmax(1)),
    "towers": lambda: Custom(two_towers, nn.Linear(1, 2), nn.Linear(2, 3), nn.Linear(8, 1)),
    "maximum": around(lambda h: torch.maximum(h, 1 - h.flip(1)).clamp(max=2) / 3),
    "chosen": around(lambda h: torch.where(h > 0.5, h, 0.1 * h + 0.45) + h * (h < 0).float()),
    "masked": around(lambda h: h.masked_fill(torch.tensor([True, False, False, True]), 2.0)),
    "powers": around(lambda h: h * h + 2**h),
    "dipping": lambda: chain(nn.GELU(), nn.GELU("tanh"), nn.SiLU()),
    "gated": lambda: chain(nn.Mish(), nn.Hardswish(), nn.Sequential(nn.Linear(6, 12), nn.GLU())),
    "layer_norm": lambda: chain(nn.Sequential(shaken(nn.LayerNorm(6)), nn.ReLU()), nn.Tanh()),
    "norm_by_hand": around(lambda h: h / (h.pow(2).mean(1, keepdim=True) + 0.1).sqrt()),
    "products": around(lambda h: h * h.flip(1) + h[:, :1] * h.relu() + h**3 / (1 + h.exp())),
    "bilinear": around(lambda h: (h.view(-1, 2, 2) @ h.view(-1, 2, 2).tanh()).flatten(1)),
    "square": around(lambda h: h**2 - h.mean(1, keepdim=True)),
}
IMAGES = {
    "strided": (
        lambda: pooled(nn.Conv2d(2, 3, (3, 2), 2, 1), nn.BatchNorm2d(3), nn.ReLU()),
        (2, 6, 5),
    ),
    "grouped": (lambda: pooled(nn.Conv2d(2, 4, 2, dilation=2, groups=2, bias=False)), (2, 5, 5)),
    "reflected": (lambda: pooled(nn.Conv2d(1, 2, 3, padding=1, padding_mode="reflect")), (1, 4, 4)),
    "same": (lambda: pooled(nn.Conv1d(2, 2, 4, padding="same"), nn.MaxPool1d(2)), (2, 7)),
    "max": (lambda: pooled(nn.Conv2d(1, 2, 1), nn.MaxPool2d(3, 2, 1, ceil_mode=True)), (1, 6, 6)),
    "mean": (lambda: pooled(nn.AvgPool2d(3, 2, 1, count_include_pad=False)), (1, 6, 6)),
    "padded": (lambda: pooled(nn.ConstantPad2d((1, 0, 2, 1), 0.5), nn.AvgPool2d(2)), (1, 3, 3)),
    "transposed": (lambda: pooled(nn.ConvTranspose2d(2, 4, 3, 2, 1, (1, 0), 2)), (2, 3, 4)),
    "group_norm": (lambda: pooled(nn.Conv2d(1, 4, 2), shaken(nn.GroupNorm(2, 4))), (1, 3, 3)),
    "global": (lambda: pooled(nn.Conv2d(1, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1)), (1, 4, 4)),
}


def warmed(make, shape):
    """A module with batch-norm statistics, and inputs for it."""

    def build():
        module, X = make(), 2 * torch.randn(50, *shape) + 0.5
        module(X)
        return module.eval(), X

    return seeded(build)


def assert_reads(source, module, X, **options):
    predictor = eml.read(source, **options)
    assert_close(predictor.predict(X.numpy()), module(X).detach(), 1e-5)
    return predictor


def neurons(predictor, curve):
    layers = [stage for stage in predictor.stages if isinstance(stage, Activation)]
    return [int((stage.curves == curve).sum()) for stage in layers]


@pytest.mark.parametrize("name", DENSE)
def test_dense_networks(name):
    module, X = warmed(DENSE[name], (3,))
    assert_reads(module, module, X)
    for opset in 10, 17:
        assert_reads(exported(module, 3, opset=opset), module, X)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", IMAGES)
def test_convolution_and_pooling(name):
    make, shape = IMAGES[name]
    module, X = warmed(make, shape)
    assert_reads(module, module, X, shape=shape)
    assert_reads(exported(module, *shape, opset=11), module, X)
    assert_reads(exported(module, *shape, batch=4), module, X)


def test_torch_alone_has_these():
    def forward(x, norm, last):
        h = functional.normalize(functional.instance_norm(norm(x)), dim=2)
        h = functional.interpolate(h, scale_factor=1.5, mode="bilinear")
        h = functional.adaptive_avg_pool2d(h.cumsum(2), (2, 3)).flatten(1)
        return last(h / (h.std(1, keepdim=True) + 0.1))

    module, X = warmed(lambda: Custom(forward, shaken(nn.RMSNorm(4)), nn.Linear(12, 1)), (2, 3, 4))
    assert_reads(module, module, X, shape=(2, 3, 4))


def test_curves_that_an_exporter_spells_out_are_put_back_together():
    module = seeded(lambda: chain(nn.GELU(), nn.SiLU(), nn.LayerNorm(6)))
    for source in module, exported(module, 3, opset=13), exported(module, 3, opset=20):
        predictor = eml.read(source)
        assert kinds(predictor).count("Product") == 1
        counts = [sum(neurons(predictor, c)) for c in (Curve.GELU, Curve.SILU, Curve.RSQRT)]
        assert counts == [6, 6, 1]
        assert neurons(predictor, Curve.IDENTITY)[:2] == [0, 0]


def stepped(x, cell, last):
    state = None
    for step in x.unbind(1):
        state = cell(step, state)
    return last(state[0] if isinstance(state, tuple) else state)


def at_the_end(x, layer, last):
    outputs, _ = layer(x)
    return last(outputs[:, -1] if layer.batch_first else outputs[-1])


RECURRENT = {
    "lstm": lambda: nn.LSTM(2, 4, batch_first=True),
    "stacked": lambda: nn.LSTM(2, 2, 2, bias=False, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(2, 2, 2, batch_first=True, bidirectional=True),
    "time_first": lambda: nn.GRU(2, 4),
    "plain": lambda: nn.RNN(2, 4, nonlinearity="relu"),
    "lstm_cell": lambda: nn.LSTMCell(2, 4),
    "gru_cell": lambda: nn.GRUCell(2, 4),
}


@pytest.mark.parametrize("steps", [2, 3])
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers(name, steps):
    forward = stepped if "cell" in name else at_the_end
    module = seeded(lambda: Custom(forward, RECURRENT[name](), nn.Linear(4, 1)))
    X = seeded(lambda: 2 * torch.randn(9, steps, 2))
    time_first = not getattr(module.layers[0], "batch_first", True)
    wanted = module(X.transpose(0, 1) if time_first else X).detach()
    onnx = exported(module, 1, 2, batch=steps) if time_first else exported(module, steps, 2)
    for source, shape in (module, (steps, 2)), (module, 2 * steps), (onnx, None):
        assert_close(eml.read(source, shape).predict(X.numpy()), wanted, 1e-5)
    with pytest.raises(eml.EmlError, match=r"any length.*shape=\(steps, 2\)"):
        eml.read(module)
    assert torch.backends.mkldnn.enabled


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_bare_lstm_gives_its_outputs_and_then_its_states(batch_first):
    module = seeded(lambda: nn.LSTM(2, 3, 2, batch_first=batch_first, proj_size=2))
    x = seeded(lambda: torch.randn(4, 2))
    outputs, states = module(x)
    wanted = torch.cat([part.ravel() for part in (outputs, *states)]).detach()
    assert_close(eml.read(module, (4, 2)).predict(x.numpy()[None]), wanted, 1e-5)
    with pytest.raises(ShapeError):  # so `embed` takes 4 × 2 variables for one sequence
        eml.read(module, 2)


def test_a_long_sequence_pickles():
    module, X = warmed(
        lambda: Custom(at_the_end, nn.LSTM(1, 1, batch_first=True), nn.Identity()), (60, 1)
    )
    copied = pickle.loads(pickle.dumps(assert_reads(module, module, X, shape=60)))
    assert_close(copied.original(X.flatten(1).numpy(), "value"), module(X).detach(), 1e-5)


def test_a_convolutional_network_stays_sparse(tmp_path):
    def block(x, first, inner, last):
        h = first(x).relu()
        return last(functional.max_pool2d(h + inner(h).relu(), 2).flatten(1))

    def make():
        layers = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1), nn.Linear(1024, 2)
        return Custom(block, *layers)

    module, X = warmed(make, (1, 32, 32))
    predictor = assert_reads(module, module, X, shape=(1, 32, 32))
    save_model(tmp_path / "net.eml", SavedModel("network", {"net": predictor}))
    loaded = assert_reads(tmp_path / "net.eml", module, X)
    box = Interval(*X[:1].flatten(1).double().numpy() + np.array([[[-0.01]], [[0.01]]]))
    for stage in loaded.stages:
        box = image(stage, box)
    assert (box.lower < predictor.predict(X[:1].numpy())).all()
    assert (box.upper > predictor.predict(X[:1].numpy())).all()
    layers = [s for s in (*predictor.stages, *loaded.stages) if isinstance(s, Affine)]
    assert max(layer.n_weights for layer in layers) < 40 * 4096
    assert not any("weights" in vars(layer) for layer in layers)


def test_views_and_in_place_operations():
    module, X = warmed(lambda: Custom(in_place, nn.Linear(3, 4), nn.Linear(4, 1)), (3,))
    assert_reads(module, module, X)


def test_image_sizes_are_found_or_asked_for():
    module, X = warmed(lambda: pooled(nn.Conv2d(2, 2, 3, 2, 1), nn.MaxPool2d(2)), (2, 8, 8))
    assert_reads(module, module, X)
    assert eml.read(module, shape=2 * 7 * 7).n_inputs == 98
    with pytest.raises(eml.EmlError, match="does not run on inputs of size 5"):
        eml.read(module, shape=5)
    with pytest.raises(eml.EmlError, match="any size"):
        eml.read(warmed(*IMAGES["global"])[0])


def test_only_needed_values_are_passed_through():
    plain, leaky, skips = (
        eml.read(seeded(make))
        for make in (NETWORKS["batch_norm"], lambda: chain(*[nn.LeakyReLU()] * 4), lambda: Skip(4))
    )
    assert kinds(plain) == ["Affine", "Activation", "Affine"]
    assert neurons(plain, Curve.IDENTITY) == [0]
    assert neurons(leaky, Curve.RELU) == [6] * 4
    assert neurons(leaky, Curve.IDENTITY) == [3, 6, 6, 1]
    assert neurons(skips, Curve.IDENTITY) == [0, 6, 6, 6, 1]
    assert sum(neurons(eml.read(seeded(NETWORKS["convolution"])), Curve.RELU)) == 2 * 3


def test_a_module_in_training_mode_is_read_as_evaluated_and_left_alone():
    module = seeded(lambda: chain(nn.BatchNorm1d(6), nn.Dropout(), nn.ReLU()))
    module[3].eval()
    before, X = copy.deepcopy(module), seeded(lambda: torch.randn(9, 3))
    predictor = eml.read(module)
    original = predictor.original(X.double().numpy(), "value")
    assert [part.training for part in module.modules()] == [p.training for p in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert_close(original, before.eval()(X).detach(), 1e-6)
    assert_close(predictor.predict(X.numpy()), original, 1e-5)


def test_networks_as_classifiers():
    logits, X = warmed(lambda: nn.Linear(3, 4), (3,))
    shares = functional.softmax(logits(X), 1).detach()
    for module in (
        logits,
        nn.Sequential(logits, nn.Softmax(1)),
        nn.Sequential(logits, nn.LogSoftmax(1)),
    ):
        predictor = eml.read(module)
        assert_close(predictor.predict(X.numpy(), "probability"), shares, 1e-5)
        assert_close(predictor.predict(X.numpy(), "label"), shares.argmax(1))
    binary = seeded(lambda: nn.Sequential(nn.Linear(3, 1), nn.Sigmoid()))
    assert_close(eml.read(binary).predict(X.numpy(), "label"), binary(X) > 0.5)


@pytest.mark.parametrize(("centre", "spread"), [(1e-6, 1e-7), (5e9, 1e9), (1e4, 1.0)])
def test_float32_noise_is_no_mismatch(centre, spread):
    net = seeded(lambda: chain(*[nn.ReLU()] * 5, width=40))
    module = Custom(lambda x, inner: inner((x - centre) / spread), net)
    X = centre + spread * seeded(lambda: torch.randn(20, 3))
    assert_reads(module, module, X)


def test_double_precision_and_inference_mode():
    module = seeded(NETWORKS["plain"]).double()
    with torch.inference_mode():
        assert eml.read(module).precision == np.finfo(float).eps


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: chain(nn.Hardshrink()),
            r"'1' \(Hardshrink\): it uses torch.nn.functional.hardshr",
        ),
        (around(lambda h: h.median(1, keepdim=True)[0] + h), "it uses torch.Tensor.median"),
        (
            around(lambda h: functional.scaled_dot_product_attention(*[h[..., None]] * 3)[..., 0]),
            "Attention is",
        ),
        (lambda: nn.Embedding(3, 2), "Embedding.*one-hot"),
        (around(torch.erf), "only as part of GELU"),
        (lambda: chain(nn.BatchNorm1d(6, track_running_stats=False)), "statistics of each batch"),
        (lambda: chain(nn.Softplus(threshold=0.1)), r"layer '1' \(Softplus\): it jumps"),
        (lambda: chain(nn.Softplus(threshold=12)), "jumps"),
        (around(lambda h: h if h.numpy().max() < 1e6 else -h), "out of torch"),
        (around(lambda h: h if max(h.tolist()[0]) < 1e6 else -h), "out of torch"),
        (around(lambda h: h.view(torch.int32).view(torch.float32)), "bits"),
        (around(lambda h: h + h.sum(dtype=torch.int64)), "rounds"),
        (around(lambda h: h + torch.zeros(h.shape, dtype=torch.int64).copy_(h)), "rounds"),
        (around(lambda h: torch.add(h, h, out=torch.empty_like(h))), "does not know"),
        (around(lambda h: torch.ops.prims.abs(h)), "prims::abs"),
        (around(lambda h: h / h.flip(1)), "not positive by construction. Divide by"),
        (around(lambda h: torch.where(h > 1, h, 0.0)), "jumps"),
        (around(lambda h: h + (h > 0)), "branches"),
        (around(lambda h: h if h.sum() > 0 else -h), "branches"),
        (around(lambda h: functional.dropout(h, training=True)), "random"),
        (around(lambda h: h - h.mean(0)), "does not compute"),
        (lambda: nn.Bilinear(2, 2, 1), "does not take one tensor"),
        (lambda: nn.LazyLinear(2), "never run"),
    ],
)
def test_refusals_name_the_layer_and_change_nothing(make, message):
    module = seeded(make)
    with pytest.raises(eml.EmlError, match=message):
        eml.read(module)
    assert module.training


def test_nan_weights_and_saved_modules_are_refused(tmp_path):
    module = seeded(NETWORKS["plain"])
    torch.save(module, tmp_path / "net.pt")
    with pytest.raises(eml.EmlError, match="load it yourself"):
        eml.read(tmp_path / "net.pt")
    module[2].weight.data[0, 0] = torch.nan
    with pytest.raises(eml.EmlError, match="NaN"):
        eml.read(module)
