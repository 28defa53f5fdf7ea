"""What no smooth region describes: repeated values (atoms) and far outliers.

Tables here are the summary's rows of weight, mean and SSE.
"""

import math

import numpy as np

from densiflow.estimators.gleam.numerics import ROUNDING, SMALLEST_WIDTH, Floats, compiled
from densiflow.estimators.gleam.summaries.clusters import quantiles

# Data are discrete when this few repeated values hold this share of the weight.
FEW_VALUES, DISCRETE_SHARE = 16, 0.99
# An atom is one step of the data wide, or this share of one if discrete data span few steps.
DISCRETE_WIDTH, FEW_STEPS = 0.001, 20
MOST_ATOMS = 96
# Far outliers are at most this share of a side, behind a gap this many times the data's own.
FAR_SHARE, FAR_GAP = 0.002, 30.0
# They become at most this many boxes a side, blurred by this share of their distance.
MOST_FAR_BOXES, FAR_BLUR = 8, 0.1
# Weights are compared with these, not with whole numbers, because fading scales them.
REPEATED, OFTEN = 2.0 - 1e-9, 5.0


def take_atoms(table: Floats, resolution: float, size: float) -> tuple[Floats, float]:
    """The weight of each cluster that belongs to an atom, and the width of an atom."""
    atoms = np.zeros(table.shape[1])
    if not _find_atoms(table, resolution, size, atoms):
        return atoms, resolution
    repeated = np.where(table[2] == 0, table[0], 0.0)
    common = np.argsort(-repeated, kind="stable")[:FEW_VALUES]
    common = common[repeated[common] >= REPEATED]
    if repeated[common].sum() >= DISCRETE_SHARE * size:
        atoms[common] = repeated[common]
        if np.ptp(table[1, common]) <= FEW_STEPS * resolution:
            resolution *= DISCRETE_WIDTH
    atoms[np.argsort(-atoms, kind="stable")[MOST_ATOMS:]] = 0.0
    return atoms, resolution


def find_core(table: Floats, size: float) -> tuple[int, int]:
    """The start and stop of the clusters that are not far outliers."""
    count, (median,) = table.shape[1], quantiles(table, 0.5)
    start = _far_outliers(table, size, median, 0, 1)
    stop = count - _far_outliers(table, size, median, count - 1, -1)
    return (start, stop) if start < stop else (0, count)


def with_variances(table: Floats, resolution: float) -> Floats:
    """Rows of weight, mean and variance, where a single value fills the gap to its neighbours."""
    clusters = table.copy()
    _fill_variances(table, resolution, clusters)
    return clusters


@compiled
def _neighbours_density(table: Floats, i: int, direction: int) -> float:
    """The median density of the three clusters to one side."""
    last = table.shape[1] - 1
    lowest, highest, total, count = math.inf, 0.0, 0.0, 0
    for step in range(1, 4):
        j = i + step * direction
        if 0 <= j <= last:
            before, after = max(j - 1, 0), min(j + 1, last)
            density = table[0, j] * (after - before) / (table[1, after] - table[1, before])
            lowest, highest = min(lowest, density), max(highest, density)
            total, count = total + density, count + 1
    return max(total - lowest - highest, lowest) if count == 3 else highest


@compiled
def _find_atoms(table: Floats, resolution: float, size: float, atoms: Floats) -> bool:
    """Marks values far more common than their neighbours. Returns whether any value repeats."""
    any_repeated = False
    for i in range(table.shape[1]):
        weight = table[0, i]
        if table[2, i] > 0 or weight < REPEATED:
            continue
        any_repeated = True
        around = 0.0
        for direction in range(-1, 2, 2):
            around = max(around, _neighbours_density(table, i, direction))
        expected = max(resolution * around, 1e-300)
        surprise = weight * math.log(weight / expected) - weight + expected
        if weight > 3 * max(expected, 1.0) and surprise > math.log(size):
            atoms[i] = weight - expected if expected > 0.01 else weight
    return any_repeated


@compiled
def _far_outliers(table: Floats, size: float, median: float, end: int, direction: int) -> int:
    """How many clusters at one end lie behind the innermost gap that dwarfs the data after it."""
    count, found, outside = table.shape[1], 0, 0.0
    for taken in range(1, count):
        inner = end + taken * direction
        outside += table[0, inner - direction]
        if outside > max(3.0, FAR_SHARE * size):
            break
        reached, weight = inner, table[0, inner]
        while weight < max(10.0, outside) and 0 <= reached + direction < count:
            reached += direction
            weight += table[0, reached]
        if reached == inner and 0 <= reached + direction < count:
            reached += direction
        gap = abs(table[1, inner] - table[1, inner - direction])
        span, depth = abs(table[1, reached] - table[1, inner]), abs(median - table[1, inner])
        if weight >= 10 and gap > max(FAR_GAP * span, depth):
            found = taken
    return found


@compiled
def _fill_variances(table: Floats, resolution: float, out: Floats) -> None:
    count = table.shape[1]
    for i in range(count):
        mean, variance = table[1, i], table[2, i] / table[0, i]
        if variance == 0:
            nearest = second = math.inf
            for j in range(max(i - 2, 0), min(i + 3, count)):
                gap = abs(table[1, j] - mean) if j != i else math.inf
                nearest, second = min(nearest, gap), min(second, max(nearest, gap))
            # A rare value's nearest neighbour may be close by chance.
            gap = second if table[0, i] < OFTEN and second <= FAR_GAP**2 * nearest else nearest
            gap = gap if gap < math.inf else resolution
            variance = gap * gap / 12
        finest = max(ROUNDING / 4 * abs(mean), SMALLEST_WIDTH)
        out[2, i] = max(variance, finest * finest)
