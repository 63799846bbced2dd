"""The size of an embedding, and what its bounds removed."""

from dataclasses import dataclass

import numpy as np

from eml.bounds.leaves import reachable
from eml.embedding.choice import EncodingChoice
from eml.embedding.formulation import Formulation
from eml.embedding.tighten import open_neurons
from eml.encoders.fragment import Bisect, IfThenElse, Implies, Nonlinear, Relu, Structured
from eml.predictors import LEAF, Activation, Curve, Product, Trees


@dataclass(frozen=True, repr=False)
class EmbeddingSummary:
    host: str
    encoding: str
    variables: int
    binaries: int
    rows: int
    structured: int  # constraints that the host takes natively
    tabulated: int  # rows of inputs
    neurons: int
    neurons_removed: int
    leaves: int
    leaves_removed: int
    lower: float
    upper: float
    error_bound: float

    @classmethod
    def of(cls, host: str, choice: EncodingChoice, formulation: Formulation) -> "EmbeddingSummary":
        fragment, encoded = formulation.fragment, int((~formulation.tabulated).sum())
        names = ["tabulate"] if formulation.tabulated.any() else []
        relu = "vertices" if formulation.meshed else choice.relu
        neurons = leaves = reached = 0
        for stage, span in zip(formulation.stages, formulation.spans, strict=False):
            if isinstance(stage, Activation):
                neurons += encoded * int(np.count_nonzero(stage.curves))
                names += [relu if c == Curve.RELU else choice.curve for c, _ in stage.groups()]
            elif isinstance(stage, Product):
                names.append(choice.curve)
            elif isinstance(stage, Trees):
                leaves += encoded * int((stage.feature == LEAF).sum())
                reached += len(reachable(stage, *span).leaf_node)
                families = dict(fragment.row_blocks).keys()
                stepped = choice.steps and "cell_start" in families
                names.append("thresholds" if stepped else choice.trees)
        return cls(
            host=host,
            encoding=" + ".join(dict.fromkeys(names)) or "linear",
            variables=len(fragment.lower) - fragment.n_ports,
            binaries=int(fragment.binary[fragment.n_ports :].sum()),
            rows=len(fragment.row_lower),
            structured=sum(map(_count, fragment.structured)),
            tabulated=len(formulation.tabulated) - encoded,
            neurons=neurons,
            neurons_removed=neurons - sum(open_neurons(formulation.stages, formulation.spans)),
            leaves=leaves,
            leaves_removed=leaves - reached,
            lower=float(formulation.output_bounds.lower.min()),
            upper=float(formulation.output_bounds.upper.max()),
            error_bound=float(formulation.error.max()),
        )

    def __repr__(self) -> str:
        lines = {
            "host": self.host,
            "encoding": self.encoding,
            "variables": f"{self.variables:,} ({self.binaries:,} binary)",
            "rows": f"{self.rows:,}",
            "native constraints": self.structured and f"{self.structured:,}",
            "tabulated inputs": self.tabulated and f"{self.tabulated:,} rows",
            "stable neurons": self.neurons
            and f"{self.neurons_removed:,} of {self.neurons:,} removed",
            "unreachable leaves": self.leaves
            and f"{self.leaves_removed:,} of {self.leaves:,} removed",
            "output bounds": f"[{self.lower:.6g}, {self.upper:.6g}]",
            "error bound": f"{self.error_bound:.3g}" if self.error_bound else "exact",
        }
        return "\n".join(f"{name:<20}{text}" for name, text in lines.items() if text)


def _count(part: Structured) -> int:
    if isinstance(part, Bisect):
        return 0
    return len(part[0]) if isinstance(part, Implies | Relu | IfThenElse | Nonlinear) else 1
