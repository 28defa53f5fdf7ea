"""The default summary of one dimension: a bounded, sorted list of narrow clusters.

A table of clusters has three rows: weight, mean, and sum of squared deviations (SSE).
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import ROUNDING, Floats, compiled, locate
from densiflow.estimators.gleam.rows import (
    MEAN,
    SSE,
    WEIGHT,
)
from densiflow.estimators.gleam.summaries.summary import (
    LARGEST_SSE,
    require_moderate,
    require_weights,
)
from densiflow.estimators.stored import Shape, require

CAPACITY = 720
# A full table shrinks to this share, so that most flushes need no compression.
REFILL = 0.85
# A closed pane of a window keeps this share of a summary's capacity.
PANE_SHARE = 1 / 3
# A cluster holds at most this many times the mean cluster's weight...
SLACK = 6.0
# ...and less where under 1/50 of the weight lies beyond it, which keeps the tails fine.
TAIL = 50.0
# A cluster takes in values within this many of its standard deviations.
ABSORBED_DEVIATIONS = 3.0
# Faded below this share of one value, a cluster is dropped, so that old extremes leave.
NEGLIGIBLE_WEIGHT = 0.02


class Clusters(msgspec.Struct, frozen=True, tag="clusters"):
    table: Annotated[Floats, Shape(3, "clusters")] = np.empty((3, 0))
    # The smallest gap seen between two values: the step of rounded or integer data.
    resolution: float = math.inf

    dimensions: ClassVar[int] = 1

    def check_stored(self) -> None:
        check_table(self.table)
        require(self.resolution > 0, "the resolution is not positive")

    @property
    def weight(self) -> float:
        return float(self.table[WEIGHT].sum())

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def absorbed(self, values: Floats, seen: int) -> "Clusters":
        """Gives each value to its nearest cluster if it fits there, else a cluster of its own."""
        table, strays = self.table.copy(), np.empty(len(values))
        if not (count := _absorb(table, values, strays)):
            return Clusters(table, self.resolution)
        strays, out = strays[:count], np.empty((3, table.shape[1] + count))
        strays.sort()
        table = np.ascontiguousarray(out[:, : _insert(table, strays, out)])
        resolution = min(self.resolution, smallest_gap(table))
        return Clusters(_within(table, CAPACITY), resolution)

    def faded(self, factor: float) -> "Clusters":
        return Clusters(scaled(self.table, factor), self.resolution)

    def thinned(self) -> "Clusters":
        return Clusters(compress(self.table, int(CAPACITY * PANE_SHARE)), self.resolution)

    def joined(self, others: Sequence["Clusters"]) -> "Clusters":
        parts = [self, *others]
        table = _within(interleaved([part.table for part in parts]), CAPACITY)
        return Clusters(table, min(part.resolution for part in parts))


def check_table(table: Floats) -> None:
    """Refuses a stored table that would overflow a loop's sums, and with them its indexes."""
    require_weights(table[WEIGHT])
    require_moderate(table[MEAN], "a cluster's mean")
    require(((table[SSE] >= 0) & (table[SSE] < LARGEST_SSE)).all(), "a spread is out of range")


def interleaved(tables: Sequence[Floats]) -> Floats:
    """The clusters of all tables in one, by rising mean, with equal means joined."""
    table = np.concatenate(tables, axis=1)
    table = table.take(np.argsort(table[MEAN], kind="stable"), axis=1)
    starts = np.flatnonzero(np.diff(table[MEAN], prepend=-np.inf))
    joined: Floats = np.add.reduceat(table, starts, axis=1)
    joined[MEAN] = table[MEAN, starts]
    return np.ascontiguousarray(joined)


def quantiles(table: Floats, *shares: float) -> list[float]:
    """The means of the clusters at which these shares of the weight are reached."""
    below = table[WEIGHT].cumsum()
    return [
        float(table[MEAN, below.searchsorted(share * below[-1] * (1 - 1e-9))]) for share in shares
    ]


def singletons(values: Floats) -> Floats:
    return np.array([np.ones(len(values)), values, np.zeros(len(values))])


def scaled(table: Floats, factor: float) -> Floats:
    """The table with every value's weight times `factor`, less the clusters that fade away."""
    out = np.empty_like(table)
    return np.ascontiguousarray(out[:, : _scale(table, factor, out)])


