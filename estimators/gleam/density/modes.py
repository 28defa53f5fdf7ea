"""The modes of a tabulated density: those of its peaks that sampling noise does not explain."""

import math

import numpy as np

from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.density.table import BELOW, DENSITY, NODE, cumulative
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
# A peak that fails those tests, yet is this many times as high as its valley, is a spike.
SPIKE_HEIGHT = 2.0
# Data are counts when repeated values hold this share of the mass, and three are a step apart.
COUNTS_SHARE = 0.9
# How many steps of counts are joined up, on each side of the commonest.
HISTOGRAM_STEPS = 100


def find_modes(table: Floats, tails: Floats, model: Model) -> Floats:
    """The modes in rising order. There is at least one."""
    if step := _counting_step(model.boxes):
        table = _as_histogram(table, tails, model.boxes, step)
    peaks, valleys = np.empty((2, table.shape[1] + 1), np.int64)
    # These kernels leave holes between them, so a deep valley says nothing.
    spike_height = math.inf if model.epanechnikov else SPIKE_HEIGHT
    modes = np.empty(_significant_peaks(table, model.size, spike_height, peaks, valleys))
    _place_modes(table, model.boxes, peaks, modes)
    return modes


def _counting_step(boxes: Floats) -> float:
    """The step between counts, or 0 for other data."""
    if boxes.shape[1] < 3 or boxes[WEIGHT].sum() < COUNTS_SHARE:
        return 0.0
    gaps = np.diff(np.sort(boxes[CENTRE]))
    single = (gaps <= 1.01 * gaps.min()) & (gaps > boxes[HALF_WIDTH].min())
    return float(gaps.min()) if (single[1:] & single[:-1]).any() else 0.0


def _as_histogram(table: Floats, tails: Floats, boxes: Floats, step: float) -> Floats:
    """The table with each count's mass spread over its step, so that no valley parts two."""
    commonest = boxes[CENTRE, boxes[WEIGHT].argmax()]
    counts = commonest + step * np.arange(-HISTOGRAM_STEPS, HISTOGRAM_STEPS + 1)
    edges = np.append(counts - step / 2, counts[-1] + step / 2)
    below = np.empty(len(edges))
    cumulative(table, tails, edges, below)
    histogram = np.zeros((len(table), len(counts)))
    histogram[NODE], histogram[DENSITY] = counts, np.diff(below) / step
    histogram[BELOW] = (below[:-1] + below[1:]) / 2
    before, after = table[NODE] < edges[0], table[NODE] > edges[-1]
    return np.ascontiguousarray(np.hstack([table[:, before], histogram, table[:, after]]))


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
def _significant_peaks(
    table: Floats, size: float, spike_height: float, peaks: Indices, valleys: Indices
) -> int:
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
        other = gone if gone > weakest else gone - 1
        # A spike on a few values may be taller than the real peak beside it.
        spike = table[DENSITY, peaks[weakest]] > spike_height * table[DENSITY, valleys[gone]]
        if (
            spike
            and _significance(table, size, valleys[other], peaks[other], valleys[other + 1]) >= 1
        ):
            peaks[gone - 1] = peaks[other]
        elif table[DENSITY, peaks[gone]] > table[DENSITY, peaks[gone - 1]]:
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
