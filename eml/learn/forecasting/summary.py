"""What a model learned from, and how well, in a few lines of text."""

from collections import defaultdict

from eml.learn.forecasting.durations import DurationModel


def summary(model: DurationModel) -> str:
    scores = model.scores
    features = [name for name in model.predictor.feature_names if not name.startswith("history.")]
    left_out = {n: why for n, why in model.left_out.items() if not n.startswith("history.")}
    if model.memory is not None:
        figures = model.predictor.n_inputs - len(features)
        features.append(f"{figures} from the finished jobs of each {model.memory.columns['user']}")
    lines = [
        f"Learned {model.target} from {scores['runs']:,} runs ({model.kind}).",
        *skipped_rows(model.skipped, "  "),
        f"Features: {', '.join(features)}",
        *left_out_columns(left_out, "  "),
        f"Held-out error on {scores['split']}:",
        f"  duration   WMAPE {scores['wmape']:.1%}, MAE {scores['mae']:.4g}, R2 {scores['r2']:.3f}",
        f"  q50        WMAPE {scores['median_wmape']:.1%}",
        f"  baseline   WMAPE {scores['baseline_wmape']:.1%} ({scores['baseline']})",
        f"  {scores['coverage']:.0%} of runs lie between q25 and q75",
    ]
    if (also := scores.get("also")) is not None:
        lines.append(
            f"On {also['split']}: WMAPE {also['wmape']:.1%}, baseline "
            f"{also['baseline_wmape']:.1%} ({also['baseline']})"
        )
    if "quantile" in scores:
        lines.append(
            f"The model's duration is now its {scores['quantile']:g} quantile, distilled with an "
            f"error of {scores['distillation_error']:.1%}."
        )
    return "\n".join(lines)


def skipped_rows(skipped: dict[str, int], indent: str = "") -> list[str]:
    return [f"{indent}Skipped {count:,} row(s): {cause}" for cause, count in skipped.items()]


def left_out_columns(left_out: dict[str, str], indent: str = "") -> list[str]:
    """A line for each cause."""
    causes = defaultdict(list)
    for name, cause in left_out.items():
        causes[cause].append(name)
    return [f"{indent}Left out, {cause}: {', '.join(names)}" for cause, names in causes.items()]
