"""The default summary of several dimensions: a bounded set of small cells, with full moments."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import (
    SMALLEST_WIDTH,
    Floats,
    Indices,
    compiled,
    vectorized,
)
from densiflow.estimators.gleam.summaries.clusters import (
    NEGLIGIBLE_WEIGHT,
    PANE_SHARE,
    REFILL,
    SLACK,
    singletons,
    smallest_gap,
)
from densiflow.estimators.gleam.summaries.summary import (
    LARGEST_SSE,
    require_moderate,
    require_weights,
)
from densiflow.estimators.stored import Shape

# A cell's size grows with the square of the dimensions, so beyond a few there are fewer cells.
FEW_DIMENSIONS, CAPACITY, WIDE_CAPACITY = 6, 1024, 512
# A cell takes in values within this many of its root-mean-square radii.
ABSORBED_RADII = 3.0


class Cells(msgspec.Struct, frozen=True, tag="cells"):
    weights: Annotated[Floats, Shape("cells")]
    means: Annotated[Floats, Shape("cells", "dimensions")]
    # Each cell's sum of outer products of deviations from its mean.
    scatters: Annotated[Floats, Shape("cells", "dimensions", "dimensions")]
    # The smallest gap seen between two values, per dimension.
    resolutions: Annotated[Floats, Shape("dimensions")]
    # Rows of the lowest and highest value ever seen.
    extent: Annotated[Floats, Shape(2, "dimensions")]

    def check_stored(self) -> None:
        require_weights(self.weights)
        require_moderate(self.means, "a cell's mean")
        require_moderate(self.scatters, "a cell's spread", LARGEST_SSE)

    @classmethod
    def of(cls, values: Floats) -> "Cells":
        """One cell per row."""
        count, dimensions = values.shape
        gaps = np.array([smallest_gap(singletons(np.sort(column))) for column in values.T])
        extent = np.array([values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)])
        return cls(np.ones(count), values, np.zeros((count, dimensions, dimensions)), gaps, extent)

    @property
    def dimensions(self) -> int:
        return len(self.resolutions)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + self.means.nbytes + self.scatters.nbytes

    def kernels(self) -> tuple[Floats, Floats]:
        return self.weights, self.means

    def absorbed(self, values: Floats, seen: int) -> "Cells":
        old, cells = len(self.weights), self._beside([Cells.of(values)])
        places, units = cells._places()
        spreads = np.minimum(np.sqrt(np.einsum("kii->ki", self.scatters)) / units, 1e50)
        reaches = ABSORBED_RADII**2 * (spreads**2).sum(axis=1) / self.weights
        reaches[self.weights > 2 * SLACK * cells.weight / self._capacity] = 0.0
        targets = np.arange(len(cells.weights))
        _assign(places, old, reaches, targets)
        return cells._pooled(targets)._within(self._capacity)

    def faded(self, factor: float) -> "Cells":
        kept = self.weights * factor >= NEGLIGIBLE_WEIGHT
        weights, scatters = self.weights[kept] * factor, self.scatters[kept] * factor
        return Cells(weights, self.means[kept], scatters, self.resolutions, self.extent)

    def thinned(self) -> "Cells":
        return self._within(int(self._capacity * PANE_SHARE))

    def joined(self, others: Sequence["Cells"]) -> "Cells":
        return self._beside(others)._within(self._capacity)

    def mapped(self, matrix: Floats, shift: Floats) -> "Cells":
        """The summary of `values @ matrix + shift`."""
        scatters = matrix.T @ self.scatters @ matrix
        diagonal = np.einsum("kii->ki", scatters)
        np.maximum(diagonal, 0.0, out=diagonal)
        unknown = np.full_like(self.extent, np.inf) * [[-1], [1]]
        return Cells(self.weights, self.means @ matrix + shift, scatters, self.resolutions, unknown)

    @property
    def _capacity(self) -> int:
        return CAPACITY if self.means.shape[1] <= FEW_DIMENSIONS else WIDE_CAPACITY

    def _beside(self, others: Sequence["Cells"]) -> "Cells":
        parts = [self, *others]
        lows, highs = np.stack([part.extent for part in parts], axis=1)
        return Cells(
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.scatters for part in parts]),
            np.min([part.resolutions for part in parts], axis=0),
            np.array([lows.min(axis=0), highs.max(axis=0)]),
        )

    def _places(self) -> tuple[Floats, Floats]:
        """The means by dimension, in units that neither raw scales nor outliers sway."""
        ordered = np.sort(self.means.T)
        low, middle, high = ordered[:, np.array([1, 5, 9]) * len(self.weights) // 10].T
        units = np.where(high > low, high - low, ordered[:, -1] - ordered[:, 0])
        units = np.maximum(units, SMALLEST_WIDTH)
        return np.clip((self.means - middle) / units, -1e50, 1e50).T.copy(), units

    def _within(self, capacity: int) -> "Cells":
        cells = self
        size = capacity if len(self.weights) <= capacity else int(capacity * REFILL)
        while (count := len(cells.weights)) > size:
            costs, partners = np.empty(count), np.empty(count, np.int64)
            _cheapest_partners(cells._places()[0], cells.weights, costs, partners)
            # Only the cheaper half may join in a round, lest costly pairs jump the queue.
            cheaper = costs.argsort(kind="stable")[: count // 2]
            targets = np.arange(count)
            _pair_up(cheaper, partners, count - size, targets)
            cells = cells._pooled(targets)
        return cells

    def _pooled(self, targets: Indices) -> "Cells":
        """Joins each cell to its target, which is a cell that is its own target."""
        weights, means, scatters = self.weights.copy(), self.means.copy(), self.scatters.copy()
        _pool(targets, weights, means, scatters)
        kept = targets == np.arange(len(targets))
        return Cells(weights[kept], means[kept], scatters[kept], self.resolutions, self.extent)


@vectorized
def _squared_distances(places: Floats, origin: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(places.shape[0]):
        row, here = places[j], places[j, origin]
        for i in range(len(out)):
            out[i] += (row[i] - here) * (row[i] - here)


@compiled
def _smallest(entries: Floats) -> int:
    best, least = 0, math.inf
    for i in range(len(entries)):
        if entries[i] < least:
            best, least = i, entries[i]
    return best


@compiled
def _assign(places: Floats, old: int, reaches: Floats, targets: Indices) -> None:
    """Points each new value at its nearest old cell, if that reaches it."""
    distances = np.empty(old)
    for i in range(old, len(targets) if old else 0):
        _squared_distances(places, i, distances)
        nearest = _smallest(distances)
        if distances[nearest] <= reaches[nearest]:
            targets[i] = nearest


@compiled
def _cheapest_partners(places: Floats, weights: Floats, costs: Floats, partners: Indices) -> None:
    """For each cell, the other that is cheapest to join.

    The cost is the rise in SSE times the root of their weight, which keeps dense places fine.
    """
    rises = np.empty(len(weights))
    for i in range(len(weights)):
        _squared_distances(places, i, rises)
        for j in range(len(weights)):
            rises[j] *= weights[i] * weights[j] / math.sqrt(weights[i] + weights[j])
        rises[i] = math.inf
        partners[i] = _smallest(rises)
        costs[i] = rises[partners[i]]


@compiled
def _pair_up(order: Indices, partners: Indices, most: int, targets: Indices) -> None:
    """Points cells at their partners in order, never at a cell that has itself left."""
    receives = np.zeros(len(targets), np.bool_)
    for i in order:
        if most > 0 and not receives[i] and targets[partners[i]] == partners[i]:
            targets[i], receives[partners[i]] = partners[i], True
            most -= 1


@compiled
def _pool(targets: Indices, weights: Floats, means: Floats, scatters: Floats) -> None:
    dimensions = means.shape[1]
    for i in range(len(targets)):
        k = targets[i]
        if k == i:
            continue
        share = weights[i] / (weights[i] + weights[k])
        for a in range(dimensions):
            pull = (means[i, a] - means[k, a]) * weights[k] * share
            for b in range(dimensions):
                scatters[k, a, b] += scatters[i, a, b] + pull * (means[i, b] - means[k, b])
        for a in range(dimensions):
            means[k, a] += (means[i, a] - means[k, a]) * share
        weights[k] += weights[i]
