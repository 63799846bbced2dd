"""One adapter a peer, at its best settings. Each is imported only when it is called.

`solve(problem, limits)` maximises a model over a box. The MILP peers also have
`add(host, model, ...)`, which embeds a model in their host and returns its output variable.
"""

from importlib import import_module

from benchmarks.harness import Limits, Outcome, Problem, Solver


def peer(name: str, **options: str) -> Solver:
    """The solver of that adapter: a module of this folder with a `solve`."""

    def solve(problem: Problem, limits: Limits) -> Outcome:
        return import_module(f"benchmarks.peers.{name}").solve(problem, limits, **options)

    return solve
