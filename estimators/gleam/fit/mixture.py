"""Soft local regions: the compiled steps that fit a Gaussian mixture to clusters.

Clusters are rows of weight, mean and variance. A mixture is rows of log weight, centre and log
radius. Log-likelihoods leave out the constant of the Gaussian.
"""

import math

import numpy as np

from densiflow.estimators.gleam.numerics import Floats, compiled, vectorized
from densiflow.estimators.gleam.rows import (
    BANDWIDTH,
    CENTRE,
    LOG_RADIUS,
    LOG_WEIGHT,
    MEAN,
    VARIANCE,
    WEIGHT,
)
from densiflow.estimators.gleam.warps import SQRT_TWO_PI

MOST_REGIONS = 24
# A fit is given up when this many more cycles like its last would not catch its rival.
CATCH_UP_CYCLES = 20.0
# The mixtures of one cycle: where it starts, after one and two EM steps, and extrapolated.
START, FIRST, SECOND, AHEAD = range(4)
# The rows of the shares that follow the regions'.
SCRATCH, LOG_DENSITY = MOST_REGIONS, MOST_REGIONS + 1
# The rows of a density at the clusters: a spread below each mean, and a spread above.
LOWER, UPPER = range(2)


@vectorized
def _simd_exp(x: float) -> float:
    """exp(x) for x <= 0, to 1e-9 of exp(0), and never 0. Unlike libm's, it runs in SIMD lanes."""
    t = (x if x > -60.0 else -60.0) * (1 / 128)
    e = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    for _ in range(7):
        e *= e
    return e


@vectorized
def expect(clusters: Floats, regions: Floats, shares: Floats) -> float:
    """The E step. Leaves each cluster's log-density in `shares[LOG_DENSITY]`."""
    size, count = clusters.shape[1], regions.shape[1]
    top, total = shares[LOG_DENSITY], shares[SCRATCH]
    for i in range(size):
        top[i], total[i] = -1e300, 0.0
    for j in range(count):
        height, centre = regions[LOG_WEIGHT, j] - regions[LOG_RADIUS, j], regions[CENTRE, j]
        precision, share = math.exp(-2 * regions[LOG_RADIUS, j]) / 2, shares[j]
        for i in range(size):
            deviation = clusters[MEAN, i] - centre
            level = height - (deviation * deviation + clusters[VARIANCE, i]) * precision
            share[i] = level
            top[i] = level if level > top[i] else top[i]
    for j in range(count):
        share = shares[j]
        for i in range(size):
            share[i] = _simd_exp(share[i] - top[i])
            total[i] += share[i]
    likelihood = 0.0
    for i in range(size):
        top[i] += math.log(total[i])
        likelihood += clusters[WEIGHT, i] * top[i]
        total[i] = clusters[WEIGHT, i] / total[i]
    for j in range(count):
        share = shares[j]
        for i in range(size):
            share[i] *= total[i]
    return likelihood


@vectorized
def _step(clusters: Floats, regions: Floats, shares: Floats, out: Floats) -> float:
    """One EM step from `regions` into `out`. Returns the log-likelihood of `regions`."""
    likelihood = expect(clusters, regions, shares)
    total = 0.0
    for j in range(regions.shape[1]):
        centre, share = regions[CENTRE, j], shares[j]
        weight = shift = spread = within = 0.0
        for i in range(clusters.shape[1]):
            deviation = clusters[MEAN, i] - centre
            weight += share[i]
            shift += share[i] * deviation
            spread += share[i] * deviation * deviation
            within += share[i] * clusters[VARIANCE, i]
        variance = (max(spread - shift * shift / weight, 0.0) + within) / weight
        out[LOG_WEIGHT, j], out[CENTRE, j] = weight, centre + shift / weight
        out[LOG_RADIUS, j] = math.log(variance) / 2
        total += weight
    for j in range(regions.shape[1]):
        out[LOG_WEIGHT, j] = math.log(out[LOG_WEIGHT, j] / total)
    return likelihood


