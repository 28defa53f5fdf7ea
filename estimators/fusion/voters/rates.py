"""The rate of each class per value, for features with too many values for trees to tell apart.

Such a feature is a category, or a whole number that acts as an id.
"""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles, compiled
from densiflow.estimators.stored import Shape

# Trees have an axis for each of fewer values than this.
_FEWEST_VALUES = 24
# Rows of one value must agree this many standard errors more than those of adjacent values.
_LEAST_DEVIATIONS = 3.0
# And by this many times as much, or the value's size is what counts.
_MORE_THAN_ADJACENT = 3.0
_SCREENED_ROWS = 1000
_MOST_FEATURES = 8
_MOST_COUNTS = 200_000
_LEAST_STRENGTH = 0.5


class Rates(Struct):
    """Each value's counts, drawn toward the overall shares as far as its rows are few."""

    feature: int
    keys: Annotated[Floats, Shape("values")]
    counts: Annotated[Singles, Shape("values", "classes")]
    shares: Annotated[Floats, Shape("classes")]
    strength: float
    """How many rows the overall shares count as."""

    @classmethod
    def fit(cls, feature: int, column: Floats, labels: Ints, is_number: bool) -> "Rates | None":
        """None unless the labels go by the value itself, and not merely by its size."""
        present = ~np.isnan(column)
        keys, places = np.unique(column[present], return_inverse=True)
        classes = int(labels.max()) + 1
        cells = np.bincount(places * classes + labels[present], minlength=len(keys) * classes)
        counts = cells.reshape(len(keys), classes)
        shares = (counts.sum(axis=0) + 0.5) / (counts.sum() + 0.5 * classes)
        if (strength := _strength(counts, shares, is_number)) is None:
            return None
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MOST_COUNTS // classes])
        return cls(feature, keys[kept], counts[kept].astype(np.float32), shares, strength)

    def add(self, values: Floats, labels: Ints, scores: Singles) -> None:
        """Add each row's log odds against the overall shares. A labeled row is then counted."""
        column = values[:, self.feature]
        if len(labeled := column[(labels >= 0) & ~np.isnan(column)]):
            self._admit(labeled)
        places = self.keys.searchsorted(column).clip(max=len(self.keys) - 1)
        places[self.keys[places] != column] = -1
        _score(places, labels, self.counts, self.strength * self.shares, scores)

    def _admit(self, keys: Floats) -> None:
        """Make room for new values, first come first served."""
        new = keys[self.keys.take(self.keys.searchsorted(keys), mode="clip") != keys]
        room = 2 * _MOST_COUNTS // len(self.shares) - len(self.keys)
        if len(new) and room > 0:
            new = np.sort(list(dict.fromkeys(new.tolist()))[:room])
            places = self.keys.searchsorted(new)
            self.keys = np.insert(self.keys, places, new)
            self.counts = np.insert(self.counts, places, 0, axis=0)


def fit_rates(values: Floats, labels: Ints, numeric: int) -> list[Rates]:
    """For the features that tell the most."""
    ordered = np.sort(values[-_SCREENED_ROWS:], axis=0)
    varied = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) >= _FEWEST_VALUES
    whole = np.flatnonzero(varied & ~(np.floor(ordered) < ordered).any(axis=0)).tolist()
    fits = (Rates.fit(feature, values[:, feature], labels, feature < numeric) for feature in whole)
    return sorted(filter(None, fits), key=lambda rates: rates.strength)[:_MOST_FEATURES]


def _strength(counts: Ints, shares: Floats, is_number: bool) -> float | None:
    """The beta-binomial prior by its moments: two rows of one value covary as the values' rates."""
    sizes = counts.sum(axis=1)
    excess = counts - sizes[:, None] * shares
    variance, pairs = float(shares @ (1 - shares)), float(sizes @ (sizes - 1))
    own = counts @ (1 - 2 * shares) + sizes * (shares @ shares)
    # Each value weighs by its rows, not by its pairs, so that no common one decides alone.
    repeats = sizes > 1
    if not pairs or repeats.sum() < _FEWEST_VALUES:
        return None
    agreement = ((excess * excess).sum(axis=1) - own)[repeats] / (sizes[repeats] - 1)
    covariance = agreement.sum() / sizes[repeats].sum()
    adjacent = 0.0
    if is_number:
        products = (excess[1:] * excess[:-1]).sum(axis=1) / np.sqrt(sizes[1:] * sizes[:-1])
        adjacent = max(products.sum() / np.sqrt(sizes[1:] * sizes[:-1]).sum(), 0.0)
    error = variance * np.sqrt(2 * (sizes[repeats] / (sizes[repeats] - 1)).sum())
    least = max(_LEAST_DEVIATIONS * error / sizes[repeats].sum(), _MORE_THAN_ADJACENT * adjacent)
    if covariance - adjacent < least:
        return None
    return float(max(variance / covariance - 1, _LEAST_STRENGTH))


@compiled
def _score(places: Ints, labels: Ints, counts: Singles, prior: Floats, scores: Singles) -> None:
    for row in range(len(places)):
        place = places[row]
        if place < 0:
            continue
        total = strength = 0.0
        for label in range(len(prior)):
            total, strength = total + counts[place, label], strength + prior[label]
        for label in range(len(prior)):
            lift = (1 + counts[place, label] / prior[label]) / (1 + total / strength)
            scores[row, label] += np.log(lift)
        if 0 <= labels[row] < len(prior):
            counts[place, labels[row]] += 1
