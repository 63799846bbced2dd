"""What a duration model learned from, and how well, in a few lines of text."""

from collections import defaultdict

from eml.learn.durations import DurationModel


def summary(model: DurationModel) -> str:
    scores, causes = model.scores, defaultdict(list)
    features = [name for name in model.predictor.feature_names if not name.startswith("history.")]
    if model.memory is not None:
        features.append(f"the finished jobs of each {model.memory.columns['user']}")
    for name, cause in model.left_out.items():
        causes[cause].append(name)
    lines = [
        f"Learned {model.target} from {scores['runs']:,} runs ({model.kind}).",
        *(f"  Skipped {count:,} row(s): {cause}" for cause, count in model.skipped.items()),
        f"Features: {', '.join(features)}",
        *(f"  Left out, {cause}: {', '.join(names)}" for cause, names in causes.items()),
        f"Held-out error on {scores['split']}:",
        f"  duration   WMAPE {scores['wmape']:.1%}, MAE {scores['mae']:.4g}, R2 {scores['r2']:.3f}",
        f"  q50        WMAPE {scores['median_wmape']:.1%}",
        f"  baseline   WMAPE {scores['baseline_wmape']:.1%} ({scores['baseline']})",
        f"  {scores['coverage']:.0%} of runs lie between q25 and q75",
    ]
    if "quantile" in scores:
        lines.append(
            f"The model's duration is now its {scores['quantile']:g} quantile, distilled with an "
            f"error of {scores['distillation_error']:.1%}."
        )
    return "\n".join(lines)
