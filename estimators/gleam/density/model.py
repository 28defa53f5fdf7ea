"""A fitted density in one dimension, as the exact sum of its parts. This is what is stored."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from densiflow.estimators.gleam.fit.atoms import find_core
from densiflow.estimators.gleam.numerics import (
    SMALLEST_DENSITY,
    Floats,
    compiled,
    constant_width,
    finest_width,
)
from densiflow.estimators.gleam.summaries.clusters import quantiles
from densiflow.estimators.gleam.warps import SQRT_TWO_PI, Warp

# A Gaussian kernel is cut at this many of its own bandwidths: the s of the paper's equation 19.
TRUNCATION = 8.0
# Only the floor reaches further than this many of its scales beyond the data. That bounds the
# p-value of a wild value even when the fitted tail is heavy.
KERNEL_REACH = 6.0
# Where a table first looks at a kernel, in bandwidths from its centre.
_FIRST_LOOKS = np.array([-6.0, -4.0, -2.5, -1.5, -1.0, 0.0, 1.0, 1.5, 2.5, 4.0, 6.0])
NO_PARTS = np.empty((3, 0))


class Floor(NamedTuple):
    """A broad Cauchy density with the weight of one unseen value, so that nothing is impossible."""

    weight: float
    centre: float
    scale: float


def floor_under(table: Floats, size: float) -> Floor:
    """The floor for rows of weight and rising mean: at the median, half their core's range wide."""
    (median,) = quantiles(table, 0.5)
    start, stop = find_core(table, size)
    half_range = float(table[1, stop - 1] - table[1, start]) / 2 or constant_width(median)
    return Floor(1 / (size + 1), median, max(half_range, finest_width(median)))


class Model(msgspec.Struct, frozen=True, tag=True, array_like=True):
    # The number of equally weighted values that the fit is worth.
    size: float
    # The lowest and highest value seen, and the lowest and highest possible.
    extent: tuple[float, float]
    bounds: tuple[float, float]
    floor: Floor
    warp: Warp
    # Rows of weight, centre and bandwidth, in warped units.
    kernels: Floats
    # Rows of weight, centre, radius and bandwidth, in the data's units.
    regions: Floats
    # Rows of weight, centre and half-width: flat parts, for repeated values and far outliers.
    boxes: Floats = NO_PARTS
    epanechnikov: bool = False

    @property
    def nbytes(self) -> int:
        return self.kernels.nbytes + self.regions.nbytes + self.boxes.nbytes

    def exact(self, x: Floats, truncation: float = TRUNCATION) -> Floats:
        """The density at rising `x` within the bounds, before it is scaled to a mass of 1."""
        density = self._kernel_density(x, truncation)
        for bound in self.bounds:
            if math.isfinite(bound):  # Mass that would cross a bound is reflected.
                density += self._kernel_density(2 * bound - x[::-1], truncation)[::-1]
        _add_boxes_and_floor(x, self.boxes, *self.floor, density)
        return density

    def landmarks(self) -> Floats:
        """Rising points that span all but the floor's tails, and leave no part between them."""
        _, centre, scale = self.floor
        reach = max(centre - self.extent[0], self.extent[1] - centre) + KERNEL_REACH * scale
        low, high = max(centre - reach, self.bounds[0]), min(centre + reach, self.bounds[1])
        ladder = scale * 2.0 ** np.arange(math.log2(reach / scale))
        looks = np.empty((self.kernels.shape[1], len(_FIRST_LOOKS)))
        _look_at_kernels(self.kernels, _FIRST_LOOKS, looks)
        parts = [
            np.array([low, high]),
            centre - ladder,
            centre + ladder,
            self.warp.backward(looks.ravel()),
        ]
        if self.epanechnikov:  # These kernels end in a kink.
            parts += [
                self.warp.backward(self.kernels[1] + side * self.kernels[2]) for side in (-1, 1)
            ]
        if self.boxes.size:
            starts, stops = self.boxes[1] - self.boxes[2], self.boxes[1] + self.boxes[2]
            parts += [np.nextafter(starts, -np.inf), starts, stops, np.nextafter(stops, np.inf)]
        points: Floats = np.concatenate(parts)
        points.sort()
        return points[: _keep_distinct(points, low, high)]

    def draw(self, n: int, random: np.random.Generator) -> Floats:
        """Draws from the kernels and boxes: the floor is a guard, and not part of the data."""
        parts = np.concatenate([self.kernels, self.boxes], axis=1)
        chosen = random.choice(parts.shape[1], n, p=parts[0] / parts[0].sum())
        _, centre, width = parts[:, chosen]
        smooth = self.warp.backward(centre + width * kernel_offsets(random, n, self.epanechnikov))
        flat = centre + width * random.uniform(-1, 1, n)
        x, (low, high) = np.where(chosen < self.kernels.shape[1], smooth, flat), self.bounds
        reflected = x + 2 * np.maximum(low - x, 0) - 2 * np.maximum(x - high, 0)
        return np.asarray(np.clip(reflected, low, high))

    def _kernel_density(self, x: Floats, truncation: float) -> Floats:
        y, density = self.warp.forward(x)
        total = np.zeros(len(x))
        _sum_kernels(self.kernels, self.epanechnikov, truncation, y, total)
        density *= total
        return density


