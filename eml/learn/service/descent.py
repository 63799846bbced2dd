"""Seeded gradient descent for small networks. This needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.optim.adamw import adamw


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable training that leaves torch as it was. Threads only slow networks this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class AdamW:
    """torch's functional AdamW. Its optimiser classes import a compiler, which takes a second."""

    def __init__(
        self, network: nn.Module, betas: tuple[float, float] = (0.9, 0.999), decay: float = 0.0
    ) -> None:
        self._weights: list[torch.Tensor] = list(network.parameters())
        self._betas, self._decay = betas, decay
        self._means = list(map(torch.zeros_like, self._weights))
        self._squares = list(map(torch.zeros_like, self._weights))
        self._steps = [torch.zeros(()) for _ in self._weights]

    def lower(self, loss: torch.Tensor, rate: float, longest_gradient: float | None = None) -> None:
        """Take one step."""
        gradients = [part.contiguous() for part in torch.autograd.grad(loss, self._weights)]
        if longest_gradient is not None:
            length = torch.cat([part.ravel() for part in gradients]).norm()
            gradients = [part / (length / longest_gradient).clamp(min=1) for part in gradients]
        with torch.no_grad():
            adamw(
                self._weights,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=rate,
                weight_decay=self._decay,
                eps=1e-8,
                maximize=False,
            )
