"""A fitted density in several dimensions, as the exact sum of its parts. This is what is stored."""

import math
from typing import Annotated

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.model import TRUNCATION, Floor, Model
from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY, Floats, Indices, compiled
from densiflow.estimators.gleam.rows import (
    CENTRE,
)
from densiflow.estimators.gleam.summaries.projection import project
from densiflow.estimators.gleam.warps import LOG, Warp
from densiflow.estimators.stored import Shape, require

# Standard coordinates are cut off here, so that their squares stay finite.
FARTHEST = 1e100


class Projection(msgspec.Struct, frozen=True):
    """From the input to its principal components."""

    mean: Annotated[Floats, Shape("dimensions")]
    axes: Annotated[Floats, Shape("components", "dimensions")]


class JointModel(msgspec.Struct, frozen=True, tag="joint"):
    """Kernels in warped coordinates, over a floor: Student's t with 2 degrees of freedom."""

    size: float
    # Rows of the lowest and highest value seen, per dimension.
    extent: Annotated[Floats, Shape(2, "dimensions")]
    bounds: tuple[float, float]
    # The floor's centre and scales. Standard coordinates are (x - origin) / units.
    origin: Annotated[Floats, Shape("dimensions")]
    units: Annotated[Floats, Shape("dimensions")]
    warps: list[Warp]
    # The floor has what these lack of 1.
    weights: Annotated[Floats, Shape("kernels")]
    centres: Annotated[Floats, Shape("kernels", "dimensions")]
    # Per kernel, its covariance's Cholesky factor, or one row of bandwidths (product kernels).
    shapes: Annotated[Floats, Shape("kernels", "rows", "dimensions")]
    # Per dimension, rows of weight, centre, radius and bandwidth, in the data's units.
    regions: list[Floats]
    epanechnikov: bool = False
    projection: Projection | None = None

    def check_stored(self) -> None:
        count = len(self.units)
        require(len(self.warps) == len(self.regions) == count > 0, "a dimension is missing")
        require(self.shapes.shape[1] in (1, count), "the kernels have another shape")
        require(not self.projection or len(self.projection.axes) == count, "the axes do not fit")
        require(len(self.weights) and (self.weights > 0).all(), "a kernel has no weight")
        for j in range(count):
            self.marginal(j).check_stored()

    @property
    def dimensions(self) -> int:
        """Of the input."""
        return len(self.projection.mean if self.projection else self.units)

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + self.centres.nbytes + self.shapes.nbytes

    @property
    def floor_weight(self) -> float:
        return max(1 - float(self.weights.sum()), 1 / (self.size + 1))

    @property
    def is_product(self) -> bool:
        return bool(self.shapes.shape[1] == 1)

    @property
    def bandwidths(self) -> Floats:
        """Each kernel's width along each dimension."""
        widths: Floats = np.sqrt((self.shapes**2).sum(axis=1 if self.is_product else 2))
        return widths

    def projected(self, x: Floats) -> Floats:
        """Input as the model's own dimensions, which all its other methods take and give."""
        return (
            x if self.projection is None else project(x, self.projection.mean, self.projection.axes)
        )

    def restored(self, x: Floats) -> Floats:
        return x if self.projection is None else x @ self.projection.axes + self.projection.mean

    def standardized(self, x: Floats) -> Floats:
        return np.clip((x - self.origin) / self.units, -FARTHEST, FARTHEST)

    def log_density(self, x: Floats) -> Floats:
        """Each row's result does not depend on the others."""
        dimensions = len(self.units)
        y, log_slope, squared = np.empty(x.shape), np.zeros(len(x)), np.zeros(len(x))
        for j, (warp, z) in enumerate(zip(self.warps, self.standardized(x).T, strict=True)):
            y[:, j], slope = warp.forward(x[:, j].copy())
            log_slope += np.log(np.maximum(slope, SMALLEST_DENSITY))
            squared += z * z
        scales = self.shapes[:, 0] if self.is_product else np.einsum("kii->ki", self.shapes)
        peak = math.log(0.75) if self.epanechnikov else -math.log(2 * math.pi) / 2
        heights = np.log(self.weights) - np.log(scales).sum(axis=1) + dimensions * peak
        levels: Floats = self._floor_peak - (1 + dimensions / 2) * np.log1p(squared / 2) - log_slope
        _add_kernels(y, heights, self.centres, self.shapes, self.epanechnikov, levels)
        return levels + log_slope

    def floor_below(self, levels: Floats) -> Floats:
        """The floor's mass where its own log-density is at most each level."""
        dimensions = len(self.units)
        falloff = np.exp(np.minimum(levels - self._floor_peak, 0.0) / (1 + dimensions / 2))
        with np.errstate(divide="ignore"):
            mass: Floats = -np.expm1(np.log1p(-falloff) * dimensions / 2)
        return self.floor_weight * mass

    def displaced(self, kernels: Indices, offsets: Floats) -> Floats:
        """Points at `offsets` from these kernels' centres, in each kernel's own units."""
        shapes = self.shapes[kernels]
        moves = shapes[:, 0] * offsets if self.is_product else (shapes @ offsets[..., None])[..., 0]
        y = (self.centres[kernels] + moves).T.copy()
        return np.column_stack(
            [warp.backward(row) for warp, row in zip(self.warps, y, strict=True)]
        )

    def summits(self) -> Floats:
        """Where each kernel is densest. A logarithm moves that towards the edge."""
        edges = [-math.copysign(warp.family == LOG, warp.scale) for warp in self.warps]
        offsets = self.shapes[:, 0] * edges if self.is_product else edges @ self.shapes
        return self.displaced(np.arange(len(self.weights)), offsets)

    def marginal(self, j: int) -> Model:
        lowest, highest = self.extent[:, j].tolist()
        origin, unit = float(self.origin[j]), float(self.units[j])
        kernels = np.array([self.weights, self.centres[:, j], self.bandwidths[:, j]])
        return Model(
            self.size,
            (lowest, highest),
            self.bounds,
            Floor(self.floor_weight, origin, unit),
            self.warps[j],
            kernels.take(kernels[CENTRE].argsort(), axis=1),
            self.regions[j],
            epanechnikov=self.epanechnikov,
        )

    @property
    def _floor_peak(self) -> float:
        half = len(self.units) / 2
        peak = math.log(self.floor_weight) + math.lgamma(1 + half) - half * math.log(2 * math.pi)
        return peak - float(np.log(self.units).sum())


@compiled
def _add_kernels(
    y: Floats, heights: Floats, centres: Floats, shapes: Floats, epanechnikov: bool, levels: Floats
) -> None:
    """Adds the kernels to the densities whose logarithms are `levels`."""
    dimensions, product = y.shape[1], shapes.shape[1] == 1
    whitened = np.empty(dimensions)
    for i in range(len(y)):
        top, total = levels[i], 1.0
        for k in range(len(heights)):
            level, factor = heights[k], 1.0
            for a in range(dimensions):
                offset = y[i, a] - centres[k, a]
                for b in range(0 if product else a):
                    offset -= shapes[k, a, b] * whitened[b]
                whitened[a] = offset = offset / shapes[k, 0 if product else a, a]
                if abs(offset) >= (1.0 if epanechnikov else TRUNCATION):
                    factor = 0.0
                    break
                if epanechnikov:
                    factor *= 1 - offset * offset
                else:
                    level -= offset * offset / 2
            if factor > 0 and level > top:
                top, total = level, total * math.exp(top - level) + factor
            elif factor > 0:
                total += factor * math.exp(level - top)
        levels[i] = top + math.log(total)
