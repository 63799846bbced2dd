"""Seeded gradient descent for small networks. This needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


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


def lower(
    optimiser: torch.optim.Optimizer,
    loss: torch.Tensor,
    rate: float,
    longest_gradient: float | None = None,
) -> None:
    """Take one step, in the optimiser's own weights only."""
    (group,) = optimiser.param_groups
    group["lr"] = rate
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=group["params"])
    if longest_gradient is not None:
        torch.nn.utils.clip_grad_norm_(group["params"], longest_gradient)
    optimiser.step()
