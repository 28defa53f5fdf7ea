"""One bandwidth per soft region, chosen by leave-one-out likelihood.

A bandwidth is a fraction of the region's radius. Kernels shrink towards the region's centre so
that its variance stays right: at a fraction of 1 the region is its own Gaussian, and at a small
one it is an ordinary kernel estimate of its share of the data.
"""

import math

import numpy as np

from densiflow.estimators.gleam.fit.mixture import add_kernels, remove_own_kernels
from densiflow.estimators.gleam.numerics import Floats, compiled

FRACTIONS = (0.7, 0.5, 0.35, 0.25, 0.17, 0.12, 0.08)
# Kernels must beat the plain Gaussian by this many nats; the search stops this far below its best.
MARGIN, PATIENCE = 0.5, 1.5
# This share of the mixture stays in the likelihood, so that lone values do not decide it.
CUSHION = 0.001
# No region takes more than this many even shares of the kernels that are left.
GREED = 3.0
# A region ignores clusters of which it has less than this share.
NEGLIGIBLE_SHARE = 1e-4
_LOGARITHMS = np.array([[True], [False], [True]])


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
    grain = np.sqrt(3 * (shares @ clusters[2]) / shares.sum(axis=1))
    for done, j in enumerate(np.argsort(-regions[0])):
        others = np.maximum(total - layers[j][1], 0.0) + cushion
        left = most - sum(kernels.shape[1] for kernels, _ in layers)
        room = left * min(GREED / (count - done), 1.0)
        best = _likelihood(clusters, others + layers[j][1]) + MARGIN
        for fraction in FRACTIONS:
            if fraction * math.exp(regions[2, j]) < grain[j]:
                break
            kernels, density = _layer(clusters, shares[j], regions[:, j], fraction)
            likelihood = _likelihood(clusters, others + density)
            if likelihood < best - PATIENCE or kernels.shape[1] > room:
                break
            if likelihood > best:
                best, fractions[j], layers[j] = likelihood, fraction, (kernels, density)
        total = others - cushion + layers[j][1]
    kernels = np.concatenate([kernels for kernels, _ in layers], axis=1)
    kernels[0] /= kernels[0].sum()
    return kernels, fractions


def _likelihood(clusters: Floats, density: Floats) -> float:
    return float((np.log(np.maximum(density, 1e-200)) @ clusters[0]).sum()) / 2


def _layer(
    clusters: Floats, share: Floats, region: Floats, fraction: float
) -> tuple[Floats, Floats]:
    """A region's kernels at one bandwidth, and their leave-one-out density at the clusters.

    Each cluster is judged at its mean ± its spread: at the mean alone, narrow kernels would win.
    """
    centre, bandwidth = region[1], fraction * math.exp(region[2])
    shrink = math.sqrt(1 - fraction * fraction)
    pooled, density = np.empty_like(clusters), np.zeros((2, clusters.shape[1]))
    kernels = pooled[:, : _pool(clusters, share, centre, shrink, bandwidth, pooled)].copy()
    add_kernels(clusters, kernels, density)
    remove_own_kernels(clusters, share, centre, shrink, bandwidth, density)
    return kernels, np.maximum(density, 0.0)


@compiled
def _pool(
    clusters: Floats, share: Floats, centre: float, shrink: float, bandwidth: float, kernels: Floats
) -> int:
    """Makes one kernel of all clusters within a bandwidth. Returns the number of kernels."""
    count, start = 0, 0.0
    for i in range(clusters.shape[1]):
        if share[i] < NEGLIGIBLE_SHARE * clusters[0, i]:
            continue
        place = shrink * (clusters[1, i] - centre)
        if count == 0 or place - start > bandwidth:
            kernels[0, count] = kernels[1, count] = kernels[2, count] = 0.0
            count, start = count + 1, place
        kernels[0, count - 1] += share[i]
        kernels[1, count - 1] += share[i] * place
        kernels[2, count - 1] += share[i] * (place * place + shrink * shrink * clusters[2, i])
    for k in range(count):
        place = kernels[1, k] / kernels[0, k]
        spread = max(kernels[2, k] / kernels[0, k] - place * place, 0.0)
        kernels[1, k], kernels[2, k] = centre + place, math.sqrt(bandwidth * bandwidth + spread)
    return count
