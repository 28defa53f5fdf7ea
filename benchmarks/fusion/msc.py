"""MSC (Chandra et al., CIKM 2016), the paper's baseline, from a description of its authors' code.

One ensemble holds SVMs fitted to the source as it is and SVMs fitted under kernel mean matching.
One change detector watches the source's errors, and another the target's confidences.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import betaln, xlogy
from sklearn.dummy import DummyClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from benchmarks.fusion.protocol import min_max
from benchmarks.fusion.streams import Stream
from densiflow.estimators.fusion.paper.vote import PUBLISHED_SVM

Floats = NDArray[np.float64]

_MEMBERS = 10
_TRAINING_ROWS = 1000
_LARGEST_WEIGHT = 1000
_THRESHOLD = -np.log(0.01)
_CUSHION = 100
_LONGEST_WAIT = 5000
_WARM_UP = 500
# The authors test after every row. Testing after every run of rows keeps the benchmark short.
_RUN = 500


class Member(NamedTuple):
    model: SVC | DummyClassifier
    for_target: bool

    def answer(self, X: Floats) -> tuple[NDArray[np.int64], Floats]:
        """Labels, and confidences from the margins."""
        if isinstance(self.model, DummyClassifier):
            return self.model.predict(X), np.full(len(X), 0.5)
        margins = self.model.decision_function(X)
        scores = margins if margins.ndim == 2 else np.c_[np.zeros(len(X)), margins]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return self.model.classes_[scores.argmax(axis=1)], 1 / odds.sum(axis=1)


def kernel_mean_matching(source: Floats, target: Floats) -> Floats:
    """Weights that bring the source's kernel mean to the target's; their mean is held near 1."""
    within = euclidean_distances(source, squared=True)
    width = 2 * max(np.median(within), 1e-12)
    pull = len(source) * np.exp(-euclidean_distances(source, target, squared=True) / width).mean(1)
    kernel = np.exp(-within / width)

    def objective(weights: Floats) -> tuple[float, Floats]:
        pushed = kernel @ weights
        return weights @ (pushed / 2 - pull), pushed - pull

    bounds, options = Bounds(0, _LARGEST_WEIGHT), {"maxiter": 100}
    weights = minimize(objective, np.ones(len(source)), jac=True, bounds=bounds, options=options).x
    return (weights + 1e-6) / (weights + 1e-6).mean()


def _bernoulli(earlier: Floats, later: Floats) -> float:
    rate = (earlier.sum() + 0.5) / (len(earlier) + 1)
    return float(xlogy(later.sum(), rate) + xlogy(len(later) - later.sum(), 1 - rate))


def _beta(earlier: Floats, later: Floats) -> float:
    earlier, later = earlier.clip(1e-3, 1 - 1e-3), later.clip(1e-3, 1 - 1e-3)
    mean = earlier.mean()
    size = max(mean * (1 - mean) / (earlier.var() + 1e-6) - 1, 1e-3)
    a, b = mean * size, (1 - mean) * size
    return float(((a - 1) * np.log(later) + (b - 1) * np.log1p(-later) - betaln(a, b)).sum())


def change_point(values: Floats, likelihood: Callable[[Floats, Floats], float]) -> int | None:
    """Where the values most likely fell, if they did; or 0 when an update is forced."""
    if len(values) >= _LONGEST_WAIT or (len(values) >= _CUSHION and values.mean() <= 0.5):
        return 0
    ratios = {
        cut: likelihood(values[cut:], values[cut:]) - likelihood(values[:cut], values[cut:])
        for cut in range(_CUSHION, len(values) - _CUSHION + 1, _CUSHION // 2)
        if values[cut:].mean() < 0.95 * values[:cut].mean()
    }
    best = max(ratios, key=ratios.__getitem__, default=None)
    return best if best is not None and ratios[best] > _THRESHOLD else None


def _train(X: Floats, y: NDArray[np.int64], target: Floats | None) -> Member:
    weights = None if target is None else kernel_mean_matching(X, target)
    model = SVC(**PUBLISHED_SVM) if np.ptp(y) else DummyClassifier()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Member(model.fit(X, y, sample_weight=weights), target is not None)


def msc(stream: Stream) -> NDArray[np.int64]:
    """A label for each target row; -1 during the warm-up."""
    X, y, is_source = min_max(stream.X), stream.y, stream.is_source
    source, target = np.flatnonzero(is_source), np.flatnonzero(~is_source)
    labels, confidences = np.full(len(y), -1), np.zeros(len(y))
    members: list[Member] = []
    source_from = target_from = 0
    for stop in range(_WARM_UP, len(y), _RUN):
        seen = source[source.searchsorted(source_from) : source.searchsorted(stop)]
        shown = target[target.searchsorted(target_from) : target.searchsorted(stop)]
        source_cut = change_point(1.0 * (labels[seen] == y[seen]), _bernoulli) if members else 0
        target_cut = change_point(confidences[shown], _beta) if members else 0
        if source_cut is not None:
            rows = seen[source_cut:][-_TRAINING_ROWS:]
            members.append(_train(X[rows], y[rows], None))
            source_from = stop
        if target_cut is not None:
            rows = source[: source.searchsorted(stop)][-_TRAINING_ROWS:]
            members.append(_train(X[rows], y[rows], X[shown[target_cut:][-_TRAINING_ROWS:]]))
            target_from = stop
        # The least confident member on the newest target rows gives way.
        while len(members) > _MEMBERS:
            trust = [member.answer(X[shown[-_CUSHION:]])[1].mean() for member in members[:-1]]
            del members[int(np.argmin(trust))]
        run = np.arange(stop, min(stop + _RUN, len(y)))
        votes = np.zeros((len(run), y.max() + 1))
        for member in members:
            said, confidence = member.answer(X[run])
            # A model weighted for the target does not judge source rows.
            votes[np.arange(len(run)), said] += confidence * ~(member.for_target & is_source[run])
        labels[run], confidences[run] = votes.argmax(axis=1), votes.max(axis=1) / len(members)
    return labels[target]
