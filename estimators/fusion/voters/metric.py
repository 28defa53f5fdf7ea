"""How much each feature should count in a distance: neighbourhood components analysis, diagonal."""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.kernel import by_axis, nearest
from densiflow.estimators.stored import Shape

_CANDIDATES = 24
_RATE = 1.5
# Pulls a feature that no longer matters back to where it began.
_SHRINK = 0.001
_MOST_RELEVANCE = 5.0
# Bounds the step of a row whose neighbours nearly all disagree with it.
_DOUBT = 0.2
_TOUCHING = 1e-6
_MOST_STEPS = 1000
# At first, the age of the whole window counts as this share of a feature's span.
_AGE_SPAN = 0.7


class Metric(Struct, frozen=True):
    relevance: Annotated[Floats, Shape("features")]
    """Per feature, and last for a row's age, the log of its weight in a squared distance."""

    @classmethod
    def even(cls, features: int) -> "Metric":
        return cls(np.zeros(features + 1))

    def stretch(self, space: Space) -> Space:
        return space.stretched(np.exp(self.relevance[space.features] / 2))

    def handicaps(self, ages: Floats) -> Floats:
        """What a row's age adds to its squared distance from a new row."""
        return np.asarray(np.exp(self.relevance[-1]) * np.square(_AGE_SPAN * ages))

    def learn(self, space: Space, points: Singles, ages: Floats, labels: Ints, new: int) -> None:
        """One step for each of the last `new` rows, toward earlier neighbours of its own class."""
        features = np.append(space.features, len(self.relevance) - 1)
        points = np.concatenate([points, _AGE_SPAN * ages[:, None]], axis=1, dtype=np.float32)
        rows = np.arange(max(len(labels) - min(new, _MOST_STEPS), _CANDIDATES), len(labels))
        stretched = points * np.exp(self.relevance[features] / 2, dtype=np.float32)
        found, _ = nearest(stretched[rows], by_axis(stretched), rows, _CANDIDATES)
        agrees = labels[found] == labels[rows, None]
        telling = agrees.any(axis=1) & ~agrees.all(axis=1)
        _climb(points, rows[telling], found[telling], agrees[telling], features, self.relevance)


@compiled
def _climb(
    points: Singles, rows: Ints, found: Ints, agrees: Flags, features: Ints, relevance: Floats
) -> None:
    """A neighbour is picked in proportion to distance^-4; climb the chance that it agrees."""
    parts, costs = np.empty((_CANDIDATES, len(features))), np.empty(_CANDIDATES)
    scales = np.empty(len(features))
    for step in range(len(rows)):
        for axis in range(len(features)):
            scales[axis] = np.exp(relevance[features[axis]])
        total = agreeing = 0.0
        for other in range(_CANDIDATES):
            cost = _TOUCHING
            for axis in range(len(features)):
                gap = points[found[step, other], axis] - points[rows[step], axis]
                parts[other, axis] = scales[axis] * gap * gap
                cost += parts[other, axis]
            costs[other] = cost
            total += 1 / (cost * cost)
            agreeing += agrees[step, other] / (cost * cost)
        chance = agreeing / total
        for other in range(_CANDIDATES):
            share = 1 / (costs[other] * costs[other] * total)
            pull = _RATE * share * (agrees[step, other] - chance) / (chance + _DOUBT) / costs[other]
            for axis in range(len(features)):
                relevance[features[axis]] -= pull * parts[other, axis]
        for feature in range(len(relevance)):
            shrunk = (1 - _SHRINK) * relevance[feature]
            relevance[feature] = min(max(shrunk, -_MOST_RELEVANCE), _MOST_RELEVANCE)
