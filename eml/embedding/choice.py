"""The encodings by name, and the one that each host gets by default."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from eml.encoders import delegated, relu
from eml.encoders.chain import Formulations
from eml.encoders.fragment import Abilities, Builder, Diagram, IfThenElse, Implies, Layer, Relu
from eml.encoders.piecewise import piecewise
from eml.encoders.signal import Signal, Site
from eml.encoders.trees.boxes import boxes
from eml.encoders.trees.diagram import diagram
from eml.encoders.trees.nested import nested
from eml.encoders.trees.paths import paths, rules
from eml.encoders.trees.table import table
from eml.encoders.trees.thresholds import thresholds
from eml.errors import EmlError, UnsupportedError
from eml.hosts.host import Host

# Each formulation, and what a host must take natively to run it; float stands for an LP.
RELU: dict[str, tuple[Callable[[Builder, Signal, Site], Signal], type | None]] = {
    "bigm": (relu.big_m, None),
    "vertices": (relu.big_m, float),  # big-M for any ReLUs outside the network itself
    "indicator": (relu.indicator, Implies),
    "max": (relu.native, Relu),
    "ite": (relu.native, IfThenElse),
    "omlt-bigm": (delegated.relu("bigm"), Layer),
    "omlt-partition": (delegated.relu("partition"), Layer),
    "omlt-complementarity": (delegated.relu("complementarity"), Layer),
}
TREES = {
    "boxes": (boxes, float),
    "thresholds": (thresholds, None),
    "paths": (paths, None),
    "rules": (rules, None),
    "table": (table, None),
    "diagram": (diagram, Diagram),
    "ite": (nested, IfThenElse),
}
CURVES = {"piecewise": (piecewise, None), "omlt-smooth": (delegated.smooth, Layer)}
DEFAULTS = {
    "SCIP": ("bigm", "thresholds"),
    "CP-SAT": ("indicator", "thresholds"),
    "z3": ("indicator", "paths"),
}
MILP_DEFAULTS = "bigm", "boxes"


@dataclass(frozen=True)
class Choice:
    relu: str
    trees: str
    curve: str
    abilities: Abilities
    tabulate: bool | None  # always, never, or where it pays
    vertices: bool | None

    @property
    def formulations(self) -> Formulations:
        return Formulations(RELU[self.relu][0], TREES[self.trees][0], CURVES[self.curve][0])


def choose(host: Host, encoding: str | Sequence[str]) -> Choice:
    """`encoding` is a name, or several: one each for ReLUs, trees and smooth curves."""
    names = [encoding] if isinstance(encoding, str) else list(encoding)
    offered = available(host)
    for name in names:
        if name not in ("auto", "tabulate", *RELU, *TREES, *CURVES):
            raise EmlError(f"There is no encoding {name!r}. Use one of: {', '.join(offered)}.")
        if name not in offered:
            raise UnsupportedError(
                f"{host.name} cannot take the {name!r} encoding. Use one of: {', '.join(offered)}."
            )
    defaults = DEFAULTS.get(host.name, MILP_DEFAULTS)
    for_relu = next((name for name in names if name in RELU), defaults[0])
    for_trees = next((name for name in names if name in TREES), defaults[1])
    for_curves = next((name for name in names if name in CURVES), "piecewise")
    abilities = host.abilities
    if abilities.tolerance and "indicator" not in names:
        # With bounds in hand, a MILP solver does better on big-M rows than on indicators.
        abilities = replace(abilities, native=abilities.native - {Implies})
    elif for_trees == "boxes" and "boxes" not in names:
        for_trees = "thresholds"  # with indicators, it needs no bounds
    tabulate = True if "tabulate" in names else None if "auto" in names else False
    open_to_mesh = "auto" in names and abilities.tolerance and not RELU.keys() & names
    vertices = None if open_to_mesh else for_relu == "vertices"
    return Choice(for_relu, for_trees, for_curves, abilities, tabulate, vertices)


def available(host: Host) -> list[str]:
    needs = {name: needed for name, (_, needed) in (*RELU.items(), *TREES.items(), *CURVES.items())}
    native = (None, *host.abilities.native, float if host.abilities.tolerance else None)
    return ["auto", "tabulate", *(name for name, needed in needs.items() if needed in native)]
