"""Graph networks on a fixed graph: the nodes' features are the inputs."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
import torch

from eml.errors import EmlError, UnsupportedError


def passes_messages(module: Any) -> bool:
    kinds = (kind for part in module.modules() for kind in type(part).__mro__)
    return any(kind.__name__ == "MessagePassing" for kind in kinds)


class OnGraph:
    """A module as a function of the nodes' features alone."""

    def __init__(self, module: Any, edge_index: Any, device: Any) -> None:
        edges = np.asarray(edge_index.cpu() if torch.is_tensor(edge_index) else edge_index)
        if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu" or (edges < 0).any():
            raise EmlError(
                "edge_index must be two rows of node numbers, the sources and the targets, but "
                f"has the shape {edges.shape} and holds {edges.dtype}. For a list of pairs, pass "
                "its transpose."
            )
        self.least_nodes = int(edges.max(initial=0)) + 1
        self._module, self._edges = module, torch.tensor(edges, dtype=torch.int64, device=device)
        self._names = _parameters(module)

    def __call__(self, x: Any) -> Any:
        if len(x) < self.least_nodes:
            raise ValueError(f"edge_index names node {self.least_nodes - 1}")
        batch = self._edges.new_zeros(len(x))  # every node belongs to one graph
        if len(self._names) == 1:
            from torch_geometric.data import Batch

            return self._module(Batch(x=x, edge_index=self._edges, batch=batch))
        return self._module(x, *(batch if n == "batch" else self._edges for n in self._names[1:]))


def _parameters(module: Any) -> list[str]:
    """The arguments of `forward` that must be given."""
    if declared := getattr(getattr(module, "signature", None), "param_dict", None):
        names = list(declared)  # torch_geometric's Sequential
    else:
        every = list(signature(module.forward).parameters.values())
        names = [
            p.name
            for i, p in enumerate(every)
            if i == 0
            or (i, p.name) in ((1, "edge_index"), (2, "batch"))
            or (p.default is Parameter.empty and p.kind is Parameter.POSITIONAL_OR_KEYWORD)
        ]
    if len(names) == 1 and not passes_messages(module):
        raise EmlError(f"{type(module).__name__} takes no graph. Leave out edge_index.")
    if others := [name for name in names[1:] if name != "batch"][1:]:
        raise UnsupportedError(
            f"The forward of {type(module).__name__} also takes {others[0]}. Wrap it in a module "
            "whose forward takes x and edge_index, and supplies the rest as constants."
        )
    return names
