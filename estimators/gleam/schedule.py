"""When the model that scores a stream is fitted again.

Everything here follows from the stream's own values and times, never from how they were batched.
"""

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.settings import GleamSettings
from densiflow.estimators.gleam.summaries.clusters import Clusters
from densiflow.estimators.stored import require

WARM_UP = 30
# Fits of fewer values than this are quick ones.
YOUNG = 500
# A model is reviewed when the data have tripled, or from this many values on doubled...
FAST_GROWTH = 1000
# ...after this many ticks of forgetting, which are half a window or half a half-life...
REVIEW_TICKS = 4
# ...and once it has flagged this many values, and its rate of all that it was fitted on.
FEWEST_SURPRISES = 4
# A fit that lasts under this many values per outlier allowed has not helped, as on a trend.
SHORT_LIVED = 10
# A model passes a review, this many times in a row at most, if its cdf is this close to the
# data's, and neither their number nor their range has changed by more than this factor.
MOST_PASSES, CLOSE_ENOUGH, SAME_ENOUGH = 5, 0.01, 1.5


class Schedule(msgspec.Struct):
    # What is left until the next review: values, ticks and outliers. The first to run out decides.
    values: int = 0
    ticks: int = 0
    outliers: int = 1
    # Each fit in a row that does not help doubles the outliers allowed, to keep trends cheap.
    backoff: int = 0
    # Values learnt since the last review, and reviews passed since the last fit.
    learnt: int = 0
    passes: int = 0

    def check_stored(self) -> None:
        require(0 <= self.backoff < 64 and self.learnt >= 0, "the schedule is out of range")

    @property
    def due(self) -> bool:
        return self.values <= 0 or self.ticks <= 0 or self.outliers <= 0

    def may_keep(self, density: object, summary: object, inflation: float) -> bool:
        """Whether a refit would change next to nothing. Only the 1-D default can tell."""
        if not (isinstance(density, Density) and isinstance(summary, Clusters)):
            return False
        model, (weights, means, _), total = density.model, summary.table, summary.weight
        if self.outliers <= 0 or self.passes >= MOST_PASSES:
            return False
        sizes = total * inflation, model.size
        lowest, highest = model.extent
        ranges = float(means[-1] - means[0]), highest - lowest
        if max(sizes) > SAME_ENOUGH * min(sizes) or max(ranges) > SAME_ENOUGH * min(ranges):
            return False
        below = (weights.cumsum() - weights / 2) / total
        return bool(np.abs(density.cdf(means) - below).max() <= CLOSE_ENOUGH)

    def restart(self, weight: float, settings: GleamSettings, passed: bool) -> None:
        """Plans the next review, after one on this much weight."""
        surprises = max(FEWEST_SURPRISES, int(settings.outlier_rate * weight))
        in_vain = self.outliers <= 0 and self.learnt < SHORT_LIVED * (surprises << self.backoff)
        self.backoff = self.backoff + 1 if in_vain else self.backoff // 2
        self.values = int(weight * (2 if weight < FAST_GROWTH else 1))
        self.ticks, self.outliers = REVIEW_TICKS, surprises << self.backoff
        self.learnt, self.passes = 0, self.passes + 1 if passed else 0


def warm_up(settings: GleamSettings) -> int:
    """How many values must be remembered before any is scored."""
    return min(WARM_UP, (settings.window or settings.half_life or 2 * WARM_UP) // 2)
