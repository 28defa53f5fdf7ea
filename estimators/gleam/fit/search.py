"""Grows a mixture on clusters, one region at a time. `mixture` says what their rows are."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from densiflow.estimators.gleam.fit.mixture import MOST_REGIONS, START, converge, expect, propose
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.rows import CENTRE, MEAN

# Accelerated cycles of three EM steps: for a first look at a candidate, and to converge.
TRIAL_CYCLES, FULL_CYCLES = 1, 30


class Mixture(NamedTuple):
    # The log-likelihood less the penalty for its regions.
    score: float
    regions: Floats


@lru_cache(maxsize=1)  # One fit asks dozens of times.
def region_penalty(size: float) -> float:
    """What a region must gain, in nats: BIC for small samples, and 70% of it for large ones."""
    log_size = math.log(max(size, 8.0))
    return max(1.05 * log_size, min(1.5 * log_size, 10.5))


class Search:
    """The search for a mixture on one set of clusters. It uses no randomness."""

    def __init__(
        self, clusters: Floats, size: float, tolerance: float, start: Floats | None = None
    ) -> None:
        """An EM cycle that gains fewer nats than `tolerance` ends a fit."""
        self.clusters = clusters
        self._penalty = region_penalty(size)
        self._tolerance = tolerance
        # Each region's share of each cluster's weight, and the two rows after them.
        self._shares = np.empty((MOST_REGIONS + 2, clusters.shape[1]))
        self._exhausted = False
        if start is None:
            middle = clusters[MEAN, clusters.shape[1] // 2]
            self.best = self._fit(np.array([[0.0], [middle], [0.0]]), 0)
        else:
            self.best = self._fit(start, FULL_CYCLES)

    def grow(self, most: int = MOST_REGIONS) -> None:
        """Adds regions while that raises the score."""
        most = min(most, self.clusters.shape[1] // 2)
        while not self._exhausted and (count := self.best.regions.shape[1]) < most:
            split, added = np.empty((3, count + 1)), np.empty((3, count + 1))
            propose(self.clusters, self.best.regions, self._shares, split, added)
            self._exhausted = not self._try([split, added], TRIAL_CYCLES)

    def prune(self) -> None:
        """Joins neighbouring regions while that raises the score."""
        while (count := self.best.regions.shape[1]) > 2:
            regions = self.best.regions.take(self.best.regions[CENTRE].argsort(), axis=1)
            if not self._try([_joined(regions, j) for j in range(count - 1)], 0):
                break

    def shares(self) -> Floats:
        """The weight that each region of the best mixture takes from each cluster."""
        expect(self.clusters, self.best.regions, self._shares)
        return self._shares[: self.best.regions.shape[1]]

    def _try(self, starts: list[Floats], cycles: int) -> bool:
        """Converges the start that looks best after `cycles`, and keeps it if it wins."""
        trial = max((self._fit(start, cycles) for start in starts), key=_score)
        candidate = self._fit(trial.regions, FULL_CYCLES, self.best.score)
        if better := candidate.score > self.best.score:
            self.best = candidate
        return better

    def _fit(self, regions: Floats, cycles: int, rival: float = -math.inf) -> Mixture:
        steps = np.empty((4, 3, regions.shape[1]))
        steps[START] = regions
        cost = self._penalty * regions.shape[1]
        likelihood = converge(
            self.clusters, steps, self._shares, cycles, self._tolerance, rival + cost
        )
        return Mixture(likelihood - cost if math.isfinite(likelihood) else -math.inf, steps[START])


def _score(mixture: Mixture) -> float:
    return mixture.score


def _joined(regions: Floats, j: int) -> Floats:
    """The mixture with regions `j` and `j + 1` as one of the same mean and variance."""
    (log_a, log_b), (centre_a, centre_b), (log_radius_a, log_radius_b) = regions[
        :, j : j + 2
    ].tolist()
    a, b = math.exp(log_a), math.exp(log_b)
    share, gap = b / (a + b), centre_b - centre_a
    variance = (1 - share) * (math.exp(2 * log_radius_a) + share * gap * gap)
    variance += share * math.exp(2 * log_radius_b)
    joined: Floats = np.concatenate([regions[:, :j], regions[:, j + 1 :]], axis=1)
    joined[:, j] = math.log(a + b), centre_a + share * gap, math.log(variance) / 2
    return joined
