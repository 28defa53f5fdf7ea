"""One bandwidth per soft region, chosen by leave-one-out likelihood.

A bandwidth is a fraction of the region's radius. Kernels shrink towards the region's centre so
that its variance stays right: at a fraction of 1 the region is its own Gaussian, and at a small
one it is an ordinary kernel estimate of its share of the data.
"""

import math
from typing import NamedTuple

import numpy as np

from densiflow.estimators.gleam.fit.mixture import add_kernels, remove_own_kernels
from densiflow.estimators.gleam.numerics import Floats, compiled
from densiflow.estimators.gleam.rows import (
    BANDWIDTH,
    CENTRE,
    LOG_RADIUS,
    LOG_WEIGHT,
    MEAN,
    VARIANCE,
    WEIGHT,
)

FRACTIONS = (0.7, 0.5, 0.35, 0.25, 0.17, 0.12, 0.08)
# Kernels must beat the plain Gaussian by this many nats; the search stops this far below its best.
MARGIN, LARGEST_DROP = 0.5, 1.5
# This share of the mixture stays in the likelihood, so that lone values do not decide it.
CUSHION = 0.001
# No region takes more than this many even shares of the kernels that are left.
MOST_SHARES = 3.0
# A region ignores clusters of which it has less than this share.
NEGLIGIBLE_SHARE = 1e-4
_LOGARITHMS = np.array([[True], [False], [True]])


class _Layer(NamedTuple):
    kernels: Floats
    density: Floats


def gaussian_kernels(regions: Floats) -> Floats:
    """Rows of weight, centre and bandwidth: each region of a mixture as a single kernel."""
    kernels: Floats = np.exp(regions, where=_LOGARITHMS, out=regions.copy())
    return kernels


def smooth_regions(
    clusters: Floats, regions: Floats, shares: Floats, most: int
) -> tuple[Floats, Floats]:
    """At most `most` kernels, with weights that sum to 1, and each region's fraction."""
    count = regions.shape[1]
    fractions = np.ones(count)
    layers = [_layer(clusters, shares[j], regions[:, j], 1.0) for j in range(count)]
    total = np.sum([density for _, density in layers], axis=0)
    cushion = CUSHION * total + 1e-200
    # Kernels narrower than the clusters would show the summary's grain.
    grain = np.sqrt(3 * (shares @ clusters[VARIANCE]) / shares.sum(axis=1))
    for done, j in enumerate(np.argsort(-regions[LOG_WEIGHT])):
        others = np.maximum(total - layers[j].density, 0.0) + cushion
        left = most - sum(kernels.shape[1] for kernels, _ in layers)
        room = left * min(MOST_SHARES / (count - done), 1.0)
        best = _likelihood(clusters, others + layers[j].density) + MARGIN
        for fraction in FRACTIONS:
            if fraction * math.exp(regions[LOG_RADIUS, j]) < grain[j]:
                break
            kernels, density = _layer(clusters, shares[j], regions[:, j], fraction)
            likelihood = _likelihood(clusters, others + density)
            if likelihood < best - LARGEST_DROP or kernels.shape[1] > room:
                break
            if likelihood > best:
                best, fractions[j], layers[j] = likelihood, fraction, _Layer(kernels, density)
        total = others - cushion + layers[j].density
    kernels = np.concatenate([kernels for kernels, _ in layers], axis=1)
    kernels[WEIGHT] /= kernels[WEIGHT].sum()
    return kernels, fractions


def _likelihood(clusters: Floats, density: Floats) -> float:
    return float((np.log(np.maximum(density, 1e-200)) @ clusters[WEIGHT]).sum()) / 2


def _layer(clusters: Floats, share: Floats, region: Floats, fraction: float) -> _Layer:
    """A region's kernels at one bandwidth, and their leave-one-out density at the clusters.

    Each cluster is judged at its mean ± its spread: at the mean alone, narrow kernels would win.
    """
    centre, bandwidth = region[CENTRE], fraction * math.exp(region[LOG_RADIUS])
    shrink = math.sqrt(1 - fraction * fraction)
    pooled, density = np.empty_like(clusters), np.zeros((2, clusters.shape[1]))
    kernels = pooled[:, : _pool(clusters, share, centre, shrink, bandwidth, pooled)].copy()
    add_kernels(clusters, kernels, density)
    remove_own_kernels(clusters, share, centre, shrink, bandwidth, density)
    return _Layer(kernels, np.maximum(density, 0.0))


@compiled
def _pool(
    clusters: Floats, share: Floats, centre: float, shrink: float, bandwidth: float, kernels: Floats
) -> int:
    """Makes one kernel of all clusters within a bandwidth. Returns the number of kernels."""
    count, start = 0, 0.0
    for i in range(clusters.shape[1]):
        if share[i] < NEGLIGIBLE_SHARE * clusters[WEIGHT, i]:
            continue
        place = shrink * (clusters[MEAN, i] - centre)
        if count == 0 or place - start > bandwidth:
            kernels[WEIGHT, count] = kernels[CENTRE, count] = kernels[BANDWIDTH, count] = 0.0
            count, start = count + 1, place
        kernels[WEIGHT, count - 1] += share[i]
        kernels[CENTRE, count - 1] += share[i] * place
        kernels[BANDWIDTH, count - 1] += share[i] * (
            place * place + shrink * shrink * clusters[VARIANCE, i]
        )
    for k in range(count):
        place = kernels[CENTRE, k] / kernels[WEIGHT, k]
        spread = max(kernels[BANDWIDTH, k] / kernels[WEIGHT, k] - place * place, 0.0)
        kernels[CENTRE, k], kernels[BANDWIDTH, k] = (
            centre + place,
            math.sqrt(bandwidth * bandwidth + spread),
        )
    return count
