"""The paper's ensemble: weighted classifiers, the worst one replaced, and a majority vote."""

import warnings
from typing import Any

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Floats, Ints, Singles
from densiflow.estimators.fusion.context import Answers, Context, TrainingSet
from densiflow.estimators.fusion.inputs.space import NUMBER, Space
from densiflow.estimators.fusion.kernel import by_axis, row_products, squared_distances

# The constants of the authors' own code. The cap ends fits that C so large would drag out.
PUBLISHED_SVM = {"C": 131072.0, "gamma": 1e-4, "max_iter": 200_000}
# The defaults of scikit-learn's classifiers suit numbers with a standard deviation near 1.
_DEVIATIONS_PER_SPAN = 4.5


class Svm(Struct, frozen=True):
    """A fitted RBF support vector machine as plain arrays: one machine per pair of classes."""

    classes: Ints
    vectors: Singles
    """Laid out by axis."""
    counts: Ints
    """Support vectors per class; they are stored class by class."""
    coefficients: Floats
    """Support vectors by the other classes."""
    intercepts: Floats
    gamma: float

    @classmethod
    def of(cls, svc: Any) -> "Svm":
        # scikit-learn flips the sign of a two-class machine.
        sign = -1.0 if len(svc.classes_) == 2 else 1.0
        return cls(
            classes=svc.classes_,
            vectors=by_axis(svc.support_vectors_.astype(np.float32)),
            counts=svc.n_support_.astype(np.int64),
            coefficients=np.ascontiguousarray(sign * svc.dual_coef_.T),
            intercepts=sign * svc.intercept_,
            gamma=svc.gamma,
        )

    def predict(self, points: Singles) -> Ints:
        ends = np.cumsum(self.counts)
        # K - 1 keeps its digits in single precision however small gamma is. The 1 drops out,
        # since a machine's coefficients sum to zero.
        kernel = np.expm1(np.float32(-self.gamma) * squared_distances(points, self.vectors))
        sums = np.stack(
            [
                row_products(np.ascontiguousarray(kernel[:, own]), self.coefficients[own].T.copy())
                for own in map(slice, ends - self.counts, ends)
            ],
            axis=1,
        )
        first, second = np.triu_indices(len(self.classes), 1)
        margins = sums[:, first, second - 1] + sums[:, second, first] + self.intercepts
        wins = np.zeros((len(points), len(self.classes)), np.int64)
        np.add.at(wins, (np.arange(len(points))[:, None], np.where(margins > 0, first, second)), 1)
        return np.asarray(self.classes[wins.argmax(axis=1)])


class Member(Struct, frozen=True):
    space: Space
    model: Svm | int
    """Or the one class to answer, or a user's own fitted learner, which cannot be stored."""

    def predict(self, values: Floats) -> Ints:
        if isinstance(self.model, int):
            return np.full(len(values), self.model)
        return np.asarray(self.model.predict(self.space.points(values)), dtype=np.int64)


class Vote(Struct, tag=True):
    members: list[Member] = []

    def predict(self, values: Floats, context: Context) -> Floats:
        """Each class's share of the votes."""
        votes = np.zeros((len(values), context.classes))
        for member in self.members:
            votes[np.arange(len(values)), member.predict(values)] += 1
        return votes / len(self.members)

    def answer(
        self, values: Floats, labels: Ints, times: Floats, weights: Floats, context: Context
    ) -> Answers:
        shares = self.predict(values, context)
        return Answers(shares, shares.argmax(axis=1), shares.max(axis=1))

    def train(self, training: TrainingSet, context: Context, learner: Any) -> None:
        space, source, weights = training
        if learner is not None:
            space = space.stretched(np.where(space.kinds == NUMBER, _DEVIATIONS_PER_SPAN, 1.0))
        member = Member(space, _fit(learner, space.points(source.values), source.labels, weights))
        if len(self.members) >= context.settings.ensemble_size:
            # The weighted accuracy on the newest source rows estimates accuracy on the target.
            scores = [
                weights[m.predict(source.values) == source.labels].sum() for m in self.members
            ]
            del self.members[int(np.argmin(scores))]
        self.members.append(member)

    def forget(self) -> None:
        self.members.clear()


def check_learner(learner: Any) -> None:
    from sklearn.utils.validation import has_fit_parameter

    is_classifier = hasattr(learner, "predict") and not isinstance(learner, type)
    if not (is_classifier and has_fit_parameter(learner, "sample_weight")):
        raise TypeError(
            f"the learner must be a scikit-learn classifier whose fit takes sample_weight; "
            f"{learner!r} is not"
        )


def _fit(learner: Any, points: Singles, labels: Ints, weights: Floats) -> Any:
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC

    if (labels == labels[0]).all() or not np.ptp(points, axis=0).any():
        return int(np.bincount(labels, weights).argmax())
    model = SVC(**PUBLISHED_SVM) if learner is None else clone(learner)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        # libsvm fails on a class whose weights all round to nothing.
        model.fit(points.astype(np.float64), labels, sample_weight=np.maximum(weights, 1e-6))
    return Svm.of(model) if learner is None else model
