"""The target's accuracy, estimated without its labels."""

import numpy as np

from densiflow.estimators.fusion.arrays import Floats
from densiflow.estimators.fusion.inputs.labels import UNLABELED
from densiflow.estimators.fusion.state import State

_GAP_ROWS = 500


def estimate_accuracy(
    state: State, weights: Floats, uncovered: float
) -> tuple[float, tuple[float, float]]:
    """The estimate and its range. `weights` are the source window's."""
    source = state.context.source
    judged = source.predicted != UNLABELED
    gaps = ((source.predicted == source.labels) - source.support)[judged][-_GAP_ROWS:]
    gap = np.average(gaps, weights=weights[judged][-_GAP_ROWS:])
    estimate = float(np.clip(state.confidences[:, 1].mean(dtype=np.float64) + gap, 0, 1))
    return estimate, (max(estimate - 0.03 - uncovered / 2, 0.0), min(estimate + 0.03, 1.0))
