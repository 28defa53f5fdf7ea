"""The default fit in one dimension: from a summary to a model."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from densiflow.estimators.gleam.density.model import NO_PARTS, Model, floor_under
from densiflow.estimators.gleam.fit import atoms
from densiflow.estimators.gleam.fit.bandwidths import gaussian_kernels, smooth_regions
from densiflow.estimators.gleam.fit.search import Search, region_penalty
from densiflow.estimators.gleam.numerics import Floats, constant_width, finest_width
from densiflow.estimators.gleam.rows import (
    CENTRE,
    HALF_WIDTH,
    MEAN,
    SSE,
    VARIANCE,
    WEIGHT,
)
from densiflow.estimators.gleam.summaries.clusters import Clusters, compress, quantiles, scaled
from densiflow.estimators.gleam.summaries.core import find_core
from densiflow.estimators.gleam.warps import ASINH, LINEAR, LOG, PROBIT, ROOT, Warp

# Warps race on this many clusters: all with a few regions, then the best and no warp with more.
COARSE_CLUSTERS, SCREENING_REGIONS, COARSE_REGIONS = 128, 3, 12
# The gain in nats at which EM stops.
ROUGH_TOLERANCE, FINE_TOLERANCE = 0.5, 0.2
# A warp must gain this share of what a region must.
WARP_PENALTY = 2 / 3
QUICK_REGIONS = 4
# Kernels and boxes. With the summary and the pending values, a stream's state stays under 48 KB.
MOST_PARTS = 512
# With fewer clusters than this there is no shape for a warp to find.
FEWEST_TO_WARP = 12


class Smooth(NamedTuple):
    """The part of a model that local regions describe, with weights that sum to 1."""

    warp: Warp
    kernels: Floats
    regions: Floats


def fit_clusters(
    summary: Clusters, inflation: float, bounds: tuple[float, float], quick: bool
) -> Model:
    """Fits the summary, with its weights times `inflation`.

    A quick fit tries few warps and no kernels: a young stream has too few values to need more.
    """
    table = summary.table if inflation == 1 else scaled(summary.table, inflation)
    size = float(table[WEIGHT].sum())
    low, high = float(table[MEAN, 0]), float(table[MEAN, -1])
    resolution = summary.resolution
    if resolution == math.inf:
        resolution = (high - low) or constant_width(low)
    floor = floor_under(table, size)

    boxes, clusters = _separate(table, resolution, size, bounds)
    smooth = Smooth(Warp(LINEAR, 0.0, 1.0), NO_PARTS, np.empty((4, 0)))
    if weight := float(clusters[WEIGHT].sum()):
        smooth = _fit_smooth(clusters, weight, MOST_PARTS - boxes.shape[1], quick)
        smooth.kernels[WEIGHT] *= weight / (size + 1)
        smooth.regions[WEIGHT] *= weight / size
    boxes = boxes / [[size + 1], [1], [1]] if boxes.size else boxes
    return Model(size, (low, high), bounds, floor, *smooth, boxes)


def _separate(
    table: Floats, resolution: float, size: float, bounds: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Boxes for atoms and far outliers, and the remaining rows of weight, mean and variance."""
    boxes = []
    taken, width = atoms.take_atoms(table, resolution, size)
    if taken.any():
        weight, value = taken[taken > 0], table[MEAN, taken > 0]
        boxes.append([weight, value, np.full(len(value), width / 2)])
        table = np.array([table[WEIGHT] - taken, table[MEAN], table[SSE]])
        table = table.compress(table[WEIGHT] > 0, axis=1)
    clusters = atoms.with_variances(table, resolution)
    start, stop = find_core(table, size) if table.size else (0, 0)
    if stop - start < table.shape[1]:
        for side in (table[:, :start].copy(), table[:, stop:].copy()):
            weight, mean, sse = compress(side, atoms.MOST_FAR_BOXES)
            gap = np.maximum(table[MEAN, start] - mean, mean - table[MEAN, stop - 1])
            boxes.append(
                [weight, mean, np.maximum(np.sqrt(3 * sse / weight), gap * atoms.FAR_BLUR)]
            )
        clusters = atoms.with_variances(table[:, start:stop].copy(), resolution)
    if not boxes:
        return NO_PARTS, clusters
    flat = np.concatenate(boxes, axis=1)
    flat[HALF_WIDTH] = np.maximum(
        flat[HALF_WIDTH], [finest_width(centre) for centre in flat[CENTRE]]
    )
    return flat, clusters


class _Candidate:
    """A warp, and the search for regions under it."""

    def __init__(
        self,
        warp: Warp,
        clusters: Floats,
        size: float,
        tolerance: float,
        start: Floats | None = None,
    ) -> None:
        self.warp = warp
        warped, jacobian, _ = warp.apply(clusters)
        self._offset = jacobian - _warp_penalty(warp, size)
        self.search = Search(warped, size, tolerance, start)

    def score(self) -> float:
        return self.search.best.score + self._offset


