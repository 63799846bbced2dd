"""Find the input shape of a module, which torch does not record, by trying its `forward`."""

from collections.abc import Callable, Iterator, Sequence
from inspect import signature
from itertools import chain, product, takewhile
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

from torch import nn

from eml.errors import EmlError, UnsupportedError
from eml.readers.refusals import ShapeError, way_out
from eml.readers.torch.graphs import OnGraph, passes_messages
from eml.readers.torch.tracing import layer_name, tensors_in

Shape = tuple[int, ...]
Given = int | Sequence[int] | None
_LONGEST_SIDE = {1: 1024, 2: 128, 3: 32}  # tried unasked, by the number of spatial axes
_LONGEST_SEQUENCE = 256
_MOST_SIDES = 40  # strides let a few neighbouring sides fit; past this many, any side does
_RECURRENT = (nn.RNNBase, nn.RNNCellBase)


class InputLayout(NamedTuple):
    shape: Shape  # of the tensor that holds one row of inputs
    batched: bool  # whether several rows can be stacked along its first axis


class _ShapeTrials:
    """Runs a module on inputs of some shape, to see whether it treats them as it is meant to."""

    def __init__(self, module: Any, call: Callable[[Any], Any], like: Any) -> None:
        self._call, self._like = call, like
        self.recurrent = [part for part in module.modules() if isinstance(part, _RECURRENT)]
        self.failure: Exception | None = None

    def takes_batches(self, size: Shape) -> bool:
        """Each output must have a row an input, and no recurrent layer take rows for steps."""
        steps = []
        for batch in 2, 3:
            outputs, sequences = self._run((batch, *size))
            if not outputs or any(y.shape[:1] != (batch,) for y in outputs):
                return False
            steps.append([length for length, _ in sequences])
        return steps[0] == steps[1]

    def takes_one(self, shape: Shape) -> bool:
        """No recurrent layer may take the steps for a batch."""
        outputs, sequences = self._run(shape)
        return bool(outputs) and all(batch == 1 for _, batch in sequences)

    def _run(self, shape: Shape) -> tuple[list[Any], list[Shape]]:
        """The outputs, and the steps and the batch size that each recurrent layer saw."""
        seen: list[Shape] = []

        def note(layer: Any, args: Any) -> None:
            sizes = (*args[0].shape[:-1], 1) if args and hasattr(args[0], "shape") else (1, 1)
            if isinstance(layer, nn.RNNCellBase):
                seen.append((1, sizes[0]))
            else:
                seen.append(sizes[1::-1] if layer.batch_first and len(sizes) > 2 else sizes[:2])

        hooks = [layer.register_forward_pre_hook(note) for layer in self.recurrent]
        try:
            return tensors_in(self._call(self._like.new_ones(shape))), seen
        except Exception as error:  # a user's forward may raise anything at a wrong shape
            self.failure = self.failure or error
            return [], []
        finally:
            for hook in hooks:
                hook.remove()


def input_layout(module: Any, call: Callable[[Any], Any], like: Any, given: Given) -> InputLayout:
    trials, name = _ShapeTrials(module, call, like), type(module).__name__
    if not isinstance(call, OnGraph):
        _check_one_input(module)
    if isinstance(call, OnGraph) or passes_messages(module):
        return _graph_layout(module, trials, getattr(call, "least_nodes", None), given)

    def layout_of(size: Shape, batched: bool) -> InputLayout | None:
        if batched:
            return InputLayout((1, *size), batched=True) if trials.takes_batches(size) else None
        # A sequence's batch axis may come second, and a module may have none.
        shapes = [(1, *size)]
        if len(size) > 1 and trials.recurrent:
            shapes += [(size[0], 1, *size[1:]), size]
        elif len(size) > 1 and not trials.takes_batches(size[1:]):
            shapes += [size]
        elif size == (_first_width(module),) and any(
            isinstance(r, nn.RNNBase) for r in trials.recurrent
        ):
            return None  # one step, which is likelier to be a part of a sequence than all of it
        return next((InputLayout(s, batched=False) for s in shapes if trials.takes_one(s)), None)

    # Sequences go first, as a recurrent layer also runs on a batch of flat rows, taken for steps.
    for sizes, batched in product((_sequences, _candidates), (True, False)):
        size = next((s for s in sizes(module, given) if layout_of(s, batched)), None)
        if size is None:
            continue
        if given is None and sizes is _candidates and len(size) > 1:
            larger = ((size[0], *(side + i for side in size[1:])) for i in range(_MOST_SIDES))
            size = _likeliest(module, list(takewhile(trials.takes_batches, larger)) or [size])
        elif given is None and trials.recurrent and layout_of((size[0] + 1, *size[1:]), batched):
            raise ShapeError(
                f"{name} takes sequences of any length. Say which: "
                f"eml.read(model, shape={f'(steps, {size[1]})' if len(size) > 1 else 'steps'})."
            )
        if not batched and any(map(_is_compiled_recurrent, module.modules())):
            raise UnsupportedError(
                f"{name} is TorchScript, in which eml cannot tell steps from rows. Pass the module "
                "that it was made from."
            )
        if layout := layout_of(size, batched):
            return layout
    for part in module.modules():
        if isinstance(part, nn.Embedding | nn.EmbeddingBag):
            title = layer_name(module, part)
            raise UnsupportedError(
                f"eml cannot read {title}: it takes whole numbers. {way_out('embedding')}"
            )
    axes = "steps, features" if trials.recurrent else "channels, height, width"
    raise _no_fit(name, trials, given, axes)


