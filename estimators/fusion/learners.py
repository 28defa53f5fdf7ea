"""How a scikit-learn classifier is checked and fitted."""

import warnings
from typing import Any

import numpy as np

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles
from densiflow.estimators.fusion.inputs.space import NUMBER, Space

# The defaults of scikit-learn's classifiers suit numbers with a standard deviation near 1.
_DEVIATIONS_PER_SPAN = 4.5
# libsvm fails on a class whose weights all round to nothing.
_LEAST_WEIGHT = 1e-6


def check_learner(learner: Any) -> None:
    from sklearn.utils.validation import has_fit_parameter

    is_classifier = hasattr(learner, "predict") and not isinstance(learner, type)
    if not (is_classifier and has_fit_parameter(learner, "sample_weight")):
        raise TypeError(
            f"the learner must be a scikit-learn classifier whose fit takes sample_weight; "
            f"{learner!r} is not"
        )


def standardized(space: Space) -> Space:
    return space.stretched(np.where(space.kinds == NUMBER, _DEVIATIONS_PER_SPAN, 1.0))


def fit_copy(learner: Any, points: Singles, labels: Ints, weights: Floats) -> Any:
    """A fitted copy of the learner; or the heaviest class, if nothing can be fitted."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    if (labels == labels[0]).all() or not np.ptp(points, axis=0).any():
        return int(np.bincount(labels, weights).argmax())
    model, weights = clone(learner), np.maximum(weights, _LEAST_WEIGHT)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(points.astype(np.float64), labels, sample_weight=weights)
    return model