@compiled
def _extrapolate(steps: Floats, longest: float) -> float:
    """SQUAREM (Varadhan and Roland 2008): from three EM iterates to a fourth, far ahead."""
    speed = bend = total = 0.0
    for j in range(steps.shape[2]):
        for row in range(3):
            unit = math.exp(
                steps[START, LOG_WEIGHT, j]
                - (2 * steps[START, LOG_RADIUS, j] if row == CENTRE else 0.0)
            )
            first, second = (
                steps[FIRST, row, j] - steps[START, row, j],
                steps[SECOND, row, j] - steps[FIRST, row, j],
            )
            speed += unit * first * first
            bend += unit * (second - first) * (second - first)
    length = min(max(math.sqrt(speed / bend), 1.0), longest) if bend > 0 else 1.0
    for j in range(steps.shape[2]):
        for row in range(3):
            first, second = (
                steps[FIRST, row, j] - steps[START, row, j],
                steps[SECOND, row, j] - steps[FIRST, row, j],
            )
            steps[AHEAD, row, j] = steps[START, row, j] + length * (
                2 * first + length * (second - first)
            )
        total += math.exp(steps[AHEAD, LOG_WEIGHT, j])
    for j in range(steps.shape[2]):
        steps[AHEAD, LOG_WEIGHT, j] -= math.log(total)
    return length


@compiled
def converge(
    clusters: Floats, steps: Floats, shares: Floats, cycles: int, tolerance: float, rival: float
) -> float:
    """Improves `steps[START]`, and returns its log-likelihood before the last step."""
    if cycles == 0:
        _step(clusters, steps[START], shares, steps[FIRST])
        return _step(clusters, steps[FIRST], shares, steps[START])
    likelihood, longest = -math.inf, 4.0
    for _ in range(cycles):
        before = _step(clusters, steps[START], shares, steps[FIRST])
        plain = _step(clusters, steps[FIRST], shares, steps[SECOND])
        length = _extrapolate(steps, longest)
        likelihood = _step(clusters, steps[AHEAD], shares, steps[START])
        if not plain <= likelihood < math.inf:
            likelihood = _step(clusters, steps[SECOND], shares, steps[START])
            longest = max(longest / 4, 4.0)
        elif length == longest:
            longest *= 4
        if not likelihood - before > max(tolerance, (rival - likelihood) / CATCH_UP_CYCLES):
            break
    return likelihood


@vectorized
def _least_gaussian(clusters: Floats, regions: Floats, shares: Floats) -> int:
    """The region with the most significant skew and kurtosis."""
    worst, largest = 0, -1.0
    for j in range(regions.shape[1]):
        precision = math.exp(-regions[LOG_RADIUS, j])
        skew = kurtosis = weight = 0.0
        for i in range(clusters.shape[1]):
            z = (clusters[MEAN, i] - regions[CENTRE, j]) * precision
            rest = 1 - clusters[VARIANCE, i] * precision * precision
            skew += shares[j, i] * z * (z * z - 3 * rest)
            kurtosis += shares[j, i] * (z * z * (z * z - 6 * rest) + 3 * rest * rest)
            weight += shares[j, i] * shares[j, i] / clusters[WEIGHT, i]
        statistic = (skew * skew / 6 + kurtosis * kurtosis / 24) / weight
        if statistic > largest:
            worst, largest = j, statistic
    return worst


