"""The target's accuracy, estimated without its labels.

It is the mean confidence on the target, corrected by how far confidence is off on the weighted
source. The constants make the range hold about nine times in ten on the benchmarks' streams.
"""

import numpy as np

from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.drift.categories import new_categories
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.ratio.kliep import effective_size
from densiflow.estimators.fusion.state import State

_GAP_ROWS = 500
# Support sinks where the voters guess, and probability does not. So support counts this much,
# and not at all once it is this far under the probability: then other voters do the work.
_SUPPORT_SHARE, _IDLE_SUPPORT = 0.8, 0.1
# The estimate errs high more often than low. These margins combine with its standard errors.
_MARGIN_BELOW, _MARGIN_ABOVE, _STANDARD_ERRORS = 0.042, 0.015, 1.5
# What the uncovered share may cost: a little while covered rows lie between, and much near 1.
_UNCOVERED_COST, _ALL_UNCOVERED_COST = 0.02, 0.4
# A fall in probability from source to target may overstate the fall in accuracy by this share,
# and by all of it where label propagation does the work.
_OVERSTATED = 0.5
_NEW_CATEGORY_LEVEL = 0.001


def estimate_accuracy(
    state: State, weights: Floats, uncovered: float
) -> tuple[float, tuple[float, float]]:
    """The estimate and its range. `weights` are the source window's."""
    context = state.context
    rows = np.flatnonzero(context.source.predicted != UNLABELED)[-_GAP_ROWS:]
    source, weights = context.source[rows], weights[rows] / weights[rows].sum()
    right = source.predicted == source.labels
    source_probability, source_support = weights @ source.confidences
    probability, support = state.confidences.mean(axis=0, dtype=np.float64)
    idle = np.clip((source_probability - source_support) / _IDLE_SUPPORT, 0, 1)
    share = _SUPPORT_SHARE * (1 - idle)
    change = share * (support - source_support) + (1 - share) * (probability - source_probability)
    covered = float(np.clip(weights @ right + change, 0, 1))

    variance = weights @ (right - source.confidences[:, 0]) ** 2 / effective_size(weights)
    variance += probability * (1 - probability) / len(state.confidences)
    noise = _STANDARD_ERRORS * np.sqrt(max(variance, 0.0))
    # Nothing is known of the rows of a new category, so all of them may be wrong.
    new = new_categories(context, _NEW_CATEGORY_LEVEL).values()
    unknown = min(sum(finding.evidence["target_share"] for finding in new), 1.0)
    loss = min(max(unknown, _ALL_UNCOVERED_COST * uncovered**4), covered)
    low = covered - np.hypot(_MARGIN_BELOW, noise) - _UNCOVERED_COST * uncovered - loss
    overstated = max(_OVERSTATED, idle) * max(source_probability - probability, 0)
    high = covered + np.hypot(_MARGIN_ABOVE, noise) + overstated
    return covered - loss / 2, (float(max(low, 0)), float(min(high, 1)))
