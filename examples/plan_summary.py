"""From two labelled vehicles to the phases, the finish risk and the cost risk of two more.

The programme is generated.
"""

from eml.summary import Uncertainty, summarize
from eml.summary.generated import generated_programme

programme = generated_programme(vehicles=4, tasks=300)
labelled = programme["vehicle"].isin(["SV1", "SV2"])
summary = summarize(
    programme[~labelled],
    train=programme[labelled],
    label="phase",
    unit="vehicle",
    uncertainty=Uncertainty(spread=(0.9, 1.0, 1.5)),
)
print(summary, summary.phases.to_string(), summary.review.head().to_string(), sep="\n\n")

risk = summary.risk
budget = 1.25 * risk.planned_cost
print(f"\n{risk.confidence(risk.p80, budget):.0%} to finish by P80 and within {budget:,.0f}")