def _graph_layout(
    module: Any, trials: _ShapeTrials, nodes: int | None, given: Given
) -> InputLayout:
    """One row a node, with no batch axis."""
    widths = [width for width in [_first_width(module)] if width] + list(range(1, 129))
    if given is None:
        shapes = [(nodes, width) for width in widths] if nodes else []
    elif isinstance(given, Integral | int):
        shapes = [(int(given) // width, width) for width in widths if given % width == 0]
    else:
        shapes = [(given[0], prod(given[1:]))] if len(given) > 1 else []
    if shape := next(filter(trials.takes_one, shapes), None):
        return InputLayout(shape, batched=False)
    if nodes is None:
        raise ShapeError(
            f"{type(module).__name__} is a graph network. Give its graph: eml.read(model, "
            "edge_index=edges); or, if it holds one, shape=(nodes, features)."
        )
    raise _no_fit(type(module).__name__, trials, given, "nodes, features")


def _no_fit(name: str, trials: _ShapeTrials, given: Given, axes: str) -> ShapeError:
    wanted = "any input shape that eml tried" if given is None else f"inputs of size {given}"
    cause = f" ({trials.failure})" if trials.failure else ""
    return ShapeError(
        f"{name} does not run on {wanted}{cause}. Check the number of inputs, or give the shape of "
        f"one: eml.read(model, shape=({axes}))."
    )


def _is_compiled_recurrent(part: Any) -> bool:
    return getattr(part, "original_name", None) in ("LSTM", "GRU", "RNN")


def _first_width(module: Any) -> int | None:
    """How many features the first dense, recurrent or graph layer takes."""
    for part in module.modules():
        if hasattr(part, "kernel_size"):
            break
        for name in "in_features", "input_size", "in_channels":
            if isinstance(width := getattr(part, name, None), int) and width > 0:
                return width
    return None


def _sequences(module: Any, given: Given) -> Iterator[Shape]:
    """Shapes (steps, features) for a module with recurrent layers."""
    width = _first_width(module)
    if width is None or not any(isinstance(part, _RECURRENT) for part in module.modules()):
        return
    if given is None:
        yield from ((steps, width) for steps in range(2, _LONGEST_SEQUENCE + 1))
    elif isinstance(given, Integral | int) and given % width == 0 and given > width:
        yield int(given) // width, width


def _check_one_input(module: Any) -> None:
    try:
        signature(module.forward).bind(None)
    except TypeError:
        if passes_messages(module):
            raise EmlError(
                f"{type(module).__name__} is a graph network. Give its graph: "
                "eml.read(model, edge_index=edges)."
            ) from None
        raise UnsupportedError(
            f"The forward of {type(module).__name__} does not take one tensor. Wrap it in a module "
            "that takes all the inputs side by side and splits them."
        ) from None
    except (ValueError, AttributeError):
        pass  # a compiled forward has no signature


def _candidates(module: Any, given: Given) -> Iterator[Shape]:
    if given is not None and not isinstance(given, Integral | int):
        yield tuple(given)
        return
    weights = [tuple(w.shape) for w in chain(module.parameters(), module.buffers()) if w.ndim > 1]
    images = list(_images(module))
    if given is not None:
        yield (int(given),)
        yield from _images_of(int(given), images[0]) if images else ()
        return
    # With slices in `forward`, a width that is too large can fit too, so small ones come first.
    first = [weight[1] for weight in weights[:1] if len(weight) == 2 and weight[1] > 1]
    yield from ((width,) for width in first)
    for image in images:
        yield from (image, (prod(image),))
    sides = [side for weight in weights if len(weight) == 2 for side in weight]
    yield from ((width,) for width in dict.fromkeys([*range(2, 33), 1, *sides, *range(33, 1025)]))


def _images(module: Any) -> Iterator[Shape]:
    """Square inputs for the first convolution, smallest first."""
    for part in module.modules():
        if hasattr(part, "in_channels") and hasattr(part, "kernel_size"):
            axes = len(part.kernel_size)
            yield from ((part.in_channels, *[n] * axes) for n in range(1, _LONGEST_SIDE[axes] + 1))
            return


def _images_of(count: int, smallest: Shape) -> Iterator[Shape]:
    """The square input with this many values. Other rectangles could be either way round."""
    channels, axes = smallest[0], len(smallest) - 1
    shape = (channels, *[round((count / channels) ** (1 / axes))] * axes)
    if prod(shape) == count:
        yield shape


def _likeliest(module: Any, shapes: list[Shape]) -> Shape:
    """Among sides that all fit, the one that halves most often: 28 rather than 27 or 29."""
    if len(shapes) == _MOST_SIDES:
        raise EmlError(
            f"{type(module).__name__} takes inputs of any size. Say which: "
            "eml.read(model, shape=(channels, height, width))."
        )
    return max(shapes, key=lambda shape: shape[-1] & -shape[-1])
