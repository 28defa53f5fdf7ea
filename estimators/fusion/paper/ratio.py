"""The paper's fit of the density ratio."""

import numpy as np

from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.kernel import (
    by_axis,
    gaussian,
    median_distance,
    squared_distances,
)
from densiflow.estimators.fusion.ratio.kliep import (
    EM_STEPS,
    Ratio,
    guarded_means,
    solve_alpha,
)

_FOLDS = 5
_VALIDATED_ROWS = 250
_BANDWIDTHS = 2.0 ** np.arange(2, -5, -1)
_PUBLISHED_EM_STEPS = 100


def fit_published(space: Space, source: Floats, target: Floats, rng: np.random.Generator) -> Ratio:
    """Every target row is a centre, and likelihood cross-validation picks the bandwidth."""
    centres = by_axis(space.points(target))
    to_target = squared_distances(space.points(target), centres)
    to_source = squared_distances(space.points(source), centres)
    tried = rng.permutation(len(target))[:_VALIDATED_ROWS]
    among_tried, folds = to_target[np.ix_(tried, tried)], np.arange(len(tried)) % _FOLDS

    def held_out_likelihood(bandwidth: float) -> float:
        kernel = gaussian(among_tried, bandwidth)
        means = guarded_means(gaussian(to_source[:, tried], bandwidth))
        total = 0.0
        for fold in range(_FOLDS):
            # A held-out row that stayed a centre would reward the narrowest kernel.
            kept = folds != fold
            alpha = solve_alpha(kernel[kept][:, kept], means[kept], np.ones(kept.sum()), EM_STEPS)
            total += np.log(kernel[~kept][:, kept] @ alpha).sum()
        return total

    bandwidth = float(max(median_distance(to_target) * _BANDWIDTHS, key=held_out_likelihood))
    kernel, means = gaussian(to_target, bandwidth), gaussian(to_source, bandwidth).mean(0, float)
    alpha = solve_alpha(kernel, means, np.ones(len(target)), _PUBLISHED_EM_STEPS)
    return Ratio(space, centres, bandwidth, alpha)