def _fit_smooth(clusters: Floats, size: float, most: int, quick: bool) -> Smooth:
    middle = float(
        clusters[MEAN, 0] + clusters[WEIGHT] @ (clusters[MEAN] - clusters[MEAN, 0]) / size
    )
    plain = Warp(
        LINEAR, middle, float(clusters[MEAN, -1] - clusters[MEAN, 0] + clusters[VARIANCE, 0] ** 0.5)
    )
    families = _warp_families(clusters, quick) if clusters.shape[1] >= FEWEST_TO_WARP else []
    fractions: Floats | float = 1.0
    if quick:
        warp = _most_gaussian([plain, *itertools.chain(*families)], clusters, size)
        best = _Candidate(warp, clusters, size, ROUGH_TOLERANCE)
        best.search.grow(QUICK_REGIONS)
        kernels = gaussians = gaussian_kernels(best.search.best.regions)
    else:
        best = _best_candidate(plain, families, clusters, size)
        search = best.search
        kernels, fractions = smooth_regions(
            search.clusters, search.best.regions, search.shares(), most
        )
        gaussians = gaussian_kernels(search.best.regions)
    return Smooth(best.warp, kernels, in_data_units(best.warp, gaussians, fractions))


def _best_candidate(
    plain: Warp, families: list[list[Warp]], clusters: Floats, size: float
) -> _Candidate:
    """Races the warps on a coarse summary, and finishes only the winner on the full one."""
    coarse = _coarsened(clusters)
    warps = [plain, *(_most_gaussian(family, coarse, size) for family in families)]
    unwarped, *warped = (_Candidate(warp, coarse, size, ROUGH_TOLERANCE) for warp in warps)
    for candidate in warped:
        candidate.search.grow(SCREENING_REGIONS)
    finalists = []
    for candidate in (unwarped, *sorted(warped, key=_Candidate.score)[-1:]):
        candidate.search.grow(COARSE_REGIONS)
        candidate.search.prune()
        start = candidate.search.best.regions
        finalists.append(_Candidate(candidate.warp, clusters, size, FINE_TOLERANCE, start))
    best = max(finalists, key=_Candidate.score)
    regions = best.search.best.regions.shape[1]
    best.search.grow()
    if best.search.best.regions.shape[1] > regions:
        best.search.prune()
    return best


def _warp_penalty(warp: Warp, size: float) -> float:
    return 0.0 if warp.family == LINEAR else WARP_PENALTY * region_penalty(size)


def _most_gaussian(warps: list[Warp], clusters: Floats, size: float) -> Warp:
    return max(warps, key=lambda warp: warp.apply(clusters).likelihood - _warp_penalty(warp, size))


def _coarsened(clusters: Floats) -> Floats:
    coarse = clusters.copy()
    coarse[VARIANCE] *= coarse[WEIGHT]
    coarse = compress(coarse, COARSE_CLUSTERS)
    coarse[VARIANCE] /= coarse[WEIGHT]
    return coarse


def _warp_families(clusters: Floats, quick: bool) -> list[list[Warp]]:
    """Candidate warps by family. An edge lies at least one typical gap beyond the last value."""
    first, median, third = quantiles(clusters, 0.25, 0.5, 0.75)
    low, high = float(clusters[MEAN, 0]), float(clusters[MEAN, -1])
    spread = (third - first) or (high - low)
    below, above = _edge_gap(clusters[:, :6]), _edge_gap(clusters[:, :-7:-1])
    edge, gap, sign = (low, below, 1) if median - low < high - median else (high, above, -1)
    offsets = [gap, *(o for o in spread * 2.0 ** np.arange(-10, 2, 2 if quick else 0.5) if o > gap)]
    logs = [Warp(LOG, float(edge - sign * offset), sign * spread) for offset in offsets]
    if quick:
        return [logs]
    return [
        logs,
        [Warp(ROOT, edge - sign * gap * times, sign * spread) for times in (1, 2, 4, 8)],
        [Warp(PROBIT, low - below, high + above - low + below)],
        [Warp(ASINH, median, spread * 2 ** (power / 2)) for power in range(-6, 4)],
    ]


def _edge_gap(outermost: Floats) -> float:
    weight, mean, variance = outermost.tolist()
    return float(max(abs(mean[-1] - mean[0]) / max(sum(weight[:-1]), 1), 2 * variance[0] ** 0.5))


def in_data_units(warp: Warp, gaussians: Floats, fractions: Floats | float) -> Floats:
    """Rows of weight, centre, radius and bandwidth."""
    weight, centre, radius = gaussians
    radius = (warp.backward(centre + radius) - warp.backward(centre - radius)) / 2
    return np.array([weight, warp.backward(centre), radius, radius * fractions])
