"""The density ratio of target to source, as a Gaussian kernel model fitted by KLIEP."""

from typing import Annotated

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Singles
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.kernel import (
    gaussian,
    row_products,
    squared_distances,
)
from densiflow.estimators.stored import Shape, require

FEWEST_ROWS = 20
EM_STEPS = 30
_NEGLIGIBLE = 1e-12


class Ratio(Struct, frozen=True):
    """Equation 1, plus a constant, raised to `power` and multiplied by `scale`."""

    space: Space
    centres: Annotated[Singles, Shape("axes", "centres")]
    """Laid out by axis."""
    bandwidth: float
    alpha: Annotated[Floats, Shape("centres")]
    constant: float = 0.0
    power: float = 1.0
    scale: float = 1.0

    def weights(self, values: Floats) -> Floats:
        distances = squared_distances(self.space.points(values), self.centres)
        mixture = row_products(gaussian(distances, self.bandwidth), self.alpha[None])[:, 0]
        return self.scale * (mixture + self.constant) ** self.power

    def check_stored(self) -> None:
        require(len(self.centres) == len(self.space) + 1, "a ratio's centres have other axes")


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights * weights).sum())


def tempering_power(weights: Floats, least_share: float) -> float:
    """The largest power, up to 1, that leaves the weights worth this share of their rows."""
    needed = least_share * len(weights)
    if effective_size(weights) >= needed:
        return 1.0
    logs = np.log(weights)
    low, high = 0.0, 1.0
    for _ in range(7):
        middle = (low + high) / 2
        enough = effective_size(np.exp(middle * logs)) >= needed
        low, high = (middle, high) if enough else (low, middle)
    return low


def solve_alpha(on_target: Singles, source_means: Floats, start: Floats, steps: int) -> Floats:
    """Solve problem 2 for alpha.

    With share_l = alpha_l * source_mean_l, the constraints say that the shares are a
    probability vector, so this is a mixture's likelihood and EM climbs it within them.
    """
    basis = on_target * (1 / source_means).astype(np.float32)
    # Scaling a row changes no optimum, and keeps single precision in range.
    basis /= basis.max(axis=1, keepdims=True)
    basis[basis < _NEGLIGIBLE] = 0
    shares = (start / start.sum()).astype(np.float32)
    for _ in range(steps):
        shares *= (1 / len(basis) / (basis @ shares)) @ basis
        np.maximum(shares, _NEGLIGIBLE, out=shares)
    return np.asarray(shares / source_means)


def guarded_means(on_source: Singles) -> Floats:
    """With one imagined source row at each centre.

    Otherwise a kernel that reaches no source row could claim any ratio at no cost.
    """
    return np.asarray(on_source.mean(axis=0, dtype=np.float64) + 1 / len(on_source))


def shifts(source: Singles, target: Singles) -> Floats:
    """Per axis, the summed squared z-scores of the gaps in mean and in mean absolute deviation."""
    pooled = np.concatenate([source, target])
    sizes = np.array([len(source), len(target)])
    contrast = np.repeat([1, -1] / sizes, sizes).astype(np.float32)
    mean = np.full(len(pooled), 1 / len(pooled), np.float32)
    total = np.zeros(pooled.shape[1])
    for _ in range(2):
        pooled -= mean @ pooled
        variance = mean @ (pooled * pooled) + 1e-12
        total += (contrast @ pooled) ** 2 / (variance * (1 / sizes).sum())
        pooled = np.abs(pooled)
    return total