@compiled
def _largest_bump(clusters: Floats, shares: Floats) -> tuple[int, int, float]:
    """The run of clusters that most exceeds the mixture, and its excess as a share of all."""
    size, total = clusters.shape[1], 0.0
    observed, expected = shares[SCRATCH], shares[LOG_DENSITY]
    for i in range(size):
        observed[i] = total + clusters[WEIGHT, i] / 2
        total += clusters[WEIGHT, i]
    height = mass = 0.0
    for i in range(size):  # The trapezoid rule turns log-densities into cumulative weight.
        previous, height = height, math.exp(expected[i]) * total / SQRT_TWO_PI
        mass += (previous + height) / 2 * (clusters[MEAN, i] - clusters[MEAN, max(i - 1, 0)])
        expected[i] = mass
    best, found, length = 0.0, (0, size - 1, 0.1), 1
    while length < size:
        for i in range(0, size - length, max(length // 4, 1)):
            j = i + length
            seen, due = observed[j] - observed[i], max(expected[j] - expected[i], 1e-9)
            if seen > due and (seen - due) * (seen - due) > 2 * due * best:
                # The weight between two means is uncertain by a part of both clusters.
                doubt = 0.05 * (
                    clusters[WEIGHT, i] * clusters[WEIGHT, i]
                    + clusters[WEIGHT, j] * clusters[WEIGHT, j]
                )
                surprise = (seen * math.log(seen / due) - seen + due) * seen / (seen + doubt)
                if surprise > best:
                    best, found = surprise, (i, j, (seen - due) / total)
        length += max(length // 2, 1)
    return found


@compiled
def propose(
    clusters: Floats, regions: Floats, shares: Floats, split: Floats, added: Floats
) -> None:
    """Two mixtures of one more region: the least Gaussian one split, and one added on a bump."""
    count = regions.shape[1]
    for j in range(count):
        for row in range(3):
            split[row, j] = added[row, j] = regions[row, j]
    expect(clusters, regions, shares)

    j = _least_gaussian(clusters, regions, shares)
    offset = 0.8 * math.exp(
        regions[LOG_RADIUS, j]
    )  # With radii of 0.6, the halves keep the variance.
    split[LOG_WEIGHT, j] = split[LOG_WEIGHT, count] = regions[LOG_WEIGHT, j] + math.log(0.5)
    split[CENTRE, j], split[CENTRE, count] = (
        regions[CENTRE, j] - offset,
        regions[CENTRE, j] + offset,
    )
    split[LOG_RADIUS, j] = split[LOG_RADIUS, count] = regions[LOG_RADIUS, j] + math.log(0.6)

    first, last, excess = _largest_bump(clusters, shares)
    weight = centre = sse = 0.0
    for i in range(first, last + 1):
        weight += clusters[WEIGHT, i]
        deviation = clusters[MEAN, i] - centre
        centre += deviation * clusters[WEIGHT, i] / weight
        sse += clusters[WEIGHT, i] * (
            max(deviation * (clusters[MEAN, i] - centre), 0.0) + clusters[VARIANCE, i]
        )
    for j in range(count):
        added[LOG_WEIGHT, j] += math.log1p(-excess)
    added[LOG_WEIGHT, count], added[CENTRE, count] = math.log(excess), centre
    added[LOG_RADIUS, count] = math.log(sse / weight) / 2


@vectorized
def add_kernels(clusters: Floats, kernels: Floats, out: Floats) -> None:
    """Adds Gaussian kernels to the two rows of `out`: at each cluster's mean ± its spread."""
    size = clusters.shape[1]
    start = stop = 0
    for k in range(kernels.shape[1]):
        centre, precision, reach = (
            kernels[CENTRE, k],
            1 / kernels[BANDWIDTH, k],
            7 * kernels[BANDWIDTH, k],
        )
        height = kernels[WEIGHT, k] * precision
        while start > 0 and clusters[MEAN, start - 1] > centre - reach:
            start -= 1
        while start < size and clusters[MEAN, start] < centre - reach:
            start += 1
        while stop < size and clusters[MEAN, stop] < centre + reach:
            stop += 1
        for i in range(np.uint64(start), np.uint64(stop)):
            z, spread = (
                (clusters[MEAN, i] - centre) * precision,
                math.sqrt(clusters[VARIANCE, i]) * precision,
            )
            out[LOWER, i] += height * _simd_exp(-(z - spread) * (z - spread) / 2)
            out[UPPER, i] += height * _simd_exp(-(z + spread) * (z + spread) / 2)


@vectorized
def remove_own_kernels(
    clusters: Floats, share: Floats, centre: float, shrink: float, bandwidth: float, out: Floats
) -> None:
    """Takes from each cluster's entries in `out` what one of its own values put there."""
    for i in range(clusters.shape[1]):
        precision = 1 / math.sqrt(bandwidth * bandwidth + shrink * shrink * clusters[VARIANCE, i])
        height = share[i] / (clusters[WEIGHT, i] if clusters[WEIGHT, i] > 1 else 1.0) * precision
        z = (1 - shrink) * (clusters[MEAN, i] - centre) * precision
        spread = math.sqrt(clusters[VARIANCE, i]) * precision
        out[LOWER, i] -= height * _simd_exp(-(z - spread) * (z - spread) / 2)
        out[UPPER, i] -= height * _simd_exp(-(z + spread) * (z + spread) / 2)
