"""Trust regions: keep the optimiser near the data that a model was trained on."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.nearness import Samples, near_samples
from eml.errors import EmlError
from eml.predictors import Predictor
from eml.predictors.arrays import Floats, Ints

Kind = Literal["box", "hull", "nearest"]
MAX_WEIGHTS = 5_000_000  # samples × rows of inputs


@dataclass(frozen=True, eq=False)
class TrustRegion:
    """The points within `radius` of the data's box, its convex hull, or its nearest sample.

    `data` has the model's inputs as columns. A distance is the largest difference in any numeric
    input, as a share of that input's range in the data. With `clusters` above 1, a point must lie
    in the hull of one k-means cluster, which leaves out the gaps between them.
    """

    data: Any
    kind: Kind = "hull"
    radius: float = 0.0
    clusters: int = 1

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise EmlError(f"A trust region is one of {get_args(Kind)}, not {self.kind!r}.")
        if not 0 <= self.radius < np.inf or self.clusters < 1:
            raise EmlError("A trust region needs a radius of 0 or more, and at least one cluster.")
        if self.clusters > 1 and self.kind != "hull":
            raise EmlError('Only a trust region of kind "hull" has clusters.')


class Trusted:
    """A trust region laid over one model's inputs. Plain data stands for its convex hull."""

    def __init__(self, trust: Any, predictor: Predictor) -> None:
        self.region = region = trust if isinstance(trust, TrustRegion) else TrustRegion(trust)
        opaque = predictor.prelude.columns if predictor.prelude else ()
        numeric = [f.labels is None and j not in opaque for j, f in enumerate(predictor.features)]
        self.columns = np.flatnonzero(numeric)
        self._names = [predictor.feature_names[j] for j in self.columns]
        points = predictor.encode(predictor.table(region.data))[:, self.columns]
        points = np.unique(points[np.isfinite(points).all(axis=1)], axis=0)
        if len(points) < region.clusters or not points.size:
            raise EmlError(
                f"The trust region has {len(points)} complete, distinct rows of numeric inputs. "
                "Give it more data, or fewer clusters."
            )
        self._range = Interval(points.min(axis=0), points.max(axis=0))
        self._width = np.where(self._range.width > 0, self._range.width, 1.0)
        points = self._normalised(points)
        self._samples = Samples(points, self._groups(points))

    def _normalised(self, points: Floats) -> Floats:
        return (points - self._range.lower) / self._width

    def _groups(self, points: Floats) -> Ints:
        if self.region.kind == "nearest":
            return np.arange(len(points))
        if self.region.clusters == 1:
            return np.zeros(len(points), np.int64)
        from sklearn.cluster import KMeans

        labels = KMeans(self.region.clusters, random_state=0).fit_predict(points)
        return np.unique(labels, return_inverse=True)[1]

    def samples(self, width: int) -> Floats:
        """The data's rows, with NaN for the inputs that are not numeric."""
        rows = np.full((len(self._samples.points), width), np.nan)
        rows[:, self.columns] = self._range.lower + self._samples.points * self._width
        return rows

    def box(self, width: int) -> Interval:
        """What the region implies for each of a row's inputs."""
        lower, upper = np.full(width, -np.inf), np.full(width, np.inf)
        reach = self._range.widened(self.region.radius * self._range.width)
        lower[self.columns], upper[self.columns] = reach
        return Interval(lower, upper)

    def impose(self, builder: Builder, inputs: Forms, box: Interval) -> None:
        """Keep a batch of inputs, which already lie in the region's box, inside the region."""
        n_rows, width = box.lower.shape
        own = self.box(width)
        apart = ~((box.upper >= own.lower) & (box.lower <= own.upper))[:, self.columns]
        for row, position in np.argwhere(apart):
            lower, upper = own.at(self.columns[position])
            raise EmlError(
                f"Input {self._names[position]!r} of row {row} lies outside the trust region's "
                f"[{lower:g}, {upper:g}]. Raise the region's radius."
            )
        if self.region.kind == "box":
            return
        if n_rows * len(self._samples.points) > MAX_WEIGHTS:
            raise EmlError(
                f"This trust region needs over {MAX_WEIGHTS:,} weights, one a sample and row. "
                'Give it fewer samples, or use kind="box".'
            )
        entries = (np.arange(n_rows)[:, None] * width + self.columns).ravel()
        shifted = inputs[entries] - np.tile(self._range.lower, n_rows)
        scaled = shifted * np.tile(1 / self._width, n_rows)
        near_samples(builder, scaled, self._samples, self.region.radius)

    def distance(self, x: Floats) -> float:
        """How far the farthest of some rows lies from the data, whatever the radius."""
        points = np.unique(self._normalised(x[:, self.columns]), axis=0)
        if self.region.kind == "box":
            top = self._range.width / self._width
            return float(np.maximum(-points, points - top).max(initial=0))
        return max(self._samples.nearest_mix(point)[1] for point in points)
