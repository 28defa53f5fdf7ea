"""A number's residual from its moving average, which can say more than the number itself.

A price is high compared with the last hours, not with last year.
"""

from typing import Annotated

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles, compiled
from densiflow.estimators.fusion.inputs.space import NUMBER, Space
from densiflow.estimators.fusion.inputs.window import Window
from densiflow.estimators.stored import Shape

_RATE = 1 / 24
# A value pulls the average as if it lay at most this many spans from the median.
_MOST_PULL = 2.0
# A residual is used if it explains this much more of the labels than its number does.
_LEAST_GAIN = 0.02
_CHANCE_ROWS = 10.0
_JUDGED_ROWS = 1000
_LARGEST_SINGLE = 1e38


class MovingAverages(Struct, frozen=True):
    """Per number, a moving average over the target stream. NaN where the number is constant."""

    means: Annotated[Floats, Shape("numbers")]
    lows: Annotated[Floats, Shape("numbers")]
    highs: Annotated[Floats, Shape("numbers")]

    @classmethod
    def of(cls, space: Space, numeric: int, earlier: "MovingAverages | None") -> "MovingAverages":
        numbers = space[space.kinds == NUMBER]
        medians, pull = np.full((2, numeric), np.nan)
        medians[numbers.features], pull[numbers.features] = (
            numbers.origins,
            _MOST_PULL * numbers.spans,
        )
        lows, highs = medians - pull, medians + pull
        means = np.clip(earlier.means, lows, highs) if earlier else medians
        return cls(np.where(np.isnan(means), medians, means), lows, highs)

    def extend(self, values: Floats, moves: Flags) -> Floats:
        """Each row's values, then its residuals. A row marked in `moves` then moves the means."""
        extended = np.empty((len(values), values.shape[1] + len(self.means)))
        _extend(values, moves, self.means, self.lows, self.highs, extended)
        return extended


class ResidualLog(Struct, frozen=True):
    """The residuals of source rows, noted on arrival."""

    arrivals: Annotated[Ints, Shape("rows")]
    residuals: Annotated[Singles, Shape("rows", "numbers")]

    @classmethod
    def empty(cls, numeric: int) -> "ResidualLog":
        return cls(np.empty(0, np.int64), np.empty((0, numeric), np.float32))

    def added(self, arrivals: Ints, residuals: Floats) -> "ResidualLog":
        return ResidualLog(
            np.concatenate([self.arrivals, arrivals]),
            np.concatenate([self.residuals, residuals], dtype=np.float32),
        )

    def aligned(self, arrivals: Ints) -> "ResidualLog":
        """For the rows that came at `arrivals`, in that order; NaN before the first average."""
        residuals = np.full((len(arrivals), self.residuals.shape[1]), np.nan, np.float32)
        _, here, there = np.intersect1d(arrivals, self.arrivals, True, return_indices=True)
        residuals[here] = self.residuals[there]
        return ResidualLog(arrivals, residuals)


def telling_residuals(space: Space, source: Window, residuals: Singles) -> Space:
    """Axes, over extended rows, for the residuals that separate the classes better."""
    values, labels = source.values[-_JUDGED_ROWS:], source.labels[-_JUDGED_ROWS:]
    numbers = space[space.kinds == NUMBER]
    shifted = replace(numbers, origins=np.zeros(len(numbers)))
    departed = shifted.points(residuals[-_JUDGED_ROWS:].astype(np.float64))
    gain = _explained(departed, labels) - _explained(numbers.points(values), labels)
    chosen = gain > _LEAST_GAIN + _CHANCE_ROWS / len(labels)
    spans = shifted.spans[chosen] * 4 * departed[:, chosen].std(axis=0)
    return replace(
        shifted[chosen], features=numbers.features[chosen] + values.shape[1], spans=spans
    )


def _explained(points: Singles, labels: Ints) -> Floats:
    """Per axis, the share of the variance that lies between the classes."""
    members = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
    sizes = members.sum(axis=1, dtype=np.float64)
    points = points - members.sum(axis=0) @ points / np.float32(len(points))
    between = 1 / np.maximum(sizes, 1) @ np.square(members @ points)
    return np.asarray(between / (np.einsum("ij,ij->j", points, points) + 1e-6))


@compiled
def _extend(
    values: Floats, moves: Flags, means: Floats, lows: Floats, highs: Floats, extended: Floats
) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        residuals = extended[row, width:]
        for feature in range(width):
            extended[row, feature] = values[row, feature]
        for feature in range(len(means)):
            residual = values[row, feature] - means[feature]
            # ResidualLog are kept in single precision.
            residuals[feature] = np.nan if abs(residual) > _LARGEST_SINGLE else residual
        if moves[row]:
            for feature in range(len(means)):
                value, level = values[row, feature], means[feature]
                pulled = level + _RATE * (min(max(value, lows[feature]), highs[feature]) - level)
                means[feature] = level if np.isnan(value) else pulled
