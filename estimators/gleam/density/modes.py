"""The modes of a tabulated density: those of its peaks that sampling noise does not explain."""

import math

import numpy as np

from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.density.table import BELOW, DENSITY, NODE
from densiflow.estimators.gleam.numerics import Floats, Indices, compiled
from densiflow.estimators.gleam.rows import (
    CENTRE,
    HALF_WIDTH,
    WEIGHT,
)

# The mass that a peak holds above its higher valley must be this many standard errors...
SIGNIFICANCE = 2.0
# ...and this share of all mass, so that a handful of outliers is not a mode.
SMALLEST_EXCESS = 0.001


def find_modes(table: Floats, model: Model) -> Floats:
    """The modes in rising order. There is at least one."""
    peaks, valleys = np.empty((2, table.shape[1] + 1), np.int64)
    modes = np.empty(_significant_peaks(table, model.size, peaks, valleys))
    _place_modes(table, model.boxes, peaks, modes)
    return modes


@compiled
def _significance(table: Floats, size: float, left: int, peak: int, right: int) -> float:
    """How far a peak passes the two tests: under 1 if it fails either."""
    left_level = table[DENSITY, left] if left > 0 else 0.0
    level = max(left_level, table[DENSITY, right] if right < table.shape[1] - 1 else 0.0)
    while left < peak and table[DENSITY, left] < level:
        left += 1
    while right > peak and table[DENSITY, right] < level:
        right -= 1
    mass = table[BELOW, right] - table[BELOW, left]
    excess = mass - level * (table[NODE, right] - table[NODE, left])
    if excess <= 0:
        return 0.0
    return float(min(excess * math.sqrt(size / mass) / SIGNIFICANCE, excess / SMALLEST_EXCESS))


@compiled
def _significant_peaks(table: Floats, size: float, peaks: Indices, valleys: Indices) -> int:
    """Lists all peaks, then joins the weakest to its neighbour until all are significant."""
    last, count, rising = table.shape[1] - 1, 0, True
    valleys[0] = 0
    for i in range(last + 1):
        falls = i == last or table[DENSITY, i + 1] < table[DENSITY, i]
        if rising and falls:
            peaks[count] = i
            count += 1
            rising = False
        elif not rising and not falls and table[DENSITY, i + 1] > table[DENSITY, i]:
            valleys[count] = i
            rising = True
    valleys[count] = last
    while count > 1:
        weakest, least = -1, 1.0
        for k in range(count):
            strength = _significance(table, size, valleys[k], peaks[k], valleys[k + 1])
            if strength < least:
                weakest, least = k, strength
        if weakest < 0:
            break
        rightward = table[DENSITY, valleys[weakest + 1]] > table[DENSITY, valleys[weakest]]
        gone = weakest + 1 if weakest == 0 or (rightward and weakest < count - 1) else weakest
        if table[DENSITY, peaks[gone]] > table[DENSITY, peaks[gone - 1]]:
            peaks[gone - 1] = peaks[gone]
        for k in range(gone, count):
            peaks[k], valleys[k] = peaks[k + 1], valleys[k + 1]
        count -= 1
    return count


@compiled
def _place_modes(table: Floats, boxes: Floats, peaks: Indices, modes: Floats) -> None:
    """Moves each mode from its node to the centre of its box, or to the top of a parabola."""
    for k in range(len(modes)):
        i = peaks[k]
        modes[k] = node = table[NODE, i]
        if 0 < i < table.shape[1] - 1:
            left, right = node - table[NODE, i - 1], table[NODE, i + 1] - node
            rise = (1 - table[DENSITY, i - 1] / table[DENSITY, i]) * right
            fall = (1 - table[DENSITY, i + 1] / table[DENSITY, i]) * left
            if rise + fall > 0:
                modes[k] += (left + right) * rise / (rise + fall) / 2 - left / 2
        tallest = 0.0  # A node may be on the edge between two boxes.
        for j in range(boxes.shape[1]):
            weight, centre, reach = boxes[WEIGHT, j], boxes[CENTRE, j], boxes[HALF_WIDTH, j]
            if centre - reach <= node <= centre + reach and weight / reach > tallest:
                modes[k], tallest = centre, weight / reach
