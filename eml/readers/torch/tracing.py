"""Follow a forward pass operation by operation, with a signal for each block of memory.

Signals belong to storages rather than tensors, so views and in-place operations need no rules.
"""

from collections.abc import Mapping
from inspect import currentframe
from traceback import walk_stack
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from eml.errors import UnsupportedError
from eml.readers.choices import is_comparison
from eml.readers.refusals import way_out
from eml.readers.signals import Signal, join
from eml.readers.torch.operations import ROUNDS, follow, ignores_values


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    parts = value.values() if isinstance(value, Mapping) else value
    nested = isinstance(value, Mapping | list | tuple)
    return [tensor for part in parts for tensor in tensors_in(part)] if nested else []


def layer_name(root: Any, layer: Any) -> str:
    path = next((path for path, part in root.named_modules() if part is layer), "")
    return f"layer {path!r} ({type(layer).__name__})" if path else type(layer).__name__


class Tracer(TorchDispatchMode):
    def __init__(self, module: Any, example: Any, inputs: Signal) -> None:
        super().__init__()
        self._module = module
        self.called: str | None = None  # the public function that is running
        self._memory: dict[int, tuple[Any, Signal]] = {}  # a tensor kept keeps its address unique
        self._store(example, inputs)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # guarding against torch's compiler would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
            raise self._refusal(f"{self.called or name} is random even in evaluation mode")
        operands = tensors_in([args, kwargs])
        traced = any(_address(tensor) in self._memory for tensor in operands)
        if traced and func is torch.ops.aten.view.dtype:
            raise self._refusal("it reads the bits of a value as another type")
        if not traced or func.is_view or ignores_values(name):
            return func(*args, **kwargs)
        try:
            options = {name: self._loaded(value) for name, value in kwargs.items()}
            signal = follow(func, self._loaded(args), options, self.called)
        except UnsupportedError as error:
            raise self._refusal(str(error).rstrip(".")) from None
        result = func(*args, **kwargs)
        output = tensors_in(result)[0]
        if signal.terms and not (output.is_floating_point() or is_comparison(signal)):
            raise self._refusal(ROUNDS)
        self._store(output, signal)
        for unread in tensors_in(result)[1:]:
            self._memory[_address(unread)] = unread, Signal.of(np.zeros(0))
        return result

    def check_stays_inside(self, tensor: Any) -> None:
        if _address(tensor) in self._memory:
            raise self._refusal("it takes values out of torch, where eml cannot follow them")

    def load(self, tensor: Any) -> Signal:
        if _address(tensor) not in self._memory:
            return Signal.of(tensor.detach().to_dense().cpu().double().numpy())
        held = self._memory[_address(tensor)][1]
        if not held.size and tensor.numel():
            raise self._refusal("it uses a side result, such as the position of a maximum")
        return held.take(_positions(tensor, held.size))

    def load_unseen(self, tensor: Any) -> Signal:
        """`load`, for use while operations are being followed."""
        with _disable_current_modes():
            return self.load(tensor)

    def _loaded(self, value: Any) -> Any:
        """Arguments with signals for tensors; constant indices and masks stay as they are."""
        if isinstance(value, list | tuple):
            return [self._loaded(part) for part in value]
        if not isinstance(value, torch.Tensor):
            return value
        numeric = value.is_floating_point() or _address(value) in self._memory
        return self.load(value) if numeric else value

    def _store(self, tensor: Any, signal: Signal) -> None:
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        if size != tensor.numel() or not tensor.is_contiguous():
            held = self.load(tensor.as_strided((size,), (1,), 0))
            places = np.arange(size)
            places[_positions(tensor, size).ravel()] = size + np.arange(signal.size)
            signal = join([held, signal]).take(places)
        self._memory[_address(tensor)] = tensor, signal.reshape(-1)

    def _refusal(self, cause: str) -> UnsupportedError:
        """Names the innermost layer that is running."""
        owners = (frame.f_locals.get("self") for frame, _ in walk_stack(currentframe()))
        layer = next((x for x in owners if isinstance(x, torch.nn.Module)), self._module)
        where = layer_name(self._module, layer)
        return UnsupportedError(f"eml cannot read {where}: {cause}. {way_out(where + cause)}")


class CallWatcher(TorchFunctionMode):
    """Tells the tracer which public function runs, and stops conversions to NumPy and lists.

    Those bypass the tracer, which would take their results for constants.
    """

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("numpy", "tolist", "__array__", "__dlpack__"):
            self._tracer.check_stays_inside(args[0])
        self._tracer.called = resolve_name(func)
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self._tracer.called = None


def _address(tensor: Any) -> int:
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else 0


def _positions(tensor: Any, size: int) -> Any:
    """Where each element lies in its storage."""
    places = np.arange(size)[tensor.storage_offset() :]
    return as_strided(places, tuple(tensor.shape), [s * places.itemsize for s in tensor.stride()])
