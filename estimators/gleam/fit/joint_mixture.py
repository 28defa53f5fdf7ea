"""Soft regions in several dimensions: a Gaussian mixture with full covariances, grown by splits.

EM runs on cells, and both of its steps are linear in the cells' moments. There is no randomness.
"""

import math
from typing import NamedTuple

import numpy as np

from densiflow.estimators.gleam.numerics import Floats, compiled, vectorized

# EM steps: for a first look at a split, to judge the best one, and to converge at the end.
TRIAL_STEPS, SPLIT_STEPS, FINAL_STEPS = 3, 12, 40
# The gain in nats at which EM stops.
TOLERANCE = 1.0
# Each parameter of a region must gain this share of what BIC asks.
PENALTY = 0.6
# Added to each variance, relative to its second moment: enough for any rounding error.
RIDGE = 1e-10


class Regions(NamedTuple):
    # The log-likelihood less the penalty for the regions.
    score: float
    weights: Floats
    centres: Floats
    covariances: Floats
    # The weight that each region takes from each cell.
    shares: Floats


def grow_regions(weights: Floats, means: Floats, covariances: Floats, most: int) -> Regions:
    """Tries to split each region, heaviest first, and keeps the splits that raise the score."""
    dimensions = means.shape[1]
    second = covariances + means[:, :, None] * means[:, None, :] + 1e-24 * np.eye(dimensions)
    parameters = (dimensions + 1) * (dimensions + 2) / 2
    penalty = PENALTY * parameters * math.log(weights.sum() + 8) / 2
    cells = _Cells(means.T.copy(), second.transpose(1, 2, 0).copy(), penalty)
    # Fewer values than this cannot show a region's covariance.
    lightest = 2.0 * dimensions + 2
    best, settled = cells.fit(weights[None], 1), [False]
    while len(settled) < most and not all(settled):
        j = int(np.where(settled, -1.0, best.weights).argmax())
        settled[j] = True
        if best.weights[j] < 2 * lightest or (half := cells.split(best.shares[j])) is None:
            continue
        shares = np.vstack([best.shares, half])
        shares[j] = np.maximum(shares[j] - half, 0.0)
        grown = cells.fit(shares, SPLIT_STEPS)
        if grown.score > best.score and grown.weights.min() >= lightest:
            best, settled[j] = grown, False
            settled.append(False)
    return cells.fit(best.shares, FINAL_STEPS)


class _Cells(NamedTuple):
    # The first and second moments, with one cell at each index of the last axis.
    means: Floats
    seconds: Floats
    penalty: float

    def split(self, share: Floats) -> Floats | None:
        """One half of a region's share of the cells, if two regions describe that share better."""
        own = share > 1e-4 * share.max()
        cells = _Cells(self.means.compress(own, -1), self.seconds.compress(own, -1), self.penalty)
        part = share[own]
        whole = cells.fit(part[None], 1)
        trials = (cells.fit(np.array([part - cut, cut]), TRIAL_STEPS) for cut in cells._cuts(whole))
        halves = cells.fit(max(trials, key=lambda trial: trial.score).shares, SPLIT_STEPS)
        # The other regions have yet to adapt, so half the penalty is waived.
        if halves.score + self.penalty / 2 <= whole.score:
            return None
        half = np.zeros(len(share))
        half[own] = halves.shares[1]
        return half

    def fit(self, shares: Floats, steps: int) -> Regions:
        """EM from these shares of the cells."""
        count, dimensions = len(shares), len(self.means)
        weights, centres = np.empty(count), np.empty((count, dimensions))
        covariances, shares = np.empty((count, dimensions, dimensions)), shares.copy()
        likelihood = _converge(
            self.means, self.seconds, steps, weights, centres, covariances, shares
        )
        return Regions(likelihood - self.penalty * count, weights, centres, covariances, shares)

    def _cuts(self, whole: Regions) -> list[Floats]:
        """Soft halves of a region: across its longest, flattest and most skewed axis; a shell."""
        share, offsets = whole.shares[0], self.means.T - whole.centres[0]
        variances, axes = np.linalg.eigh(offsets.T * share @ offsets / share.sum())
        z = offsets @ axes / np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + 1e-30))
        squared = (z * z).sum(axis=1)
        pull = z.T * share * squared
        flattest, skew = np.linalg.eigh(pull @ z)[1][:, 0], pull.sum(axis=1)
        skew /= np.linalg.norm(skew) + 1e-300
        shell = (squared - share @ squared / share.sum()) / math.sqrt(2 * len(self.means))
        sides = z[:, -1], z @ flattest, z @ skew - 0.5, shell
        return [share * (0.5 + 0.499 * np.tanh(2 * side)) for side in sides]


