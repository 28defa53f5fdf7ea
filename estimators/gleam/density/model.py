"""A fitted density in one dimension, as the exact sum of its parts. This is what is stored."""

import math
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import (
    SMALLEST_DENSITY,
    SMALLEST_WIDTH,
    Floats,
    compiled,
    constant_width,
    finest_width,
)
from densiflow.estimators.gleam.rows import (
    BANDWIDTH,
    CENTRE,
    HALF_WIDTH,
    MEAN,
    WEIGHT,
)
from densiflow.estimators.gleam.summaries.clusters import quantiles
from densiflow.estimators.gleam.summaries.core import find_core
from densiflow.estimators.gleam.summaries.summary import (
    LARGEST_MEAN,
)
from densiflow.estimators.gleam.warps import SQRT_TWO_PI, Warp
from densiflow.estimators.stored import Shape, require

# A Gaussian kernel is cut at this many of its own bandwidths: the s of the paper's equation 19.
TRUNCATION = 8.0
# Only the floor reaches further than this many of its scales beyond the data. That bounds the
# p-value of a wild value even when the fitted tail is heavy.
TABULATED_SCALES = 6.0
# Where a table first looks at a kernel, in bandwidths from its centre.
_FIRST_LOOKS = np.array([-6.0, -4.0, -2.5, -1.5, -1.0, 0.0, 1.0, 1.5, 2.5, 4.0, 6.0])
# After n equal values, any other has a p-value of this over n + 1. It is as high as still makes
# it an outlier at the default rate, from the fit on 90 values.
UNSEEN_SHARE = 0.09
NO_PARTS = np.empty((3, 0))


class Floor(msgspec.Struct, frozen=True):
    """A broad Cauchy density with the weight of one unseen value, so that nothing is impossible."""

    weight: float
    centre: float
    scale: float


def floor_under(table: Floats, size: float) -> Floor:
    """The floor for rows of weight and rising mean: at the median, half their core's range wide."""
    (median,) = quantiles(table, 0.5)
    start, stop = find_core(table, size)
    half_range = float(table[MEAN, stop - 1] - table[MEAN, start]) / 2 or constant_width(median)
    return Floor(1 / (size + 1), median, max(half_range, finest_width(median)))


class Model(msgspec.Struct, frozen=True, tag="univariate"):
    # The number of equally weighted values that the fit is worth.
    size: float
    # The lowest and highest value seen, and the lowest and highest possible.
    extent: tuple[float, float]
    bounds: tuple[float, float]
    floor: Floor
    warp: Warp
    # Rows of weight, centre and bandwidth, in warped units.
    kernels: Annotated[Floats, Shape(3, "kernels")]
    # Rows of weight, centre, radius and bandwidth, in the data's units.
    regions: Annotated[Floats, Shape(4, "regions")]
    # Rows of weight, centre and half-width: flat parts, for repeated values and far outliers.
    boxes: Annotated[Floats, Shape(3, "boxes")] = NO_PARTS
    epanechnikov: bool = False

    dimensions: ClassVar[int] = 1

    def check_stored(self) -> None:
        floor, (low, high) = self.floor, self.bounds
        require(0 < self.size < math.inf and 0 < floor.weight < 1, "a model has no weight")
        require(SMALLEST_WIDTH <= floor.scale < LARGEST_MEAN, "a model has no scale")
        require(
            all(abs(x) < LARGEST_MEAN for x in (*self.extent, floor.centre)), "a model is too wide"
        )
        require(
            max(low, floor.centre - floor.scale) < min(high, floor.centre + floor.scale),
            "a model lies outside its bounds",
        )
        require(self.regions.ndim == 2 and len(self.regions) == 4, "the regions have another shape")
        for parts in (self.kernels, self.boxes):
            require(np.isfinite(parts).all(), "a part of a model is not finite")
        require((self.kernels[BANDWIDTH] > 0).all(), "a kernel has no width")

    @property
    def nbytes(self) -> int:
        return self.kernels.nbytes + self.regions.nbytes + self.boxes.nbytes

    @property
    def least_p_value(self) -> float:
        """Equal values show no scale, so they cannot tell another value from a wild one.

        The paper's estimator, which has no boxes, is left as it was published.
        """
        scaleless = self.boxes.size and self.floor.scale <= constant_width(self.floor.centre)
        return UNSEEN_SHARE * self.floor.weight if scaleless else 0.0

    def exact(self, x: Floats, truncation: float = TRUNCATION) -> Floats:
        """The density at rising `x` within the bounds, before it is scaled to a mass of 1."""
        density = self._kernel_density(x, truncation)
        for bound in self.bounds:
            if math.isfinite(bound):  # Mass that would cross a bound is reflected.
                density += self._kernel_density(2 * bound - x[::-1], truncation)[::-1]
        floor = self.floor
        _add_boxes_and_floor(x, self.boxes, floor.weight, floor.centre, floor.scale, density)
        return density

    def landmarks(self) -> Floats:
        """Rising points that span all but the floor's tails, and leave no part between them."""
        centre, scale = self.floor.centre, self.floor.scale
        (least, greatest), (lowest, highest) = self.extent, self.bounds
        reach = max(centre - least, greatest - centre) + TABULATED_SCALES * scale
        low, high = max(centre - reach, lowest), min(centre + reach, highest)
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
                self.warp.backward(self.kernels[CENTRE] + side * self.kernels[BANDWIDTH])
                for side in (-1, 1)
            ]
        if self.boxes.size:
            starts, stops = (
                self.boxes[CENTRE] - self.boxes[HALF_WIDTH],
                self.boxes[CENTRE] + self.boxes[HALF_WIDTH],
            )
            parts += [np.nextafter(starts, -np.inf), starts, stops, np.nextafter(stops, np.inf)]
        points: Floats = np.concatenate(parts)
        points.sort()
        return points[: _keep_distinct(points, low, high)]

    def draw(self, n: int, random: np.random.Generator) -> Floats:
        """Draws from the kernels and boxes: the floor is a guard, and not part of the data."""
        parts = np.concatenate([self.kernels, self.boxes], axis=1)
        chosen = random.choice(parts.shape[1], n, p=parts[WEIGHT] / parts[WEIGHT].sum())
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
        weight, centre, bandwidth = kernels[WEIGHT, k], kernels[CENTRE, k], kernels[BANDWIDTH, k]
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
        start, stop = (
            boxes[CENTRE, k] - boxes[HALF_WIDTH, k],
            boxes[CENTRE, k] + boxes[HALF_WIDTH, k],
        )
        height = boxes[WEIGHT, k] / (stop - start)
        for i in range(len(x)):
            density[i] += height if start <= x[i] <= stop else 0.0
    for i in range(len(x)):
        z = (x[i] - centre) / scale
        density[i] = max(density[i] + weight / (math.pi * scale * (1 + z * z)), SMALLEST_DENSITY)


@compiled
def _look_at_kernels(kernels: Floats, offsets: Floats, looks: Floats) -> None:
    """Points around each kernel, on a grid as fine as it is, so that neighbours share them."""
    for k in range(kernels.shape[1]):
        centre, bandwidth = kernels[CENTRE, k], kernels[BANDWIDTH, k]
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
