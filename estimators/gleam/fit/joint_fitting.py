"""The default fit in several dimensions: from a summary to a model."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from densiflow.estimators.gleam.density.frame import linear_warps, standard_frame
from densiflow.estimators.gleam.density.joint_model import JointModel
from densiflow.estimators.gleam.fit.fitting import in_data_units
from densiflow.estimators.gleam.fit.joint_mixture import Regions, grow_regions
from densiflow.estimators.gleam.numerics import Floats, finest_width
from densiflow.estimators.gleam.summaries.cells import Cells
from densiflow.estimators.gleam.warps import LOG, Warp

MOST_REGIONS, QUICK_REGIONS = 32, 3
# A logarithm is tried on a dimension if it gains one Gaussian this many nats a value.
SKEW_GAIN = 0.05
# Its edge lies beyond the data by one of these shares of the distance to the median.
EDGE_OFFSETS = 2.0 ** np.arange(-7, 2)
# A cell's values lie within this many standard deviations, whatever faded ones once reached.
CELL_DEVIATIONS = 6.0
FEWEST_TO_WARP = 80


class _Fit(NamedTuple):
    score: float
    warps: list[Warp]
    regions: Regions


def fit_cells(
    cells: Cells, inflation: float, bounds: tuple[float, float], quick: bool
) -> JointModel:
    """Fits the summary, with its weights times `inflation`. Far outliers go to the floor."""
    size = cells.weight * inflation
    origin, units, core = standard_frame(cells.weights * inflation, cells.means, size)
    weights, means = cells.weights[core] * inflation, cells.means[core]
    covariances = cells.scatters[core] / cells.weights[core, None, None]
    spreads = np.sqrt(np.einsum("kii->ki", covariances))
    lowest, highest = cells.extent
    lows = np.maximum(lowest, (means - CELL_DEVIATIONS * spreads).min(axis=0))
    highs = np.minimum(highest, (means + CELL_DEVIATIONS * spreads).max(axis=0))
    extent = np.array([np.minimum(lows, means.min(axis=0)), np.maximum(highs, means.max(axis=0))])
    units = np.maximum(units, np.ptp(extent, axis=0) / 2)
    # Rounded values fill their step, and a constant fills its unit.
    covariances += np.diag(np.minimum(cells.resolutions, 2 * units) ** 2 / 12)

    def fit(warps: list[Warp]) -> _Fit:
        y, spread, jacobian = _warped(means, covariances, warps)
        regions = grow_regions(weights, y, spread, QUICK_REGIONS if quick else MOST_REGIONS)
        return _Fit(regions.score + float(weights @ jacobian), warps, regions)

    plain = linear_warps(origin, units)
    skewed = [
        _best_warp(warp, weights, means[:, [j]], covariances[:, j, j], extent[:, j])
        for j, warp in enumerate(plain)
    ]
    fits = [fit(plain)] if skewed == plain else [fit(plain), fit(skewed)]
    _, warps, best = max(fits, key=lambda each: each.score)
    radii, shares = np.sqrt(np.einsum("kii->ik", best.covariances)), best.weights / weights.sum()
    regions = [
        in_data_units(warp, np.array([shares, centres, radius]), 1.0)
        for warp, centres, radius in zip(warps, best.centres.T, radii, strict=True)
    ]
    kernels = best.weights / (size + 1), best.centres, np.linalg.cholesky(best.covariances)
    return JointModel(size, extent, bounds, origin, units, warps, *kernels, regions)


def _best_warp(
    plain: Warp, weights: Floats, means: Floats, variances: Floats, extent: Floats
) -> Warp:
    """A logarithm from the nearer end if one dimension is clearly skewed, or else no warp."""

    def likelihood(warp: Warp) -> float:
        y, spreads, jacobian = _warped(means, variances[:, None, None], [warp])
        variance = shares @ ((y[:, 0] - shares @ y[:, 0]) ** 2 + spreads[:, 0, 0])
        return float(shares @ jacobian) - math.log(variance + 1e-300) / 2

    shares, median = weights / weights.sum(), plain.origin
    end = min(extent.tolist(), key=lambda end: abs(end - median))
    if abs(median - end) <= 1e3 * finest_width(median) or weights.sum() < FEWEST_TO_WARP:
        return plain
    edges = end - EDGE_OFFSETS * (median - end)
    best = max((Warp(LOG, edge, median - edge) for edge in edges.tolist()), key=likelihood)
    return best if likelihood(best) > likelihood(plain) + SKEW_GAIN else plain


def _warped(means: Floats, covariances: Floats, warps: list[Warp]) -> tuple[Floats, Floats, Floats]:
    """Each cell's mean, covariance and log-Jacobian. A logarithm takes cells as lognormal."""
    families, origin, scale = np.array([astuple(warp) for warp in warps]).T
    u, logs = (means - origin) / scale, families == LOG
    with np.errstate(over="ignore"):  # A cell that far out has no relative spread.
        relative = np.einsum("kii->ki", covariances) / scale**2 / np.where(logs, u, 1.0) ** 2
    variance = np.where(logs, np.log1p(relative), relative)
    log_u = np.where(logs, np.log(np.where(logs, u, 1.0)) - variance / 2, 0.0)
    slopes = np.sqrt((variance + 1e-300) / (relative + 1e-300)) / np.abs(
        scale * np.where(logs, u, 1.0)
    )
    y = np.where(logs, log_u, u) * np.sign(scale)
    jacobian = -(log_u + np.log(np.abs(scale))).sum(axis=1)
    return y, covariances * slopes[:, :, None] * slopes[:, None, :], jacobian
