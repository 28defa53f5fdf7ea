"""Which features drove a label: how far its log odds fall when each is made typical in turn."""

from collections.abc import Callable

import numpy as np

from densiflow.estimators.fusion.arrays import Floats, Ints
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.results import Reason

_TYPICAL_ROWS = 500
# Keeps the log odds of a unanimous vote finite.
_LEAST_PROBABILITY = 1e-12
_LEAST_EFFECT = 0.01
_ALTERED_VALUES = 200_000


def typical_row(values: Floats, numeric: int) -> Floats:
    """Each number's median and each category's mode; missing if it mostly is."""
    ordered = np.sort(values[:: 1 + len(values) // _TYPICAL_ROWS], axis=0)
    typical = ordered[len(ordered) // 2].copy()
    for feature in range(numeric, len(typical)):
        codes, counts = np.unique(ordered[:, feature], return_counts=True)
        typical[feature] = codes[counts.argmax()]
    return np.asarray(typical)


def explain(
    inputs: Floats,
    chosen: Ints,
    typical: Floats,
    reconsider: Callable[[Floats], Floats],
    context: Context,
) -> list[list[Reason]]:
    """For each row, the features that most raise the odds of its `chosen` class."""
    names, most = context.columns.names, context.settings.reasons
    step = max(_ALTERED_VALUES // (context.width * inputs.shape[1]), 1)
    reasons = []
    for start in range(0, len(inputs), step):
        rows = slice(start, start + step)
        for effects in _effects(inputs[rows], chosen[rows], typical, reconsider).round(3):
            strongest = np.argsort(-effects, kind="stable")[:most].tolist()
            reasons.append(
                [
                    Reason(names[f], float(effects[f]))
                    for f in strongest
                    if effects[f] >= _LEAST_EFFECT
                ]
            )
    return reasons


def _effects(
    inputs: Floats, chosen: Ints, typical: Floats, reconsider: Callable[[Floats], Floats]
) -> Floats:
    """Rows by features."""
    width = len(typical)
    values = inputs[:, :width]
    rows, features = ((values != typical) & ~(np.isnan(values) & np.isnan(typical))).nonzero()
    altered = inputs[rows]
    altered[np.arange(len(rows)), features] = typical[features]
    has_residual = width + features < inputs.shape[1]
    altered[has_residual, width + features[has_residual]] = 0
    probabilities = reconsider(np.concatenate([inputs, altered]))
    is_chosen = np.arange(probabilities.shape[1]) == np.r_[chosen, chosen[rows]][:, None]
    log_odds = np.log(probabilities[is_chosen] + _LEAST_PROBABILITY)
    log_odds -= np.log((probabilities * ~is_chosen).sum(axis=1) + _LEAST_PROBABILITY)
    effects = np.zeros(values.shape)
    effects[rows, features] = log_odds[rows] - log_odds[len(inputs) :]
    return effects
