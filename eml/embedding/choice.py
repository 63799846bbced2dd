"""The encodings by name, and the one that each host gets by default."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from eml.encoders import delegated, relu
from eml.encoders.chain import StageEncoders
from eml.encoders.fragment import (
    Abilities,
    Diagram,
    IfThenElse,
    Implies,
    Inlined,
    Layer,
    Nonlinear,
    Relu,
)
from eml.encoders.nonlinear import NonlinearEncoder
from eml.encoders.piecewise import piecewise
from eml.encoders.trees import MixingEncoder
from eml.encoders.trees.boxes import boxes
from eml.encoders.trees.diagram import diagram
from eml.encoders.trees.nested import nested
from eml.encoders.trees.paths import paths, rules
from eml.encoders.trees.steps import steps
from eml.encoders.trees.table import table
from eml.encoders.trees.thresholds import thresholds
from eml.errors import EmlError, UnsupportedError
from eml.hosts.host import Host
from eml.predictors import Activation, Curve, Predictor, Product, Trees


class Encoding(NamedTuple):
    formulation: Callable[..., Any]
    native: type | None = None  # a structured constraint that the host must take as it is
    milp_only: bool = False

    def suits(self, abilities: Abilities) -> bool:
        has_native = self.native in (None, *abilities.native)
        return has_native and (abilities.is_milp or not self.milp_only)


RELU = {
    "bigm": Encoding(relu.big_m),
    "vertices": Encoding(relu.big_m, milp_only=True),  # big-M for ReLUs outside the network itself
    "indicator": Encoding(relu.indicator, Implies),
    "max": Encoding(relu.native, Relu),
    "ite": Encoding(relu.native, IfThenElse),
    "omlt-bigm": Encoding(delegated.relu("bigm"), Layer),
    "omlt-partition": Encoding(delegated.relu("partition"), Layer),
    "omlt-complementarity": Encoding(delegated.relu("complementarity"), Layer),
}
TREES = {
    "boxes": Encoding(MixingEncoder(boxes), milp_only=True),
    "thresholds": Encoding(thresholds),
    "paths": Encoding(paths),
    "rules": Encoding(rules),
    "table": Encoding(table),
    "diagram": Encoding(diagram, Diagram),
    "ite": Encoding(nested, IfThenElse),
}
CURVES = {
    "piecewise": Encoding(piecewise),
    "nonlinear": Encoding(NonlinearEncoder(is_global=True), Nonlinear),
    "full-space": Encoding(NonlinearEncoder(), Nonlinear),
    "reduced-space": Encoding(NonlinearEncoder(Inlined), Inlined),
    "omlt-smooth": Encoding(NonlinearEncoder(), Inlined),  # full space, in Pyomo
}
DEFAULTS, USUAL_DEFAULTS = {"z3": ("indicator", "paths")}, ("bigm", "thresholds")
GLOBAL_SOLVERS = "SCIP", "Gurobi"
LOCAL_CURVES = "full-space", "reduced-space"


@dataclass(frozen=True)
class EncodingChoice:
    relu: str
    trees: str
    curve: str
    abilities: Abilities
    tabulate: bool | None  # always, never, or where it pays
    vertices: bool | None
    steps: bool = False  # whether trees that test one value may do without their leaves
    curves_open: bool = False  # whether the model decides between chords and nonlinear constraints
    continuous: bool = False  # whether the solver to come may well ignore binaries
    crowd: int = 0  # the host's earlier embeddings

    @property
    def is_smooth(self) -> bool:
        """Whether curves and products go to the solver as they are."""
        return isinstance(CURVES[self.curve].formulation, NonlinearEncoder)

    @property
    def is_global(self) -> bool:
        """Whether they do so for a solver that rests on their bounds."""
        return self.curve == "nonlinear"

    def suited_to(self, predictor: Predictor, n_free: int) -> "EncodingChoice":
        """Settle the curves, for rows of at most so many variables.

        A MILP stays one for a link, for trees, and for one variable, whose model is one polyline.
        """
        if not self.curves_open:
            return self
        stages, kinds = predictor.stages_for("value"), set(map(type, predictor.stages))
        curves = sum((s.curves > Curve.RELU).sum() for s in stages if isinstance(s, Activation))
        is_bent = curves > predictor.n_outputs or Product in kinds
        native = is_bent and Trees not in kinds and n_free > 1
        return replace(self, curve="nonlinear" if native else "piecewise")

    @property
    def traces(self) -> bool:
        """Whether smooth layers that hang on one value become one polyline."""
        return self.abilities.is_milp and self.curve == "piecewise" and self.tabulate is None

    @property
    def formulations(self) -> StageEncoders:
        trees = steps if self.steps else TREES[self.trees].formulation
        curve = CURVES[self.curve].formulation
        encoders = StageEncoders(RELU[self.relu].formulation, trees, curve)
        if isinstance(curve, NonlinearEncoder):
            return encoders._replace(product=curve.product)
        return encoders


def choose(host: Host, encoding: str | Sequence[str]) -> EncodingChoice:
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
    defaults = DEFAULTS.get(host.name, USUAL_DEFAULTS)
    for_relu = next((name for name in names if name in RELU), defaults[0])
    for_trees = next((name for name in names if name in TREES), defaults[1])
    for_curves = next((name for name in names if name in CURVES), "piecewise")
    abilities = host.abilities
    if abilities.is_milp and "indicator" not in names:
        # With bounds in hand, a MILP solver does better on big-M rows than on indicators.
        abilities = replace(abilities, native=abilities.native - {Implies})
    tabulate = True if "tabulate" in names else None if "auto" in names else False
    open_to_mesh = "auto" in names and abilities.is_milp and not RELU.keys() & names
    vertices = None if open_to_mesh else for_relu == "vertices"
    return EncodingChoice(
        relu=for_relu,
        trees=for_trees,
        curve=for_curves,
        abilities=abilities,
        tabulate=tabulate,
        vertices=vertices,
        steps="auto" in names and abilities.is_milp and not TREES.keys() & names,
        curves_open=host.name in GLOBAL_SOLVERS and not CURVES.keys() & names,
        continuous=for_curves in LOCAL_CURVES
        and host.name not in GLOBAL_SOLVERS
        and not (RELU | TREES).keys() & names,
        crowd=len(host.embeddings),
    )


def available(host: Host) -> list[str]:
    named = RELU | TREES | CURVES
    return ["auto", "tabulate", *(name for name in named if named[name].suits(host.abilities))]
