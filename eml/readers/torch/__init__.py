"""torch modules, read by watching the operations that their own `forward` performs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import torch

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Predictor
from eml.predictors.arrays import Floats
from eml.readers.choices import is_comparison
from eml.readers.columns import ModelInputs
from eml.readers.networks import finish_network
from eml.readers.proof import silence
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head
from eml.readers.torch.graphs import OnGraph
from eml.readers.torch.shapes import input_layout
from eml.readers.torch.tracing import CallWatcher, Tracer, layer_name, tensors_in


def read_torch(module: Any, shape: int | Sequence[int] | None, edge_index: Any = None) -> Predictor:
    name, weights = type(module).__name__, [*module.parameters(), *module.buffers()]
    if any(torch.nn.parameter.is_lazy(tensor) for tensor in weights):
        raise EmlError(f"{name} has layers that were never run. Train it first.")
    like = next((w for w in weights if w.is_floating_point()), torch.zeros(()))
    call = module if edge_index is None else OnGraph(module, edge_index, like.device)

    def tensor(values: Any) -> Any:
        return torch.tensor(values, dtype=like.dtype, device=like.device)

    with silence(), _evaluating(module):
        size, batched = input_layout(module, call, like, shape)
        inputs = ModelInputs(prod(size), None)
        signal = _traced(module, call, like.new_ones(size), inputs.signal)

    def run(rows: Floats) -> Any:
        outputs = tensors_in(call(tensor(rows.reshape(-1, *size[1:]))))
        return torch.cat([output.reshape(len(rows), -1) for output in outputs], dim=1)

    def value(rows: Floats) -> Any:
        with _evaluating(module):
            y = run(rows) if batched else torch.cat([run(row[None]) for row in rows])
        return y.detach().cpu().double().numpy()

    def layers(rows: Floats) -> Iterator[tuple[str, Signal, Any]]:
        with _evaluating(module):
            tracer = Tracer(module, example := like.new_ones(size), inputs.signal)
            with _watching(tracer.load_unseen) as signals, tracer, _plain_kernels():
                call(example)
            with _watching(torch.clone) as values:
                run(rows if batched else rows[:1])
        for (layer, signal), (_, seen) in zip(signals, values, strict=False):
            if seen.numel() == len(rows) * signal.size:
                yield layer_name(module, layer), signal, seen.cpu().double().numpy()

    return finish_network(
        inputs, Head(signal, value, precision=torch.finfo(like.dtype).eps), name, layers
    )


def _traced(module: Any, call: Callable[[Any], Any], example: Any, inputs: Signal) -> Signal:
    try:
        with _plain_kernels(), Tracer(module, example, inputs) as tracer, CallWatcher(tracer):
            outputs = call(example)
    except EmlError:
        raise
    except (ValueError, RuntimeError) as error:
        raise EmlError(
            f"{type(module).__name__} cannot run on a single row ({error}). If it normalises by "
            "the statistics of each batch, train it with stored statistics instead."
        ) from error
    signals = [tracer.load(output) for output in tensors_in(outputs)]
    if any(map(is_comparison, signals)):
        raise UnsupportedError(
            f"{type(module).__name__} returns a comparison. Return the score that it compares."
        )
    return join(signals)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Evaluation mode for a while; each part then gets back the mode that it had."""
    training = [part for part in module.modules() if getattr(part, "training", False)]
    try:
        for part in training:
            part.training = False
        # Inference mode would hide the plain operations inside compound ones.
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """Without its fused kernels, torch runs a recurrent layer as plain operations."""
    backends = torch.backends.mkldnn, torch.backends.cudnn
    before = [backend.enabled for backend in backends]
    try:
        for backend in backends:
            backend.enabled = False
        yield
    finally:
        for backend, enabled in zip(backends, before, strict=True):
            backend.enabled = enabled


@contextmanager
def _watching(keep: Callable[[Any], Any]) -> Iterator[list[tuple[Any, Any]]]:
    """Collect each layer that runs with what `keep` makes of its output."""
    seen: list[tuple[Any, Any]] = []

    def note(layer: Any, _: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            seen.append((layer, keep(output)))

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield seen