def compress(table: Floats, size: int, ward: bool = False) -> Floats:
    """Joins the neighbours that lose least until at most `size` clusters are left.

    The loss is the rise in SSE with `ward`, and otherwise one that favours equal weights.
    """
    slack = SLACK
    while (excess := table.shape[1] - size) > 0:
        costs = np.empty(table.shape[1])
        allowed = _joining_costs(table, slack / size, ward, costs)
        if allowed == 0:
            slack *= 2
            continue
        # A third at most per round, or costly pairs would join while cheap ones wait.
        pairs = min(excess, -(-allowed // 3))
        threshold = np.partition(costs, pairs - 1)[pairs - 1]
        joined = np.empty_like(table)
        table = joined[:, : _join_pairs(table, costs, threshold, pairs, joined)].copy()
    return table


def _within(table: Floats, capacity: int) -> Floats:
    return table if table.shape[1] <= capacity else compress(table, int(capacity * REFILL))


@compiled
def _weight_limit(share: float, total: float, before: float, weight: float) -> float:
    return share * min(total, TAIL * min(before, total - before - weight))


@compiled
def smallest_gap(table: Floats) -> float:
    """The smallest gap, beyond rounding, between neighbouring clusters that are each one value."""
    smallest = math.inf
    for i in range(1, table.shape[1]):
        gap = table[MEAN, i] - table[MEAN, i - 1]
        if (
            ROUNDING * abs(table[MEAN, i]) < gap < smallest
            and table[SSE, i] + table[SSE, i - 1] == 0
        ):
            smallest = gap
    return smallest


@compiled
def _scale(table: Floats, factor: float, out: Floats) -> int:
    size = 0
    for i in range(table.shape[1]):
        out[WEIGHT, size], out[MEAN, size], out[SSE, size] = (
            table[WEIGHT, i] * factor,
            table[MEAN, i],
            table[SSE, i] * factor,
        )
        size += table[WEIGHT, i] * factor >= NEGLIGIBLE_WEIGHT
    return size


@compiled
def _absorb(table: Floats, values: Floats, strays: Floats) -> int:
    """Adds to each cluster the values that fit it. Lists the others, and returns their number."""
    size, total = table.shape[1], float(len(values))
    if size == 0:
        for k in range(len(values)):
            strays[k] = values[k]
        return len(values)
    starts, offered, reaches = np.empty(size), np.empty(size), np.empty(size)
    for i in range(size):
        starts[i], offered[i] = (table[MEAN, max(i - 1, 0)] + table[MEAN, i]) / 2, table[WEIGHT, i]
        total += table[WEIGHT, i]
    nearest = np.empty(len(values), np.uint32)
    locate(starts, values, nearest)
    for owner in nearest:
        offered[owner] += 1
    shifts, before, count = starts, 0.0, 0
    for i in range(size):
        has_room = offered[i] <= 2 * _weight_limit(SLACK / CAPACITY, total, before, offered[i])
        reaches[i], shifts[i] = (
            ABSORBED_DEVIATIONS**2 * table[SSE, i] / table[WEIGHT, i] * has_room,
            0.0,
        )
        before += offered[i]
    for k in range(len(values)):
        owner = nearest[k]
        deviation = values[k] - table[MEAN, owner]
        if deviation * deviation <= reaches[owner]:
            table[WEIGHT, owner] += 1
            table[SSE, owner] += deviation * deviation
            shifts[owner] += deviation
        else:
            strays[count] = values[k]
            count += 1
    for i in range(size):
        move = shifts[i] / table[WEIGHT, i]
        table[MEAN, i] += move
        table[SSE, i] = max(table[SSE, i] - move * shifts[i], 0.0)
    return count


@compiled
def _insert(table: Floats, ordered: Floats, out: Floats) -> int:
    """Merges the clusters with one new cluster per value. Returns how many that makes."""
    size = i = k = 0
    while i < table.shape[1] or k < len(ordered):
        if k == len(ordered) or (i < table.shape[1] and table[MEAN, i] <= ordered[k]):
            weight, mean, sse = table[WEIGHT, i], table[MEAN, i], table[SSE, i]
            i += 1
        else:
            weight, mean, sse = 1.0, ordered[k], 0.0
            k += 1
        if size > 0 and out[MEAN, size - 1] >= mean:
            out[WEIGHT, size - 1] += weight
            out[SSE, size - 1] += sse
        else:
            out[WEIGHT, size], out[MEAN, size], out[SSE, size] = weight, mean, sse
            size += 1
    return size


@compiled
def _joining_costs(table: Floats, share: float, ward: bool, costs: Floats) -> int:
    """What joining each cluster to the next would lose. Returns how many pairs may join."""
    size = table.shape[1]
    total, before, allowed = 0.0, 0.0, 0
    for i in range(size):
        total += table[WEIGHT, i]
        costs[i] = math.inf
    for i in range(size - 1):
        left, right = table[WEIGHT, i], table[WEIGHT, i + 1]
        gap = table[MEAN, i + 1] - table[MEAN, i]
        if ward:
            costs[i] = left * right * gap * gap / (left + right)
            allowed += 1
        elif left + right <= _weight_limit(share, total, before, left + right) or share > 1:
            costs[i] = left * table[SSE, i + 1] + right * table[SSE, i] + left * right * gap * gap
            allowed += 1
        before += left
    return allowed


@compiled
def _join_pairs(table: Floats, costs: Floats, threshold: float, pairs: int, out: Floats) -> int:
    i = size = 0
    while i < table.shape[1]:
        weight, mean, sse = table[WEIGHT, i], table[MEAN, i], table[SSE, i]
        if pairs > 0 and costs[i] <= threshold and costs[i] <= costs[i + 1]:
            i += 1
            pairs -= 1
            gap, share = table[MEAN, i] - mean, table[WEIGHT, i] / (weight + table[WEIGHT, i])
            sse += table[SSE, i] + gap * gap * weight * share
            mean += gap * share
            weight += table[WEIGHT, i]
        out[WEIGHT, size], out[MEAN, size], out[SSE, size] = weight, mean, sse
        size += 1
        i += 1
    return size
