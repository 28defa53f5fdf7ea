"""The default fit of the density ratio, on only the features that differ."""

import numpy as np
from msgspec.structs import replace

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
    shifts,
    solve_alpha,
    tempering_power,
)

_CENTRES = 48
# A feature's shift is about chi-squared with 2 degrees; by chance 1 in 400 passes this.
_CHANCE_SHIFT = 12.0
_LEAST_CONSTANT = 1e-3
_LEAST_EFFECTIVE_SHARE = 0.2


def fit_shifted(
    space: Space, source: Floats, target: Floats, rng: np.random.Generator
) -> Ratio | None:
    """Fit on the features in which the windows differ; None if there are none.

    Among many features that do not differ, a kernel on all of them is blind to the few that do.
    """
    on_source, on_target = space.points(source), space.points(target)
    excess = shifts(on_source, on_target) - _CHANCE_SHIFT
    if not (shifted := excess > 0).any():
        return None
    spread = np.maximum(np.concatenate([on_source[:, shifted], on_target[:, shifted]]).std(0), 0.2)
    space = space[shifted].stretched(np.sqrt(excess[shifted] / excess.max()) / spread)
    on_source, on_target = space.points(source), space.points(target)
    centres = by_axis(on_target[rng.permutation(len(target))[:_CENTRES]])
    to_target = squared_distances(on_target, centres)
    bandwidth = median_distance(to_target[::4])
    source_kernel = gaussian(squared_distances(on_source, centres), bandwidth)
    means = np.r_[guarded_means(source_kernel), 1.0]
    kernel = np.c_[gaussian(to_target, bandwidth), np.ones(len(target), np.float32)]
    # Half of the mass starts on the constant.
    start = np.r_[np.ones(len(means) - 1), len(means) - 1]
    alpha = solve_alpha(kernel, means, start, EM_STEPS)
    ratio = Ratio(space, centres, bandwidth, alpha[:-1], max(float(alpha[-1]), _LEAST_CONSTANT))
    weights = source_kernel @ ratio.alpha + ratio.constant
    power = tempering_power(weights, _LEAST_EFFECTIVE_SHARE)
    return replace(ratio, power=power, scale=float(1 / (weights**power).mean()))
