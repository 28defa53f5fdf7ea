"""GLEAM as published: a base estimator's kernels, each with the bandwidth of its local region."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from densiflow.estimators.gleam.density.frame import linear_warps, standard_frame
from densiflow.estimators.gleam.density.joint_model import FARTHEST, JointModel
from densiflow.estimators.gleam.numerics import Floats, constant_width, finest_width
from densiflow.estimators.gleam.paper.bases import Base, ClusterKernels, Sample
from densiflow.estimators.gleam.paper.regions import region_of, regularize, seed, split_widest
from densiflow.estimators.gleam.rows import (
    CENTRE,
    REGION_BANDWIDTH,
    SSE,
    WEIGHT,
)
from densiflow.estimators.gleam.settings import MAX_REGIONS, GleamSettings
from densiflow.estimators.gleam.summaries.cells import Cells
from densiflow.estimators.gleam.summaries.clusters import check_table, compress, interleaved, scaled
from densiflow.estimators.stored import require

# Scott's rule (equation 2), for a Gaussian kernel and for an Epanechnikov kernel on [-1, 1].
GAUSSIAN_FACTOR, EPANECHNIKOV_FACTOR = 1.06, math.sqrt(5)


class Seeded(msgspec.Struct, frozen=True, tag="seeded"):
    """A base estimator, and beside it the seeded regions of each dimension."""

    base: Sample | ClusterKernels | Cells
    seeds: list[Floats]
    max_regions: int

    def check_stored(self) -> None:
        require(len(self.seeds) == self.base.dimensions, "a dimension has no regions")
        require(0 < self.max_regions <= MAX_REGIONS, "max_regions is out of range")
        for regions in self.seeds:
            rows, count = regions.shape
            require(rows == 3 and count <= self.max_regions, "the regions have another shape")
            check_table(regions)

    @classmethod
    def empty(cls, settings: GleamSettings, dimensions: int, projected: bool) -> "Seeded":
        base: Sample | ClusterKernels | Cells
        if settings.base != "cluster":
            base = Sample(np.empty((0, dimensions)), np.empty(0))
        elif dimensions == 1 and not projected:
            base = ClusterKernels()
        else:
            base = Cells.of(np.empty((0, dimensions)))
        return cls(base, [np.empty((3, 0))] * dimensions, settings.max_regions)

    @property
    def dimensions(self) -> int:
        return len(self.seeds)

    @property
    def weight(self) -> float:
        return self.base.weight if all(regions.size for regions in self.seeds) else 0.0

    @property
    def nbytes(self) -> int:
        return self.base.nbytes + sum(regions.nbytes for regions in self.seeds)

    def absorbed(self, values: Floats, seen: int) -> "Seeded":
        rows = values.reshape(len(values), -1)
        seeds = self._seeded(self.seeds, np.ones(len(rows)), rows)
        return Seeded(self.base.absorbed(rows, seen), seeds, self.max_regions)

    def faded(self, factor: float) -> "Seeded":
        seeds = [scaled(regions, factor) for regions in self.seeds]
        return Seeded(self.base.faded(factor), seeds, self.max_regions)

    def thinned(self) -> "Seeded":
        return Seeded(self.base.thinned(), self.seeds, self.max_regions)

    def joined(self, others: Sequence["Seeded"]) -> "Seeded":
        bases: list[Any] = [other.base for other in others]
        by_dimension = zip(self.seeds, *(other.seeds for other in others), strict=True)
        seeds = [compress(interleaved(each), self.max_regions, ward=True) for each in by_dimension]
        return Seeded(self.base.joined(bases), seeds, self.max_regions)

    def mapped(self, matrix: Floats, shift: Floats) -> "Seeded":
        """Regions cannot turn with the axes, so they are seeded again from the kernels."""
        assert not isinstance(self.base, ClusterKernels)
        if not self.weight:
            return self
        base = self.base.mapped(matrix, shift)
        seeds = self._seeded([np.empty((3, 0))] * len(shift), *base.kernels())
        return Seeded(base, seeds, self.max_regions)

    def _seeded(self, seeds: list[Floats], weights: Floats, rows: Floats) -> list[Floats]:
        return [seed(each, rows[:, j], weights, self.max_regions) for j, each in enumerate(seeds)]


def fit_seeded(
    summary: Seeded, inflation: float, settings: GleamSettings, bounds: tuple[float, float]
) -> JointModel:
    """The product-kernel estimate of equation 21, which in one dimension is equation 4."""
    base: Base = summary.base
    weights, centres = base.kernels()
    size = float(weights.sum()) * inflation
    # Scott's n: in one dimension clusters lie so close that they stand for all their values.
    worth = size if isinstance(base, ClusterKernels) else len(weights)
    epanechnikov = settings.base != "gaussian"
    factor = EPANECHNIKOV_FACTOR if epanechnikov else GAUSSIAN_FACTOR
    regions, bandwidths = [], np.empty(centres.shape)
    for j, seeds in enumerate(summary.seeds):
        if settings.split_regions:
            seeds = split_widest(seeds, weights, centres[:, j])
        local = regularize(seeds)
        regions.append(scott_regions(local, factor, worth, centres.shape[1]))
        bandwidths[:, j] = regions[j][REGION_BANDWIDTH, region_of(local, centres[:, j])]
    origin, units, _ = standard_frame(weights * inflation, centres, size)
    return JointModel(
        size,
        np.array([centres.min(axis=0), centres.max(axis=0)]),
        bounds,
        origin,
        units,
        linear_warps(origin, units),
        weights * inflation / (size + 1),
        np.clip((centres - origin) / units, -FARTHEST, FARTHEST),
        np.clip(bandwidths / units, 1 / FARTHEST, FARTHEST)[:, None, :],
        regions,
        epanechnikov,
    )


def scott_regions(regions: Floats, factor: float, worth: float, dimensions: int) -> Floats:
    """Rows of weight, centre, radius and Scott's bandwidth for `worth` values in all.

    A region of equal values has no radius, and borrows that of all the data.
    """
    share, centre = regions[WEIGHT] / regions[WEIGHT].sum(), regions[CENTRE]
    radius = np.sqrt(regions[SSE] / regions[WEIGHT])
    offset = centre - centre[0]
    overall = math.sqrt(share @ (radius**2 + (offset - share @ offset) ** 2))
    spread = np.where(radius > 0, radius, overall or constant_width(centre[0]))
    bandwidth = factor * spread * np.maximum(share * worth, 1.0) ** (-1 / (dimensions + 4))
    return np.array([share, centre, radius, np.maximum(bandwidth, list(map(finest_width, centre)))])
