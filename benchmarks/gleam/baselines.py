"""The paper's method done the slow, plain way. The tests use these as oracles too."""

import numpy as np

from densiflow.estimators.gleam.numerics import Floats, Indices
from densiflow.estimators.gleam.paper.regions import Moments
from densiflow.estimators.gleam.rows import CENTRE


def regularize_by_scan(regions: Floats) -> Floats:
    """Regularization as in section 5.1: scan all neighbours, join the closest, scan again."""
    moments = list(map(Moments._make, regions.T.tolist()))
    while pairs := [
        j for j in range(len(moments) - 1) if moments[j].is_one_mode_with(moments[j + 1])
    ]:
        j = min(pairs, key=lambda j: moments[j + 1].centre - moments[j].centre)
        moments[j : j + 2] = [moments[j].union(moments[j + 1])]
    return np.array(moments).T


def locate_by_scan(regions: Floats, centres: Floats) -> Indices:
    """The region of each kernel, by trying them all."""
    return np.asarray(np.abs(centres[:, None] - regions[CENTRE]).argmin(axis=1))


def kernel_sum(x: Floats, kernels: Floats, epanechnikov: bool) -> Floats:
    """Equation 4: every kernel (rows of weight, centre, bandwidth) at every point."""
    weight, centre, bandwidth = kernels
    z = (x[:, None] - centre) / bandwidth
    shape = (
        0.75 * np.maximum(1 - z * z, 0) if epanechnikov else np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    )
    return np.asarray(shape @ (weight / bandwidth))
