"""Queries on a fitted density of one dimension."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from densiflow.estimators.gleam.density import table
from densiflow.estimators.gleam.density.model import Model
from densiflow.estimators.gleam.density.modes import find_modes
from densiflow.estimators.gleam.inputs import as_floats, as_points
from densiflow.estimators.gleam.numerics import Floats
from densiflow.estimators.gleam.scores import Region, Scores

# A curve leaves out this much mass on each side, besides the floor's.
CURVE_TAIL = 0.0005


class Density:
    """A density that never changes. Queries keep the shape of their argument."""

    dimensions = 1
    __slots__ = ("mode_table", "model", "table", "tails")

    def __init__(self, model: Model) -> None:
        self.model = model
        self.table, self.tails = table.tabulate(model)
        modes = find_modes(self.table, self.tails, model)
        self.mode_table = np.array([modes, modes])
        self.mode_table[table.MODE_START, 1:] = (modes[:-1] + modes[1:]) / 2

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def pdf(self, x: ArrayLike) -> Floats:
        return self._query(table.densities, as_points(x))

    def logpdf(self, x: ArrayLike) -> Floats:
        """Finite everywhere within the declared bounds."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        return self._query(table.cumulative, as_points(x))

    def quantile(self, q: ArrayLike) -> Floats:
        """The inverse of `cdf`. At 0 and 1 it gives the bounds, infinite unless declared."""
        shares = as_floats(q, "quantiles")
        if (wrong := shares[np.abs(shares - 0.5) > 0.5]).size:
            raise ValueError(f"quantiles must be between 0 and 1, not {wrong[0]}")
        return self._query(table.quantiles, shares)

    def p_value(self, x: ArrayLike) -> Floats:
        """The mass of all points no denser than `x`: small means an outlier."""
        if isinstance(x, float) and not math.isnan(x):
            _, p_value = table.score_one(self.table, self.tails, x)
            return np.float64(p_value)  # type: ignore[return-value]
        points = as_points(x)
        result = np.empty(points.shape)
        density = np.empty(points.size)
        table.p_values(self.table, self.tails, points.ravel(), density, result.ravel())
        return result[()]

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Floats:
        """`n` draws, leaving out the floor."""
        return self.model.draw(n, np.random.default_rng(seed))

    def modes(self) -> Floats:
        return np.array(self.mode_table[table.MODE])

    def regions(self) -> list[Region]:
        """By rising centre, with weights that sum to 1. A repeated value is a region too."""
        regions = [Region(*region) for region in self.model.regions.T.tolist()]
        for weight, centre, half_width in self.model.boxes.T.tolist():
            share = weight / (1 - self.model.floor.weight)
            regions.append(Region(share, centre, half_width / math.sqrt(3), half_width))
        return sorted(regions, key=lambda region: region.centre)

    def marginal(self, dimension: int) -> "Density":
        if dimension != 0:
            raise ValueError(f"this density has only dimension 0, not {dimension}")
        return self

    def curve(self, points: int = 128) -> tuple[Floats, Floats]:
        """At most `points` rising x and the density there, to be joined by straight lines."""
        if points < 2:
            raise ValueError(f"a curve needs at least 2 points, not {points}")
        tail = min(CURVE_TAIL + self.model.floor.weight / 2, 0.02)
        low, high = self.quantile([tail, 1 - tail])
        low, high = low - (high - low) / 20, high + (high - low) / 20
        nodes, density = self.table[table.NODE], self.table[table.DENSITY]
        start = max(int(nodes.searchsorted(low)) - 1, 0)
        stop = int(nodes.searchsorted(high, "right")) + 1
        return _simplified(nodes[start:stop], density[start:stop], points)

    def score(self, values: Floats, outlier_rate: float) -> Scores:
        """Scores values that `inputs.as_values` has checked."""
        n = len(values)
        fields = np.empty(n), np.empty(n), np.empty(n, np.bool_), np.empty(n), np.empty(n, np.int8)
        table.score(self.table, self.tails, self.mode_table, values, outlier_rate, *fields)
        return Scores(*fields)

    def _query(self, loop: Callable[[Floats, Floats, Floats, Floats], None], x: Floats) -> Floats:
        result = np.empty(x.shape)
        loop(self.table, self.tails, x.ravel(), result.ravel())
        return result[()]


def _simplified(x: Floats, y: Floats, points: int) -> tuple[Floats, Floats]:
    """Drops the nodes that a plot would miss least: those closest to their neighbours' chord."""
    while (excess := len(x) - points) > 0:
        left, right = x[1:-1] - x[:-2], x[2:] - x[1:-1]
        miss = np.abs(y[1:-1] - y[:-2] - (y[2:] - y[:-2]) * (left / (left + right)))
        # By height alone spikes would take every node, and by area alone they would get none.
        miss *= (left + right) ** 0.25
        parity = len(x) % 2 if len(miss) > 1 else 0  # Neighbours never go in the same round.
        candidates = miss[parity::2].argsort(kind="stable")
        keep = np.ones(len(x), np.bool_)
        keep[1 + parity + 2 * candidates[: min(excess, 1 + len(candidates) * 2 // 3)]] = False
        x, y = x[keep], y[keep]
    return x.copy(), y.copy()
