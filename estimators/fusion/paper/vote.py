"""The paper's ensemble: weighted classifiers, the worst one replaced, and a majority vote."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints, Singles
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.kernel import by_axis, row_products, squared_distances
from densiflow.estimators.fusion.learners import fit_copy, standardized
from densiflow.estimators.fusion.parts import Answers, TrainingSet
from densiflow.estimators.stored import Shape, require, require_indexes

# The constants of the authors' own code. The cap ends fits that C so large would drag out.
PUBLISHED_SVM = {"C": 131072.0, "gamma": 1e-4, "max_iter": 200_000}


class Svm(Struct, frozen=True):
    """A fitted RBF support vector machine as plain arrays: one machine per pair of classes."""

    classes: Annotated[Ints, Shape("classes")]
    vectors: Annotated[Singles, Shape("axes", "vectors")]
    """Laid out by axis."""
    counts: Annotated[Ints, Shape("classes")]
    """Support vectors per class; they are stored class by class."""
    coefficients: Annotated[Floats, Shape("vectors", "other classes")]
    intercepts: Annotated[Floats, Shape("pairs")]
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

    def check_stored(self) -> None:
        require_indexes(self.counts, len(self.coefficients) + 1, "a count of support vectors")
        classes = len(self.classes)
        machines = self.coefficients.shape[1], len(self.intercepts)
        require(machines == (classes - 1, classes * (classes - 1) // 2), "an SVM lacks machines")
        require(self.counts.sum() == len(self.coefficients), "its support vectors are miscounted")


class Member(Struct, frozen=True):
    space: Space
    model: Svm | int
    """Or the one class to answer, or a user's own fitted learner, which cannot be stored."""

    def predict(self, values: Floats) -> Ints:
        if isinstance(self.model, int):
            return np.full(len(values), self.model)
        return np.asarray(self.model.predict(self.space.points(values)), dtype=np.int64)


class Vote(Struct, tag="vote"):
    members: list[Member] = []

    def answer(
        self, values: Floats, labels: Ints, times: Floats, weights: Floats, context: Context
    ) -> Answers:
        return self.predict(values, context)

    def predict(self, values: Floats, context: Context) -> Answers:
        shares = self.reconsider(values, context)
        return Answers(shares, shares, values)

    def reconsider(self, inputs: Floats, context: Context) -> Floats:
        """Each class's share of the votes."""
        votes = np.zeros((len(inputs), context.classes))
        for member in self.members:
            votes[np.arange(len(inputs)), member.predict(inputs)] += 1
        return votes / len(self.members)

    def train(self, training: TrainingSet, context: Context) -> None:
        source, weights, learner = training.source, training.weights, training.learner
        space = training.space if learner is None else standardized(training.space)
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

    def retract(self, fingerprints: Ints) -> Flags:
        return np.zeros(len(fingerprints), bool)

    def check_fits(self, context: Context) -> None:
        require(bool(self.members) == bool(context.trained_at), "it lacks members")
        for member in self.members:
            member.space.check_fits(context.width)
            model = member.model
            labels = model.classes if isinstance(model, Svm) else np.array(model)
            require_indexes(labels, context.classes, "a member's class")
            axes = len(member.space) + 1
            require(isinstance(model, int) or len(model.vectors) == axes, "an SVM has other axes")


def _fit(learner: Any, points: Singles, labels: Ints, weights: Floats) -> Any:
    if learner is not None:
        return fit_copy(learner, points, labels, weights)
    from sklearn.svm import SVC

    _check_export()
    fitted = fit_copy(SVC(**PUBLISHED_SVM), points, labels, weights)
    return fitted if isinstance(fitted, int) else Svm.of(fitted)


@cache
def _check_export() -> None:
    """`Svm.of` rests on the order and the signs of scikit-learn's coefficients."""
    import sklearn
    from sklearn.svm import SVC

    for classes in 2, 4:
        points = np.eye(classes, dtype=np.float32).repeat(np.arange(1, classes + 1), axis=0)
        labels = points.argmax(axis=1)
        if (Svm.of(SVC(C=100, gamma=1).fit(points, labels)).predict(points) != labels).any():
            raise RuntimeError(f"the SVMs of scikit-learn {sklearn.__version__} cannot be read")
