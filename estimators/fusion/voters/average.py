"""An ensemble of a user's own learner: the mean probabilities of its latest fits."""

from typing import Any

import numpy as np
from msgspec import Struct

from densiflow.estimators.fusion.arrays import Flags, Floats, Ints
from densiflow.estimators.fusion.context import Context
from densiflow.estimators.fusion.inputs.space import Space
from densiflow.estimators.fusion.inputs.window import reserve_weights
from densiflow.estimators.fusion.learners import fit_copy, standardized
from densiflow.estimators.fusion.parts import Answers, TrainingSet


class Member(Struct, frozen=True):
    space: Space
    model: Any
    """Or the one class to answer."""
    factors: Floats
    """Per class: takes back the larger share that its reserve gave it in the window."""

    def probabilities(self, values: Floats, classes: int) -> Floats:
        """A learner that has no probabilities gives its whole vote to one class."""
        said, points = np.zeros((len(values), classes)), self.space.points(values)
        if isinstance(self.model, int):
            said[:, self.model] = 1
        elif hasattr(self.model, "predict_proba"):
            known = self.model.classes_
            said[:, known] = self.model.predict_proba(points) * self.factors[known]
        else:
            said[np.arange(len(values)), self.model.predict(points)] = 1
        return np.asarray(said / said.sum(axis=1, keepdims=True))


class Average(Struct):
    members: list[Member] = []

    def answer(
        self, values: Floats, labels: Ints, times: Floats, weights: Floats, context: Context
    ) -> Answers:
        return self.predict(values, context)

    def predict(self, values: Floats, context: Context) -> Answers:
        probabilities = self.reconsider(values, context)
        return Answers(probabilities, probabilities, values)

    def reconsider(self, inputs: Floats, context: Context) -> Floats:
        said = [member.probabilities(inputs, context.classes) for member in self.members]
        return np.asarray(np.mean(said, axis=0))

    def train(self, training: TrainingSet, context: Context) -> None:
        space, source = standardized(training.space), training.source
        points = space.points(source.values)
        model = fit_copy(training.learner, points, source.labels, training.weights)
        member = Member(space, model, reserve_weights(source))
        # Fits to the first few rows would only dilute one to many more.
        kept = self.members if len(source) >= context.settings.source_rows else self.members[-1:]
        self.members = [*kept, member][-context.settings.ensemble_size :]

    def forget(self) -> None:
        self.members.clear()

    def retract(self, fingerprints: Ints) -> Flags:
        return np.zeros(len(fingerprints), bool)

    def check_fits(self, context: Context) -> None:
        raise ValueError("a user's learner is never stored")
