"""Rising changes of variable that turn edges, skew and heavy tails into Gaussian shapes."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from densiflow.estimators.gleam.numerics import Floats, compiled
from densiflow.estimators.gleam.rows import (
    MEAN,
    VARIANCE,
    WEIGHT,
)
from densiflow.estimators.stored import require

# The families. These numbers are stored, and never change.
LINEAR, LOG, ROOT, PROBIT, ASINH = range(5)
# A cluster is warped through two points, which go at most this share of the way to an edge.
EDGE_MARGIN = 0.7
SQRT_TWO_PI = math.sqrt(2 * math.pi)


class Warped(NamedTuple):
    clusters: Floats
    # The log-Jacobian of the data, and their log-likelihood under one Gaussian.
    jacobian: float
    likelihood: float


class Warp(msgspec.Struct, frozen=True):
    """y = g(u) for u = (x - origin) / scale. A negative scale mirrors the family.

    LOG and ROOT (the cube root) need u > 0, and PROBIT needs 0 < u < 1.
    """

    family: int
    origin: float
    scale: float

    def check_stored(self) -> None:
        require(LINEAR <= self.family <= ASINH, "a warp is of no known family")
        require(math.isfinite(self.origin + self.scale) and self.scale, "a warp has no scale")

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """y and dy/dx. Beyond an edge, y is infinite and the slope is 0."""
        y, slope = np.empty(len(x)), np.empty(len(x))
        _forward_many(self.family, self.origin, self.scale, x, y, slope)
        return y, slope

    def backward(self, y: Floats) -> Floats:
        x = np.empty(len(y))
        _backward_many(self.family, self.origin, self.scale, y, x)
        return x

    def apply(self, clusters: Floats) -> Warped:
        """Warps rows of weight, mean and variance."""
        out = np.empty_like(clusters)
        return Warped(out, *_warp_clusters(self.family, self.origin, self.scale, clusters, out))


@compiled
def _normal_quantile(share: float) -> float:
    """Abramowitz and Stegun 26.2.23, then one step of Halley's method."""
    tail = max(min(share, 1 - share), 1e-300)
    t = math.sqrt(-2 * math.log(tail))
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    ) - t
    step = (math.erfc(-z / math.sqrt(2)) / 2 - tail) * SQRT_TWO_PI * math.exp(z * z / 2)
    z -= step / (1 + z * step / 2)
    return z if share < 0.5 else -z


@compiled
def _forward(family: int, origin: float, scale: float, x: float) -> tuple[float, float]:
    u, sign = (x - origin) / scale, math.copysign(1.0, scale)
    if family == LINEAR:
        y, slope = u, 1.0
    elif family == ASINH:
        y, slope = math.asinh(u), 1 / math.hypot(1.0, u)
    elif u <= 0:
        y, slope = -math.inf, 0.0
    elif family == LOG:
        y, slope = math.log(u), 1 / u
    elif family == ROOT:
        y = math.exp(math.log(u) / 3)
        slope = y / (3 * u)
    elif u >= 1:
        y, slope = math.inf, 0.0
    else:
        y = _normal_quantile(u)
        slope = SQRT_TWO_PI * math.exp(y * y / 2)
    return sign * y, slope / abs(scale)


@compiled
def _forward_many(
    family: int, origin: float, scale: float, x: Floats, y: Floats, slope: Floats
) -> None:
    for i in range(len(x)):
        y[i], slope[i] = _forward(family, origin, scale, x[i])


@compiled
def _backward_many(family: int, origin: float, scale: float, y: Floats, x: Floats) -> None:
    for i in range(len(y)):
        u = y[i] * math.copysign(1.0, scale)
        if family == ASINH:
            u = math.sinh(u)
        elif family == LOG:
            u = math.exp(u)
        elif family == ROOT:
            u = max(u * u * u, 0.0)
        elif family == PROBIT:
            u = math.erfc(-u / math.sqrt(2)) / 2
        x[i] = origin + scale * u


@compiled
def _warp_clusters(
    family: int, origin: float, scale: float, clusters: Floats, out: Floats
) -> tuple[float, float]:
    jacobian = total = centre = sse = 0.0
    for i in range(clusters.shape[1]):
        weight, mean, spread = (
            clusters[WEIGHT, i],
            clusters[MEAN, i],
            math.sqrt(clusters[VARIANCE, i]),
        )
        if family != LINEAR and family != ASINH:
            spread = min(spread, EDGE_MARGIN * abs(mean - origin))
        if family == PROBIT:
            spread = min(spread, EDGE_MARGIN * abs(origin + scale - mean))
        low, low_slope = _forward(family, origin, scale, mean - spread)
        high, high_slope = _forward(family, origin, scale, mean + spread)
        y = (low + high) / 2
        variance = max((high - low) * (high - low) / 4, 1e-28 * (y * y + 1e-30))
        out[WEIGHT, i], out[MEAN, i], out[VARIANCE, i] = weight, y, variance
        jacobian += weight * math.log(math.sqrt(low_slope) * math.sqrt(high_slope))
        total += weight
        deviation = y - centre
        centre += deviation * weight / total
        sse += weight * (deviation * (y - centre) + variance)
    return jacobian, jacobian - total * (math.log(sse / total) + 1) / 2
