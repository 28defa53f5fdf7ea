"""The paper's disjoint local regions (section 5.1): seeding, splitting and regularization.

Regions are rows of weight, rising centre and SSE. The paper keeps raw power sums instead, which
lose the variance of data far from 0.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from densiflow.estimators.gleam.numerics import Floats, Indices, compiled
from densiflow.estimators.gleam.rows import (
    CENTRE,
    SSE,
    WEIGHT,
)

# The paper's μ, for which it gives no value: a region takes values within this many radii.
MU = 1.0


class Moments(NamedTuple):
    weight: float
    centre: float
    sse: float

    @property
    def radius(self) -> float:
        return math.sqrt(self.sse / self.weight)

    def union(self, other: "Moments") -> "Moments":
        return Moments(*_union(*self, *other))

    def is_one_mode_with(self, other: "Moments") -> bool:
        """The merge condition: together they spread less than the sum of their spreads."""
        return self.union(other).radius < self.radius + other.radius


def seed(regions: Floats, values: Floats, weights: Floats, most: int) -> Floats:
    """Phase 1: incremental k-means of the values into at most `most` regions."""
    table = np.empty((3, most + 1))
    table[:, : regions.shape[1]] = regions
    return table[:, : _seed(table, regions.shape[1], values.copy(), weights.copy())].copy()


def regularize(regions: Floats) -> Floats:
    """Phase 2, by heap (section 5.4): keeps joining the closest neighbours that are one mode."""
    alive = dict(enumerate(map(Moments._make, regions.T.tolist())))
    after, before = {k: k + 1 for k in alive}, {k: k - 1 for k in alive}
    heap: list[tuple[float, int, Moments, Moments]] = []

    def offer(left: int) -> None:
        if left in alive and after[left] in alive:
            a, b = alive[left], alive[after[left]]
            if a.is_one_mode_with(b):
                heapq.heappush(heap, (b.centre - a.centre, left, a, b))

    for k in alive:
        offer(k)
    while heap:
        _, left, a, b = heapq.heappop(heap)
        if alive.get(left) is a and alive.get(after[left]) is b:
            del alive[after[left]]
            alive[left], after[left] = a.union(b), after[after[left]]
            before[after[left]] = left
            offer(before[left])
            offer(left)
    return np.array(list(alive.values())).T.copy()


def split_widest(regions: Floats, weights: Floats, centres: Floats) -> Floats:
    """Splits the region of the largest normalized variation, if its kernels show two modes."""
    owners = region_of(regions, centres)
    members = [np.flatnonzero(owners == j) for j in range(regions.shape[1])]
    spans = np.array([np.ptp(centres[own]) if len(own) > 3 else 0.0 for own in members])
    variation = np.sqrt(regions[SSE] / regions[WEIGHT]) / np.where(spans > 0, spans, np.inf)
    j = int(variation.argmax())
    own = members[j][centres[members[j]].argsort()]
    if variation[j] == 0:
        return regions
    scale = regions[WEIGHT, j] / weights[own].sum()
    kernels = [Moments(w * scale, c, 0.0) for w, c in zip(weights[own], centres[own], strict=True)]
    lefts, rights = _running_unions(kernels), _running_unions(kernels[::-1])[::-1]
    cuts = zip(lefts[1:-2], rights[2:-1], strict=True)
    left, right = min(cuts, key=lambda cut: cut[0].radius + cut[1].radius)
    if left.radius + right.radius >= lefts[-1].radius:
        return regions
    split: Floats = np.hstack([regions[:, :j], np.array([left, right]).T, regions[:, j + 1 :]])
    return np.ascontiguousarray(split[:, split[CENTRE].argsort()])


def region_of(regions: Floats, centres: Floats) -> Indices:
    """The bandwidth query of section 5.2: for each kernel, the region with the nearest centre."""
    borders = np.concatenate(
        [[-np.inf], (regions[CENTRE, :-1] + regions[CENTRE, 1:]) / 2, [np.inf]]
    )
    owners = np.empty(len(centres), np.int64)
    _locate(borders, centres.copy(), owners)
    return owners


def _running_unions(kernels: list[Moments]) -> list[Moments]:
    unions = kernels[:1]
    for kernel in kernels[1:]:
        unions.append(unions[-1].union(kernel))
    return unions


@compiled
def _union(
    weight: float, centre: float, sse: float, added: float, at: float, added_sse: float
) -> tuple[float, float, float]:
    gap, share = at - centre, added / (weight + added)
    return weight + added, centre + gap * share, sse + added_sse + gap * gap * weight * share


@compiled
def _locate(borders: Floats, centres: Floats, owners: Indices) -> None:
    """Tries the last region found (region buffering), then a binary search (region indexing)."""
    found = 0
    for i in range(len(centres)):
        if not borders[found] <= centres[i] < borders[found + 1]:
            found, above = 0, len(borders) - 1
            while above - found > 1:
                middle = (found + above) // 2
                found, above = (middle, above) if borders[middle] <= centres[i] else (found, middle)
        owners[i] = found


@compiled
def _add(table: Floats, j: int, weight: float, centre: float, sse: float) -> None:
    union = _union(table[WEIGHT, j], table[CENTRE, j], table[SSE, j], weight, centre, sse)
    table[WEIGHT, j], table[CENTRE, j], table[SSE, j] = union


@compiled
def _seed(table: Floats, count: int, values: Floats, weights: Floats) -> int:
    for i in range(len(values)):
        home, nearest = -1, math.inf
        for j in range(count):
            squared = (values[i] - table[CENTRE, j]) ** 2
            if squared * table[WEIGHT, j] <= MU**2 * table[SSE, j] and squared < nearest:
                home, nearest = j, squared
        if home < 0:
            table[WEIGHT, count], table[CENTRE, count], table[SSE, count] = (
                weights[i],
                values[i],
                0.0,
            )
            home, count = count, count + 1
        else:
            _add(table, home, weights[i], values[i], 0.0)
        _restore_order(table, count, home)
        if count == table.shape[1]:
            _join_cheapest(table)
            count -= 1
    return count


@compiled
def _restore_order(table: Floats, count: int, j: int) -> None:
    step = -1 if j > 0 and table[CENTRE, j - 1] > table[CENTRE, j] else 1
    while 0 <= j + step < count and (table[CENTRE, j] - table[CENTRE, j + step]) * step > 0:
        for row in range(3):
            table[row, j], table[row, j + step] = table[row, j + step], table[row, j]
        j += step


@compiled
def _join_cheapest(table: Floats) -> None:
    best, least = 0, math.inf
    for j in range(table.shape[1] - 1):
        gap = table[CENTRE, j + 1] - table[CENTRE, j]
        rise = (
            gap
            * gap
            * table[WEIGHT, j]
            * table[WEIGHT, j + 1]
            / (table[WEIGHT, j] + table[WEIGHT, j + 1])
        )
        if rise < least:
            best, least = j, rise
    _add(table, best, table[WEIGHT, best + 1], table[CENTRE, best + 1], table[SSE, best + 1])
    for j in range(best + 1, table.shape[1] - 1):
        for row in range(3):
            table[row, j] = table[row, j + 1]
