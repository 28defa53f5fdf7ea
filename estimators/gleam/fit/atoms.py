"""What no smooth region describes: repeated values (atoms) and far outliers.

Tables here are the summary's rows of weight, mean and SSE.
"""

import math

import numpy as np

from densiflow.estimators.gleam.numerics import ROUNDING, SMALLEST_WIDTH, Floats, compiled
from densiflow.estimators.gleam.rows import (
    MEAN,
    SSE,
    VARIANCE,
    WEIGHT,
)
from densiflow.estimators.gleam.summaries.core import FAR_GAP

# Data are discrete when this few repeated values hold this share of the weight.
FEW_VALUES, DISCRETE_SHARE = 16, 0.99
# An atom is one step of the data wide, or this share of one if discrete data span few steps.
DISCRETE_WIDTH, FEW_STEPS = 0.001, 20
MOST_ATOMS = 96
# Far outliers become at most this many boxes a side, blurred by this share of their distance.
MOST_FAR_BOXES, FAR_BLUR = 8, 0.1
# Weights are compared with these, not with whole numbers, because fading scales them.
REPEATED, OFTEN = 2.0 - 1e-9, 5.0


def take_atoms(table: Floats, resolution: float, size: float) -> tuple[Floats, float]:
    """The weight of each cluster that belongs to an atom, and the width of an atom."""
    atoms = np.zeros(table.shape[1])
    if not _find_atoms(table, resolution, size, atoms):
        return atoms, resolution
    repeated = np.where(table[SSE] == 0, table[WEIGHT], 0.0)
    common = np.argsort(-repeated, kind="stable")[:FEW_VALUES]
    common = common[repeated[common] >= REPEATED]
    if repeated[common].sum() >= DISCRETE_SHARE * size:
        atoms[common] = repeated[common]
        if np.ptp(table[MEAN, common]) <= FEW_STEPS * resolution:
            resolution *= DISCRETE_WIDTH
    atoms[np.argsort(-atoms, kind="stable")[MOST_ATOMS:]] = 0.0
    return atoms, resolution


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
            density = (
                table[WEIGHT, j] * (after - before) / (table[MEAN, after] - table[MEAN, before])
            )
            lowest, highest = min(lowest, density), max(highest, density)
            total, count = total + density, count + 1
    return max(total - lowest - highest, lowest) if count == 3 else highest


@compiled
def _find_atoms(table: Floats, resolution: float, size: float, atoms: Floats) -> bool:
    """Marks values far more common than their neighbours. Returns whether any value repeats."""
    any_repeated = False
    for i in range(table.shape[1]):
        weight = table[WEIGHT, i]
        if table[SSE, i] > 0 or weight < REPEATED:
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
def _fill_variances(table: Floats, resolution: float, out: Floats) -> None:
    count = table.shape[1]
    for i in range(count):
        mean, variance = table[MEAN, i], table[SSE, i] / table[WEIGHT, i]
        if variance == 0:
            nearest = second = math.inf
            for j in range(max(i - 2, 0), min(i + 3, count)):
                gap = abs(table[MEAN, j] - mean) if j != i else math.inf
                nearest, second = min(nearest, gap), min(second, max(nearest, gap))
            # A rare value's nearest neighbour may be close by chance.
            gap = second if table[WEIGHT, i] < OFTEN and second <= FAR_GAP**2 * nearest else nearest
            gap = gap if gap < math.inf else resolution
            variance = gap * gap / 12
        finest = max(ROUNDING / 4 * abs(mean), SMALLEST_WIDTH)
        out[VARIANCE, i] = max(variance, finest * finest)
