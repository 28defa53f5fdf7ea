"""Queries on a fitted density of several dimensions."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam.density.density import Density
from densiflow.estimators.gleam.density.joint_model import JointModel
from densiflow.estimators.gleam.density.model import UNSEEN_SHARE, kernel_offsets
from densiflow.estimators.gleam.inputs import as_floats, within
from densiflow.estimators.gleam.numerics import SMALLEST_DENSITY, Floats, constant_width
from densiflow.estimators.gleam.scores import AT, BETWEEN, HIGH, LOW, Region, Scores

# p-values come from this many fixed draws (fewer for small fits), of which every 8th is kept.
MOST_DRAWS, FEWEST_DRAWS, THINNING = 8192, 512, 8
# Two peaks are separate modes if the density between them dips below this share of the lower.
VALLEY = 0.8
MOST_MODES, MOST_CANDIDATES = 32, 400
_LOG_LIMIT = -math.log(SMALLEST_DENSITY)


class JointDensity:
    """A density that never changes. Queries take one point (d,) or rows of points (n, d).

    Under PCA, points and modes are in the input's units; densities and marginals are those of the
    components.
    """

    def __init__(self, model: JointModel) -> None:
        self.model = model
        # The number of marginals.
        self.dimensions = len(model.units)
        self._marginals: dict[int, Density] = {}
        # The dimensions that have had one value only: see `Model.least_p_value`.
        self._scaleless = model.units <= [constant_width(centre) for centre in model.origin]
        self._scaleless &= not model.is_product
        self._levels, self._masses = self._rank_draws()
        self._total = float(self._masses[-1]) + model.floor_weight
        peaks = np.clip(self._find_peaks(), *model.bounds)
        self._peaks, self._modes = model.standardized(peaks), model.restored(peaks)

    @property
    def nbytes(self) -> int:
        marginals = sum(marginal.nbytes for marginal in self._marginals.values())
        return 2 * self._levels.nbytes + marginals

    def logpdf(self, x: ArrayLike) -> Floats:
        points, shape = self._rows(x)
        return (self._evaluate(points)[1] - math.log(self._total)).reshape(shape)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        return _exp(self.logpdf(x))[()]

    def p_value(self, x: ArrayLike) -> Floats:
        """The mass of all points no denser than `x`: small means an outlier."""
        points, shape = self._rows(x)
        return self._p_values(*self._evaluate(points)).reshape(shape)[()]

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Floats:
        """`n` draws, leaving out the floor."""
        model, random = self.model, np.random.default_rng(seed)
        draws = np.empty((0, self._modes.shape[1]))
        while len(draws) < n:
            kernels = random.choice(len(model.weights), n, p=model.weights / model.weights.sum())
            offsets = kernel_offsets(random, (n, self.dimensions), model.epanechnikov)
            points = model.restored(model.displaced(kernels, offsets))
            draws = np.concatenate([draws, points[within(points, model.bounds)]])
        return draws[:n]

    def modes(self) -> Floats:
        """One row per mode, the densest first. Each is the top of a region or kernel."""
        return self._modes.copy()

    def regions(self) -> list[Region]:
        """The regions along the first dimension. Each marginal has its own."""
        return self.marginal(0).regions()

    def marginal(self, dimension: int) -> Density:
        if not 0 <= dimension < self.dimensions:
            raise ValueError(f"the dimensions are 0 to {self.dimensions - 1}, not {dimension}")
        if dimension not in self._marginals:
            self._marginals[dimension] = Density(self.model.marginal(dimension))
        return self._marginals[dimension]

    def score(self, values: Floats, outlier_rate: float) -> Scores:
        """Scores checked values. A side is along the dimension that is furthest from the mode."""
        z, levels = self._evaluate(values)
        p_value = self._p_values(z, levels)
        nearest = np.argmin([((z - peak) ** 2).sum(axis=1) for peak in self._peaks], axis=0)
        along = np.abs(z - self._peaks[nearest]).argmax(axis=1)
        place = z[np.arange(len(z)), along]
        side = np.full(len(z), BETWEEN, np.int8)
        side[place < self._peaks.min(axis=0)[along]] = LOW
        side[place > self._peaks.max(axis=0)[along]] = HIGH
        side[place == self._peaks[nearest, along]] = AT
        density = _exp(levels - math.log(self._total))
        return Scores(density, p_value, p_value < outlier_rate, self._modes[nearest], side)

    def _rows(self, x: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        points, width = as_floats(x, "points"), self._modes.shape[1]
        if points.shape[-1:] != (width,):
            raise ValueError(f"points must have shape (n, {width}), not {points.shape}")
        return points.reshape(-1, width), points.shape[:-1]

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """Standard coordinates, and log-densities before scaling to a mass of 1."""
        x = self.model.projected(points)
        levels = np.where(within(x, self.model.bounds), self.model.log_density(x), -np.inf)
        return self.model.standardized(x), levels

    def _p_values(self, z: Floats, levels: Floats) -> Floats:
        mass = np.interp(levels, self._levels, self._masses, left=0.0)
        p_value = np.minimum((mass + self.model.floor_below(levels)) / self._total, 1.0)
        if self._scaleless.any():
            unseen = z[:, self._scaleless].any(axis=1) & (levels > -np.inf)
            return np.maximum(p_value, unseen * (UNSEEN_SHARE * self.model.floor_weight))
        return p_value

    def _rank_draws(self) -> tuple[Floats, Floats]:
        """Rising log-densities, and the kernels' mass at or below each."""
        model = self.model
        count = min(max(2 ** int(math.log2(model.size + 1)), FEWEST_DRAWS), MOST_DRAWS)
        offsets, weights, picks = _fixed_draws(count, self.dimensions, model.epanechnikov)
        shares = model.weights.cumsum()
        x = model.displaced(shares.searchsorted(picks * shares[-1]), offsets)
        levels = model.log_density(x)
        order = levels.argsort(kind="stable")
        masses = (weights * within(x, self.model.bounds))[order].cumsum() * shares[-1]
        kept = slice(THINNING - 1, None, THINNING)
        return levels[order][kept].copy(), masses[kept].copy()

    def _find_peaks(self) -> Floats:
        """Takes the densest centre, drops all that no valley parts from it, and repeats."""
        model = self.model
        candidates = model.summits()
        levels = model.log_density(candidates)
        order = np.argsort(-levels, kind="stable")[:MOST_CANDIDATES]
        candidates, levels = candidates[order], levels[order]
        steps = np.linspace(0, 1, 9)[1:-1, None, None]
        peaks: list[Floats] = []
        while len(candidates) and len(peaks) < MOST_MODES:
            peaks.append(candidates[0])
            paths = (candidates + steps * (candidates[0] - candidates)).reshape(-1, self.dimensions)
            lowest = model.log_density(paths).reshape(len(steps), -1).min(axis=0)
            apart = lowest < levels + math.log(VALLEY)
            candidates, levels = candidates[apart], levels[apart]
        return np.array(peaks)


def _exp(logs: Floats) -> Floats:
    return np.where(logs == -np.inf, 0.0, np.exp(np.clip(logs, -_LOG_LIMIT, _LOG_LIMIT)))


@lru_cache(maxsize=32)
def _fixed_draws(count: int, dimensions: int, epanechnikov: bool) -> tuple[Floats, Floats, Floats]:
    """Offsets from a kernel, their weights, and evenly spread numbers that pick their kernels.

    Gaussian offsets crowd into the tail, with weights to match, since small p-values matter most.
    """
    from scipy.special import chdtri

    offsets = kernel_offsets(np.random.default_rng(0), (count, dimensions), epanechnikov)
    picks = np.arange(1, count + 1) * (math.sqrt(5) - 1) / 2 % 1
    if epanechnikov:
        return offsets, np.full(count, 1 / count), picks
    edges = np.linspace(0, 1, count + 1) ** 4
    radii = np.sqrt(chdtri(dimensions, (edges[:-1] + edges[1:]) / 2))
    return offsets * (radii / np.linalg.norm(offsets, axis=1))[:, None], np.diff(edges), picks
