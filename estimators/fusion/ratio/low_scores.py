"""A correction for labels that are picked by the model's own score.

Such a source has next to no rows that score low. Trees and neighbours then give those the rate of
the lowest rows that they have seen, which over the bulk of the target adds up to far too much.
"""

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints

# It applies when three quarters of the source score above three quarters of the target.
_QUARTER = 0.25
# The slope until low rows with labels say otherwise: about what the benchmarks' streams need.
_USUAL_SLOPE, _SLOPE_SPREAD = 0.7, 0.3
_SLOPES = np.linspace(0, 1.5, 16)


class LowScores(Struct, frozen=True):
    """Under `pivot`, the log odds of class `label` fall faster by `slope`."""

    label: int
    pivot: float
    slope: float

    @classmethod
    def fit(cls, on_source: Floats, labels: Ints, on_target: Floats) -> "LowScores | None":
        label = int(on_target.sum(axis=0).argmin())
        scores = on_source[:, label]
        pivot = float(np.median(scores))
        low = scores <= np.quantile(on_target[:, label], 1 - _QUARTER)
        if low.mean() >= _QUARTER or not 0 < pivot < 0.5:
            return None
        # The positives among the low rows are a Poisson count.
        expected = (scores[low] * (scores[low] / pivot) ** _SLOPES[:, None]).sum(axis=1) + 1e-9
        fits = np.count_nonzero(labels[low] == label) * np.log(expected) - expected
        fits -= ((_SLOPES - _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2 / 2
        return cls(label, pivot, float(_SLOPES[fits.argmax()]))

    def factors(self, probabilities: Floats) -> Floats:
        factors = np.ones(probabilities.shape)
        factors[:, self.label] = (
            np.minimum(probabilities[:, self.label] / self.pivot, 1) ** self.slope
        )
        return factors