def kernel_offsets(
    random: np.random.Generator, shape: int | tuple[int, int], epanechnikov: bool
) -> Floats:
    """Draws from a kernel with a bandwidth of 1."""
    if epanechnikov:
        return np.asarray(2 * np.sin(np.arcsin(random.uniform(-1, 1, shape)) / 3))
    return random.standard_normal(shape)


def truncation_error(model: Model, truncation: float = TRUNCATION) -> float:
    """The most that cutting Gaussian kernels lowers the warped density (after equation 19)."""
    weight, _, bandwidth = model.kernels
    return float(np.sum(weight / bandwidth)) * math.exp(-(truncation**2) / 2) / SQRT_TWO_PI


@compiled
def _sum_kernels(
    kernels: Floats, epanechnikov: bool, truncation: float, y: Floats, total: Floats
) -> None:
    """Adds each kernel to the rising points within its reach, found by walking from the last."""
    start = 0
    for k in range(kernels.shape[1]):
        weight, centre, bandwidth = kernels[0, k], kernels[1, k], kernels[2, k]
        reach = bandwidth if epanechnikov else truncation * bandwidth
        while start > 0 and y[start - 1] >= centre - reach:
            start -= 1
        while start < len(y) and y[start] < centre - reach:
            start += 1
        height, precision = weight / bandwidth, 1 / bandwidth
        for i in range(start, len(y)):
            if y[i] > centre + reach:
                break
            z = (y[i] - centre) * precision
            if epanechnikov:
                total[i] += height * 0.75 * max(1 - z * z, 0.0)
            else:
                total[i] += height * (1 / SQRT_TWO_PI) * math.exp(-z * z / 2)


@compiled
def _add_boxes_and_floor(
    x: Floats, boxes: Floats, weight: float, centre: float, scale: float, density: Floats
) -> None:
    for k in range(boxes.shape[1]):
        start, stop = boxes[1, k] - boxes[2, k], boxes[1, k] + boxes[2, k]
        height = boxes[0, k] / (stop - start)
        for i in range(len(x)):
            density[i] += height if start <= x[i] <= stop else 0.0
    for i in range(len(x)):
        z = (x[i] - centre) / scale
        density[i] = max(density[i] + weight / (math.pi * scale * (1 + z * z)), SMALLEST_DENSITY)


@compiled
def _look_at_kernels(kernels: Floats, offsets: Floats, looks: Floats) -> None:
    """Points around each kernel, on a grid as fine as it is, so that neighbours share them."""
    for k in range(kernels.shape[1]):
        centre, bandwidth = kernels[1, k], kernels[2, k]
        step = 2.0 ** np.floor(math.log(bandwidth) / math.log(2.0) - 0.3)
        for i in range(len(offsets)):
            looks[k, i] = np.rint((centre + offsets[i] * bandwidth) / step) * step


@compiled
def _keep_distinct(points: Floats, low: float, high: float) -> int:
    size = 0
    for i in range(len(points)):
        if low <= points[i] <= high and (size == 0 or points[i] > points[size - 1]):
            points[size] = points[i]
            size += 1
    return size
