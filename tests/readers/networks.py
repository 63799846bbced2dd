"""Small torch networks."""

import torch
from torch import nn


class Skip(nn.Module):
    """Residual blocks, wired in `forward`."""

    def __init__(self, blocks=1, width=6):
        super().__init__()
        self.last = nn.Linear(width, 1)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.first = nn.Linear(3, width)

    def forward(self, x):
        x = self.first(x).relu()
        for block in self.blocks:
            x = x + block(x).relu()
        return self.last(x)


def chain(*between, width=6, bias=True):
    layers = [nn.Linear(3, width), between[0]]
    for layer in between[1:]:
        layers += [nn.Linear(width, width, bias=bias), layer]
    return nn.Sequential(*layers, nn.Linear(width, 1))


NETWORKS = {
    "plain": lambda: chain(nn.ReLU(), nn.ReLU()),
    "no_bias": lambda: chain(nn.ReLU(), nn.ReLU(), bias=False),
    "leaky": lambda: chain(nn.LeakyReLU(0.2), nn.LeakyReLU(0.05)),
    "clipped": lambda: chain(nn.ReLU6(), nn.Hardtanh(-0.5, 2), width=5),
    "batch_norm": lambda: chain(nn.Sequential(nn.BatchNorm1d(6), nn.ReLU())),
    "residual": Skip,
    "tanh": lambda: chain(nn.Tanh(), width=3),
    "softplus": lambda: chain(nn.Softplus(), width=3),
    "gelu": lambda: chain(nn.GELU(), width=2),
    "product": lambda: nn.Sequential(nn.Linear(3, 2), nn.GLU(), nn.Linear(1, 1)),
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 3, 3)),
        nn.Conv2d(1, 2, 3, stride=2, padding=1),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(2, 1),
    ),
}


def seeded(make):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return make()


def trained(name, X, y):
    """Plain gradient steps; torch's optimisers take seconds to import."""
    module = seeded(NETWORKS[name])
    X, y = torch.tensor(X).float(), torch.tensor(y - y.mean()).float()[:, None]
    for _ in range(120):
        module.zero_grad()
        ((module(X) - y) ** 2).mean().backward()
        with torch.no_grad():
            for weights in module.parameters():
                weights -= 0.05 * weights.grad
    return module.eval()