@vectorized
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vectorized
def _add_times(total: Floats, factor: float, row: Floats) -> None:
    for i in range(len(total)):
        total[i] += factor * row[i]


@compiled
def _maximize(
    means: Floats, seconds: Floats, share: Floats, centre: Floats, covariance: Floats
) -> float:
    """The M step for one region. Returns its weight."""
    dimensions, weight = len(centre), 1e-100
    for part in share:
        weight += part
    for a in range(dimensions):
        centre[a] = _dot(share, means[a]) / weight
        for b in range(a + 1):
            second = _dot(share, seconds[a, b]) / weight
            covariance[a, b] = covariance[b, a] = second - centre[a] * centre[b]
        # Few values understate a spread, most of all along its thinnest axis.
        caution = 1 + dimensions / (weight * weight + dimensions)
        covariance[a, a] = (covariance[a, a] + RIDGE * second + 1e-100) * caution
    return weight


@compiled
def _invert(matrix: Floats, inverse: Floats) -> float:
    """Gauss-Jordan elimination of a positive definite matrix. Returns its log-determinant."""
    size, log_determinant = len(matrix), 0.0
    for a in range(size):
        for b in range(size):
            inverse[a, b] = matrix[a, b]
    for a in range(size):
        pivot, inverse[a, a] = inverse[a, a], 1.0
        log_determinant += math.log(pivot)
        for b in range(size):
            inverse[a, b] /= pivot
        for b in range(size):
            if b != a:
                factor, inverse[b, a] = inverse[b, a], 0.0
                _add_times(inverse[b], -factor, inverse[a])
    return log_determinant


@compiled
def _expect(
    means: Floats,
    seconds: Floats,
    weight: float,
    centre: Floats,
    covariance: Floats,
    levels: Floats,
) -> None:
    """Each cell's mean log-density under one region."""
    precision = np.empty((len(centre), len(centre)))
    height = math.log(weight) - _invert(covariance, precision) / 2
    for a in range(len(centre)):
        height -= _dot(precision[a], centre) * centre[a] / 2
    for i in range(len(levels)):
        levels[i] = height
    for a in range(len(centre)):
        _add_times(levels, _dot(precision[a], centre), means[a])
        for b in range(a + 1):
            _add_times(levels, -precision[a, b] / (2 if a == b else 1), seconds[a, b])


@compiled
def _share_out(totals: Floats, levels: Floats) -> float:
    """Turns the regions' log-densities into their shares of each cell. Returns the likelihood."""
    likelihood = 0.0
    for i in range(len(totals)):
        top, density = -math.inf, 0.0
        for j in range(len(levels)):
            top = max(top, levels[j, i])
        for j in range(len(levels)):
            levels[j, i] = math.exp(levels[j, i] - top) if levels[j, i] > top - 30 else 1e-30
            density += levels[j, i]
        for j in range(len(levels)):
            levels[j, i] *= totals[i] / density
        likelihood += totals[i] * (top + math.log(density))
    return likelihood


@compiled
def _converge(
    means: Floats,
    seconds: Floats,
    steps: int,
    weights: Floats,
    centres: Floats,
    covariances: Floats,
    shares: Floats,
) -> float:
    totals, total, likelihood = np.zeros(shares.shape[1]), 0.0, -math.inf
    for j in range(len(shares)):
        _add_times(totals, 1.0, shares[j])
    for part in totals:
        total += part
    for _ in range(steps):
        for j in range(len(shares)):
            weights[j] = _maximize(means, seconds, shares[j], centres[j], covariances[j])
            _expect(means, seconds, weights[j] / total, centres[j], covariances[j], shares[j])
        previous, likelihood = likelihood, _share_out(totals, shares)
        if likelihood - previous < TOLERANCE:
            break
    return likelihood
